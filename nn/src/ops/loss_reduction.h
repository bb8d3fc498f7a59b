// How a loss's terms become its result.
#pragma once

#include "reprise/core/ops/elementwise.h"
#include "reprise/core/ops/reduce.h"
#include "reprise/nn/losses.h"

namespace reprise::detail {

/// `counted` is 1 where the loss counts. If it is undefined, every loss counts.
inline Tensor reduce_losses(const Tensor& losses, const Tensor& counted, Reduction reduction) {
  if (reduction == Reduction::none) return losses;
  if (reduction == Reduction::sum || losses.numel() == 0) return sum(losses);
  if (reduction == Reduction::batchmean)
    return sum(losses) / (losses.rank() > 0 ? losses.size(0) : 1);
  return counted.defined() ? sum(losses) / clamp_min(sum(counted), 1) : mean(losses);
}

}  // namespace reprise::detail
