#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cuda/rehearsal.h"
#include "reprise/kernels/detail/kernel_support.h"

namespace reprise::detail::cuda {

/// Checks and times candidates on stand-ins for a launch's float operands.
///
/// The stand-ins hold small integers, which TF32 keeps and whose sums are exact in any order. So
/// right answers are equal, with no tolerance to choose, whatever the user's own data holds.
///
/// A job with other functions in it gives a `tolerance`, as a share of a result's largest value.
/// Its stand-ins are scaled down, so that a recurrence forgets a rounding error and never grows it.
/// A `leeway` is a tolerance that leaves the stand-ins as they are.
class Race {
 public:
  using Run = std::function<void(CudaStream&)>;

  Race(const CudaStream& stream, float tolerance, float leeway = 0)
      : stream_(stream), scales_(tolerance > 0), tolerance_(tolerance + leeway) {}

  /// Points a float operand at memory of the race's own, with the same layout and alignment.
  void stand_in(std::string_view name, In& operand);
  /// Likewise for a contiguous result.
  void stand_in(std::string_view name, Out& result);

  /// The place of the fastest offer; the first keeps it unless clearly beaten. Nothing if there is
  /// no result or no memory to race in. Throws if the offers disagree.
  std::optional<std::size_t> fastest(std::span<const Prepared> offers, const Run& run);

 private:
  struct Result {
    Out actual;
    float* expected;
  };

  void* reserve(std::size_t bytes);
  void replace(View& view);
  void describe(std::string_view name, const View& view);
  bool agrees(const Result& result) const;
  void check_agreement(std::span<const Prepared> offers, const Run& run);
  double time(const Prepared& offer, const Run& run) const;
  double least_time(const Prepared& offer, const Run& run, int repeats, int trials) const;
  void run_offer(const Prepared& offer, const Run& run, CudaStream lane) const;

  CudaStream stream_;
  bool scales_;
  float tolerance_;
  std::vector<std::shared_ptr<void>> memory_;
  bool out_of_memory_ = false;
  std::string operands_;  ///< Their names and shapes, for the error.
  std::vector<Result> results_;
  void* scratch_ = nullptr;
  Difference* difference_ = nullptr;
};

}  // namespace reprise::detail::cuda
