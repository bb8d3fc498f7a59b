// NVTX ranges for profilers. NVTX is all in its header, which some minimal toolkits leave out.
#include "reprise/kernels/detail/probes.h"

#if __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h>

void reprise::detail::cuda::push_range(const char* name) { nvtxRangePushA(name); }
void reprise::detail::cuda::pop_range() { nvtxRangePop(); }
#else
void reprise::detail::cuda::push_range(const char*) {}
void reprise::detail::cuda::pop_range() {}
#endif
