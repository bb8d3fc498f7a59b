// NanCheck: scans each launch's operands and results on the host, to find where a NaN arises.
#include "reprise/core/nan_check.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "reprise/core/detail/access.h"
#include "reprise/kernels/detail/fail.h"
#include "tensor/context.h"
#include "tensor/extent.h"
#include "tensor/nan_watch.h"
#include "tensor/transfer.h"

namespace reprise {
namespace detail {
namespace {

/// Most NaNs come of an overflow in an earlier op. This is the latest op to make an infinity.
constinit thread_local std::optional<LaunchSite> source_of_infinity;

std::string name_of(const LaunchSite& site) {
  return fmt::format("the {} pass of {}", site.backward ? "backward" : "forward", site.op);
}

/// The offset of an element, by its position in row-major order.
std::int64_t offset_of(const kernels::View& view, std::int64_t position) {
  std::int64_t offset = 0;
  for (int axis = view.shape.size() - 1; axis >= 0; position /= view.shape[axis--]) {
    offset += position % view.shape[axis] * view.strides[axis];
  }
  return offset;
}

/// A view's memory, from its first element to its last.
template <class T>
std::vector<float> floats_under(const kernels::View& view) {
  std::vector<T> memory(extent_of(view.shape, view.strides).value_or(0));
  read_to_host(view.device, memory.data(), view.address, memory.size() * sizeof(T));
  return std::vector<float>(memory.begin(), memory.end());
}

/// Looks for values that are not finite, in what a kernel reads or in what it writes.
class Scan final : public OperandVisitor {
 public:
  Scan(AnyKernel& kernel, Access skipped) : skipped_(skipped) { kernel.visit(*this); }

  void on_number(FieldName /*name*/, Scalar value) override {
    if (skipped_ == Access::write) see(value.as<double>());
  }

  void on_view(FieldName /*name*/, kernels::View& view, Access access) override {
    if (access == skipped_ || view.numel() == 0 || !is_floating(view.dtype)) return;
    const std::vector<float> memory =
        view.dtype == DType::float32 ? floats_under<float>(view) : floats_under<BFloat16>(view);
    const bool had_nan = has_nan;
    if (std::ranges::all_of(memory, [](float value) { return std::isfinite(value); })) return;
    // The memory may have gaps that are not the view's.
    for (std::int64_t i = 0, count = view.numel(); i < count; ++i) see(memory[offset_of(view, i)]);
    if (has_nan && !had_nan) shape_with_nan = view.shape;
  }

  bool has_nan = false, has_infinity = false;
  Shape shape_with_nan;

 private:
  void see(double value) {
    has_nan |= std::isnan(value);
    has_infinity |= std::isinf(value);
  }

  Access skipped_;
};

}  // namespace

NanWatch::NanWatch(const LaunchSite& site, AnyKernel& kernel) : site_(site), kernel_(&kernel) {
  const Scan operands(kernel, Access::write);
  was_given_nan_ = operands.has_nan;
  was_given_infinity_ = operands.has_infinity;
}

void NanWatch::check_results() const {
  const Scan results(*kernel_, Access::read);
  if (results.has_nan && !was_given_nan_) {
    std::string cause =
        "finite operands. Look for 0 / 0, a negative root or logarithm, or overflow";
    if (was_given_infinity_) cause = "an infinite operand";
    if (was_given_infinity_ && source_of_infinity) {
      cause += ". The latest infinity arose in " + name_of(*source_of_infinity);
    }
    fail("the first NaN arose in {} (kernel {}), in a result of shape {}, from {}.", name_of(site_),
         kernel_->name(), results.shape_with_nan, cause);
  }
  if (results.has_infinity && !was_given_infinity_) source_of_infinity = site_;
}

}  // namespace detail

NanCheck::NanCheck(bool active) : previous_(detail::context.checks_nan) {
  if (active && !previous_) {
    detail::refuse_in_compiled_step("NanCheck");
    detail::source_of_infinity.reset();
  }
  detail::context.checks_nan = active;
}

NanCheck::~NanCheck() { detail::context.checks_nan = previous_; }

}  // namespace reprise
