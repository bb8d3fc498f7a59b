// A process group's collectives on tensors and numbers: all-reduce, broadcast and barrier.
#include "reprise/core/group.h"

#include <utility>

#include "distributed/connection.h"
#include "distributed/exchange.h"
#include "reprise/core/detail/op_support.h"
#include "reprise/core/ops/copy.h"
#include "reprise/core/ops/elementwise.h"

namespace reprise {

distributed::Group detail::GroupAccess::make(std::unique_ptr<Transport> transport,
                                             const distributed::WorldOptions& options) {
  distributed::Group group;
  if (transport->place().size > 1) {
    group.connection_ = std::make_shared<Connection>(std::move(transport), options);
  }
  return group;
}

}  // namespace reprise

namespace reprise::distributed {
namespace {

using detail::Collective;
using detail::fail;

Collective::Kind kind_of(Aggregate how) {
  if (how == Aggregate::min) return Collective::Kind::min;
  return how == Aggregate::max ? Collective::Kind::max : Collective::Kind::sum;
}

}  // namespace

int Group::rank() const { return connection_ ? connection_->place().rank : 0; }
int Group::size() const { return connection_ ? connection_->place().size : 1; }
int Group::local_rank() const { return connection_ ? connection_->place().local_rank : 0; }
int Group::local_size() const { return connection_ ? connection_->place().local_size : 1; }

Device Group::best_device() const {
  // A scheduler often shows each rank its own GPU alone.
  const int gpus = cuda_device_count();
  return gpus > 0 ? Device::cuda(local_rank() % gpus) : Device::cpu();
}

Tensor Group::all_reduce(const Tensor& x, Aggregate how) const {
  constexpr const char* kOp = "all_reduce";
  detail::require_defined(kOp, x, "the tensor");
  if (x.dtype() == DType::uint8 || x.dtype() == DType::boolean) {
    fail(
        "all_reduce: the tensor is {}, whose sums would overflow. Convert it with "
        "to(DType::int32).",
        x.dtype());
  }
  const Tensor result = clone(detail::without_bf16(x.detach()));
  if (connection_)
    exchange(connection_, kOp, result, kind_of(how), detail::Layout().add(x.shape()));
  return how == Aggregate::mean ? result.to(DType::float32) / size() : result;
}

double Group::all_reduce(double x, Aggregate how) const {
  return all_reduce(std::vector{x}, how).front();
}

std::vector<double> Group::all_reduce(std::vector<double> x, Aggregate how) const {
  detail::refuse_in_compiled_step("all_reduce of numbers on the host");
  if (!connection_) return x;
  exchange(connection_, "all_reduce", std::span(x), kind_of(how));
  if (how == Aggregate::mean) {
    for (double& value : x) value /= size();
  }
  return x;
}

Tensor Group::broadcast(const Tensor& x, int root) const {
  constexpr const char* kOp = "broadcast";
  detail::require_defined(kOp, x, "the tensor");
  if (root < 0 || root >= size()) {
    fail("broadcast: the root is {}, but the ranks are numbered from 0 to {}.", root, size() - 1);
  }
  Tensor result = clone(x.detach());
  if (connection_) {
    exchange(connection_, kOp, result, Collective::Kind::broadcast, detail::Layout().add(x.shape()),
             root);
  }
  return result;
}

void Group::barrier() const {
  detail::refuse_in_compiled_step("barrier");
  if (connection_) exchange(connection_, "barrier", std::span<double>(), Collective::Kind::sum);
}

void Group::report_progress() const {
  if (connection_) connection_->report_progress();
}

bool Group::leave(std::string_view reason) const {
  return !connection_ || connection_->leave(reason.empty() ? "it gave no reason" : reason);
}

std::int64_t Group::bytes_exchanged() const {
  return connection_ ? connection_->bytes_exchanged() : 0;
}

}  // namespace reprise::distributed
