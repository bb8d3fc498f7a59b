// PruneFL's adaptive reconfiguration, on one machine.
//
// A step lowers the loss by about the sum of the kept weights' squared gradients, G, and takes a
// time T that is linear in their numbers. Small and pruned weights compete for a place, and get one
// for as long as that raises G / T.
#pragma once

#include <vector>

#include "support/architecture.h"

namespace examples::sparse_cnn {

class AdaptivePruning {
 public:
  /// The model must outlive this object.
  AdaptivePruning(Model& model, const Architecture& architecture, double max_density);

  /// Call it within the training step, with dense gradients.
  void observe(const reprise::Gradients& gradients) const;
  /// Call it after each round that it has observed.
  void end_round() const;

  struct Change {
    std::int64_t pruned = 0, regrown = 0;
  };
  Change rebuild_masks(std::int64_t round);

  /// The sums and the importances so far, for a checkpoint.
  void visit_fields(reprise::FieldVisitor& visit) { visit("", tracked_); }

 private:
  struct Tracked {
    reprise::Parameter* parameter;
    double seconds_per_weight;  // Over a round; 0 for a parameter that is never pruned.
    Tensor round_sum, importance;
    REPRISE_FIELDS(round_sum, importance)
  };

  std::vector<Tracked> tracked_;
  double fixed_seconds_, max_density_;
};

}  // namespace examples::sparse_cnn
