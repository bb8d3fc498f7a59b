#include "properties/host_state.h"

#include <functional>
#include <string>

#include "reprise/core/core.h"

namespace reprise::test {
namespace {

std::size_t habit_of(const Statement& statement, std::size_t habits) {
  return std::hash<std::string>()(statement.text) % habits;
}

}  // namespace

void HostState::maybe_rebind(const Statement& statement, Tensor& captured) {
  const std::size_t habit = habit_of(statement, 6);
  if (habit > 1 || (habit == 1 && calls_ % 7 != 0)) return;
  kept_.push_back(captured);
  captured = clone(captured);
}

bool HostState::skips(const Statement& update) {
  return habit_of(update, 2) == 0 && calls_ % 3 != 0;
}

Tensor HostState::after(const Statement& statement, const Tensor& result, const Tensors& operands) {
  // A later statement may assign through a view, or through the target of an assignment.
  const kernels::In view = result;
  bool is_new = result.dtype() == DType::float32;
  for (const kernels::In operand : operands) is_new = is_new && operand.storage != view.storage;

  const auto count = static_cast<float>(calls_);
  switch (habit_of(statement, 16)) {
    case 0: return is_new && one_in(5) ? -result : result;
    case 1: return is_new ? result * (1 + count / 16) : result;
    case 2: return is_new ? result + (calls_ < 9 ? 0 : 0.5) : result;
    case 3: return is_new ? result - tensor(count / 8, result.device()) : result;
    case 4: return is_new ? dropout(result, count / 64) : result;
    case 5: kept_.push_back(result); break;
    case 6:
      if (one_in(4)) kept_.push_back(result.detach());
      break;
    case 7: {
      const Tensor term = sum(result.detach().to(DType::float32));
      total_ = total_.defined() ? total_ + term : term;
      break;
    }
    case 8:
      if (one_in(8)) throw Interrupt();
      break;
    default: break;
  }
  return result;
}

Tensors HostState::kept() const {
  Tensors all = kept_;
  if (total_.defined()) all.push_back(total_);
  return all;
}

}  // namespace reprise::test
