// The Transport over MPI's non-blocking collectives, and `world()`.
#include <mpi.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <vector>

#include "distributed/mpi/launcher.h"
#include "distributed/mpi/zero_blocks.h"
#include "reprise/core/detail/transport.h"
#include "reprise/distributed/distributed.h"
#include "reprise/kernels/detail/fail.h"

namespace reprise::detail {
namespace {

void check(int status, const char* call) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(status, text.data(), &length);
  fail("distributed: {} failed: {}.", call, std::string_view(text.data(), length));
}

bool answer_of(int (*ask)(int*)) {
  int answer = 0;
  ask(&answer);
  return answer != 0;
}

/// MPI in this process, which can be started only once.
class Runtime {
 public:
  static Runtime& get() {
    static Runtime runtime;
    return runtime;
  }

  /// MPI_Finalize waits for all ranks. Where a group has not ended in order, this rank just exits,
  /// on which the launcher ends the others.
  ~Runtime() {
    if (is_ours_ && open_groups == 0 && !answer_of(MPI_Finalized)) MPI_Finalize();
  }
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;

  int open_groups = 0;

 private:
  Runtime() : is_ours_(!answer_of(MPI_Initialized)) {
    if (!is_ours_) return;
    int provided = 0;
    check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided), "MPI_Init_thread");
  }

  bool is_ours_;
};

MPI_Datatype type_of(Collective::Number number) {
  switch (number) {
    case Collective::Number::int32: return MPI_INT32_T;
    case Collective::Number::int64: return MPI_INT64_T;
    case Collective::Number::float32: return MPI_FLOAT;
    case Collective::Number::float64: return MPI_DOUBLE;
    case Collective::Number::bfloat16: return MPI_UINT16_T;
    case Collective::Number::byte: break;
  }
  return MPI_UINT8_T;
}

// NOLINTNEXTLINE(readability-non-const-parameter): the signature is MPI's.
void add_bfloat16(void* from, void* to, int* count, MPI_Datatype* /*type*/) {
  const auto* terms = static_cast<const BFloat16*>(from);
  auto* sums = static_cast<BFloat16*>(to);
  std::transform(terms, terms + *count, sums, sums, [](BFloat16 a, BFloat16 b) {
    return BFloat16(static_cast<float>(a) + static_cast<float>(b));
  });
}

MPI_Op operation_of(const Collective& collective) {
  if (collective.number == Collective::Number::bfloat16) {
    static MPI_Op sum = MPI_OP_NULL;
    if (sum == MPI_OP_NULL)
      check(MPI_Op_create(add_bfloat16, /*commute=*/1, &sum), "MPI_Op_create");
    return sum;
  }
  const Collective::Kind kind = collective.kind;
  if (kind == Collective::Kind::sum) return MPI_SUM;
  return kind == Collective::Kind::min ? MPI_MIN : MPI_MAX;
}

/// An all-reduce in which each rank sends its numbers to all the others. For few ranks Open MPI's
/// own reduces to one and then broadcasts, which uses a link in one direction at a time. It also
/// sends zeros, which are most of an embedding's gradient.
class DirectAllReduce {
 public:
  static constexpr int kMostRanks = 3;
  static constexpr std::int64_t kMostBytes = 64 << 20;

  DirectAllReduce(const Collective& collective, void* data, Place place, MPI_Comm communicator,
                  std::vector<MPI_Request>& requests)
      : collective_(collective),
        data_(static_cast<std::byte*>(data)),
        received_(
            std::make_unique_for_overwrite<std::byte[]>((place.size - 1) * collective.bytes())) {
    const std::int64_t bytes = collective.bytes();
    for (int rank = 0, others = 0; rank < place.size; ++rank) {
      terms_.push_back(rank == place.rank ? data_ : received_.get() + others++ * bytes);
    }
    // Below TCP's eager limit, so that the system sends it while this rank computes.
    constexpr std::int64_t kPiece = 60 << 10;
    for (std::int64_t done = 0; done < bytes; done += kPiece) {
      const auto size = static_cast<std::size_t>(std::min(kPiece, bytes - done));
      std::span<const std::byte> sent(data_ + done, size);
      if (const auto& encoded = encoded_.emplace_back(without_zero_blocks(sent)); !encoded.empty())
        sent = encoded;
      for (int rank = 0; rank < place.size; ++rank) {
        if (rank == place.rank) continue;
        pieces_.push_back({{terms_[rank] + done, size}, requests.size()});
        check(MPI_Irecv(terms_[rank] + done, static_cast<int>(size), MPI_BYTE, rank, 0,
                        communicator, &requests.emplace_back()),
              "MPI_Irecv");
        check(MPI_Isend(sent.data(), static_cast<int>(sent.size()), MPI_BYTE, rank, 0, communicator,
                        &requests.emplace_back()),
              "MPI_Isend");
      }
    }
  }

  /// Once the requests are complete. All ranks combine in one order, and so get the same bits.
  void finish(std::span<const MPI_Status> statuses) const {
    for (const auto& [bytes, request] : pieces_) {
      int arrived = 0;
      check(MPI_Get_count(&statuses[request], MPI_BYTE, &arrived), "MPI_Get_count");
      if (arrived < std::ssize(bytes)) restore_zero_blocks(bytes, arrived);
    }
    for (std::size_t i = 1; i < terms_.size(); ++i) {
      check(MPI_Reduce_local(terms_[i - 1], terms_[i], static_cast<int>(collective_.count),
                             type_of(collective_.number), operation_of(collective_)),
            "MPI_Reduce_local");
    }
    if (terms_.back() != data_) std::memcpy(data_, terms_.back(), collective_.bytes());
  }

 private:
  /// What comes from another rank. It is encoded if it comes short.
  struct Piece {
    std::span<std::byte> bytes;
    std::size_t request;
  };

  Collective collective_;
  std::byte* data_;
  std::unique_ptr<std::byte[]> received_;
  std::vector<std::byte*> terms_;  // Each rank's numbers.
  std::vector<std::vector<std::byte>> encoded_;
  std::vector<Piece> pieces_;
};

class MpiTransport final : public Transport {
 public:
  MpiTransport() : runtime_(Runtime::get()) {
    require_usable();
    // A communicator of our own, so that a program's other use of MPI cannot mix with this.
    check(MPI_Comm_dup(MPI_COMM_WORLD, &communicator_), "MPI_Comm_dup");
    check(MPI_Comm_set_errhandler(communicator_, MPI_ERRORS_RETURN), "MPI_Comm_set_errhandler");
    check(MPI_Comm_dup(communicator_, &for_numbers_), "MPI_Comm_dup");
    MPI_Comm_rank(communicator_, &place_.rank);
    MPI_Comm_size(communicator_, &place_.size);
    MPI_Comm host = MPI_COMM_NULL;
    check(MPI_Comm_split_type(communicator_, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host),
          "MPI_Comm_split_type");
    MPI_Comm_rank(host, &place_.local_rank);
    MPI_Comm_size(host, &place_.local_size);
    MPI_Comm_free(&host);
    ++runtime_.open_groups;
  }

  ~MpiTransport() override {
    if (is_abandoned_ || answer_of(MPI_Finalized)) return;
    MPI_Comm_free(&for_numbers_);
    MPI_Comm_free(&communicator_);
    --runtime_.open_groups;
  }
  MpiTransport(const MpiTransport&) = delete;
  MpiTransport& operator=(const MpiTransport&) = delete;

  Place place() const override { return place_; }

  std::span<const std::byte> start_gather(std::span<const std::byte> mine) override {
    require_usable();
    gathered_->resize(place_.size * mine.size());
    std::ranges::copy(mine, gathered_->begin() + place_.rank * std::ssize(mine));
    check(
        MPI_Iallgather(MPI_IN_PLACE, 0, MPI_BYTE, gathered_->data(), static_cast<int>(mine.size()),
                       MPI_BYTE, communicator_, &requests_.emplace_back()),
        "MPI_Iallgather");
    return *gathered_;
  }

  void start(const Collective& collective, void* data) override {
    if (collective.kind != Collective::Kind::broadcast && collective.count > 0 &&
        place_.size <= DirectAllReduce::kMostRanks &&
        collective.bytes() <= DirectAllReduce::kMostBytes) {
      direct_ =
          std::make_unique<DirectAllReduce>(collective, data, place_, for_numbers_, requests_);
      return;
    }
    constexpr std::int64_t kLongestMessage = 1 << 27;  // MPI counts in an int.
    MPI_Datatype type = type_of(collective.number);
    for (std::int64_t done = 0; done < collective.count; done += kLongestMessage) {
      void* part = static_cast<std::byte*>(data) + done * collective.bytes_each();
      const auto count = static_cast<int>(std::min(kLongestMessage, collective.count - done));
      MPI_Request* request = &requests_.emplace_back();
      if (collective.kind == Collective::Kind::broadcast) {
        check(MPI_Ibcast(part, count, type, collective.root, communicator_, request), "MPI_Ibcast");
      } else {
        check(MPI_Iallreduce(MPI_IN_PLACE, part, count, type, operation_of(collective),
                             communicator_, request),
              "MPI_Iallreduce");
      }
    }
  }

  bool poll() override {
    // A call of MPI may take in only one piece, so go on for as long as some arrive.
    constexpr int kIdleCalls = 3;
    statuses_.resize(requests_.size());
    for (int idle = 0; completed_ < requests_.size();) {
      int is_done = 0;
      check(MPI_Test(&requests_[completed_], &is_done, &statuses_[completed_]), "MPI_Test");
      completed_ += is_done != 0 ? 1 : 0;
      idle = is_done != 0 ? 0 : idle + 1;
      if (idle == kIdleCalls) return false;
    }
    requests_.clear();
    completed_ = 0;
    if (const auto direct = std::move(direct_)) direct->finish(statuses_);
    return true;
  }

  void abandon() override {
    is_abandoned_ = true;
    // A collective cannot be cancelled, so MPI keeps its buffer for good.
    [[maybe_unused]] const auto* kept = gathered_.release();
    [[maybe_unused]] const auto* also_kept = direct_.release();
  }

  // A heartbeat is an empty message, whose tag is its kind.
  void send_heartbeat(Heartbeat heartbeat) override {
    require_usable();
    for (int rank = 0; rank < place_.size; ++rank) {
      if (rank == place_.rank) continue;
      MPI_Request request = MPI_REQUEST_NULL;
      check(MPI_Isend(nullptr, 0, MPI_BYTE, rank, static_cast<int>(heartbeat), communicator_,
                      &request),
            "MPI_Isend");
      MPI_Request_free(&request);
    }
    int ignored = 0;  // MPI moves messages on only within calls such as this.
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, communicator_, &ignored, MPI_STATUS_IGNORE);
  }

  std::optional<std::pair<int, Heartbeat>> receive_heartbeat() override {
    int has_one = 0;
    MPI_Message message = MPI_MESSAGE_NULL;
    MPI_Status status{};
    check(MPI_Improbe(MPI_ANY_SOURCE, MPI_ANY_TAG, communicator_, &has_one, &message, &status),
          "MPI_Improbe");
    if (has_one == 0) return std::nullopt;
    check(MPI_Mrecv(nullptr, 0, MPI_BYTE, &message, MPI_STATUS_IGNORE), "MPI_Mrecv");
    return std::pair(status.MPI_SOURCE, static_cast<Heartbeat>(status.MPI_TAG));
  }

 private:
  static void require_usable() {
    if (answer_of(MPI_Finalized)) {
      fail("distributed: MPI_Finalize has been called. Let every group end before that.");
    }
    int level = 0;
    MPI_Query_thread(&level);
    if (level >= MPI_THREAD_SERIALIZED || answer_of(MPI_Is_thread_main)) return;
    fail(
        "distributed: this MPI takes calls only from the thread that started it. Use the group "
        "there, or start MPI with MPI_Init_thread and MPI_THREAD_SERIALIZED.");
  }

  Runtime& runtime_;
  MPI_Comm communicator_ = MPI_COMM_NULL;
  MPI_Comm for_numbers_ = MPI_COMM_NULL;  // On the other, any message is a heartbeat.
  Place place_;
  std::vector<MPI_Request> requests_;  // Of the operation under way.
  std::vector<MPI_Status> statuses_;
  std::unique_ptr<std::vector<std::byte>> gathered_ = std::make_unique<std::vector<std::byte>>();
  std::size_t completed_ = 0;
  std::unique_ptr<DirectAllReduce> direct_;
  bool is_abandoned_ = false;
};

}  // namespace
}  // namespace reprise::detail

namespace reprise::distributed {

Group world(const WorldOptions& options) {
  if (!detail::was_launched() && !detail::answer_of(MPI_Initialized)) return {};
  return detail::GroupAccess::make(std::make_unique<detail::MpiTransport>(), options);
}

}  // namespace reprise::distributed
