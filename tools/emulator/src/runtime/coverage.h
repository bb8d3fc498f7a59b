// Test coverage of kernels and vendor calls.
#pragma once

#include <functional>
#include <set>
#include <string>
#include <string_view>

namespace reprise::emulator {

/// Records the kernels and vendor calls that this process uses, one on each line of a file in the
/// folder that REPRISE_EMULATED_COVERAGE names. Without that variable it does nothing.
class Coverage {
 public:
  void add(std::string_view symbol);

 private:
  std::set<std::string, std::less<>> seen_;
};

}  // namespace reprise::emulator
