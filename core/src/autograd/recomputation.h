// What the second run of a `checkpoint` takes from the first.
#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "reprise/core/tensor.h"

namespace reprise::detail {

struct Recomputation {
  std::vector<Tensor> draws;  ///< Of the random ops, in order.
  bool is_second_run = false;
  std::size_t taken = 0;
  Recomputation* outer = nullptr;

  /// The next draw: a new one in a first run, and then the same again.
  Tensor draw(const std::function<Tensor()>& fresh);
};

}  // namespace reprise::detail
