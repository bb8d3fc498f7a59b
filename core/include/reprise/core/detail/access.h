// The insides of the public classes, for the library's own source files: the autograd graph's
// nodes, a parameter's cell, and a tensor's private members.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "reprise/core/autograd.h"
#include "reprise/core/parameter.h"
#include "reprise/core/random.h"
#include "reprise/core/sparse_matrix.h"
#include "reprise/core/tensor.h"
#include "reprise/kernels/settings.h"

namespace reprise::detail {

class ParameterForm;
class ParameterUse;

/// One op in the autograd graph, or a leaf.
struct Node {
  enum class Kind : std::uint8_t {
    tracked,
    parameter,
    op,
    op_without_gradient,
    final_gradient,  ///< What `create_graph` gets from an op without a second derivative.
  };

  struct Edge {
    std::shared_ptr<Node> node;  ///< Null if that input needs no gradient.
    int output = 0;
    Shape shape;
  };

  explicit Node(Kind node_kind) : kind(node_kind) {}
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  ~Node();

  bool is_leaf() const { return kind == Kind::tracked || kind == Kind::parameter; }

  Kind kind;
  const char* op = "";
  const char* module = "";  ///< For the profiler.
  Tick tick = next_tick();  ///< Later than that of each input, so it orders the backward pass.
  int outputs = 1;
  Precision precision = Precision::fp32;  ///< Of the op, and so of its gradient.
  bool is_view = false;                   ///< Its results share the memory of its first input.
  bool is_overwritten = false;            ///< By `assign`, so that its gradient no longer applies.
  bool has_second_order = false;          ///< Its gradient function can be recorded.
  std::vector<Edge> inputs;
  GradientFunction gradient;                  ///< Empty once `backward` has been here.
  std::shared_ptr<const ParameterForm> form;  ///< Set if a parameter is not plain and dense.
};

/// What a Parameter or a Buffer is a handle to.
struct Cell {
  Tensor value;                       ///< It may be packed: see parameter_form.h.
  std::shared_ptr<Node> leaf;         ///< Null for a buffer.
  std::shared_ptr<ParameterUse> use;  ///< Null for a buffer.
  bool frozen = false;
  std::int64_t revision = 0;             ///< Advances whenever a static step must be traced again.
  std::atomic<const char*> module = "";  ///< For the profiler: see name_parameter.
};

struct TensorAccess {
  static Tensor make(StorageRef storage, DType dtype, const Shape& shape, const Strides& strides,
                     std::int64_t offset = 0) {
    Tensor x;
    x.device_ = storage->device;
    x.storage_ = std::move(storage);
    x.offset_ = offset;
    x.shape_ = shape;
    x.strides_ = strides;
    x.dtype_ = dtype;
    return x;
  }

  static Storage* storage(const Tensor& x) { return x.storage_.get(); }
  static std::int64_t offset(const Tensor& x) { return x.offset_; }
  static const std::shared_ptr<Node>& node(const Tensor& x) { return x.node_; }
  static int output(const Tensor& x) { return x.output_; }
  static void set_node(Tensor& x, std::shared_ptr<Node> node, int output = 0) {
    x.node_ = std::move(node);
    x.output_ = output;
  }

  /// The same elements, as neither a view nor a part of any graph.
  static Tensor bare(const Tensor& x) {
    return make(x.storage_, x.dtype_, x.shape_, x.strides_, x.offset_);
  }
  static bool from_gradient(const Tensor& x) { return x.from_gradient_; }
  static void set_from_gradient(Tensor& x, bool value) { x.from_gradient_ = value; }
  static bool is_state(const Tensor& x) { return x.is_state_; }
  static void set_state(Tensor& x, bool value) { x.is_state_ = value; }
  static const std::shared_ptr<const void>& view_token(const Tensor& x) { return x.view_token_; }
  static void set_view_token(Tensor& x, std::shared_ptr<const void> token) {
    x.view_token_ = std::move(token);
  }

  static const std::shared_ptr<Cell>& cell(const CellHandle& handle) { return handle.cell_; }
  static std::shared_ptr<Cell>& cell(CellHandle& handle) { return handle.cell_; }
  static auto& entries(Gradients& gradients) { return gradients.entries_; }
  static const auto& entries(const Gradients& gradients) { return gradients.entries_; }
  static InputGradients input_gradients(const std::shared_ptr<Node>& node) {
    return InputGradients(node);
  }
  static const std::shared_ptr<Node>& node(const InputGradients& dx) { return dx.node_; }
  static auto& delegates(InputGradients& dx) { return dx.delegates_; }
  static auto& rows(InputGradients& dx) { return dx.rows_; }
  static const auto& state(const Generator& generator) { return generator.state_; }
  static SparseMatrix make(SparsePattern pattern, const Tensor& values) {
    return {std::move(pattern), values};
  }
  static const SparsePattern& pattern(const SparseMatrix& matrix) { return matrix.pattern_; }
};

class Recorder;

/// While it lives, ops really run and `compile` does not see them. It is for state that is set up
/// on first use, which may well be inside a compiled step. The step's deferred launches run before
/// the first such op, which may need their results.
class [[nodiscard]] Unrecorded {
 public:
  Unrecorded();
  ~Unrecorded();
  Unrecorded(const Unrecorded&) = delete;
  Unrecorded& operator=(const Unrecorded&) = delete;

 private:
  Recorder* recorder_;
  Recorder* hidden_;
};

/// Throws inside a compiled step, for a `what` that works on tensors other than through `launch`.
void refuse_in_compiled_step(const char* what);
/// Throws inside a step compiled with `assume_static`, whose replays would not repeat `what`.
void refuse_in_static_step(const char* what);

}  // namespace reprise::detail
