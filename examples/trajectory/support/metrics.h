// Argoverse's metrics, in metres.
#pragma once

#include <reprise/core/group.h>
#include <reprise/reprise.h>

namespace examples::trajectory {

/// The displacement errors of each scene's mode that ends closest to the truth.
struct Errors {
  reprise::Tensor average, final;  ///< [scenes]: the mean distance, and the last.
};

/// For paths [scenes, modes, 30, 2] and futures [scenes, 30, 2].
Errors best_errors(const reprise::Tensor& paths, const reprise::Tensor& futures);

/// Means over all the scenes added.
class Score {
 public:
  void add(const Errors& errors);
  /// Call it once, after the last batch.
  void add_other_ranks(const reprise::distributed::Group& group);

  std::int64_t scenes() const { return scenes_; }
  double min_ade() const { return average_ / static_cast<double>(scenes_); }
  double min_fde() const { return final_ / static_cast<double>(scenes_); }
  /// The share of scenes whose best mode ends more than 2 m from the truth.
  double miss_rate() const { return misses_ / static_cast<double>(scenes_); }

 private:
  std::int64_t scenes_ = 0;
  double average_ = 0, final_ = 0, misses_ = 0;
};

}  // namespace examples::trajectory
