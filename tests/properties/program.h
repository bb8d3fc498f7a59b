// Random programs of tensor ops. One with a single op tests that op, and a longer one `compile`.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/ops/reference.h"
#include "properties/choices.h"
#include "reprise/core/random.h"
#include "reprise/core/tensor.h"

namespace reprise::test {

using Tensors = std::vector<Tensor>;

/// A tensor from outside the program: a view of some larger memory.
struct Input {
  enum class Role { argument, state, parameter };

  /// Where an axis lies within the same axis of the memory.
  struct Cut {
    std::int64_t start = 0;
    std::int64_t count = 0;  ///< 1 where the input is broadcast.
    std::int64_t step = 1;
  };

  Role role = Role::argument;
  DType dtype = DType::float32;
  Shape shape;
  std::optional<std::int64_t> index_bound;
  Shape memory_shape;
  Dims order;  ///< Permutes the memory's axes into the input's.
  std::vector<Cut> cuts;

  /// Random contents, on the CPU. Ties and zeros are common.
  Tensor draw_memory(Generator& generator) const;
  Tensor view_of(const Tensor& memory) const;
  Array view_of(const Array& memory) const;
};

/// Each statement defines one value, which later statements name by its position.
struct Statement {
  std::string text;
  std::vector<int> operands;
  DType dtype = DType::float32;  ///< By the documented rules, not by asking the op.
  /// An input and an update have none.
  std::function<Tensor(const Tensors&)> run;
  /// Before conversion to `dtype`. A random op has none.
  std::function<Array(const Arrays&)> reference;
  /// The most roundings in one element that a device may make in its own way.
  std::int64_t roundings = 0;

  std::optional<Input> input;
  bool is_update = false;  ///< Backward from its operand, clipping, and the optimizer's step.
  bool is_result = false;
};

enum class Family { elementwise, reduction, softmax, matmul, joining, indexing, sorting, view };

struct Program {
  std::vector<Statement> statements;
  bool uses_adam = false;
  int threads = 1;

  /// Inputs, and as the last statement one op on them. A large input has about `large` elements.
  void add_op(Family family, const Row& row, std::int64_t large);
  /// An op for each row: mostly element-wise ones, with dropout, assignments and updates.
  void add_ops(const Rows& rows, std::int64_t large);

  std::string listing() const;
};

}  // namespace reprise::test
