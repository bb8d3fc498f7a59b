// Softmax and log-softmax along one axis.
#pragma once

#include "reprise/core/tensor.h"

namespace reprise {

Tensor softmax(const Tensor& x, int dim = -1);
Tensor log_softmax(const Tensor& x, int dim = -1);

}  // namespace reprise
