// The communicator of a build without NCCL's header.
#include "reprise/kernels/detail/collective.h"
#include "reprise/kernels/detail/fail.h"

namespace reprise::detail::cuda {
namespace {

[[noreturn]] void refuse() {
  fail(
      "distributed: tensors on a GPU travel by NCCL, but this build has none. Install NCCL with "
      "its header, and configure Reprise again.");
}

}  // namespace

void Communicator::require_library() { refuse(); }
Communicator::Id Communicator::make_id() { refuse(); }
Communicator::Communicator(const Id&, int, int, int device) : device_(device) { refuse(); }
void Communicator::enqueue(const Collective&, void*, const kernels::CudaStream&) const { refuse(); }
bool Communicator::is_idle() const { refuse(); }
void Communicator::finish() { refuse(); }

}  // namespace reprise::detail::cuda
