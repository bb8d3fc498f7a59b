#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

#include "properties/program.h"
#include "reprise/core/core.h"

namespace reprise::test::rules {

using Role = Input::Role;
using Filter = std::function<bool(const Tensor&)>;

inline constexpr int kMostAxes = 4;
inline constexpr std::int64_t kSmall = 300;  // Elements.
inline constexpr DType kFloat = DType::float32;
inline constexpr DType kTypes[] = {kFloat,       DType::int64,   DType::int32,
                                   DType::uint8, DType::boolean, DType::bfloat16};

inline Dims with(Dims dims, int axis, std::int64_t value) {
  dims[axis] = value;
  return dims;
}

/// The number of elements in the broadcast of two shapes, if there is one.
inline std::optional<std::int64_t> broadcast_size(Shape a, Shape b) {
  while (a.size() < b.size()) a.insert(0, 1);
  while (b.size() < a.size()) b.insert(0, 1);
  for (int axis = 0; axis < a.size(); ++axis) {
    if (a[axis] == 1) a[axis] = b[axis];
    if (b[axis] != 1 && b[axis] != a[axis]) return std::nullopt;
  }
  return a.product();
}

inline const void* memory_of(const Tensor& x) { return static_cast<kernels::In>(x).storage; }

/// What an op asks of its first operand.
struct Needs {
  std::optional<DType> dtype = std::nullopt;
  int min_rank = 0;
  bool elements = false;
};

/// Finds operands among the values so far, or makes inputs to fit. It runs each statement on a
/// sample, which tells the shape, layout and aliasing of its value.
class Builder : public Choices {
 public:
  Builder(Program& program, std::int64_t large, bool is_single_op)
      : program_(program), large_(large), is_single_op_(is_single_op) {}

  void read(const Row& row) { Choices::operator=(Choices(row)); }

  Shape shape(int value) const { return samples_[value].shape(); }
  DType dtype(int value) const { return samples_[value].dtype(); }

  std::int64_t length() { return among({2, 1, 3, 1, 2, 3, 4, 5, 7, 8, 16, 17, 33, 0}); }
  int axis(int value) { return below(shape(value).size()); }
  /// An axis as a caller may give it.
  int dim(int axis, int rank) { return one_in(2) ? axis - rank : axis; }

  Dims permutation(int rank) {
    Dims order;
    for (int axis = 0; axis < rank; ++axis) order.insert(axis - below(axis + 1), axis);
    return order;
  }

  /// A shape that broadcasts to this one.
  Shape narrowed(Shape shape) {
    for (std::int64_t& size : shape) size = one_in(4) ? 1 : size;
    while (!shape.empty() && one_in(4)) shape.erase(0);
    return shape;
  }

  int any(const Needs& needs = {}) {
    const auto found = reuse([&](const Tensor& x) {
      return x.dtype() == needs.dtype.value_or(x.dtype()) && x.rank() >= needs.min_rank &&
             (x.numel() > 0 || !needs.elements);
    });
    return found ? *found : input(random_shape(needs), needs.dtype);
  }

  /// One that broadcasts with this shape, in either direction.
  int partner(const Shape& other, std::optional<DType> dtype = std::nullopt) {
    const auto fits = [&](const Shape& shape) {
      return broadcast_size(shape, other).value_or(limit() + 1) <= limit();
    };
    const auto found = reuse(
        [&](const Tensor& x) { return x.dtype() == dtype.value_or(x.dtype()) && fits(x.shape()); });
    if (found) return *found;
    Shape wider = other;
    for (std::int64_t& size : wider) size = size == 1 && one_in(2) ? length() : size;
    return input(narrowed(fits(wider) ? wider : other), dtype);
  }

  int shaped(const Shape& shape, std::optional<DType> dtype = std::nullopt) {
    const auto found = reuse([&](const Tensor& x) {
      return x.dtype() == dtype.value_or(x.dtype()) && x.shape() == shape;
    });
    return found ? *found : input(shape, dtype);
  }

  int index(const Shape& shape, std::int64_t bound) {
    return add_input({.dtype = among({DType::int64, DType::int32}),
                      .shape = shape,
                      .index_bound = std::max<std::int64_t>(bound, 1)});
  }

  /// State or else a temporary, or a view of one. Where none is found it is new state.
  int writable(bool wants_state) {
    const auto found = reuse([&](const Tensor& x) {
      return !read_only_.contains(memory_of(x)) && std::ranges::count(x.strides(), 0) == 0 &&
             state_.contains(memory_of(x)) == wants_state;
    });
    if (found) return *found;
    return add_input({.role = Role::state, .dtype = random_type(), .shape = shape(any())});
  }

  int differentiable() {
    const auto found = reuse([](const Tensor& x) { return x.requires_grad(); });
    return found ? *found : add_input({.role = Role::parameter, .shape = shape(any())});
  }

  /// In the text, $0 stands for the first operand, and so on.
  int add(Statement statement) {
    Tensors operands;
    for (int& operand : statement.operands) {
      if (is_stale_[operand]) operand = detached(operand);
      const std::string mark = fmt::format("${}", operands.size());
      statement.text.replace(statement.text.find(mark), mark.size(), fmt::format("v{}", operand));
      operands.push_back(samples_[operand]);
    }
    // It is listed before it runs, in case it throws.
    const Statement& added = program_.statements.emplace_back(std::move(statement));
    return add_sample(added.run ? added.run(operands) : zeros({}));
  }

  /// A write may destroy what an earlier op has saved, so no later gradient passes through those.
  void note_write() {
    for (std::size_t i = 0; i < samples_.size(); ++i) {
      if (program_.statements[i].input || !samples_[i].requires_grad()) continue;
      samples_[i] = samples_[i].detach();
      is_stale_[i] = true;
    }
  }

 private:
  std::int64_t limit() const { return 2 * std::max(large_, kSmall); }

  DType random_type() { return is_single_op_ || one_in(5) ? among(kTypes) : kFloat; }

  Shape random_shape(const Needs& needs) {
    const int rank = std::max(needs.min_rank, among({0, 1, 1, 2, 2, 2, 3, 3, kMostAxes}));
    Shape shape;
    while (shape.size() < rank) {
      const std::int64_t size = std::max<std::int64_t>(length(), needs.elements ? 1 : 0);
      shape.push_back(shape.product() * size <= kSmall ? size : 1);
    }
    if (shape.product() > 0 && rank > 0 && one_in(is_single_op_ ? 16 : 3)) {
      const int axis = below(rank);
      shape[axis] += (large_ / 4 + below(large_)) / with(shape, axis, 1).product();
    }
    return shape;
  }

  /// Mostly the latest value that fits, which makes long chains.
  std::optional<int> reuse(const Filter& fits) {
    if (is_single_op_ ? !one_in(8) : one_in(5)) return std::nullopt;
    std::vector<int> candidates;
    for (int value = static_cast<int>(samples_.size()) - 1; value >= 0; --value) {
      const Tensor& x = samples_[value];
      if (x.rank() > kMostAxes || x.numel() > limit() || !fits(x)) continue;
      if (value != picked_ || one_in(4)) candidates.push_back(value);
    }
    if (candidates.empty()) return std::nullopt;
    return picked_ = one_in(3) ? among(candidates) : candidates.front();
  }

  int input(const Shape& shape, std::optional<DType> dtype) {
    Input input{.dtype = dtype ? *dtype : random_type(), .shape = shape};
    if (!is_single_op_) input.role = among({Role::argument, Role::state, Role::parameter});
    if (input.role == Role::parameter && input.dtype != kFloat) input.role = Role::argument;
    return add_input(std::move(input));
  }

  void lay_out(Input& input) {
    const int rank = input.shape.size();
    input.order = input.memory_shape = input.shape;
    std::iota(input.order.begin(), input.order.end(), 0);
    if (one_in(3)) input.order = permutation(rank);
    const bool is_dense = !one_in(2);
    for (int axis = 0; axis < rank; ++axis) {
      Input::Cut cut{.count = input.shape[axis]};
      if (!is_dense) {
        cut.start = among({0, 0, 1, 3});
        cut.step = among({1, 1, 1, 2});
        if (input.role == Role::argument && one_in(5)) cut.count = 1;
      }
      input.memory_shape[input.order[axis]] = cut.start + cut.count * cut.step;
      input.cuts.push_back(cut);
    }
  }

  int add_input(Input input) {
    lay_out(input);
    Tensor sample = input.view_of(zeros(input.memory_shape, {.dtype = input.dtype}));
    if (input.role == Role::parameter) sample = track(Parameter(sample).value());
    (input.role == Role::state ? state_ : read_only_).insert(memory_of(sample));
    constexpr const char* kRoles[] = {"argument", "state", "parameter"};
    std::string text =
        fmt::format("{} {} {} with strides {}", kRoles[static_cast<int>(input.role)],
                    to_string(input.dtype), to_string(input.shape), to_string(sample.strides()));
    program_.statements.push_back(
        {.text = std::move(text), .dtype = input.dtype, .input = std::move(input)});
    return picked_ = add_sample(sample);
  }

  int detached(int value) {
    program_.statements.push_back({.text = fmt::format("v{}.detach()", value),
                                   .operands = {value},
                                   .run = [](const Tensors& x) { return x[0].detach(); }});
    return add_sample(samples_[value]);
  }

  int add_sample(Tensor sample) {
    samples_.push_back(std::move(sample));
    is_stale_.push_back(false);
    return static_cast<int>(samples_.size()) - 1;
  }

  Program& program_;
  std::int64_t large_;
  bool is_single_op_;
  Tensors samples_;
  std::vector<bool> is_stale_;
  std::set<const void*> read_only_, state_;
  int picked_ = -1;  // Seldom taken twice running, or most ops would be x + x.
};

}  // namespace reprise::test::rules
