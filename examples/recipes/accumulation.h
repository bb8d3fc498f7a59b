// A large batch's gradients in a small one's memory.
#pragma once

#include <reprise/reprise.h>

namespace recipes {
using namespace reprise;

struct DeepClassifier {
  nn::Sequential block{nn::Linear(6, 8), nn::Gelu{}, nn::Linear(8, 6)};
  nn::Linear head{6, 3};
  REPRISE_FIELDS(block, head)

  // `checkpoint` keeps nothing from inside the block, which runs again in the backward pass.
  Tensor operator()(const Tensor& x) const { return head(x + checkpoint(block, x)); }

  Gradients gradients(const Tensor& x, const Tensor& labels, std::int64_t rows_at_once) const {
    Gradients total;
    for (std::int64_t first = 0; first < x.size(0); first += rows_at_once) {
      const Tensor logits = (*this)(slice(x, 0, first, first + rows_at_once));
      const Tensor loss = cross_entropy(logits, slice(labels, 0, first, first + rows_at_once),
                                        {.reduction = Reduction::sum});
      total += backward(loss / x.size(0));
    }
    return total;
  }
};

}  // namespace recipes
