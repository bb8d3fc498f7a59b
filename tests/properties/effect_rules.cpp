// Statements with effects: random draws, writes and updates.
#include "properties/rules.h"

namespace reprise::test::rules {
namespace {

void write(Builder& b, int target, int source) {
  b.add({"assign($0, $1)", {target, source}, b.dtype(target), [](const Tensors& t) {
           assign(t[0].detach(), t[1].detach());
           return t[0].detach();
         }});
  b.note_write();
}

}  // namespace

void dropping(Builder& b) {
  b.add({"dropout($0, 0.25)", {b.any({.dtype = kFloat})}, kFloat, [](const Tensors& t) {
           return dropout(t[0], 0.25);
         }});
}

void assignment(Builder& b) {
  int target = b.writable(!b.one_in(2));
  if (b.one_in(4)) target = permuted(b, target);
  if (!b.shape(target).empty() && b.one_in(4)) target = sliced(b, target);
  // See `conversion` for why a float goes only into floats.
  const auto dtype = is_floating(b.dtype(target)) ? std::nullopt : std::optional(b.dtype(target));
  const int source = b.shaped(b.one_in(4) ? b.narrowed(b.shape(target)) : b.shape(target), dtype);
  write(b, target, source);
}

/// x[1:] = f(x[:-1]), or the reverse. Done a tile at a time, it would read what it has written.
void shifted_assignment(Builder& b) {
  const int x = b.writable(b.one_in(4));
  const Shape shape = b.shape(x);
  if (shape.product() < 2) return write(b, x, x);
  const int axis = b.one_in(4) || shape[0] < 2 ? b.axis(x) : 0;
  const int from = b.one_in(2) ? 1 : 0;
  const auto window = [&](int start) {
    return sliced(b, x, axis, start, start + shape[axis] - 1, 1);
  };
  const int source =
      b.add({"abs($0)", {window(from)}, b.dtype(x), [](const Tensors& t) { return abs(t[0]); }});
  write(b, window(1 - from), source);
}

void update(Builder& b) {
  const int loss = b.add({.text = "mean(tanh($0))",
                          .operands = {b.differentiable()},
                          .run = [](const Tensors& t) { return mean(tanh(t[0])); },
                          .roundings = 1});
  b.add({.text = "update(backward($0))", .operands = {loss}, .is_update = true});
  b.note_write();
}

}  // namespace reprise::test::rules
