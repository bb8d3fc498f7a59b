// Autotuning of the number of a loader's worker threads.
#pragma once

#include <optional>

namespace reprise::detail {

/// What making one batch took, in seconds. The rest of `wall` went on waiting for a core.
struct BatchCost {
  double wall = 0;
  double computing = 0;
  double asleep = 0;  ///< Waiting for a disk, say.
};

/// Decides how many of a loader's workers run, from what batches and steps have taken of late.
class Staffing {
 public:
  /// `workers` is the loader's option.
  Staffing(std::optional<int> workers, int cores);

  void record_batch(const BatchCost& cost);
  void record_step(double seconds);
  /// Whether a batch was ready when the step asked for it.
  void record_delivery(bool was_ready);

  int workers() const;
  /// Whether the workers are too few for the step, so that its thread had better make a batch than
  /// wait.
  bool is_short_handed() const;
  /// The cores that so many busy workers take up.
  int cores_for(int busy) const;
  /// Whether batches cost less to make than to hand from thread to thread.
  bool are_batches_cheap() const;

 private:
  /// A moving average of the last several values, so that one slow batch changes little.
  class RecentMean {
   public:
    void add(double value);
    bool empty() const { return count_ == 0; }
    double value() const { return mean_; }

   private:
    double mean_ = 0;
    int count_ = 0;
  };

  // Workers that only just keep up never refill the queue after a slow batch. So there is a margin,
  // which grows quickly while the step has to wait, and shrinks slowly while it does not.
  static constexpr double kLeastMargin = 1.25;
  static constexpr double kMostMargin = 3;
  static constexpr double kMarginGrowth = 1.2;
  static constexpr double kMarginDecay = 0.998;

  double needed(double margin) const;
  double computing_share() const;

  bool is_automatic_;
  int limit_;
  int cores_;
  double margin_ = kLeastMargin;
  RecentMean wall_, computing_, asleep_, step_;
};

}  // namespace reprise::detail
