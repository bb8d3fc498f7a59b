// The kernel that wraps a collective, and the CRC-32 of a buffer's layout.
#include "distributed/exchange.h"

#include <zlib.h>

#include <exception>
#include <utility>

#include "distributed/connection.h"
#include "profile/time_budget.h"

namespace reprise::detail {
namespace {

Collective::Number number_of(DType dtype, Collective::Kind kind) {
  if (dtype == DType::float32) return Collective::Number::float32;
  if (dtype == DType::bfloat16 && kind == Collective::Kind::sum)
    return Collective::Number::bfloat16;
  if (dtype == DType::int32) return Collective::Number::int32;
  return dtype == DType::int64 ? Collective::Number::int64 : Collective::Number::byte;
}

/// Unlike other kernels, Exchange is not plain data: a plan that holds it keeps the connection
/// open.
class Exchange final : public AnyKernel {
 public:
  Exchange(std::shared_ptr<Connection> connection, const Connection::Request& request,
           const kernels::InOut& x, Part part)
      : connection_(std::move(connection)), request_(request), x_(x), part_(part) {}

  std::unique_ptr<AnyKernel> clone() const override { return std::make_unique<Exchange>(*this); }
  const char* name() const override { return kCollectiveKernel; }
  kernels::Cost work() const override {
    return {.bytes = posts() ? request_.collective.bytes() : 0};
  }
  KernelKind kind() const override {
    const Collective& collective = request_.collective;
    return {connection_.get(), request_.layout | static_cast<std::uint64_t>(collective.kind) << 32 |
                                   static_cast<std::uint64_t>(part_) << 36 |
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
  bool goes_on() const override { return part_ == Part::start; }
  void keep_going() const override { connection_->keep_going(); }
  void wind_up() const noexcept override try {
    connection_->finish();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the group's next call says it.
  }
  void run_on(kernels::CpuStream& /*stream*/) const override { perform(); }
  void run_on(kernels::CudaStream& stream) const override { perform(stream); }

 private:
  bool posts() const { return part_ == Part::whole || part_ == Part::start; }

  void perform(const auto&... stream) const {
    using Stage = Connection::Stage;
    if (posts()) connection_->post(request_, x_.address, stream...);
    if (part_ != Part::start)
      connection_->await(x_.address, part_ == Part::meeting ? Stage::moving : Stage::done);
  }

  std::shared_ptr<Connection> connection_;
  Connection::Request request_;
  kernels::InOut x_;
  Part part_;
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
              Collective::Kind kind, const Layout& layout, int root, Part part) {
  const Collective::Number number = number_of(x.dtype(), kind);
  const std::size_t for_each = number == Collective::Number::byte ? size_of(x.dtype()) : 1;
  const Collective collective{kind, number, root, x.numel() * static_cast<std::int64_t>(for_each)};
  Exchange kernel(connection, {op, collective, layout.checksum()}, x, part);
  submit(part == Part::meeting ? kWaitForRanks : op, kernel);
}

void exchange(const std::shared_ptr<Connection>& connection, const char* op,
              std::span<double> numbers, Collective::Kind kind) {
  const Collective collective{kind, Collective::Number::float64, 0, std::ssize(numbers)};
  kernels::InOut outside_any_tensor;
  outside_any_tensor.address = numbers.data();
  Exchange kernel(connection, {op, collective}, outside_any_tensor, Part::whole);
  submit(kWaitForRanks, kernel);
}

}  // namespace reprise::detail
