// Derives and caches what kernels need of a pruning: masks, CSR and CSC indices, and CPU schedules.
#include "prune/pruning.h"

#include <numeric>

#include "prune/break_even.h"
#include "reprise/core/creation.h"
#include "reprise/core/detail/op_support.h"
#include "reprise/core/ops/elementwise.h"
#include "reprise/core/ops/indexing.h"
#include "reprise/core/ops/view.h"

namespace reprise::detail {
namespace {

Tensor indices(const std::vector<std::int32_t>& values, Device device) {
  return tensor(values, Shape{values.size()}, device);
}

/// Where each of `count` keys would start if the keys were sorted, and then their number.
std::vector<std::int32_t> offsets_of(const std::vector<std::int32_t>& keys, std::int64_t count) {
  std::vector<std::int32_t> offsets(count + 1);
  for (const std::int32_t key : keys) ++offsets[key + 1];
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  return offsets;
}

// A rank that has pruned nothing yet gets its masks from Group::broadcast_model, a layer below.
[[gnu::constructor]] void let_the_core_make_prunings() {
  ParameterForm::from_description =
      [](const Shape& shape,
         ParameterForm::Description kept) -> std::shared_ptr<const ParameterForm> {
    return std::make_shared<const Pruning>(shape, std::move(kept));
  };
}

}  // namespace

Pruning::Pruning(const Shape& shape, std::vector<std::int32_t> kept)
    : ParameterForm(shape), kept_(std::move(kept)) {}

template <class Key, class Value, class Make>
const Value& Pruning::remembered(std::map<Key, Value>& cache, const Key& key,
                                 const Make& make) const {
  const std::scoped_lock lock(mutex_);
  if (const auto found = cache.find(key); found != cache.end()) return found->second;
  const Unrecorded once;
  return cache.emplace(key, make()).first->second;
}

Tensor Pruning::positions(Device device) const {
  return remembered(positions_, to_string(device), [&] { return indices(kept_, device); });
}

Tensor Pruning::packed(const Tensor& x) const {
  if (is_packed(x)) return x.detach();
  return index_select(flatten(x.detach()), 0, positions(x.device()));
}

Tensor Pruning::expanded(const Tensor& x) const {
  if (!is_packed(x)) return where(mask(x.device()), x.detach(), 0);
  return reshape(scatter(x.detach(), 0, positions(x.device()), shape().product()), shape());
}

Tensor Pruning::mask(Device device) const {
  return remembered(masks_, to_string(device), [&] {
    const Tensor flags = zeros(shape(), {.dtype = DType::boolean});
    const std::span<bool> flag = flags.span<bool>();
    for (const std::int32_t position : kept_) flag[position] = true;
    return flags.to(device);
  });
}

Tensor Pruning::bits(const Strides& strides, Device device) const {
  return remembered(bits_, {to_string(device), to_string(strides)}, [&] {
    const bool is_row_major = is_contiguous(shape(), strides);
    std::vector<std::int32_t> words(ceil_div(shape().product(), 32));
    for (std::int64_t position : kept_) {
      std::int64_t at = is_row_major ? position : 0;
      for (int axis = shape().size() - 1; !is_row_major && axis >= 0; position /= shape()[axis--]) {
        at += position % shape()[axis] * strides[axis];
      }
      words[at / 32] |= static_cast<std::int32_t>(1U << at % 32);
    }
    return indices(words, device);
  });
}

FilterPattern Pruning::pattern(Device device) const {
  const std::vector<Tensor>& parts = remembered(patterns_, to_string(device), [&] {
    const auto width = static_cast<std::int32_t>(shape().product() / shape()[0]);
    std::vector<std::int32_t> rows;
    std::vector<std::int32_t> columns;
    for (const std::int32_t position : kept_) {
      rows.push_back(position / width);
      columns.push_back(position % width);
    }
    const std::vector<std::int32_t> column_offsets = offsets_of(columns, width);
    std::vector<std::int32_t> next = column_offsets;
    std::vector<std::int32_t> column_rows(kept_.size());
    std::vector<std::int32_t> order(kept_.size());
    for (std::int32_t entry = 0; entry < entries(); ++entry) {
      const std::int32_t place = next[columns[entry]]++;
      column_rows[place] = rows[entry];
      order[place] = entry;
    }
    return std::vector{indices(offsets_of(rows, shape()[0]), device),
                       indices(rows, device),
                       indices(columns, device),
                       indices(column_offsets, device),
                       indices(column_rows, device),
                       indices(order, device)};
  });
  return {parts[0], parts[1], parts[2], parts[3], parts[4], parts[5]};
}

SparseSchedule Pruning::schedule(const ConvGeometry& geometry, ConvPass pass) const {
  constexpr std::size_t kMaxGeometries = 256;  // Images may come in any size; tilings are few.
  const std::scoped_lock lock(mutex_);
  if (tilings_.size() > kMaxGeometries) tilings_.clear();
  const SparseTiling tiling =
      remembered(tilings_, {geometry, pass, instruction_set(), num_threads()},
                 [&] { return cpu::choose_tiling(geometry, entries(), pass); });
  return {tiling,
          remembered(
              schedules_, {geometry.window, geometry.groups, pass, instruction_set(), tiling}, [&] {
                return indices(cpu::schedule_entries(geometry, kept_, pass, tiling), Device::cpu());
              })};
}

SparseLayerProfile Pruning::assess(const ConvGeometry& geometry) const {
  return {
      .density = static_cast<double>(entries()) / static_cast<double>(geometry.weights()),
      .break_even = break_even_density(geometry),
      .slowdown = cpu::sparse_step_cycles(geometry, entries()) / cpu::dense_step_cycles(geometry)};
}

}  // namespace reprise::detail
