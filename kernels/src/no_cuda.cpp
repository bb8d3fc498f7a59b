// The CUDA runtime of a build without CUDA. `Device::cuda` refuses, so nothing else is reached.
#include "reprise/kernels/detail/cuda_runtime.h"
#include "reprise/kernels/detail/cuda_transfer.h"
#include "reprise/kernels/detail/fail.h"
#include "reprise/kernels/detail/probes.h"
#include "reprise/kernels/detail/system.h"
#include "reprise/kernels/detail/tuner.h"

namespace reprise::detail::cuda {
namespace {

[[noreturn]] void refuse() { fail("cannot use a GPU: {}.", availability().why_none); }

}  // namespace

const Availability& availability() {
  static const Availability none{
      .why_none = system::has_gpu()
                      ? "this build has no CUDA back end; configure with -DREPRISE_CUDA=ON for one"
                      : "no NVIDIA GPU or driver was found"};
  return none;
}

const Properties& properties(int) { refuse(); }
bool has_tensor_cores(int /*device*/) { return false; }
kernels::CudaStream compute_stream(int) { refuse(); }
void* allocate(int, std::size_t) { refuse(); }
void release(int, void*) noexcept {}
void upload(int, void*, const void*, std::size_t) { refuse(); }
void copy(int, void*, const void*, std::size_t) { refuse(); }
void download(int, void*, const void*, std::size_t) { refuse(); }
void synchronize(int) { refuse(); }

Readback::Readback(int device, const void*, std::size_t bytes) : device_(device), bytes_(bytes) {
  refuse();
}
void Readback::take(void* to) const { download(device_, to, letter_.get(), bytes_); }

void* allocate_pinned(int, std::size_t) { refuse(); }
void release_pinned(int, void*) noexcept {}

Transfer::Transfer(int device, std::span<const Copy>) : device_(device) { refuse(); }
Transfer::~Transfer() = default;
void Transfer::join_compute_stream() const { compute_stream(device_); }

Graph::Graph(int device, const std::function<void(kernels::CudaStream&)>&) : device_(device) {
  refuse();
}
Graph::Graph(int device, std::span<const Node>,
             const std::function<void(std::size_t, kernels::CudaStream&)>&)
    : device_(device) {
  refuse();
}
void Graph::launch() const { compute_stream(device_); }

Event::Event(int device) : device_(device) { refuse(); }
void Event::record() { compute_stream(device_); }
void Event::record_in_graph(const kernels::CudaStream&) { compute_stream(device_); }
bool Event::has_happened() const { refuse(); }
double Event::seconds_since(const Event&) const { refuse(); }

double probe_arithmetic(const kernels::CudaStream&, float*, std::int64_t, int) { refuse(); }
void probe_memory(const kernels::CudaStream&, float*, std::int64_t, int) { refuse(); }
std::vector<DroppedCandidate> dropped_candidates() { return {}; }
std::int64_t ban_count() { return 0; }
std::optional<GpuStatus> read_gpu_status(int) { return std::nullopt; }
void push_range(const char*) {}
void pop_range() {}
std::vector<std::pair<std::string, std::string>> versions() { return {}; }

}  // namespace reprise::detail::cuda
