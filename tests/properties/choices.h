// A random case is a list of rows of numbers, from which a property makes all its choices. Any such
// list is a valid case, and a lower number is a simpler choice. So one shrinker, which drops rows
// and lowers numbers, serves every property.
#pragma once

#include <gtest/gtest.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <iterator>
#include <span>
#include <vector>

namespace reprise::test {

using Row = std::vector<std::uint16_t>;
using Rows = std::vector<Row>;

/// Reads a row. Past its end every choice is the simplest.
class Choices {
 public:
  Choices() = default;
  explicit Choices(const Row& row) : left_(row) {}

  /// From 0 to count - 1.
  int below(std::int64_t count) {
    if (left_.empty()) return 0;
    const std::int64_t number = left_.front();
    left_ = left_.subspan(1);
    return static_cast<int>(number * count >> 16);
  }

  /// False is the simpler answer.
  bool one_in(int count) { return below(count) == count - 1; }

  template <class Options>
  auto among(const Options& options) {
    return std::data(options)[below(std::ssize(options))];
  }
  template <class T>
  T among(std::initializer_list<T> options) {
    return options.begin()[below(std::ssize(options))];
  }

 private:
  std::span<const std::uint16_t> left_;
};

struct Trials {
  int cases = 100;  ///< Unless RC_PARAMS says otherwise.
  int max_rows = 1;
};

/// Has RapidCheck try a property. A failure is shrunk, and then fails the test with its message.
void for_all(const Trials& trials,
             const std::function<testing::AssertionResult(const Rows&)>& property);

/// Leaves a case that can prove nothing. The test fails if most cases do.
[[noreturn]] void discard_case(const char* reason);

}  // namespace reprise::test
