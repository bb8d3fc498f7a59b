// Turns the caching allocator off in every program that reprise_add_emulated_program() makes. With
// the cache on, the emulator would miss most overruns and say nothing.
#include <cstdlib>

namespace {

// The priority runs this function before any static tensor is constructed.
[[gnu::constructor(101)]] void allocate_exactly_by_default() {
  setenv("REPRISE_EXACT_ALLOCATIONS", "1", /*replace=*/0);
}

}  // namespace
