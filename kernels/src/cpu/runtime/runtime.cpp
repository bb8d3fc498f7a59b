// The CPU's runtime: aligned allocation, each thread's buffer, and flushing denormals to zero.
#include <cstdlib>
#include <memory>

#include "cpu/runtime/support.h"
#include "reprise/kernels/detail/cpu_runtime.h"
#include "reprise/kernels/detail/fail.h"
#include "reprise/kernels/detail/system.h"

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace reprise::detail::cpu {
namespace {

constexpr std::size_t kAlignment = 256;
// From this size on, memory is mapped, so that releasing it really returns it to the system.
constexpr std::size_t kMappedBytes = std::size_t{128} << 10;

#if defined(__x86_64__)
constexpr std::uint64_t kFlushBits = 0x8040;  // MXCSR: flush to zero, denormals are zero.
std::uint64_t float_control() { return _mm_getcsr(); }
void set_float_control(std::uint64_t bits) { _mm_setcsr(static_cast<unsigned>(bits)); }
#elif defined(__aarch64__)
constexpr std::uint64_t kFlushBits = 1 << 24;  // FPCR: flush to zero.
std::uint64_t float_control() {
  std::uint64_t bits = 0;
  asm volatile("mrs %0, fpcr" : "=r"(bits));
  return bits;
}
void set_float_control(std::uint64_t bits) { asm volatile("msr fpcr, %0" : : "r"(bits)); }
#else
constexpr std::uint64_t kFlushBits = 0;
std::uint64_t float_control() { return 0; }
void set_float_control(std::uint64_t) {}
#endif

}  // namespace

kernels::CpuStream stream() { return {}; }

void fail_index(const char* op, std::int64_t index, std::int64_t limit) {
  fail("{}: the index {} is out of range: it must be at least 0 and less than {}.", op, index,
       limit);
}

void* allocate(std::size_t bytes) {
  if (bytes >= kMappedBytes) return system::map_pages(bytes);
  return std::aligned_alloc(kAlignment, (bytes + kAlignment - 1) / kAlignment * kAlignment);
}

void release(void* memory, std::size_t bytes) noexcept {
  bytes >= kMappedBytes ? system::unmap_pages(memory, bytes) : std::free(memory);
}

float* thread_buffer() {
  struct alignas(64) Buffer {
    float values[kThreadBufferFloats];
  };
  thread_local const auto buffer = std::make_unique_for_overwrite<Buffer>();
  return buffer->values;
}

FlushDenormals::FlushDenormals() : saved_(float_control()) {
  set_float_control(saved_ | kFlushBits);
}
FlushDenormals::~FlushDenormals() { set_float_control(saved_); }

}  // namespace reprise::detail::cpu
