// Pruned parameters.
//
// A pruned parameter's value has one of two forms. Masked, it has its own shape and zeros where
// weights were pruned. Packed, it is a vector of the kept weights in row-major order. Its gradient
// and its optimizer's state have those forms too, and a tensor's shape tells which one it is in.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "reprise/core/detail/access.h"
#include "reprise/kernels/detail/conv_planning.h"
#include "reprise/kernels/detail/fork.h"
#include "reprise/kernels/settings.h"

namespace reprise::detail {

/// Which entries of a parameter are kept. It never changes, so what kernels need of it is made on
/// first use and then kept. Any thread may ask.
class Pruning {
 public:
  /// `kept` holds ascending row-major positions.
  Pruning(const Shape& shape, std::vector<std::int32_t> kept);

  const Shape& shape() const { return shape_; }
  const std::vector<std::int32_t>& kept() const { return kept_; }
  std::int64_t entries() const { return static_cast<std::int64_t>(kept_.size()); }

  // These take either form, and are outside autograd.
  bool is_packed(const Tensor& x) const { return x.shape() != shape_; }
  Tensor packed(const Tensor& x) const;
  Tensor masked(const Tensor& x) const;

  Tensor mask(Device device) const;
  /// One bit for each element, in the order of memory, as UpdateSlot takes them.
  Tensor bits(const Strides& strides, Device device) const;
  /// For a GPU.
  FilterPattern pattern(Device device) const;
  /// For the CPU.
  SparseSchedule schedule(const ConvGeometry& geometry, ConvPass pass) const;

 private:
  template <class Key, class Value, class Make>
  const Value& remembered(std::map<Key, Value>& cache, const Key& key, const Make& make) const;
  Tensor positions(Device device) const;

  Shape shape_;
  std::vector<std::int32_t> kept_;

  // A device is known by its name.
  mutable ForkSafeMutex mutex_;
  mutable std::map<std::string, Tensor> positions_, masks_;
  mutable std::map<std::pair<std::string, std::string>, Tensor> bits_;
  mutable std::map<std::string, std::vector<Tensor>> patterns_;
  mutable std::map<std::tuple<ConvGeometry, ConvPass, InstructionSet, int>, SparseTiling> tilings_;
  mutable std::map<std::tuple<Window, ConvPass, InstructionSet, SparseTiling>, Tensor> schedules_;
};

/// How ops have read a parameter, which tells whether it would be faster packed.
class Usage {
 public:
  struct Seen {
    std::optional<ConvGeometry> geometry;  ///< As the weight of `linear` or a convolution.
    bool as_tensor = false;                ///< By any op that needs the masked form.
  };

  Seen seen() const;
  /// The latest use in training counts, or else the first.
  void note(const ConvGeometry& geometry);
  void note_as_tensor();

 private:
  Seen seen_;
};

/// Null for a buffer and for a parameter that is whole.
inline std::shared_ptr<const Pruning> pruning_of(const Cell& cell) {
  return cell.leaf != nullptr ? cell.leaf->pruning : nullptr;
}

inline bool is_packed(const Cell& cell) {
  return cell.leaf != nullptr && cell.leaf->pruning != nullptr &&
         cell.leaf->pruning->is_packed(cell.value);
}

/// The sum of two gradients of a parameter. If either is packed, so is the sum.
Tensor add_gradients(const Tensor& a, const Tensor& b, const Pruning* pruning);

/// The value in the parameter's own shape. It is a copy if the cell is packed.
Tensor whole_value(const Cell& cell);

/// What `replace_contents` stores. Making it may run out of memory, and storing it cannot.
struct CellContents {
  Tensor value;
  std::shared_ptr<const Pruning> pruning;
};

/// `values`, in either form, under `pruning`, which may be null. Nothing kept is never packed.
CellContents contents_for(const Tensor& values, std::shared_ptr<const Pruning> pruning, bool packs);
/// Plans that use the cell end, and its optimizer converts its state at the next update.
void replace_contents(Cell& cell, CellContents contents);

/// The weight of a product that has a sparse kernel.
struct Filter {
  Filter(const Tensor& weight) : values(weight), shape(weight.shape()) {}
  Filter(const Parameter& weight);

  /// Tells the parameter, if it is one, what it is used for.
  void note(const ConvGeometry& geometry) const;

  Tensor values;  ///< With the parameter's leaf, in whichever form it has.
  Shape shape;
  std::shared_ptr<const Pruning> packing;  ///< Null unless the values are packed.
  std::shared_ptr<Usage> usage;
};

/// Which kernel a GPU's tuner picks for the forward pass of a packed parameter.
const char* tuned_kernel(const Cell& cell, const ConvGeometry& geometry);

}  // namespace reprise::detail
