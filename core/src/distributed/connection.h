// Collectives over MPI or NCCL, each preceded by a check that all ranks make the same call.
#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "distributed/roll_call.h"
#include "reprise/core/detail/transport.h"

namespace reprise::detail {

/// One rank's end of a group.
///
/// MPI and NCCL hang, or mix up data, when ranks make different calls or one makes none. So before
/// each collective the ranks tell each other on the host what they are about to do, and a rank that
/// leaves says so in the same way. All then see the same mismatch, and all throw.
class Connection {
 public:
  /// What the ranks must agree on.
  struct Request {
    const char* op;
    Collective collective;
    std::uint32_t layout = 0;  ///< A checksum of what the numbers mean.
  };

  Connection(std::unique_ptr<Transport> transport, const distributed::WorldOptions& options);
  ~Connection();
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  const Place& place() const { return place_; }
  std::int64_t bytes_exchanged() const { return bytes_exchanged_; }

  /// How far a collective has come. They pass each stage in the order of `post`.
  enum class Stage : std::uint8_t { queued, announced, moving, done };

  /// Begins a collective on `data`, which must be left alone until it is done.
  void post(const Request& request, void* data);
  void post(const Request& request, void* data, const kernels::CudaStream& stream);
  /// Waits until the collective on `data` has reached the stage.
  void await(const void* data, Stage stage);
  /// Moves the collectives on as far as is possible without waiting. MPI works only inside calls.
  void keep_going();
  /// Waits for all that have been posted.
  void finish();

  void report_progress();

  /// Whether the other ranks know that the group has ended.
  bool leave(std::string_view reason);

 private:
  struct Announcement;

  struct Posted {
    Request request;
    void* data;
    Stage stage = Stage::queued;
  };

  void require_open(const char* op) const;
  /// Whether the first of `posted_` is through its stage.
  bool can_advance();
  /// Takes it to its next stage.
  void advance();
  void wait_and_advance();
  void finish_on_gpu();
  static Announcement announcement_of(const Request& request, bool on_gpu);
  /// Throws unless every rank makes the same request.
  void agree(const Request& request, bool on_gpu);
  void require_agreement(const char* op, const std::vector<Announcement>& all);
  std::vector<Announcement> gathered() const;
  [[noreturn]] void give_up(const char* op, const std::string& cause);
  /// Every rank's announcement.
  std::vector<Announcement> announce(const char* op, const Announcement& mine,
                                     RollCall::Seconds timeout);
  void transfer(const char* op, const Collective& collective, void* data);
  /// Ends the group and throws if the other ranks do not come, or if polling fails.
  void wait(const char* op, const std::function<bool()>& is_done, RollCall::Seconds spin,
            RollCall::Seconds timeout);
  /// If a rank has left, the sentence that says so. `reason` is this rank's own.
  std::optional<std::string> hear_farewell(const std::vector<Announcement>& all,
                                           std::string_view reason);
  const cuda::Communicator& communicator_for(const char* op, int device);

  std::unique_ptr<Transport> transport_;
  Place place_;
  RollCall roll_call_;
  std::optional<cuda::Communicator> communicator_;
  std::deque<Posted> posted_;
  std::span<const std::byte> gathered_;
  const char* op_on_gpu_ = nullptr;  // While NCCL may have work.
  std::optional<std::string> why_ended_;
  bool others_know_ = true;
  std::atomic<std::int64_t> bytes_exchanged_ = 0;
};

}  // namespace reprise::detail
