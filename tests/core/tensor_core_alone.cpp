// A program of the tensor core's objects and the kernels, with no other part of the library.
#include "reprise/core/autograd.h"
#include "reprise/core/creation.h"
#include "reprise/core/ops/elementwise.h"

int main() {
  const reprise::Tensor x = reprise::track(reprise::full({}, 3));
  return reprise::backward(x * x)[x].item() == 6 ? 0 : 1;
}
