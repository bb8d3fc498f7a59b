// The test API of the GPU emulator, a PTX interpreter behind the CUDA runtime API: findings, call
// counts, memory statistics and fault injection. docs/internals/emulator.md is the manual.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <iosfwd>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace reprise::emulator {

enum class FindingKind {
  out_of_bounds,
  misaligned,
  uninitialized,
  shared_race,
  global_race,
  divergence,
  missing_synchronization,
  unsupported_instruction,
  trap,
  vendor_misuse,
};

/// A bug in the code under test.
struct Finding {
  FindingKind kind;
  std::string kernel;  ///< The demangled kernel, or the runtime or vendor call.
  std::string file;    ///< Empty for a runtime or vendor call.
  int line = 0;
  std::string message;
};

std::ostream& operator<<(std::ostream& out, FindingKind kind);
std::ostream& operator<<(std::ostream& out, const Finding& finding);

/// Runs `body` and the device work that it queues, returns what was found, and clears the sticky
/// error that a fault leaves. Any other finding is printed, and the process exits with status 1.
[[nodiscard]] std::vector<Finding> findings_of(const std::function<void()>& body);

/// Runs the queued device work, and returns the unexpected findings since the last call, so that a
/// test listener can fail the test that caused them. It clears the sticky error too. The process
/// still exits with status 1.
[[nodiscard]] std::vector<Finding> take_unexpected_findings();

/// Calls that the host made, on any thread. What a graph replays is not counted again.
struct CallCounts {
  std::int64_t kernel_launches = 0;
  std::int64_t graph_launches = 0;
  std::int64_t vendor_calls = 0;  ///< Only the calls that queue work.
  std::int64_t allocations = 0;   ///< Of device and pinned memory.
  std::int64_t frees = 0;
  std::int64_t synchronizations = 0;  ///< Explicit waits, and copies that block.
  std::int64_t copies = 0;
  std::int64_t memsets = 0;
  /// Of the explicit waits, those for the latest graph, after which a GPU has no step to go on
  /// with.
  std::int64_t drains = 0;

  bool operator==(const CallCounts&) const = default;
};

std::ostream& operator<<(std::ostream& out, const CallCounts& counts);

/// The calls made while `body` runs.
[[nodiscard]] CallCounts calls_of(const std::function<void()>& body);

inline constexpr int kSectorBytes = 32;

/// Global memory traffic with no cache: each instruction of each warp pays for its own sectors.
struct Traffic {
  std::int64_t sectors = 0;
  std::int64_t useful_bytes = 0;  ///< Bytes that several lanes ask for together count once.

  std::int64_t moved_bytes() const { return sectors * kSectorBytes; }
};

struct KernelStatistics {
  std::int64_t launches = 0;
  Traffic loads;
  Traffic stores;                    ///< Atomics included.
  std::int64_t shared_requests = 0;  ///< One for each instruction of each warp.
  std::int64_t bank_conflicts = 0;   ///< The extra passes that shared requests took.
};

/// Runs `body` and the device work that it queues. The keys are demangled kernel names.
[[nodiscard]] std::map<std::string, KernelStatistics> statistics_of(
    const std::function<void()>& body);

struct GraphOutline {
  std::vector<std::string> nodes;  ///< Kernels by name. A vendor's call is one node.
  std::size_t longest_path = 0;    ///< In nodes.
};

/// A dry run: `body` runs, but none of the device work that it queues, so it may be of any size.
/// Returns the graphs that it launched. Device memory has no meaning afterwards.
[[nodiscard]] std::vector<GraphOutline> graphs_of(const std::function<void()>& body);

/// Makes reading these bytes of device memory a finding again, as after `cudaMalloc`.
void mark_uninitialized(const void* device_pointer, std::size_t bytes);

class Faults;

/// While this object lives, the vendor libraries misbehave on all threads as `text` says, in place
/// of what REPRISE_EMULATED_FAULTS or an outer InjectFaults says. An injected fault is not a
/// finding.
class InjectFaults {
 public:
  /// Takes LIBRARY:KIND[,...], as in "cublasLt:error,cudnn:late=3", or no text for no faults.
  /// Throws std::invalid_argument on any other text.
  explicit InjectFaults(std::string_view text);
  ~InjectFaults();
  InjectFaults(const InjectFaults&) = delete;
  InjectFaults& operator=(const InjectFaults&) = delete;

 private:
  std::unique_ptr<Faults> outer_;
};

/// The emulated hardware. Environment variables give its first value.
struct Machine {
  int architecture = 86;  ///< 75, 86 or 90.
  int device_count = 1;
  std::size_t memory_bytes = std::size_t{8} << 30;  ///< Of each device.
};

Machine machine();
void set_machine(const Machine& machine);

}  // namespace reprise::emulator
