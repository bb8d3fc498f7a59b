// The one interface through which the tensor core sees a parameter that is not a plain dense
// tensor. Pruning implements it, in nn/src/prune.
//
// Such a parameter's values are expanded, which is in the parameter's own shape, or packed, which
// is in a shape of the form's choosing. Its gradient and its optimizer's state may be either too.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "reprise/core/detail/access.h"
#include "reprise/core/profile.h"
#include "reprise/kernels/activation.h"
#include "reprise/kernels/detail/conv_planning.h"

namespace reprise::detail {

/// A form never changes, and any thread may use it.
class ParameterForm : public std::enable_shared_from_this<ParameterForm> {
 public:
  using Description = std::vector<std::int32_t>;
  using Factory = std::shared_ptr<const ParameterForm> (*)(const Shape&, Description);

  explicit ParameterForm(const Shape& shape) : shape_(shape) {}
  virtual ~ParameterForm() = default;

  /// The parameter's own shape.
  const Shape& shape() const { return shape_; }
  bool is_packed(const Tensor& x) const { return x.shape() != shape_; }

  /// Whether it leaves every value out.
  virtual bool is_empty() const = 0;

  // Both conversions take values that are packed or expanded, and are outside autograd.
  virtual Tensor packed(const Tensor& x) const = 0;
  /// What the form leaves out is zero in the result.
  virtual Tensor expanded(const Tensor& x) const = 0;

  /// The convolution of images with packed `values`, with its gradient. A linear layer is a
  /// convolution of images that have one pixel.
  virtual Tensor convolve(const char* op, const Tensor& images, const Tensor& values,
                          const Tensor& bias, const ConvGeometry& geometry,
                          Activation activation) const = 0;
  /// For the profiler: how the packed convolution compares with a dense one on the CPU.
  virtual SparseLayerProfile assess(const ConvGeometry& geometry) const = 0;

  /// What another rank needs to make the same form with `from_description`.
  virtual const Description& description() const = 0;
  /// Set by the layer that implements forms.
  static Factory from_description;

 private:
  Shape shape_;
};

/// How ops have read a parameter, from which its fastest form is chosen.
class ParameterUse {
 public:
  struct Seen {
    std::optional<ConvGeometry> geometry;  ///< As the weight of `linear` or a convolution.
    bool as_tensor = false;                ///< By any op that needs the values expanded.
  };

  Seen seen() const;
  /// The latest use in training counts, or else the first use.
  void note(const ConvGeometry& geometry);
  void note_as_tensor();

 private:
  Seen seen_;
};

/// The weight of `linear` or a convolution, as it is stored.
struct Weight {
  Weight(const Tensor& weight) : values(weight), shape(weight.shape()) {}
  Weight(const Parameter& weight);

  void note_use(const ConvGeometry& geometry) const {
    if (use != nullptr) use->note(geometry);
  }

  Tensor values;  ///< With the parameter's leaf.
  Shape shape;
  const ParameterForm* packing = nullptr;  ///< Null unless the values are packed.
  ParameterUse* use = nullptr;             ///< Null unless the weight is a parameter.
};

/// Null for a buffer and for a plain dense parameter.
inline const ParameterForm* form_of(const Cell& cell) {
  return cell.leaf != nullptr ? cell.leaf->form.get() : nullptr;
}

inline bool is_packed(const Cell& cell) {
  return form_of(cell) != nullptr && form_of(cell)->is_packed(cell.value);
}

inline const Shape& shape_of(const Cell& cell) {
  return form_of(cell) != nullptr ? form_of(cell)->shape() : cell.value.shape();
}

/// The values in the parameter's own shape: a read-only copy, if the cell is packed.
Tensor expanded_value(const Cell& cell);
/// Overwrites a parameter that has a form with `values`, which are packed or expanded.
void store_in_form(const char* op, const Cell& cell, const Tensor& values);

/// The sum of two gradients of a parameter. If either is packed, so is the sum.
Tensor add_gradients(const Tensor& a, const Tensor& b, const ParameterForm* form);
/// Inside a gradient function: whether `backward` was asked for `dense_gradients`.
bool wants_dense_gradients();

/// What `replace_contents` stores. Making it may run out of memory, and storing it cannot.
struct CellContents {
  Tensor value;
  std::shared_ptr<const ParameterForm> form;
};

/// `values`, packed or expanded, under `form`, which may be null. An empty packing is not used.
CellContents contents_for(const Tensor& values, std::shared_ptr<const ParameterForm> form,
                          bool packs);
/// Plans that use the cell end, and its optimizer converts its state at the next update.
void replace_contents(Cell& cell, CellContents contents);

}  // namespace reprise::detail
