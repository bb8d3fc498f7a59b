// For code that brings its own kernels. <reprise/reprise.h> leaves this header out.
//
// A kernel that goes through `launch` gets its pointers and stream as arguments, and is replayed
// and profiled like the library's own: kernels/kernel.h has the rules. The two functions here are
// for work that cannot go through `launch`, such as a call into another library.
#pragma once

#include "reprise/core/autograd.h"
#include "reprise/core/launch.h"
#include "reprise/core/tensor.h"
#include "reprise/core/timing.h"
#include "reprise/kernels/kernel.h"
#include "reprise/kernels/parallel.h"

namespace reprise {

/// The cudaStream_t on which all of this GPU's ops are queued. Work queued there is ordered with
/// them. It throws for the CPU, and inside a compiled step, whose replays would not see that work.
CUstream_st* cuda_stream(Device device);

/// The address of x's first element on its device, to read or write by `x.strides()`. It is valid
/// while x lives. It throws inside a compiled step. The library cannot see a write through it, so
/// make none while a backward pass still needs x.
void* device_pointer(const Tensor& x);

}  // namespace reprise
