// Compares traces: learns what varies between calls, and explains why a call missed its plan.
#include "compile/trace.h"

#include <algorithm>
#include <cstring>

#include "reprise/kernels/detail/fail.h"

namespace reprise::detail {
namespace {

using Difference = std::optional<std::string>;

std::string name_of(const Trace::Launch& launch) {
  return fmt::format("{}{}", launch.site.op, launch.site.backward ? " backward" : "");
}

Difference compare_operands(const Trace& before, const Trace::Operand& a, const Trace& now,
                            const Trace::Operand& b) {
  if (a.view->shape != b.view->shape || a.view->dtype != b.view->dtype) {
    return fmt::format("was {} {} and is now {} {}", a.view->dtype, a.view->shape, b.view->dtype,
                       b.view->shape);
  }
  if (a.buffer != b.buffer) return "is now another tensor";
  if (a.buffer == Trace::kNoBuffer) return std::nullopt;
  if (a.offset != b.offset || a.view->strides != b.view->strides) {
    return "is now another part of its tensor";
  }
  const Trace::Buffer& first = before.buffers[a.buffer];
  const Trace::Buffer& second = now.buffers[b.buffer];
  const bool is_fixed = first.origin == Origin::captured && !first.moves;
  if (first.is_from_outside() != second.is_from_outside() ||
      (is_fixed && first.identity != second.identity)) {
    return "is now another tensor";
  }
  if (is_fixed && first.anchor != second.anchor) return "is now another part of its tensor";
  return std::nullopt;
}

Difference compare_launches(const Trace& before, const Trace& now, std::size_t position) {
  const Trace::Launch& a = before.launches[position];
  const Trace::Launch& b = now.launches[position];
  if (std::string_view(a.site.op) != b.site.op || a.site.backward != b.site.backward ||
      std::string_view(a.kernel->name()) != b.kernel->name()) {
    return fmt::format("launch {} was {} and is now {}", position + 1, name_of(a), name_of(b));
  }
  const auto within = [&](FieldName field, const std::string& change) {
    return fmt::format("in launch {} ({}), `{}` {}", position + 1, name_of(a), field.text(),
                       change);
  };
  if (a.operands.size() != b.operands.size() || a.numbers.size() != b.numbers.size()) {
    return fmt::format("launch {} ({}) now has other operands", position + 1, name_of(a));
  }
  for (std::size_t i = 0; i < a.operands.size(); ++i) {
    if (const Difference change = compare_operands(before, a.operands[i], now, b.operands[i])) {
      return within(a.operands[i].name, *change);
    }
  }
  return std::nullopt;
}

}  // namespace

Scalar from_word(Word word, DType dtype) {
  if (dtype == DType::float32) return std::bit_cast<double>(word);
  return dtype == DType::boolean ? Scalar(word != 0) : Scalar(word);
}

Trace::Launch Trace::Launch::clone() const {
  struct Pointer final : OperandVisitor {
    void on_view(FieldName, kernels::View& view, Access) override { next++->view = &view; }
    Operand* next = nullptr;
  } pointer;
  Launch copy{site, kernel->clone(), prepared, operands, numbers, position};
  pointer.next = copy.operands.data();
  copy.kernel->visit(pointer);
  return copy;
}

void Trace::Launch::numbers_in(const Bindings& bindings, std::vector<Scalar>& values) const {
  values.clear();
  for (const Number& number : numbers) {
    values.push_back(from_word(bindings.numbers[number.place], number.dtype));
  }
}

bool Trace::has_contents(std::size_t buffer, const std::vector<std::byte>& other) const {
  const Buffer& own = buffers[buffer];
  return own.bytes == 0 ||
         std::memcmp(&host_bytes[own.host_offset], &other[own.host_offset], own.bytes) == 0;
}

bool Trace::has_varying_number(const Launch& launch) const {
  return std::ranges::any_of(launch.numbers, [&](const Number& n) { return varies[n.place] != 0; });
}

bool Trace::learn_from(const Trace& earlier, bool has_settled) {
  constexpr int kChangesToMove = 2;
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    if (earlier.varies[i] == 0 && earlier.numbers[i] == numbers[i]) continue;
    varies[i] = 1;
    has_changed = true;
  }
  has_changed = has_changed || earlier.has_changed;
  bool serves_both = true;
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    Buffer& now = buffers[i];
    const Buffer& before = earlier.buffers[i];
    if (now.origin == Origin::constant) {
      if (before.origin == Origin::constant && has_contents(i, earlier.host_bytes)) continue;
      now.origin = Origin::live;
      has_changed = true;
    } else if (now.origin == Origin::captured) {
      const bool differs = now.identity != before.identity || now.anchor != before.anchor;
      now.changes = (has_settled ? 0 : before.changes) + (differs ? 1 : 0);
      now.moves = before.moves || now.changes >= kChangesToMove;
      has_changed = has_changed || now.moves;
      serves_both = serves_both && (now.moves || !differs);
    }
  }
  return serves_both;
}

std::string first_difference(const Trace& before, const Trace& now) {
  for (std::size_t i = 0; i < std::min(before.launches.size(), now.launches.size()); ++i) {
    if (Difference difference = compare_launches(before, now, i)) return *std::move(difference);
  }
  if (before.launches.size() != now.launches.size()) {
    const bool grew = now.launches.size() > before.launches.size();
    const std::size_t shared = std::min(before.launches.size(), now.launches.size());
    return fmt::format("launch {} ({}) is {}", shared + 1,
                       (grew ? now : before).launches[shared].site.op, grew ? "new" : "gone");
  }
  return "it now uses other functions, or keeps or returns other values";
}

}  // namespace reprise::detail
