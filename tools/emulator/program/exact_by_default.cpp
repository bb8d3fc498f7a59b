// Part of every program that reprise_add_emulated_program() makes. With the allocator's cache on,
// the emulator would miss most overruns and say nothing.
#include <cstdlib>

namespace {

// The priority puts it ahead of any static tensor.
[[gnu::constructor(101)]] void allocate_exactly_by_default() {
  setenv("REPRISE_EXACT_ALLOCATIONS", "1", /*replace=*/0);
}

}  // namespace
