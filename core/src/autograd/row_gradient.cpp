// Gradients that are some rows of a table. See row_gradient.h.
#include "reprise/core/detail/row_gradient.h"

#include "reprise/core/detail/op_support.h"
#include "reprise/core/launch.h"
#include "reprise/kernels/detail/embedding.h"

namespace reprise::detail {

Tensor TableRows::expanded(const Tensor& values) const {
  Tensor whole = allocate("embedding", table, DType::float32, values.device());
  launch("embedding", EmbeddingGradient{.dweight = whole, .dy = values, .ids = ids});
  return whole;
}

bool takes_rows(const InputGradients& dx, std::size_t input) {
  const Node& source = *TensorAccess::node(dx)->inputs[input].node;
  return source.is_leaf() && source.form == nullptr;
}

void set_rows(InputGradients& dx, std::size_t input, const Tensor& values, TableRows rows) {
  dx[input] = values;
  TensorAccess::rows(dx).resize(TensorAccess::node(dx)->inputs.size());
  TensorAccess::rows(dx)[input] = std::make_shared<const TableRows>(std::move(rows));
}

}  // namespace reprise::detail
