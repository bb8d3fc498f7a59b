// What a convolution does to its result while that is still in cache.
#pragma once

#include <cstdint>
#include <vector>

#include "cpu/gemm/gemm_block.h"
#include "reprise/kernels/detail/conv.h"

namespace reprise::detail::cpu {

class Epilogue final : public GemmEpilogue {
 public:
  /// It does nothing.
  Epilogue() = default;
  explicit Epilogue(const FusedConv& kernel);

  bool has_work() const { return kernel_ != nullptr; }
  /// Finishes `positions` values in each of `channels` channels of the result, from `first` on.
  void apply(const float* first, std::int64_t channels, std::int64_t positions) const override;

 private:
  const FusedConv* kernel_ = nullptr;
  std::int64_t plane_ = 0;
  std::vector<float> gains_;  // The batch norm's, by channel.
};

}  // namespace reprise::detail::cpu
