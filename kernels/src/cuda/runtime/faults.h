// What becomes of a candidate that fails: it costs speed, and never the run.
#pragma once

#include <functional>
#include <string_view>

#include "reprise/kernels/detail/kernel_support.h"

namespace reprise::detail::cuda {

/// Records that one decision goes on without the candidate. In strict mode it throws instead.
void drop_candidate(std::string_view name, std::string_view reason);

bool is_banned(std::string_view name);

/// Runs a vendor's work outside the tuner's benchmark. If that fails or breaks the stream's
/// capture, or the candidate is banned already, this bans it and throws `CandidateBanned`.
void ban_on_failure(const char* name, const CudaStream& stream, const std::function<void()>& work);

bool is_capturing(const CudaStream& stream);

/// Runs the candidate that takes a banned one's place, for which the launch has no scratch.
void run_in_spare_scratch(const Prepared& prepared, CudaStream stream,
                          const std::function<void(CudaStream&)>& run);

void forget_faults();

}  // namespace reprise::detail::cuda
