// Formats a tensor as text, in PyTorch's layout.
#include <algorithm>
#include <cmath>
#include <ostream>
#include <vector>

#include "reprise/core/detail/op_support.h"
#include "reprise/core/modes.h"
#include "reprise/core/ops/copy.h"
#include "reprise/core/ops/view.h"
#include "reprise/core/tensor.h"

namespace reprise {
namespace {

constexpr std::string_view kOpening = "tensor(";
constexpr std::int64_t kMostShownWhole = 1000;
constexpr std::int64_t kEdgeItems = 3;
constexpr std::size_t kLineWidth = 80;

/// One notation for all values: whole numbers, four decimals, or scientific where the range is
/// wide.
std::vector<std::string> format_floats(const std::vector<float>& values) {
  float largest = 0;
  float smallest = INFINITY;
  bool whole = true;
  for (const float value : values) {
    if (!std::isfinite(value) || value == 0) continue;
    largest = std::max(largest, std::abs(value));
    smallest = std::min(smallest, std::abs(value));
    whole = whole && value == std::trunc(value);
  }
  const bool scientific =
      largest > 1e8f || (!whole && (smallest < 1e-4f || largest > 1000 * smallest));
  std::vector<std::string> texts;
  texts.reserve(values.size());
  for (const float value : values) {
    texts.push_back(std::isnan(value)   ? "nan"
                    : std::isinf(value) ? fmt::to_string(value)
                    : scientific        ? fmt::format("{:.4e}", value)
                    : whole             ? fmt::format("{:.0f}.", value)
                                        : fmt::format("{:.4f}", value));
  }
  return texts;
}

std::vector<std::string> format_elements(const Tensor& x) {
  if (is_floating(x.dtype())) return format_floats(x.to_vector());
  std::vector<std::string> texts;
  for (const std::int64_t value : x.to_vector<std::int64_t>()) {
    texts.push_back(x.dtype() == DType::boolean ? fmt::to_string(value != 0)
                                                : fmt::to_string(value));
  }
  return texts;
}

class Printer {
 public:
  explicit Printer(const Tensor& x) : full_shape_(x.shape()) {
    const NoGrad no_grad;
    Tensor shown = x;
    for (int axis = 0; x.numel() > kMostShownWhole && axis < x.rank(); ++axis) {
      if (x.size(axis) <= 2 * kEdgeItems) continue;
      shown = cat({slice(shown, axis, 0, kEdgeItems), slice(shown, axis, -kEdgeItems)}, axis);
    }
    shape_ = shown.shape();
    elements_ = format_elements(shown);
    for (const std::string& element : elements_) width_ = std::max(width_, element.size());
  }

  std::string print(int axis = 0) {
    if (axis == shape_.size()) return fmt::format("{:>{}}", elements_[next_++], width_);
    const std::size_t indent = kOpening.size() + axis + 1;
    const int inner_axes = shape_.size() - 1 - axis;
    const std::string new_line =
        fmt::format(",{:\n<{}}{:{}}", "", std::max(inner_axes, 1), "", indent);
    const auto per_line = static_cast<std::int64_t>(
        inner_axes > 0 ? 1 : std::max<std::size_t>((kLineWidth - indent) / (width_ + 2), 1));
    std::string text = "[";
    for (std::int64_t i = 0; i < shape_[axis]; ++i) {
      const std::string separator = i % per_line == 0 ? new_line : ", ";
      if (i == kEdgeItems && shape_[axis] < full_shape_[axis]) text += separator + "...";
      if (i > 0) text += separator;
      text += print(axis + 1);
    }
    return text + "]";
  }

 private:
  Shape full_shape_, shape_;
  std::vector<std::string> elements_;
  std::size_t width_ = 0;
  std::size_t next_ = 0;
};

}  // namespace

std::string to_string(const Tensor& x) {
  if (!x.defined()) return "tensor(undefined)";
  std::string text(kOpening);
  text += x.numel() == 0 ? "[]" : Printer(x).print();
  if (x.numel() == 0 || x.numel() > kMostShownWhole) text += fmt::format(", shape={}", x.shape());
  if (x.dtype() != DType::float32) text += fmt::format(", dtype={}", x.dtype());
  if (x.device().is_cuda()) text += fmt::format(", device={}", x.device());
  return text + ")";
}

std::ostream& operator<<(std::ostream& out, const Tensor& x) { return out << to_string(x); }

}  // namespace reprise
