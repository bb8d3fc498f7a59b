// What a convolution does to its result while that is still in cache.
#pragma once

#include <cstdint>

#include "reprise/kernels/detail/conv.h"

namespace reprise::detail::cpu {

class Epilogue {
 public:
  /// It does nothing.
  Epilogue() = default;
  explicit Epilogue(const FusedConv& kernel) : kernel_(&kernel) {}

  /// Finishes positions [begin, end) of `count` channels from `first` on.
  void apply(std::int64_t first, std::int64_t count, std::int64_t begin, std::int64_t end) const;

 private:
  const FusedConv* kernel_ = nullptr;
};

}  // namespace reprise::detail::cpu
