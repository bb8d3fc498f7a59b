// Conservative tests for the overlap of two operands.
#include "compile/dependence.h"

#include <algorithm>
#include <optional>

namespace reprise::detail {
namespace {

using Operand = Trace::Operand;

struct Interval {
  bool meets(const Interval& other) const { return begin < other.end && other.begin < end; }

  std::ptrdiff_t begin, end;
};

/// The bytes that an operand covers within each `period` of its buffer, or within all of it for a
/// period of 0.
std::optional<Interval> phase_of(const Operand& operand, std::ptrdiff_t period) {
  const kernels::View& view = *operand.view;
  const auto size = static_cast<std::ptrdiff_t>(size_of(view.dtype));
  const std::ptrdiff_t begin = period > 0 ? operand.offset % period : operand.offset;
  std::ptrdiff_t end = begin + size;
  for (int axis = 0; axis < view.shape.size(); ++axis) {
    const std::ptrdiff_t step = view.strides[axis] * size;
    if (period == 0 || step % period != 0) end += (view.shape[axis] - 1) * step;
  }
  if (period > 0 && end > period) return {};
  return Interval{begin, end};
}

/// The pieces of a `cat` are apart, though along any axis but the first they interleave.
bool are_apart(const Operand& a, const Operand& b) {
  const auto are_apart_modulo = [&](std::ptrdiff_t stride) {
    const auto period = stride * static_cast<std::ptrdiff_t>(size_of(a.view->dtype));
    const std::optional<Interval> first = phase_of(a, period), second = phase_of(b, period);
    return first && second && !first->meets(*second);
  };
  return are_apart_modulo(0) || std::ranges::any_of(a.view->strides, are_apart_modulo);
}

Interval addresses_of(const Trace::Buffer& buffer) {
  const auto begin = static_cast<std::ptrdiff_t>(as_integer(buffer.anchor)) + buffer.start;
  return {begin, begin + static_cast<std::ptrdiff_t>(buffer.bytes)};
}

bool may_overlap(const Trace& trace, const Operand& a, const Operand& b) {
  if (a.buffer == b.buffer) return !are_apart(a, b);
  // Memory from outside the step may go by two names, as when it is wrapped twice.
  const Trace::Buffer& first = trace.buffers[a.buffer];
  const Trace::Buffer& second = trace.buffers[b.buffer];
  if (!first.is_from_outside() || !second.is_from_outside()) return false;
  // A GPU's plan works on copies of what moves.
  if (first.moves || second.moves) return trace.target().is_cpu();
  return addresses_of(first).meets(addresses_of(second));
}

bool writes_nothing(const Trace::Launch& launch) {
  return std::ranges::none_of(launch.operands, [](const Operand& operand) {
    return operand.buffer != Trace::kNoBuffer && operand.access != Access::read;
  });
}

}  // namespace

bool conflict(const Trace& trace, const Trace::Launch& a, const Trace::Launch& b) {
  if (writes_nothing(a) || writes_nothing(b)) return true;
  for (const Operand& one : a.operands) {
    if (one.buffer == Trace::kNoBuffer) continue;
    for (const Operand& other : b.operands) {
      const bool writes = one.access != Access::read || other.access != Access::read;
      if (writes && other.buffer != Trace::kNoBuffer && may_overlap(trace, one, other)) return true;
    }
  }
  return false;
}

bool overwrites(const Trace& trace, const Trace::Launch& launch, const Operand& operand) {
  return writes_nothing(launch) || std::ranges::any_of(launch.operands, [&](const Operand& own) {
           return own.buffer != Trace::kNoBuffer && own.access != Access::read &&
                  may_overlap(trace, own, operand);
         });
}

}  // namespace reprise::detail
