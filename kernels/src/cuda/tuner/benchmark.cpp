// Benchmarks the autotuner's candidates on synthetic operands, each as a CUDA Graph.
#include "cuda/tuner/benchmark.h"

#include <cuda_runtime_api.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "cuda/runtime/alignment.h"
#include "cuda/runtime/check.h"
#include "cuda/runtime/conversions.h"
#include "cuda/runtime/faults.h"
#include "cuda/runtime/views.h"
#include "reprise/kernels/detail/cuda_runtime.h"
#include "reprise/kernels/detail/fail.h"
#include "reprise/kernels/detail/tuner.h"

namespace reprise::detail::cuda {
namespace {

constexpr int kTrials = 3;
/// Launching a graph and reading the clock take microseconds, so short work repeats for this long.
constexpr double kSecondsPerTrial = 200e-6;
constexpr int kMostRepeats = 16;
/// A graph's first launch also uploads it, so even a rough time takes two.
constexpr int kRoughTrials = 2;
/// Beyond this many seconds, a rough time is precise enough.
constexpr double kLongSeconds = 5e-3;
/// A challenger must take less than this share of the leader's time, so that noise changes nothing.
constexpr double kWinningShare = 0.95;
/// A result of a few elements may be small only because its terms cancel. It counts as this large.
constexpr float kLeastMagnitude = 0.1f;

/// The elements from a view's first to its last.
std::int64_t extent(const View& view) {
  if (view.numel() == 0) return 0;
  std::int64_t last = 0;
  for (int axis = 0; axis < view.shape.size(); ++axis) {
    last += (view.shape[axis] - 1) * view.strides[axis];
  }
  return last + 1;
}

/// A power of two that brings the norm of a row of small integers to between a half and 1.
float scale_for_rows_of(std::int64_t length) {
  const auto root = static_cast<std::uint64_t>(std::ceil(std::sqrt(static_cast<double>(length))));
  return 0.5f / static_cast<float>(std::bit_ceil(root));
}

void set_bytes(void* to, int value, std::size_t bytes, const CudaStream& stream) {
  check(cudaMemsetAsync(to, value, bytes, stream.handle), stream.op, "cudaMemsetAsync");
}

}  // namespace

void* CandidateBenchmark::reserve(std::size_t bytes) {
  void* memory = out_of_memory_ ? nullptr : allocate(stream_.device, bytes);
  out_of_memory_ = memory == nullptr;
  memory_.emplace_back(memory, [device = stream_.device](void* owned) { release(device, owned); });
  return memory;
}

void CandidateBenchmark::replace(View& view) {
  const int offset = offset_from_alignment(view.address);
  auto* memory = static_cast<std::byte*>(reserve(offset + extent(view) * sizeof(float)));
  if (memory != nullptr) view.address = memory + offset;
}

void CandidateBenchmark::describe(std::string_view name, const View& view) {
  operands_ += fmt::format("{}{} {}", operands_.empty() ? "" : ", ", name, view.shape);
}

void CandidateBenchmark::stand_in(std::string_view name, In& operand) {
  if (!operand.defined() || !is_floating(operand.dtype)) return;
  describe(name, operand);
  replace(operand);
  const View flat = reshaped(operand, extent(operand));
  View floats = flat;
  floats.dtype = DType::float32;
  if (flat.dtype != floats.dtype) floats.address = reserve(extent(operand) * sizeof(float));
  if (out_of_memory_) return;
  const float scale = scales_ ? scale_for_rows_of(operand.shape.back()) : 1;
  fill_with_small_integers(floats_of(floats), extent(operand), scale, memory_.size(), stream_);
  if (flat.dtype != floats.dtype) convert(flat, floats, stream_);
}

void CandidateBenchmark::stand_in(std::string_view name, Out& result) {
  if (result.numel() == 0) return;
  describe(name, result);
  replace(result);
  results_.push_back({result, result});
  results_.back().expected.address = reserve(result.bytes());
}

void CandidateBenchmark::run_candidate(const Prepared& candidate, const Run& run,
                                       CudaStream lane) const {
  lane.op = stream_.op;
  lane.scratch = scratch_;
  lane.state = candidate.state.get();
  run(lane);
}

bool CandidateBenchmark::agrees(const Result& result) const {
  set_bytes(difference_, 0, sizeof *difference_, stream_);
  measure_difference(difference_, result.actual, result.expected, stream_);
  // Not by `download`, which would throw another op's index fault from here.
  Difference found{};
  check(cudaMemcpyAsync(&found, difference_, sizeof found, cudaMemcpyDeviceToHost, stream_.handle),
        stream_.op, "cudaMemcpyAsync");
  check(cudaStreamSynchronize(stream_.handle), stream_.op, "cudaStreamSynchronize");
  return found.largest_gap <= tolerance_ * std::max(found.largest_expected, kLeastMagnitude);
}

void CandidateBenchmark::run_afresh(const Prepared& candidate, const Run& run) const {
  for (const Result& result : results_) {
    // NaN, so that an element left out differs.
    set_bytes(result.actual.address, 0xff, result.actual.bytes(), stream_);
  }
  run_candidate(candidate, run, stream_);
}

void CandidateBenchmark::check_agreement(const Prepared& candidate, const Prepared& reference,
                                         const Run& run) const {
  run_afresh(candidate, run);
  if (std::ranges::all_of(results_, [&](const Result& each) { return agrees(each); })) return;
  fail("{}: the kernels {} and {} give different results for {} on {}.", stream_.op,
       candidate.variant, reference.variant, operands_, properties(stream_.device).name);
}

/// Times the candidate as a graph, because that is how a compiled step will run it: without the
/// host's share.
double CandidateBenchmark::least_time(const Prepared& candidate, const Run& run, int repeats,
                                      int trials) const {
  const Graph graph(stream_.device, [&](CudaStream& lane) {
    for (int i = 0; i < repeats; ++i) run_candidate(candidate, run, lane);
  });
  std::vector<Event> marks;
  marks.reserve(trials + 1);
  for (int i = 0; i <= trials; ++i) marks.emplace_back(stream_.device);

  marks[0].record();
  for (int i = 1; i <= trials; ++i) {
    graph.launch();
    marks[i].record();
  }
  double least = std::numeric_limits<double>::infinity();
  for (int i = 1; i <= trials; ++i) least = std::min(least, marks[i].seconds_since(marks[i - 1]));
  return least / repeats;
}

double CandidateBenchmark::time(const Prepared& candidate, const Run& run) const {
  const double rough = least_time(candidate, run, 1, kRoughTrials);
  if (rough > kLongSeconds) return rough;
  const double repeats = std::clamp<double>(kSecondsPerTrial / rough, 1, kMostRepeats);
  return least_time(candidate, run, static_cast<int>(repeats), kTrials);
}

const BenchmarkEntry* CandidateBenchmark::winner(std::span<BenchmarkEntry> entries, const Run& run,
                                                 bool timed) {
  if (results_.empty()) return nullptr;
  const auto scratch_of = [](const BenchmarkEntry& each) { return each.prepared.scratch_bytes; };
  scratch_ = reserve(scratch_of(std::ranges::max(entries, {}, scratch_of)));
  difference_ = static_cast<Difference*>(reserve(sizeof *difference_));
  if (out_of_memory_) return nullptr;

  const BenchmarkEntry& reference = entries.back();
  run_afresh(reference.prepared, run);
  for (const auto& [actual, expected] : results_) {
    copy(stream_.device, expected.address, actual.address, actual.bytes());
  }
  const BenchmarkEntry* leader = nullptr;
  for (BenchmarkEntry& each : entries) {
    try {
      if (&each != &reference) check_agreement(each.prepared, reference.prepared, run);
      if (!timed) return &each;
      each.seconds = time(each.prepared, run);
    } catch (const CandidateBanned&) {
      throw;  // An inner job must choose again, and then so must this one.
    } catch (const Error& error) {
      if (&each == &reference) throw;
      // After an illegal address nothing can go on, and the culprit's name is all that helps.
      check(cudaStreamSynchronize(stream_.handle), stream_.op, each.prepared.variant);
      each.fault = error.what();
      drop_candidate(each.prepared.variant, each.fault);
      continue;
    }
    if (leader == nullptr || each.seconds < kWinningShare * leader->seconds.value_or(0))
      leader = &each;
  }
  return leader;
}

}  // namespace reprise::detail::cuda
