#include "support/assertions.h"

#include <fmt/format.h>

#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

namespace reprise::test {
namespace {

using testing::AssertionFailure;
using testing::AssertionResult;
using testing::AssertionSuccess;

constexpr std::size_t kMismatchesShown = 5;

Dims position_of(std::size_t element, const Shape& shape) {
  Dims position = shape;
  auto rest = static_cast<std::int64_t>(element);
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    position[axis] = rest % shape[axis];
    rest /= shape[axis];
  }
  return position;
}

template <class T, class Matches>
AssertionResult compare(const Shape& shape, std::span<const T> actual, std::span<const T> expected,
                        const Matches& matches) {
  if (actual.size() != expected.size()) {
    return AssertionFailure() << "the shape is " << shape << ", but " << expected.size()
                              << " elements were expected";
  }
  std::size_t mismatches = 0;
  std::string shown;
  for (std::size_t i = 0; i < actual.size(); ++i) {
    if (matches(actual[i], expected[i]) || ++mismatches > kMismatchesShown) continue;
    shown += fmt::format("\n  at {}: {}, expected {}", to_string(position_of(i, shape)), actual[i],
                         expected[i]);
  }
  if (mismatches == 0) return AssertionSuccess();
  return AssertionFailure() << mismatches << " of " << actual.size()
                            << " elements differ:" << shown;
}

AssertionResult same_shape_and_type(const Tensor& actual, const Tensor& expected) {
  if (!actual.defined() || !expected.defined())
    return AssertionFailure() << "a tensor is undefined";
  if (actual.shape() == expected.shape() && actual.dtype() == expected.dtype()) {
    return AssertionSuccess();
  }
  return AssertionFailure() << "it is " << actual.dtype() << ' ' << actual.shape() << ", expected "
                            << expected.dtype() << ' ' << expected.shape();
}

/// Integers are read as such, since float32 would round the large ones.
std::vector<double> values_of(const Tensor& x) {
  if (is_floating(x.dtype())) return x.to_vector<double>();
  const std::vector<std::int64_t> integers = x.to_vector<std::int64_t>();
  return {integers.begin(), integers.end()};
}

}  // namespace

AssertionResult is_close(const Tensor& actual, const Tensor& expected, const Tolerance& tolerance) {
  if (AssertionResult alike = same_shape_and_type(actual, expected); !alike) return alike;
  return is_close(actual, values_of(expected), tolerance);
}

AssertionResult is_close(const Tensor& actual, std::span<const double> expected,
                         const Tolerance& tolerance) {
  if (!actual.defined()) return AssertionFailure() << "the tensor is undefined";
  return compare<double>(actual.shape(), values_of(actual), expected, [&](double a, double e) {
    if (std::isnan(e)) return std::isnan(a);
    if (std::isinf(e)) return a == e;
    return std::abs(a - e) <= tolerance.absolute + tolerance.relative * std::abs(e);
  });
}

AssertionResult is_close(const Tensor& actual, std::initializer_list<double> expected,
                         const Tolerance& tolerance) {
  return is_close(actual, std::span(expected), tolerance);
}

AssertionResult holds(const Tensor& actual, std::initializer_list<double> expected) {
  return is_close(actual, expected, {.relative = 0, .absolute = 0});
}

AssertionResult same_bits(const Tensor& actual, const Tensor& expected) {
  if (AssertionResult alike = same_shape_and_type(actual, expected); !alike) return alike;
  if (!is_floating(actual.dtype())) {
    return compare<std::int64_t>(actual.shape(), actual.to_vector<std::int64_t>(),
                                 expected.to_vector<std::int64_t>(), std::equal_to<>());
  }
  return compare<float>(
      actual.shape(), actual.to_vector(), expected.to_vector(), [](float a, float e) {
        return std::isnan(e) ? std::isnan(a) : a == e && std::signbit(a) == std::signbit(e);
      });
}

AssertionResult contains(std::string_view text, std::initializer_list<std::string_view> parts) {
  for (const std::string_view part : parts) {
    if (text.find(part) == std::string_view::npos) {
      return AssertionFailure() << '"' << part << "\" is not in:\n  " << text;
    }
  }
  return AssertionSuccess();
}

AssertionResult throws(const std::function<void()>& action,
                       std::initializer_list<std::string_view> parts) {
  try {
    action();
  } catch (const Error& error) {
    return contains(error.what(), parts);
  } catch (const std::exception& other) {
    return AssertionFailure() << "it threw something other than reprise::Error: " << other.what();
  }
  return AssertionFailure() << "it threw nothing";
}

}  // namespace reprise::test
