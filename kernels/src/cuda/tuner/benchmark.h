// The autotuner's benchmark: checks each candidate against a reference kernel, and times it.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cuda/tuner/benchmark_kernels.h"
#include "reprise/kernels/detail/kernel_support.h"

namespace reprise::detail::cuda {

/// A candidate in a benchmark, and how it fared.
struct BenchmarkEntry {
  std::size_t place;  ///< In the job's list of candidates.
  Prepared prepared;
  std::optional<double> seconds = {};
  std::string fault = {};  ///< Why it is dropped, or empty.
};

/// Checks and times candidates on stand-ins for a launch's float operands.
///
/// The stand-ins hold small integers, which bfloat16 keeps and whose sums are exact in any order.
/// So right answers are equal, with no tolerance to choose, whatever the user's own data holds.
///
/// A job with other functions in it gives a `tolerance`, as a share of a result's largest value.
/// Its stand-ins are scaled down, so that a recurrence forgets a rounding error and never grows it.
/// A `leeway` is a tolerance that leaves the stand-ins as they are.
class CandidateBenchmark {
 public:
  using Run = std::function<void(CudaStream&)>;

  CandidateBenchmark(const CudaStream& stream, float tolerance, float leeway = 0)
      : stream_(stream), scales_(tolerance > 0), tolerance_(tolerance + leeway) {}

  /// Points a float operand at memory of the benchmark's own, with the same layout and alignment.
  void stand_in(std::string_view name, In& operand);
  /// Points a contiguous result at memory of the benchmark's own, with the same alignment.
  void stand_in(std::string_view name, Out& result);

  /// The names and shapes of the operands.
  const std::string& operands() const { return operands_; }

  /// The last entry is the reference: its errors are thrown, and the others must agree with
  /// it. Returns the fastest one without a fault, or if not `timed` the first. The earlier of two
  /// wins unless clearly beaten. Null if there is no result, or no memory for the stand-ins.
  const BenchmarkEntry* winner(std::span<BenchmarkEntry> entries, const Run& run, bool timed);

 private:
  struct Result {
    Out actual, expected;
  };

  void* reserve(std::size_t bytes);
  void replace(View& view);
  void describe(std::string_view name, const View& view);
  bool agrees(const Result& result) const;
  void run_afresh(const Prepared& candidate, const Run& run) const;
  void check_agreement(const Prepared& candidate, const Prepared& reference, const Run& run) const;
  double time(const Prepared& candidate, const Run& run) const;
  double least_time(const Prepared& candidate, const Run& run, int repeats, int trials) const;
  void run_candidate(const Prepared& candidate, const Run& run, CudaStream lane) const;

  CudaStream stream_;
  bool scales_;
  float tolerance_;
  std::vector<std::shared_ptr<void>> memory_;
  bool out_of_memory_ = false;
  std::string operands_;
  std::vector<Result> results_;
  void* scratch_ = nullptr;
  Difference* difference_ = nullptr;
};

}  // namespace reprise::detail::cuda
