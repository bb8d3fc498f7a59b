// Attributes launches to modules by the parameters that they use, and interns the modules' names.
#include "profile/modules.h"

#include <mutex>
#include <set>
#include <string>
#include <unordered_map>

#include "profile/collector.h"
#include "reprise/core/detail/profiling.h"
#include "reprise/kernels/detail/fork.h"
#include "tensor/context.h"

namespace reprise::detail {
namespace {

constexpr std::size_t kMaxNames = 8192;
constexpr std::size_t kMaxStorages = 65'536;

/// Module names by the storage's identity. Each use of a parameter renews its entry, so the map can
/// be emptied.
std::unordered_map<Tick, const char*>& modules_by_storage() {
  thread_local std::unordered_map<Tick, const char*> modules;
  return modules;
}

const char* module_of(const Storage* storage) {
  if (storage == nullptr) return nullptr;
  const auto& modules = modules_by_storage();
  const auto found = modules.find(storage->created);
  return found != modules.end() ? found->second : nullptr;
}

}  // namespace

const char* intern(std::string_view name) {
  static auto& mutex = *new ForkSafeMutex;
  // Never destroyed: plans with static storage point into the set.
  static auto& names = *new std::set<std::string, std::less<>>;
  const std::scoped_lock lock(mutex);
  if (const auto known = names.find(name); known != names.end()) return known->c_str();
  return names.size() < kMaxNames ? names.emplace(name).first->c_str() : "(other)";
}

void name_parameter(const Parameter& parameter, std::string_view path) {
  std::atomic<const char*>& name = TensorAccess::cell(parameter)->module;
  const std::string_view known = name.load();
  const std::size_t dot = path.rfind('.');
  if (dot == std::string_view::npos) {
    if (known.empty()) name = kRootModule;
  } else if (known == kRootModule || dot > known.size()) {
    name = intern(path.substr(0, dot));
  }
}

void note_use(const std::shared_ptr<Cell>& cell) {
  if (cell->leaf == nullptr) return;
  auto& modules = modules_by_storage();
  if (modules.size() >= kMaxStorages) modules.clear();
  modules[TensorAccess::storage(cell->value)->created] = cell->module;
  if (Collector* collector = context.active_collector()) collector->watch(cell);
}

const char* module_of(AnyKernel& kernel) {
  if (*context.scope != '\0') return context.scope;
  struct Finder final : OperandVisitor {
    void on_view(FieldName, kernels::View& view, Access access) override {
      const char* found = module_of(view.storage);
      if (found == nullptr) return;
      if (access != Access::read) module = kOptimizerModule;
      if (*module == '\0') module = found;
    }
    const char* module = "";
  } finder;
  kernel.visit(finder);
  return finder.module;
}

const char* module_of(std::span<const Tensor> inputs) {
  if (*context.scope != '\0') return context.scope;
  for (const Tensor& input : inputs) {
    if (const char* found = module_of(TensorAccess::storage(input))) return found;
  }
  return "";
}

}  // namespace reprise::detail
