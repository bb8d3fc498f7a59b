// The lock that keeps other threads' CUDA Graph captures away from a call.
#pragma once

#include <mutex>

namespace reprise::detail::cuda {

/// Waits until no other thread is capturing on `device`, and keeps them from starting to.
std::unique_lock<std::recursive_mutex> lock_out_captures(int device);

}  // namespace reprise::detail::cuda
