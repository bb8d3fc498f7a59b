// An update rule as the optimizer calls it: on all parameters at once, so that the built-in rules
// take one launch. A user's nn::UpdateRule is adapted to this.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "reprise/core/detail/access.h"
#include "reprise/kernels/detail/update.h"
#include "reprise/nn/optimizer.h"

namespace reprise::detail {

/// One parameter's part in an update. All its tensors have the form and the layout of its cell's.
struct UpdateItem {
  const Cell* cell;
  Tensor gradient;
  std::span<const Tensor> state;
  Tensor ids = {};  ///< If given, the gradient has only these rows, as in TableRows.
};

class BatchRule {
 public:
  virtual ~BatchRule() = default;

  virtual const char* name() const = 0;
  /// The tensors of state that each parameter has. They start at zero.
  virtual std::vector<std::string> state_names() const = 0;
  /// The four numbers that the host works out for a parameter's update. `step` counts from 1.
  virtual UpdateRates rates(double lr, double weight_decay, std::int64_t step) const = 0;
  /// Whether an item with this weight may have `ids`.
  virtual bool takes_rows(const Tensor& /*weight*/) const { return false; }
  /// `rates` has a row for each item. It is a tensor so that a compiled step sees it change.
  virtual void update(std::span<const UpdateItem> items, const Tensor& rates) const = 0;
};

std::unique_ptr<BatchRule> sgd_rule(const nn::SgdOptions& options);
std::unique_ptr<BatchRule> adam_rule(const nn::AdamOptions& options);
std::unique_ptr<BatchRule> adamw_rule(const nn::AdamWOptions& options);
std::unique_ptr<BatchRule> adapt_rule(std::unique_ptr<const nn::UpdateRule> rule);

/// Throws unless an option is at least 0 and below `limit`.
void require_within(const char* op, const char* option, double value, double limit = INFINITY);

}  // namespace reprise::detail
