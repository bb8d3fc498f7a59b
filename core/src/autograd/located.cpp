// The process-wide registry of Located objects, ordered by address.
#include "reprise/core/detail/located.h"

#include <mutex>
#include <set>
#include <utility>

#include "reprise/kernels/detail/fork.h"

namespace reprise::detail {
namespace {

struct Register {
  ForkSafeMutex mutex;
  std::set<const void*> addresses;
};

/// Never destroyed, since a static model may outlive the register.
Register& the_register() {
  static auto& instance = *new Register;
  return instance;
}

void hand_on(const Located* from, const Located* to) noexcept {
  auto& [mutex, addresses] = the_register();
  const std::scoped_lock lock(mutex);
  if (addresses.contains(to)) return;
  if (auto entry = addresses.extract(from)) {
    entry.value() = to;
    addresses.insert(std::move(entry));
  }
}

}  // namespace

Located::Located(Walk walk) : walk_(walk) {
  auto& [mutex, addresses] = the_register();
  const std::scoped_lock lock(mutex);
  addresses.insert(this);
}

Located::Located(Located&& other) noexcept : walk_(other.walk_) { hand_on(&other, this); }

Located& Located::operator=(Located&& other) noexcept {
  hand_on(&other, this);
  return *this;
}

Located::~Located() {
  auto& [mutex, addresses] = the_register();
  const std::scoped_lock lock(mutex);
  addresses.erase(this);
}

std::vector<const Located*> located_within(std::span<const std::byte> bytes) {
  auto& [mutex, addresses] = the_register();
  const std::scoped_lock lock(mutex);
  std::vector<const Located*> found;
  const auto end = addresses.lower_bound(bytes.data() + bytes.size());
  for (auto entry = addresses.lower_bound(bytes.data()); entry != end; ++entry) {
    found.push_back(static_cast<const Located*>(*entry));
  }
  return found;
}

}  // namespace reprise::detail
