// Fallback from a candidate kernel that fails: the record of dropped and banned candidates.
#include "cuda/runtime/faults.h"

#include <cuda_runtime_api.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <memory>
#include <mutex>

#include "cuda/runtime/check.h"
#include "reprise/kernels/detail/cuda_runtime.h"
#include "reprise/kernels/detail/fail.h"
#include "reprise/kernels/detail/tuner.h"

namespace reprise::detail::cuda {
namespace {

bool is_strict_by_environment() {
  const char* variable = std::getenv("REPRISE_CUDA_STRICT");
  const std::string_view value = variable == nullptr ? "" : variable;
  if (value.empty() || value == "0" || value == "1") return value == "1";
  fail("REPRISE_CUDA_STRICT is \"{}\": set it to 0 or 1.", value);
}

std::atomic<bool>& strict() {
  static std::atomic<bool> setting = is_strict_by_environment();
  return setting;
}

std::mutex faults_mutex;
std::atomic<std::int64_t> bans = 0;

std::vector<DroppedCandidate>& dropped() {
  static auto& list = *new std::vector<DroppedCandidate>;  // Launches may outlast static objects.
  return list;
}

void record(std::string_view name, std::string_view reason, bool ban) {
  cudaGetLastError();  // Or the next launch would be blamed too.
  if (strict()) fail("{} (REPRISE_CUDA_STRICT=0 would go on without {}.)", reason, name);
  const std::scoped_lock lock(faults_mutex);
  auto entry = std::ranges::find(dropped(), name, &DroppedCandidate::name);
  if (entry == dropped().end()) {
    entry = dropped().insert(entry, {.name = std::string(name), .reason = std::string(reason)});
  }
  ++entry->times;
  entry->is_banned |= ban;
  if (ban) ++bans;
}

cudaStreamCaptureStatus capture_status(const CudaStream& stream) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  check(cudaStreamIsCapturing(stream.handle, &status), stream.op, "cudaStreamIsCapturing");
  return status;
}

/// A library may break a capture, say by allocating, and still report success.
void check_capture(const char* name, const CudaStream& stream) {
  if (capture_status(stream) != cudaStreamCaptureStatusInvalidated) return;
  fail("{}: {} broke the capture of a CUDA Graph.", stream.op, name);
}

}  // namespace

void drop_candidate(std::string_view name, std::string_view reason) { record(name, reason, false); }

bool is_banned(std::string_view name) {
  if (bans == 0) return false;
  const std::scoped_lock lock(faults_mutex);
  const auto entry = std::ranges::find(dropped(), name, &DroppedCandidate::name);
  return entry != dropped().end() && entry->is_banned;
}

void ban_on_failure(const char* name, const CudaStream& stream, const std::function<void()>& work) {
  if (!is_banned(name)) {
    try {
      work();
      return check_capture(name, stream);
    } catch (const CandidateBanned&) {
      throw;  // An inner job's candidate is to blame.
    } catch (const Error& error) {
      record(name, error.what(), true);
    }
  }
  throw CandidateBanned(fmt::format("{}: the kernel {} has failed.", stream.op, name));
}

bool is_capturing(const CudaStream& stream) {
  return capture_status(stream) != cudaStreamCaptureStatusNone;
}

void run_in_spare_scratch(const Prepared& prepared, CudaStream stream,
                          const std::function<void(CudaStream&)>& run) {
  const std::shared_ptr<void> scratch(allocate(stream.device, prepared.scratch_bytes),
                                      [&](void* memory) { release(stream.device, memory); });
  if (scratch == nullptr) {
    throw OutOfMemory(
        fmt::format("{}: a kernel failed, and {} has no room for its {} bytes of scratch.",
                    stream.op, prepared.variant, prepared.scratch_bytes));
  }
  stream.scratch = scratch.get();
  stream.state = prepared.state.get();
  run(stream);
}

void forget_faults() {
  const std::scoped_lock lock(faults_mutex);
  dropped().clear();
}

bool set_strict(bool strict_from_now) { return strict().exchange(strict_from_now); }

std::vector<DroppedCandidate> dropped_candidates() {
  const std::scoped_lock lock(faults_mutex);
  return dropped();
}

std::int64_t ban_count() { return bans; }

}  // namespace reprise::detail::cuda
