// The form of a pruned parameter. Expanded, its values have zeros where weights were pruned.
// Packed, they are a vector of the kept weights in row-major order.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "reprise/core/detail/parameter_form.h"
#include "reprise/kernels/detail/conv_planning.h"
#include "reprise/kernels/detail/fork.h"
#include "reprise/kernels/settings.h"

namespace reprise::detail {

/// Which entries of a parameter are kept. It never changes, so what kernels need of it is made on
/// first use and then kept. Any thread may ask.
class Pruning final : public ParameterForm {
 public:
  /// `kept` holds ascending row-major positions.
  Pruning(const Shape& shape, std::vector<std::int32_t> kept);

  std::shared_ptr<const Pruning> shared() const {
    return std::static_pointer_cast<const Pruning>(shared_from_this());
  }
  const std::vector<std::int32_t>& kept() const { return kept_; }
  std::int64_t entries() const { return static_cast<std::int64_t>(kept_.size()); }

  bool is_empty() const override { return kept_.empty() && shape().product() > 0; }
  Tensor packed(const Tensor& x) const override;
  Tensor expanded(const Tensor& x) const override;
  Tensor convolve(const char* op, const Tensor& images, const Tensor& values, const Tensor& bias,
                  const ConvGeometry& g, Activation activation) const override;
  SparseLayerProfile assess(const ConvGeometry& geometry) const override;
  const Description& description() const override { return kept_; }

  Tensor mask(Device device) const;
  /// One bit for each element, in the order of memory, as UpdateSlot takes them.
  Tensor bits(const Strides& strides, Device device) const;
  /// The kept entries as a GPU's kernels read them.
  FilterPattern pattern(Device device) const;
  /// The kept entries as the CPU's kernels read them.
  SparseSchedule schedule(const ConvGeometry& geometry, ConvPass pass) const;

 private:
  template <class Key, class Value, class Make>
  const Value& remembered(std::map<Key, Value>& cache, const Key& key, const Make& make) const;
  Tensor positions(Device device) const;

  std::vector<std::int32_t> kept_;

  // The caches below key a device by its name.
  mutable ForkSafeMutex mutex_;
  mutable std::map<std::string, Tensor> positions_, masks_;
  mutable std::map<std::pair<std::string, std::string>, Tensor> bits_;
  mutable std::map<std::string, std::vector<Tensor>> patterns_;
  mutable std::map<std::tuple<ConvGeometry, ConvPass, InstructionSet, int>, SparseTiling> tilings_;
  mutable std::map<std::tuple<Window, std::int64_t, ConvPass, InstructionSet, SparseTiling>, Tensor>
      schedules_;
};

/// Null for a buffer and for a parameter that is not pruned.
inline std::shared_ptr<const Pruning> pruning_of(const Cell& cell) {
  return cell.leaf != nullptr ? std::dynamic_pointer_cast<const Pruning>(cell.leaf->form) : nullptr;
}

/// Which kernel a GPU's tuner picks for the forward pass of a packed parameter.
const char* tuned_kernel(const Cell& cell, const ConvGeometry& geometry);

}  // namespace reprise::detail
