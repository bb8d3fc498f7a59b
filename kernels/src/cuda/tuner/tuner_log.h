// The file that REPRISE_CUDA_LOG names: a line of JSON for each benchmark, and for each answer of a
// vendor's library. Without the variable, these functions do nothing.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "cuda/tuner/benchmark.h"

namespace reprise::detail::cuda {

/// Lets a caller skip the work of putting an answer into words.
bool is_logging();

void log_benchmark(std::string_view job, std::string_view operands, std::string_view winner,
                   std::span<const BenchmarkEntry> entries);
void log_answer(std::string_view call, std::string_view question, std::string_view answer);

}  // namespace reprise::detail::cuda
