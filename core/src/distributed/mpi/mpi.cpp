// The Transport over MPI's non-blocking collectives, and `world()`.
#include <mpi.h>

#include <algorithm>
#include <array>
#include <vector>

#include "distributed/mpi/launcher.h"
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

class MpiTransport final : public Transport {
 public:
  MpiTransport() : runtime_(Runtime::get()) {
    require_usable();
    // A communicator of our own, so that a program's other use of MPI cannot mix with this.
    check(MPI_Comm_dup(MPI_COMM_WORLD, &communicator_), "MPI_Comm_dup");
    check(MPI_Comm_set_errhandler(communicator_, MPI_ERRORS_RETURN), "MPI_Comm_set_errhandler");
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
    int is_done = 0;
    check(MPI_Testall(static_cast<int>(requests_.size()), requests_.data(), &is_done,
                      MPI_STATUSES_IGNORE),
          "MPI_Testall");
    if (is_done != 0) requests_.clear();
    return is_done != 0;
  }

  void abandon() override {
    is_abandoned_ = true;
    // A collective cannot be cancelled, so MPI keeps its buffer for good.
    [[maybe_unused]] const auto* kept = gathered_.release();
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
  Place place_;
  std::vector<MPI_Request> requests_;  // Of the operation under way.
  std::unique_ptr<std::vector<std::byte>> gathered_ = std::make_unique<std::vector<std::byte>>();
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
