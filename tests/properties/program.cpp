#include "properties/program.h"

#include <fmt/format.h>

#include "properties/rules.h"

namespace reprise::test {
namespace {

using namespace rules;

std::vector<Rule> rules_of(Family family) {
  switch (family) {
    case Family::elementwise:
      return {binary,
              binary,
              binary,
              binary,
              binary,
              unary,
              unary,
              unary,
              binary_with_number,
              binary_with_number,
              selection,
              conversion};
    case Family::reduction: return {reduction, reduction, reduction, running_sum};
    case Family::softmax: return {normalization};
    case Family::matmul: return {product};
    case Family::joining: return {concatenation, stacking, padding};
    case Family::indexing: return {gathering, scattering};
    case Family::sorting: return {sorting};
    case Family::view: break;
  }
  return {permuting, slicing, reshaping, expanding};
}

Rule rule_for_program(Builder& b) {
  const int percentile = b.below(100);
  if (percentile < 56) return b.among(rules_of(Family::elementwise));
  if (percentile < 66) return b.among(rules_of(Family::view));
  if (percentile < 76) return assignment;
  if (percentile < 80) return shifted_assignment;
  if (percentile < 83) return dropping;
  if (percentile < 87) return update;
  return b.among(rules_of(b.among({Family::reduction, Family::softmax, Family::matmul,
                                   Family::joining, Family::indexing, Family::sorting})));
}

}  // namespace

Tensor Input::draw_memory(Generator& generator) const {
  const RandomOptions options{.generator = &generator};
  if (index_bound) return randint(memory_shape, 0, *index_bound, options).to(dtype);
  if (dtype == DType::boolean) return randint(memory_shape, 0, 2, options).to(dtype);
  if (dtype == DType::uint8) return randint(memory_shape, 0, 20, options).to(dtype);
  if (!is_floating(dtype)) return randint(memory_shape, -5, 6, options).to(dtype);
  const Tensor x = randn(memory_shape, options);
  return where(rand(memory_shape, options) < 0.25, round(x), x).to(dtype);
}

Tensor Input::view_of(const Tensor& memory) const {
  Tensor x = permute(memory, order);
  for (int axis = 0; axis < shape.size(); ++axis) {
    x = slice(x, axis, cuts[axis].start, kEnd, cuts[axis].step);
  }
  return x.shape() == shape ? x : expand(x, shape);
}

Array Input::view_of(const Array& memory) const {
  return reference::tabulate(shape, [&](const Dims& at) {
    Dims source = at;
    for (int axis = 0; axis < shape.size(); ++axis) {
      const Cut& cut = cuts[axis];
      source[order[axis]] = cut.start + (cut.count == 1 ? 0 : at[axis] * cut.step);
    }
    return memory[source];
  });
}

void Program::add_op(Family family, const Row& row, std::int64_t large) {
  Builder builder(*this, large, true);
  builder.read(row);
  threads = builder.among({1, 3});
  builder.among(rules_of(family))(builder);
}

void Program::add_ops(const Rows& rows, std::int64_t large) {
  Builder builder(*this, large, false);
  for (const Row& row : rows) {
    builder.read(row);
    // The last row decides these, but all read them, so that no row changes meaning as others go.
    threads = builder.among({1, 3});
    uses_adam = builder.one_in(2);
    const bool is_result = builder.one_in(4) || &row == &rows.back();
    rule_for_program(builder)(builder);
    statements.back().is_result = is_result;
  }
}

std::string Program::listing() const {
  std::string text = fmt::format("  // threads: {}\n", threads);
  for (int value = 0; const Statement& statement : statements) {
    text += fmt::format("  v{} = {}{}{}\n", value++, statement.text,
                        !statement.is_update ? ""
                        : uses_adam          ? " by Adam"
                                             : " by SGD",
                        statement.is_result ? "  // returned" : "");
  }
  return text;
}

}  // namespace reprise::test
