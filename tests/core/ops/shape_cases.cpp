// Views, copies, joins and the ops that make tensors.
#include "core/ops/op_case.h"
#include "reprise/core/creation.h"
#include "reprise/core/ops/copy.h"
#include "reprise/core/ops/elementwise.h"
#include "reprise/core/ops/view.h"
#include "support/device.h"

namespace reprise::test {
namespace {

using T = const Tensors&;
using A = const Arrays&;

/// Function pointers, because each lambda in a std::function costs compile time.
struct Row {
  const char* name;
  std::vector<Shape> shapes;
  Tensor (*op)(T);
  Array (*reference)(A);
};

Array reshaped(const Array& x, const Shape& shape) { return {shape, x.values}; }

Array joined(A parts, int axis) {
  Shape shape = parts[0].shape;
  shape[axis] = 0;
  for (const Array& part : parts) shape[axis] += part.shape[axis];
  return reference::tabulate(shape, [&](Dims position) {
    const Array* part = parts.data();
    for (; position[axis] >= part->shape[axis]; ++part) position[axis] -= part->shape[axis];
    return (*part)[position];
  });
}

Array stacked(Arrays parts, int axis) {
  for (Array& part : parts) part.shape.insert(axis, 1);
  return joined(parts, axis);
}

Array constant(const Shape& shape, double value) { return {shape, Lane(shape.product(), value)}; }

Array padded(const Array& x, int axis, int before, int after, double value) {
  Shape front = x.shape;
  Shape back = x.shape;
  front[axis] = before;
  back[axis] = after;
  return joined({constant(front, value), x, constant(back, value)}, axis);
}

Array expanded(const Array& x, const Shape& shape) {
  return reference::tabulate(shape, [&](const Dims& position) { return x[position]; });
}

std::vector<Row> views() {
  return {
      {"reshape",
       {{kBatch, 3, 4}},
       [](T x) { return reshape(x[0], {x[0].size(0), 2, 6}); },
       [](A x) { return reshaped(x[0], {x[0].shape[0], 2, 6}); }},
      {"reshape_inferred",
       {{kBatch, 6}},
       [](T x) { return reshape(x[0], {3, -1}); },
       [](A x) { return reshaped(x[0], {3, 2 * x[0].shape[0]}); }},
      {"reshape_to_a_scalar",
       {{1, 1}},
       [](T x) { return reshape(x[0], {}); },
       [](A x) { return reshaped(x[0], {}); }},
      {"flatten",
       {{kBatch, 3, 4}},
       [](T x) { return flatten(x[0]); },
       [](A x) { return reshaped(x[0], {x[0].values.size()}); }},
      {"flatten_the_middle",
       {{2, 3, 4, 2}},
       [](T x) { return flatten(x[0], 1, -2); },
       [](A x) { return reshaped(x[0], {2, 12, 2}); }},
      {"permute",
       {{kBatch, 3, 4}},
       [](T x) { return permute(x[0], {-1, 0, 1}); },
       [](A x) { return reference::permute(x[0], {2, 0, 1}); }},
      {"permute_eight_axes",
       {{2, 1, 2, 3, 2, 1, 2, 2}},
       [](T x) { return clone(permute(x[0], {7, 3, 0, 5, 2, 6, 1, 4})); },
       [](A x) { return reference::permute(x[0], {7, 3, 0, 5, 2, 6, 1, 4}); }},
      {"transpose",
       {{2, kBatch, 4}},
       [](T x) { return transpose(x[0]); },
       [](A x) { return reference::permute(x[0], {0, 2, 1}); }},
      {"squeeze",
       {{kBatch, 1, 4}},
       [](T x) { return squeeze(x[0], -2); },
       [](A x) { return reshaped(x[0], {x[0].shape[0], 4}); }},
      {"unsqueeze",
       {{kBatch, 4}},
       [](T x) { return unsqueeze(x[0], -1); },
       [](A x) { return reshaped(x[0], {x[0].shape[0], 4, 1}); }},
      {"expand",
       {{kBatch, 1, 2}},
       [](T x) { return expand(x[0], {2, -1, 3, 2}); },
       [](A x) { return expanded(x[0], {2, x[0].shape[0], 3, 2}); }},
      {"slice",
       {{kBatch, 9}},
       [](T x) { return slice(x[0], 1, 2, 6); },
       [](A x) { return reference::slice(x[0], 1, 2, 4); }},
      {"slice_from_the_end_in_steps",
       {{9, 4}},
       [](T x) { return slice(x[0], 0, -8, kEnd, 3); },
       [](A x) { return reference::slice(x[0], 0, 1, 3, 3); }},
      {"slice_past_both_ends",
       {{9, 4}},
       [](T x) { return slice(x[0], 0, -20, 20); },
       [](A x) { return x[0]; }},
      {"slice_of_nothing",
       {{9, 4}},
       [](T x) { return slice(x[0], 0, 6, 2); },
       [](A x) { return reference::slice(x[0], 0, 0, 0); }},
      {"select",
       {{kBatch, 3, 4}},
       [](T x) { return select(x[0], 1, -1); },
       [](A x) { return reshaped(reference::slice(x[0], 1, 2, 1), {x[0].shape[0], 4}); }},
      {"subscript",
       {{3, kBatch}},
       [](T x) { return x[0][1]; },
       [](A x) { return reshaped(reference::slice(x[0], 0, 1, 1), {x[0].shape[1]}); }},
      {"split_last_piece",
       {{kBatch, 8}},
       [](T x) { return split(x[0], 3, 1).at(2); },
       [](A x) { return reference::slice(x[0], 1, 6, 2); }},
      {"split_with_sizes_and_swap",
       {{8, 3}},
       [](T x) {
         const Tensors pieces = split_with_sizes(x[0], {2, 0, 6});
         return cat({pieces.at(2), pieces.at(1), pieces.at(0)});
       },
       [](A x) {
         return joined({reference::slice(x[0], 0, 2, 6), reference::slice(x[0], 0, 0, 2)}, 0);
       }},
  };
}

/// These are tried with every type.
std::vector<Row> copies() {
  return {
      {"clone", {{kBatch, 7}}, [](T x) { return clone(x[0]); }, [](A x) { return x[0]; }},
      {"contiguous",
       {{kBatch, 37}},
       [](T x) { return contiguous(transpose(x[0])); },
       [](A x) { return reference::permute(x[0], {1, 0}); }},
      {"cat",
       {{kBatch, 3}, {2, 3}, {0, 3}},
       [](T x) { return cat(x); },
       [](A x) { return joined(x, 0); }},
      {"cat_last_axis",
       {{kBatch, 3}, {kBatch, 4}},
       [](T x) { return cat(x, -1); },
       [](A x) { return joined(x, 1); }},
      {"cat_with_itself",
       {{2, 3}},
       [](T x) { return cat({x[0], x[0]}); },
       [](A x) { return joined({x[0], x[0]}, 0); }},
      {"stack",
       {{kBatch, 3}, {kBatch, 3}},
       [](T x) { return stack(x, 1); },
       [](A x) { return stacked(x, 1); }},
      {"stack_scalars",
       {{}, {}, {}},
       [](T x) { return stack(x, -1); },
       [](A x) { return stacked(x, 0); }},
      {"pad",
       {{2, kBatch, 3}},
       [](T x) { return pad(x[0], {1, 2, 0, 3}, 1); },
       [](A x) { return padded(padded(x[0], 2, 1, 2, 1), 1, 0, 3, 1); }},
  };
}

/// No gradient passes through these.
std::vector<Row> fills() {
  return {
      {"zeros_like",
       {{kBatch, 7}},
       [](T x) { return zeros_like(x[0]); },
       [](A x) { return constant(x[0].shape, 0); }},
      {"ones_like",
       {{3, 7}},
       [](T x) { return ones_like(x[0]); },
       [](A x) { return constant(x[0].shape, 1); }},
      {"full_like",
       {{3, 7}},
       [](T x) { return full_like(x[0], 9); },
       [](A x) { return constant(x[0].shape, 9); }},
      {"assign_into_a_slice",
       {{kBatch, 7}, {3}},
       [](T x) {
         Tensor target = zeros_like(x[0]);
         assign(slice(target, 1, 1, 4), x[1].detach());
         return target;
       },
       [](A x) { return padded(expanded(x[1], {x[0].shape[0], 3}), 1, 1, 3, 0); }},
  };
}

Array progression(std::int64_t count, double start, double step) {
  return reference::tabulate(
      {count}, [&](const Dims& i) { return start + static_cast<double>(i[0]) * step; });
}

TensorOptions here() { return {.device = test_device()}; }

OpCase case_of(const Row& row, DType dtype) {
  OpCase op_case{.name = row.name, .op = row.op, .reference = row.reference, .result = dtype};
  for (Shape shape : row.shapes) {
    for (std::int64_t& size : shape) {
      if (size == kBatch && dtype != DType::float32) size = 6;  // One type stands for all there.
    }
    op_case.inputs.push_back(typed(shape, dtype));
  }
  if (dtype != DType::float32) op_case.name += '_' + to_string(dtype);
  return op_case;
}

void add_creations(OpTable& table) {
  const Row floats[] = {
      {"zeros", {}, [](T) { return zeros({3, 7}, here()); }, [](A) { return constant({3, 7}, 0); }},
      {"ones", {}, [](T) { return ones({}, here()); }, [](A) { return constant({}, 1); }},
      {"full",
       {},
       [](T) { return full({37}, -2.5, here()); },
       [](A) { return constant({37}, -2.5); }},
      {"arange_of_reals",
       {},
       [](T) { return arange(1.0, 3.1, 0.25, here()); },
       [](A) { return progression(9, 1, 0.25); }},
      {"linspace",
       {},
       [](T) { return linspace(-1, 2, 301, here()); },
       [](A) { return progression(301, -1, 0.01); }},
      {"linspace_of_one",
       {},
       [](T) { return linspace(4, 9, 1, here()); },
       [](A) { return progression(1, 4, 0); }},
      {"eye",
       {},
       [](T) { return eye(3, here()); },
       [](A) { return Array{{3, 3}, {1, 0, 0, 0, 1, 0, 0, 0, 1}}; }},
  };
  const Row whole_numbers[] = {
      {"arange",
       {},
       [](T) { return arange(300, here()); },
       [](A) { return progression(300, 0, 1); }},
      {"arange_downwards",
       {},
       [](T) { return arange(7, -3, -3, here()); },
       [](A) { return progression(4, 7, -3); }},
      {"arange_of_nothing",
       {},
       [](T) { return arange(0, here()); },
       [](A) { return progression(0, 0, 1); }},
  };
  for (const Row& row : floats) table.push_back(case_of(row, DType::float32));
  for (const Row& row : whole_numbers) table.push_back(case_of(row, DType::int64));
}

}  // namespace

void add_shape_cases(OpTable& table) {
  for (const Row& row : views()) table.push_back(case_of(row, DType::float32));
  for (const DType dtype : kDTypes) {
    for (const Row& row : copies()) table.push_back(case_of(row, dtype));
    for (const Row& row : fills()) {
      table.push_back(case_of(row, dtype));
      table.back().differentiable = false;
    }
  }
  add_creations(table);
}

}  // namespace reprise::test
