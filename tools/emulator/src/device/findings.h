// Error reporting: the log of findings (bugs in the code under test), and the fatal kind, a Fault.
#pragma once

#include <emulator/emulator.h>

#include <set>
#include <stdexcept>
#include <string>
#include <tuple>
#include <vector>

namespace reprise::emulator {

/// A finding that ends the operation. The catcher that knows the source line reports it.
class Fault : public std::runtime_error {
 public:
  Fault(FindingKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}

  FindingKind kind() const { return kind_; }

 private:
  FindingKind kind_;
};

/// Hands findings to the test that expects them, and prints the others.
class FindingLog {
 public:
  void report(const Finding& finding);

  /// Sends findings to `expected`, or with null to stderr. Returns the previous destination.
  std::vector<Finding>* redirect(std::vector<Finding>* expected);

  std::vector<Finding> take_unexpected();
  std::size_t unexpected_count() const { return printed_.size(); }

 private:
  std::vector<Finding>* expected_ = nullptr;
  std::vector<Finding> unexpected_;
  std::set<std::tuple<FindingKind, std::string, int>> printed_;
};

}  // namespace reprise::emulator
