// The Transport over MPI's non-blocking collectives, and `world()`.
#include <mpi.h>

#include <algorithm>
#include <memory>
#include <vector>

#include "distributed/mpi/calls.h"
#include "distributed/mpi/direct_all_reduce.h"
#include "distributed/mpi/launcher.h"
#include "reprise/core/detail/transport.h"
#include "reprise/distributed/distributed.h"
#include "reprise/kernels/detail/fail.h"

namespace reprise::detail {
namespace {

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
    check(MPI_Iallgather(MPI_IN_PLACE, 0, MPI_BYTE, gathered_->data(),
                         static_cast<int>(mine.size()), MPI_BYTE, communicator_, &gather_),
          "MPI_Iallgather");
    return *gathered_;
  }

  void start(const Collective& collective, void* data) override {
    if (DirectAllReduce::serves(collective, place_))
      return direct_->start(collective, data, place_, for_numbers_);
    constexpr std::int64_t kLongestMessage = 1 << 27;  // MPI counts in an int.
    MPI_Datatype type = type_of(collective.number);
    for (std::int64_t done = 0; done < collective.count; done += kLongestMessage) {
      void* part = static_cast<std::byte*>(data) + done * collective.bytes_each();
      const auto count = static_cast<int>(std::min(kLongestMessage, collective.count - done));
      MPI_Request* request = &requests_.emplace_back();
      if (collective.kind == Collective::Kind::broadcast) {
        check(MPI_Ibcast(part, count, type, collective.root, for_numbers_, request), "MPI_Ibcast");
      } else {
        check(MPI_Iallreduce(MPI_IN_PLACE, part, count, type, operation_of(collective),
                             for_numbers_, request),
              "MPI_Iallreduce");
      }
    }
  }

  bool poll_gather() override { return are_complete({&gather_, 1}); }

  bool poll() override {
    if (!direct_->poll() || !are_complete(requests_)) return false;
    requests_.clear();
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
  MPI_Comm for_numbers_ = MPI_COMM_NULL;  // The other has the gathers and the heartbeats.
  Place place_;
  std::vector<MPI_Request> requests_;  // Of the collective under way.
  MPI_Request gather_ = MPI_REQUEST_NULL;
  std::unique_ptr<std::vector<std::byte>> gathered_ = std::make_unique<std::vector<std::byte>>();
  std::unique_ptr<DirectAllReduce> direct_ = std::make_unique<DirectAllReduce>();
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
