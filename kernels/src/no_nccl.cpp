// The communicator of a build without NCCL's header.
#include "reprise/kernels/detail/collective.h"
#include "reprise/kernels/detail/fail.h"

namespace reprise::detail::cuda {
namespace {

[[noreturn]] void refuse_nccl() {
  fail(
      "distributed: tensors on a GPU travel by NCCL, but this build has none. Install NCCL with "
      "its header, and configure Reprise again.");
}

}  // namespace

void Communicator::require_library() { refuse_nccl(); }
Communicator::Id Communicator::make_id() { refuse_nccl(); }
Communicator::Communicator(const Id&, int, int, int device) : device_(device) { refuse_nccl(); }
void Communicator::enqueue(const Collective&, void*, const kernels::CudaStream&) const {
  refuse_nccl();
}
bool Communicator::is_idle() const { refuse_nccl(); }
void Communicator::finish() { refuse_nccl(); }

}  // namespace reprise::detail::cuda
