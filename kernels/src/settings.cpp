// The process-wide settings: precision, deterministic mode and the number of threads.
#include "reprise/kernels/settings.h"

#include <atomic>
#include <charconv>
#include <cstdlib>
#include <utility>

#include "reprise/kernels/detail/fail.h"
#include "reprise/kernels/detail/system.h"

namespace reprise {
namespace {

constexpr int kMaxThreads = 1024;

constexpr int kNotAsked = -1;

std::atomic<int> process_precision = kNotAsked;
constinit thread_local std::optional<Precision> scoped_precision;
std::atomic<bool> is_deterministic = false;
std::atomic<int> thread_count = 0;  // Until first asked for.

Precision precision_named(std::string_view name, const char* origin) {
  for (const Precision precision : {Precision::fp32, Precision::tf32, Precision::bf16}) {
    if (to_string(precision) == name) return precision;
  }
  detail::fail("{} is \"{}\": use fp32, tf32 or bf16.", origin, name);
}

Precision default_precision() {
  const char* variable = std::getenv("REPRISE_PRECISION");
  if (variable == nullptr || *variable == '\0') return Precision::fp32;
  return precision_named(variable, "REPRISE_PRECISION");
}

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

void set_precision(Precision precision) { process_precision = static_cast<int>(precision); }

Precision precision() {
  if (scoped_precision) return *scoped_precision;
  if (process_precision == kNotAsked) set_precision(default_precision());
  return static_cast<Precision>(process_precision.load());
}

std::string to_string(Precision precision) {
  constexpr const char* kNames[] = {"fp32", "tf32", "bf16"};
  return kNames[static_cast<int>(precision)];
}

Precision parse_precision(std::string_view name) { return precision_named(name, "the precision"); }

PrecisionScope::PrecisionScope(Precision precision)
    : outer_(std::exchange(scoped_precision, precision)) {}
PrecisionScope::~PrecisionScope() { scoped_precision = outer_; }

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
