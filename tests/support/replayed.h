// Checking the same numbers on an eager call and on a replay:
//
//   for (const auto& [y, dx] : values_and_gradients(x, [&] { return sigmoid(x); })) ...
//
// The steps take no arguments, so make their tensors beforehand.
#pragma once

#include <gtest/gtest.h>

#include <array>
#include <utility>

#include "reprise/core/core.h"

namespace reprise::test {

/// What `step` returns when it is called, and when it is replayed.
template <class Step>
auto eager_and_replayed(const Step& step) {
  auto compiled = compile(step);
  compiled();
  compiled();
  std::array results{step(), compiled()};
  EXPECT_EQ(compiled.stats().replays, 1) << compiled.stats().why_eager;
  return results;
}

/// Likewise, each with the gradient of its sum for the tracked `x`.
template <class Step>
auto values_and_gradients(const Tensor& x, const Step& step) {
  return eager_and_replayed([&] {
    const Tensor y = step();
    return std::pair(y, Tensor(backward(sum(y))[x]));
  });
}

}  // namespace reprise::test
