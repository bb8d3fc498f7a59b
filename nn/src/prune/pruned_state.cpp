// Writes and reads pruned parameters, as a bit mask and the kept weights.
#include "prune/pruned_state.h"

#include <cstring>
#include <limits>

#include "reprise/core/creation.h"
#include "reprise/core/ops/view.h"
#include "reprise/kernels/detail/fail.h"

namespace reprise::detail {
namespace {

constexpr std::int64_t kVersion = 1;
constexpr const char* kHeader = ".pruned_header";
constexpr const char* kMask = ".pruned_mask";
constexpr const char* kValues = ".pruned_values";

class Extractor {
 public:
  Extractor(const std::string& origin, const std::string& name, TensorMap& state)
      : origin_(origin), name_(name), state_(state) {}

  StoredPruned extract() {
    const auto header = take(kHeader, DType::int64).to_vector<std::int64_t>();
    if (!header.empty() && header[0] != kVersion) {
      fail(
          "{}: the pruned parameter \"{}\" has format version {}, but this release reads version "
          "{}. Use a newer one.",
          origin_, name_, header[0], kVersion);
    }
    const Shape shape = shape_in(header);
    std::vector<std::int32_t> kept = positions_in(take(kMask, DType::uint8), shape.product());
    Tensor values = take(kValues, DType::float32);
    if (values.numel() != std::ssize(kept)) {
      refuse(
          fmt::format("its mask keeps {} weights, but {} are stored", kept.size(), values.numel()));
    }
    if (state_.contains(name_)) refuse("it is stored whole as well");
    return {std::move(values), std::make_shared<Pruning>(shape, std::move(kept)), header[1] != 0};
  }

 private:
  [[noreturn]] void refuse(const std::string& cause) const {
    fail("{}: the pruned parameter \"{}\" is damaged: {}. Save the model again.", origin_, name_,
         cause);
  }

  Tensor take(const char* suffix, DType dtype) {
    const auto entry = state_.extract(name_ + suffix);
    if (entry.empty() || entry.mapped().dtype() != dtype || entry.mapped().rank() != 1) {
      refuse(fmt::format("there is no {} vector {}{}", dtype, name_, suffix));
    }
    return entry.mapped();
  }

  Shape shape_in(const std::vector<std::int64_t>& header) const {
    if (header.size() < 2 || header.size() > 2 + kMaxRank) {
      refuse(fmt::format("its header has {} numbers", header.size()));
    }
    constexpr std::int64_t kMost = std::numeric_limits<std::int32_t>::max();
    Shape shape;
    for (const std::int64_t size : std::span(header).subspan(2)) {
      if (size < 0 || size > kMost || shape.product() * size > kMost) {
        refuse(fmt::format("its shape has an axis of length {}", size));
      }
      shape.push_back(size);
    }
    return shape;
  }

  std::vector<std::int32_t> positions_in(const Tensor& mask, std::int64_t weights) const {
    if (mask.numel() != ceil_div(weights, 8)) {
      refuse(fmt::format("its mask has {} bytes for {} weights", mask.numel(), weights));
    }
    const auto bytes = mask.to_vector<std::uint8_t>();
    std::vector<std::int32_t> kept;
    for (std::int32_t i = 0; i < weights; ++i) {
      if ((bytes[i / 8] >> i % 8 & 1) != 0) kept.push_back(i);
    }
    return kept;
  }

  const std::string& origin_;
  const std::string& name_;
  TensorMap& state_;
};

}  // namespace

void store_pruned(const std::string& name, const Tensor& values, const Pruning& pruning,
                  TensorMap& state) {
  std::vector<std::int64_t> header{kVersion, pruning.is_packed(values) ? 1 : 0};
  header.insert(header.end(), pruning.shape().begin(), pruning.shape().end());
  std::vector<std::uint8_t> mask(ceil_div(pruning.shape().product(), 8));
  for (const std::int32_t i : pruning.kept()) mask[i / 8] |= 1U << i % 8;
  state[name + kHeader] = tensor(header);
  state[name + kMask] = tensor(mask);
  state[name + kValues] = pruning.packed(values);
}

std::map<std::string, StoredPruned> extract_pruned(const std::string& origin, TensorMap& state) {
  std::vector<std::string> names;
  for (const auto& [name, unused] : state) {
    if (name.ends_with(kHeader))
      names.push_back(name.substr(0, name.size() - std::strlen(kHeader)));
  }
  std::map<std::string, StoredPruned> pruned;
  for (const std::string& name : names) pruned[name] = Extractor(origin, name, state).extract();
  return pruned;
}

}  // namespace reprise::detail
