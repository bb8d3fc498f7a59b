#include "compile/trace.h"

#include <bit>

#include "reprise/kernels/detail/fail.h"

namespace reprise::detail {
namespace {

using Difference = std::optional<std::string>;

std::string name_of(const Trace::Launch& launch) {
  return fmt::format("{}{}", launch.site.op, launch.site.backward ? " backward" : "");
}

/// By their bits, so that a NaN equals itself.
bool same_number(Scalar a, Scalar b) {
  if (a.dtype() != b.dtype()) return false;
  if (a.dtype() != DType::float32) return a.as<std::int64_t>() == b.as<std::int64_t>();
  return std::bit_cast<std::uint64_t>(a.as<double>()) ==
         std::bit_cast<std::uint64_t>(b.as<double>());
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
  const bool is_captured = first.origin == Trace::Origin::captured;
  if (first.origin != second.origin || first.bytes != second.bytes ||
      (is_captured && first.storage.get() != second.storage.get())) {
    return "is now another tensor";
  }
  if (first.contents != second.contents) return "is now made from other numbers";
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
  for (std::size_t i = 0; i < a.numbers.size(); ++i) {
    if (same_number(a.numbers[i].value, b.numbers[i].value)) continue;
    return within(a.numbers[i].name,
                  fmt::format("was {} and is now {}", a.numbers[i].value, b.numbers[i].value));
  }
  for (std::size_t i = 0; i < a.operands.size(); ++i) {
    if (const Difference change = compare_operands(before, a.operands[i], now, b.operands[i])) {
      return within(a.operands[i].name, *change);
    }
  }
  return std::nullopt;
}

}  // namespace

Trace::Standing Trace::standing() const {
  if (bans != cuda::ban_count()) return Standing::obsolete;
  for (const Buffer& buffer : buffers) {
    if (buffer.origin == Origin::captured && buffer.storage.is_abandoned())
      return Standing::obsolete;
  }
  for (const Live& live : lives) {
    if (live.source_address != nullptr && live.source.expired()) return Standing::obsolete;
  }
  Standing standing = Standing::applies;
  for (const Dependency& dependency : dependencies) {
    const std::shared_ptr<const Cell> cell = dependency.cell.lock();
    if (cell == nullptr || cell->revision != dependency.revision) return Standing::obsolete;
    if (cell->frozen != dependency.frozen) standing = Standing::other_freezing;
  }
  return standing;
}

std::optional<std::string> first_difference(const Trace& before, const Trace& now) {
  for (std::size_t i = 0; i < std::min(before.launches.size(), now.launches.size()); ++i) {
    if (Difference difference = compare_launches(before, now, i)) return difference;
  }
  if (before.launches.size() != now.launches.size()) {
    const bool grew = now.launches.size() > before.launches.size();
    const std::size_t shared = std::min(before.launches.size(), now.launches.size());
    return fmt::format("launch {} ({}) is {}", shared + 1,
                       (grew ? now : before).launches[shared].site.op, grew ? "new" : "gone");
  }
  const auto same_source = [](const Trace::Live& a, const Trace::Live& b) {
    return a.buffer == b.buffer && a.source_address == b.source_address;
  };
  if (!std::equal(before.lives.begin(), before.lives.end(), now.lives.begin(), now.lives.end(),
                  same_source)) {
    return "it now uses another generator, optimizer or live value";
  }
  if (before.results != now.results) return "it now returns other tensors";
  if (before.result_values != now.result_values) return "it now returns other host values";
  return std::nullopt;
}

}  // namespace reprise::detail
