// Synchronous data-parallel training: a process group, with gradient averaging, all-reduce and
// broadcast. <reprise/reprise.h> leaves this header out.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "reprise/core/autograd.h"
#include "reprise/core/ops/indexing.h"
#include "reprise/core/tensor.h"
#include "reprise/core/walk.h"

namespace reprise {
namespace detail {
class Connection;
struct GroupAccess;
}  // namespace detail

namespace distributed {

struct GradientOptions {
  /// Gradients travel together in about eight buckets, of at most this size. A larger one travels
  /// alone.
  std::size_t bucket_bytes = std::size_t{25} << 20;
  /// Sends the gradients of pruned weights too, for `Gradients::unmasked`. See BackwardOptions.
  bool dense_gradients = false;
};

/// A call that has waited for two seconds or more, without word of progress from another rank.
struct Stall {
  const char* op;
  double seconds;
  std::vector<int> ranks = {};  ///< The ranks waited for. None if only the transfer is stuck.
  bool is_final = false;        ///< The time is up, and the call is about to throw.
};

/// What is being waited for, as "ranks 1, 3".
std::string to_string(const Stall& stall);

struct WorldOptions {
  /// A call throws after it has stalled for this long. The group is then of no further use, and the
  /// process should save what it has and exit, on which the launcher ends the others.
  std::chrono::duration<double> rank_timeout = std::chrono::minutes(10);
  /// Called again and again during a stall. If it returns false, the call throws at once. It runs
  /// inside an op, and so must not use tensors.
  std::function<bool(const Stall&)> on_stall = nullptr;
};

/// The processes of a job, each of which is a rank. `world()` gives them; copies are the same
/// group.
///
///     group.broadcast_model(model);
///     auto step = compile([&](const Batch& batch) {
///       Gradients gradients = backward(cross_entropy(model(batch.x), batch.y));
///       group.average(gradients, batch.y.numel());
///       adam.update(gradients);
///     });
///
/// Every rank makes the same calls in the same order, from one thread at a time. If they do not, or
/// if one has left, the call throws on all of them. Calls that return a tensor or take gradients
/// can be part of a compiled step, and are outside autograd.
class Group {
 public:
  /// This process alone. It sends nothing, and changes no value.
  Group() = default;

  int rank() const;
  int size() const;
  /// The rank and the size among the ranks on this host.
  int local_rank() const;
  int local_size() const;
  /// The GPU that is this rank's turn on its host, or the CPU if there is none.
  Device best_device() const;

  /// Replaces each parameter's gradient by the mean of all ranks', by their weights. A weight is a
  /// number or a scalar tensor: what this rank's loss is a mean over, such as its number of
  /// samples. A pruned parameter sends its kept entries alone.
  void average(Gradients& gradients, const Operand& weight,
               const GradientOptions& options = {}) const;
  /// Replaces each parameter's gradient by the sum of all ranks', for a loss that is a sum.
  void sum(Gradients& gradients, const GradientOptions& options = {}) const;
  /// The weighted mean over the ranks of a float32 tensor, such as the loss. It is 0 if all weights
  /// are.
  [[nodiscard]] Tensor average(const Tensor& x, const Operand& weight) const;

  /// Combines the ranks' tensors element by element. They are float32, int32 or int64.
  [[nodiscard]] Tensor all_reduce(const Tensor& x, Aggregate how = Aggregate::sum) const;
  /// Combines the ranks' numbers on the host, such as metrics, in double precision.
  [[nodiscard]] double all_reduce(double x, Aggregate how = Aggregate::sum) const;
  [[nodiscard]] std::vector<double> all_reduce(std::vector<double> x,
                                               Aggregate how = Aggregate::sum) const;

  /// The tensor of rank `root`. The others give one of the same shape and type.
  [[nodiscard]] Tensor broadcast(const Tensor& x, int root = 0) const;
  /// Gives every rank's model the parameters, masks, buffers and tensors of `root`'s.
  void broadcast_model(ModelRef model, int root = 0) const;

  /// Returns once every rank has called it.
  void barrier() const;
  /// Call it now and then during long work that the other ranks wait for, such as an evaluation on
  /// one rank. Their time limit then starts again.
  void report_progress() const;

  /// Ends the group because this rank has failed: the others' next calls throw `reason`. It is
  /// false if they did not come to hear it within ten seconds, so that this rank must report it.
  /// The last copy of a group leaves by itself, without a reason.
  bool leave(std::string_view reason) const;

  /// The size of all that this rank has passed to the others' calls so far.
  std::int64_t bytes_exchanged() const;

 private:
  friend struct detail::GroupAccess;

  std::shared_ptr<detail::Connection> connection_;  // Null for a process alone.
};

}  // namespace distributed
}  // namespace reprise
