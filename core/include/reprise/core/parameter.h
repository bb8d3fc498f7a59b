// A model's state: parameters, which are learned, and buffers, which are not.
#pragma once

#include <memory>

#include "reprise/core/detail/located.h"
#include "reprise/core/tensor.h"

namespace reprise {
namespace detail {

struct Cell;

/// What Parameter and Buffer share: a move-only handle to a cell. The cell is what gradients,
/// optimizers and plans know, so its contents can move to another device under them.
class CellHandle : public Located {
 public:
  CellHandle(CellHandle&&) noexcept = default;
  CellHandle& operator=(CellHandle&&) noexcept = default;
  // Unavailable and not deleted, so that this sentence is the first error for any layer or model.
  __attribute__((unavailable(
      "Reprise: a layer or a model cannot be copied, since it owns parameters. Pass it by "
      "reference or with std::move. To copy its weights, make another and call "
      "nn::load_state_dict. "
      "If a std::vector makes this copy, give your layer a noexcept move constructor.")))
  CellHandle(const CellHandle&);
  CellHandle& operator=(const CellHandle&) = delete;  // Move the layer, or use nn::load_state_dict.

  bool defined() const { return cell_ != nullptr; }
  Shape shape() const;
  Device device() const;
  /// The current contents, outside autograd. Write them with `assign`. A pruned parameter's are
  /// read-only: assign to the parameter itself.
  Tensor value() const;
  /// The contents as an op's operand, which is undefined if the handle is empty.
  operator Tensor() const;

 protected:
  CellHandle(Walk walk, std::shared_ptr<Cell> cell) : Located(walk), cell_(std::move(cell)) {}
  ~CellHandle() = default;

 private:
  friend struct TensorAccess;

  std::shared_ptr<Cell> cell_;
};

}  // namespace detail

/// A float32 tensor that is learned, or for serving a bfloat16 one. It converts to Tensor wherever
/// an op wants one.
class Parameter : public detail::CellHandle {
 public:
  /// An absent parameter, such as a bias that was turned off.
  Parameter();
  /// Copies `initial`. A transposed tensor keeps its layout in memory.
  Parameter(const Tensor& initial);
  /// Use `assign`, which optimizers and plans see.
  Parameter& operator=(const Tensor&) = delete;

  /// A frozen parameter gets no gradient, so optimizers leave it alone.
  bool frozen() const;
  void set_frozen(bool frozen);
};

/// State of a model that is saved and moved with it but not learned, such as a running mean.
/// `assign(buffer, ...)` works from a const `operator()`.
class Buffer : public detail::CellHandle {
 public:
  Buffer();
  /// Copies `initial`.
  Buffer(const Tensor& initial);
  Buffer& operator=(const Tensor&) = delete;
};

}  // namespace reprise
