// The kernel that wraps a collective, and the CRC-32 of a buffer's layout.
#include "distributed/exchange.h"

#include <zlib.h>

#include <utility>

#include "distributed/connection.h"
#include "profile/time_budget.h"

namespace reprise::detail {
namespace {

Collective::Number number_of(DType dtype) {
  if (dtype == DType::float32) return Collective::Number::float32;
  if (dtype == DType::int32) return Collective::Number::int32;
  return dtype == DType::int64 ? Collective::Number::int64 : Collective::Number::byte;
}

/// Unlike other kernels, Exchange is not plain data: a plan that holds it keeps the connection
/// open.
class Exchange final : public AnyKernel {
 public:
  Exchange(std::shared_ptr<Connection> connection, const Connection::Request& request,
           const kernels::InOut& x)
      : connection_(std::move(connection)), request_(request), x_(x) {}

  std::unique_ptr<AnyKernel> clone() const override { return std::make_unique<Exchange>(*this); }
  const char* name() const override { return kCollectiveKernel; }
  kernels::Cost work() const override { return {.bytes = request_.collective.bytes()}; }
  KernelKind kind() const override {
    const Collective& collective = request_.collective;
    return {connection_.get(), request_.layout | static_cast<std::uint64_t>(collective.kind) << 32 |
                                   static_cast<std::uint64_t>(collective.root) << 40};
  }
  void visit(OperandVisitor& visitor) override { visit_operands({}, x_, visitor); }
  void set_numbers(const Scalar* /*numbers*/) override {}
  bool serves(Device /*device*/) const override { return true; }

  kernels::Prepared prepare_on(kernels::CpuStream& /*stream*/) const override {
    return {.variant = "mpi"};
  }
  kernels::Prepared prepare_on(kernels::CudaStream& /*stream*/) const override {
    return {.variant = "nccl"};
  }
  bool is_exchange() const override { return true; }
  void run_on(kernels::CpuStream& /*stream*/) const override {
    connection_->perform(request_, x_.address);
  }
  void run_on(kernels::CudaStream& stream) const override {
    connection_->perform(request_, x_.address, stream);
  }

 private:
  std::shared_ptr<Connection> connection_;
  Connection::Request request_;
  kernels::InOut x_;
};

}  // namespace

Layout& Layout::add(std::span<const std::byte> bytes) {
  if (bytes.empty()) return *this;  // zlib takes a null pointer for a new start.
  checksum_ = crc32_z(checksum_, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
  return *this;
}

Layout& Layout::add(const Shape& shape) {
  const std::int64_t rank = shape.size();
  add(std::as_bytes(std::span(&rank, 1)));
  return add(std::as_bytes(std::span(shape.begin(), shape.end())));
}

void exchange(const std::shared_ptr<Connection>& connection, const char* op, const Tensor& x,
              Collective::Kind kind, const Layout& layout, int root) {
  const Collective::Number number = number_of(x.dtype());
  const std::size_t for_each = number == Collective::Number::byte ? size_of(x.dtype()) : 1;
  const Collective collective{kind, number, root, x.numel() * static_cast<std::int64_t>(for_each)};
  Exchange kernel(connection, {op, collective, layout.checksum()}, x);
  submit(op, kernel);
}

void exchange(const std::shared_ptr<Connection>& connection, const char* op,
              std::span<double> numbers, Collective::Kind kind) {
  const Collective collective{kind, Collective::Number::float64, 0, std::ssize(numbers)};
  kernels::InOut outside_any_tensor;
  outside_any_tensor.address = numbers.data();
  Exchange kernel(connection, {op, collective}, outside_any_tensor);
  submit(kWaitForRanks, kernel);
}

}  // namespace reprise::detail
