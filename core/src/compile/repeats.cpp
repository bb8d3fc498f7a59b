// Value numbering, for launches whose operands are all written once at most in the whole step.
#include "compile/repeats.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <optional>
#include <ranges>

#include "compile/dependence.h"

namespace reprise::detail {
namespace {

bool is_defined(const Trace::Operand& operand) { return operand.buffer != Trace::kNoBuffer; }

class ValueNumbering {
 public:
  ValueNumbering(const Trace& trace, std::span<const Trace::Launch* const> launches)
      : trace_(trace), writers_(trace.buffers.size()), names_(trace.buffers.size()) {
    std::iota(names_.begin(), names_.end(), 0);
    for (const Trace::Launch* launch : launches) {
      for (const Trace::Operand& operand : launch->operands | std::views::filter(is_defined)) {
        if (operand.access != Access::read) ++writers_[operand.buffer];
      }
    }
  }

  /// Null for a repeat.
  const Trace::Launch* add(const Trace::Launch* launch, std::deque<Trace::Launch>& rewritten) {
    const auto is_renamed = [&](const Trace::Operand& operand) {
      return is_defined(operand) && names_[operand.buffer] != operand.buffer;
    };
    if (std::ranges::any_of(launch->operands, is_renamed)) {
      Trace::Launch& copy = rewritten.emplace_back(launch->clone());
      for (Trace::Operand& operand : copy.operands | std::views::filter(is_defined)) {
        operand.buffer = names_[operand.buffer];
      }
      launch = &copy;
    }
    // Memory from outside the step can be written under another name.
    if (std::ranges::any_of(launch->operands, [&](const Trace::Operand& operand) {
          return is_defined(operand) && operand.access != Access::read &&
                 trace_.buffers[operand.buffer].is_from_outside();
        })) {
      std::erase_if(firsts_,
                    [&](const auto& entry) { return conflict(trace_, *entry.second, *launch); });
    }
    const std::optional<std::vector<Word>> key = key_of(*launch);
    if (!key) return launch;
    const Trace::Launch& first = *firsts_.try_emplace(*key, launch).first->second;
    if (&first == launch) return launch;
    for (std::size_t i = 0; i < first.operands.size(); ++i) {
      if (is_defined(first.operands[i]))
        names_[launch->operands[i].buffer] = first.operands[i].buffer;
    }
    return nullptr;
  }

 private:
  /// All that the results depend on. Nothing unless those are integers, which are small: to share
  /// an activation would keep it alive for longer.
  std::optional<std::vector<Word>> key_of(const Trace::Launch& launch) const {
    const KernelKind kind = launch.kernel->kind();
    std::vector<Word> key{as_integer(kind.type), kind.detail};
    bool writes = false;
    for (const Trace::Operand& operand : launch.operands) {
      const kernels::View& view = *operand.view;
      key.push_back(operand.access == Access::read || !is_defined(operand) ? operand.buffer : 0);
      if (!is_defined(operand)) continue;
      const Trace::Buffer& buffer = trace_.buffers[operand.buffer];
      const bool is_own = buffer.origin == Origin::temporary;
      if (writers_[operand.buffer] != (is_own ? 1 : 0)) return {};
      if (operand.access != Access::read) {
        if (operand.access == Access::update || buffer.is_kept || is_floating(view.dtype))
          return {};
        writes = true;
      }
      key.insert(key.end(), {buffer.bytes, static_cast<Word>(operand.offset),
                             static_cast<Word>(view.dtype), static_cast<Word>(view.shape.size())});
      key.insert(key.end(), view.shape.begin(), view.shape.end());
      key.insert(key.end(), view.strides.begin(), view.strides.end());
    }
    for (const Trace::Number& number : launch.numbers) {
      key.insert(key.end(), {static_cast<Word>(number.dtype), trace_.numbers[number.place]});
    }
    if (!writes || trace_.has_varying_number(launch)) return {};
    return key;
  }

  const Trace& trace_;
  std::vector<int> writers_, names_;  // By buffer.
  std::map<std::vector<Word>, const Trace::Launch*> firsts_;
};

}  // namespace

std::vector<const Trace::Launch*> without_repeats(const Trace& trace,
                                                  std::span<const Trace::Launch* const> launches,
                                                  std::deque<Trace::Launch>& rewritten) {
  ValueNumbering numbering(trace, launches);
  std::vector<const Trace::Launch*> kept;
  for (const Trace::Launch* launch : launches) {
    if (const Trace::Launch* needed = numbering.add(launch, rewritten)) kept.push_back(needed);
  }
  return kept;
}

}  // namespace reprise::detail
