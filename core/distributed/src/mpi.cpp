#include <mpi.h>

#include <algorithm>
#include <array>
#include <thread>
#include <vector>

#include "launcher.h"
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

  /// MPI_Finalize waits for all ranks. Where a group has not ended in order, this one just exits,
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
    case Collective::Number::byte: break;
  }
  return MPI_UINT8_T;
}

MPI_Op operation_of(Collective::Kind kind) {
  if (kind == Collective::Kind::sum) return MPI_SUM;
  return kind == Collective::Kind::min ? MPI_MIN : MPI_MAX;
}

class MpiTransport final : public Transport {
 public:
  MpiTransport() : runtime_(Runtime::get()) {
    require_running();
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
    if (gathering_ != MPI_REQUEST_NULL || answer_of(MPI_Finalized)) return;
    MPI_Comm_free(&communicator_);
    --runtime_.open_groups;
  }
  MpiTransport(const MpiTransport&) = delete;
  MpiTransport& operator=(const MpiTransport&) = delete;

  Place place() const override { return place_; }

  bool all_gather(std::span<const std::byte> mine, std::span<std::byte> all,
                  Patience patience) override {
    require_running();
    gathered_->resize(all.size());
    std::ranges::copy(mine, gathered_->begin() + place_.rank * std::ssize(mine));
    check(MPI_Iallgather(MPI_IN_PLACE, 0, MPI_BYTE, gathered_->data(),
                         static_cast<int>(mine.size()), MPI_BYTE, communicator_, &gathering_),
          "MPI_Iallgather");
    if (!wait(patience)) {
      // A collective cannot be cancelled, so MPI keeps its buffer for good.
      [[maybe_unused]] const auto* kept = gathered_.release();
      return false;
    }
    std::ranges::copy(*gathered_, all.begin());
    return true;
  }

  void perform(const Collective& collective, void* data) override {
    constexpr std::int64_t kLongestMessage = 1 << 27;  // MPI counts in an int.
    MPI_Datatype type = type_of(collective.number);
    for (std::int64_t done = 0; done < collective.count; done += kLongestMessage) {
      void* part = static_cast<std::byte*>(data) + done * collective.bytes_each();
      const auto count = static_cast<int>(std::min(kLongestMessage, collective.count - done));
      if (collective.kind == Collective::Kind::broadcast) {
        check(MPI_Bcast(part, count, type, collective.root, communicator_), "MPI_Bcast");
      } else {
        check(MPI_Allreduce(MPI_IN_PLACE, part, count, type, operation_of(collective.kind),
                            communicator_),
              "MPI_Allreduce");
      }
    }
  }

 private:
  static void require_running() {
    if (!answer_of(MPI_Finalized)) return;
    fail("distributed: MPI_Finalize has been called. Let every group end before that.");
  }

  /// MPI_Wait would spin for as long as another rank takes, to evaluate or to save. Each nap is a
  /// small part of the wait so far, and so delays the step by no more than that.
  bool wait(Patience patience) {
    using Clock = std::chrono::steady_clock;
    constexpr Clock::duration kSpin = std::chrono::milliseconds(2);
    constexpr Clock::duration kLongestNap = std::chrono::milliseconds(10);
    constexpr int kNapsInTheWait = 64;
    for (const Clock::time_point start = Clock::now();;) {
      int is_done = 0;
      check(MPI_Test(&gathering_, &is_done, MPI_STATUS_IGNORE), "MPI_Test");
      if (is_done != 0) return true;
      const Clock::duration waited = Clock::now() - start;
      if (patience && waited > *patience) return false;
      if (waited < kSpin) continue;
      std::this_thread::sleep_for(std::min(waited / kNapsInTheWait, kLongestNap));
    }
  }

  Runtime& runtime_;
  MPI_Comm communicator_ = MPI_COMM_NULL;
  Place place_;
  MPI_Request gathering_ = MPI_REQUEST_NULL;
  std::unique_ptr<std::vector<std::byte>> gathered_ = std::make_unique<std::vector<std::byte>>();
};

}  // namespace
}  // namespace reprise::detail

namespace reprise::distributed {

Group world() {
  if (!detail::was_launched() && !detail::answer_of(MPI_Initialized)) return {};
  return detail::GroupAccess::make(std::make_unique<detail::MpiTransport>());
}

}  // namespace reprise::distributed
