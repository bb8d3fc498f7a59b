// The process-wide settings: precision, deterministic mode and the number of threads.
#include "reprise/kernels/settings.h"

#include <atomic>
#include <charconv>
#include <cstdlib>

#include "reprise/kernels/detail/fail.h"
#include "reprise/kernels/detail/system.h"

namespace reprise {
namespace {

constexpr int kMaxThreads = 1024;

std::atomic<Precision> current_precision = Precision::fp32;
std::atomic<bool> is_deterministic = false;
std::atomic<int> thread_count = 0;  // Until first asked for.

int default_thread_count() {
  const char* variable = std::getenv("REPRISE_THREADS");
  if (variable == nullptr || *variable == '\0') return std::min(usable_cores(), kMaxThreads);
  const std::string_view text = variable;
  int count = 0;
  const char* end = variable + text.size();
  if (std::from_chars(variable, end, count).ptr != end || count < 1 || count > kMaxThreads) {
    detail::fail("REPRISE_THREADS is \"{}\": set it to a whole number from 1 to {}.", text,
                 kMaxThreads);
  }
  return count;
}

}  // namespace

void set_precision(Precision precision) { current_precision = precision; }
Precision precision() { return current_precision; }
std::string to_string(Precision precision) {
  return precision == Precision::tf32 ? "tf32" : "fp32";
}

void set_deterministic(bool deterministic) { is_deterministic = deterministic; }
bool deterministic() { return is_deterministic; }

void set_num_threads(int count) {
  if (count < 1 || count > kMaxThreads) {
    detail::fail("set_num_threads: {} is not a number of threads from 1 to {}.", count,
                 kMaxThreads);
  }
  thread_count = count;
}

int num_threads() {
  if (thread_count == 0) thread_count = default_thread_count();
  return thread_count;
}

int usable_cores() { return detail::system::usable_cores(); }

}  // namespace reprise
