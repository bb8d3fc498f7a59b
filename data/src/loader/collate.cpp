// Collation: stacks samples into a batch, and selects a TensorDataset's rows.
#include "reprise/data/collate.h"

#include <cstring>
#include <string>

#include "reprise/core/detail/op_support.h"
#include "reprise/core/ops/copy.h"
#include "reprise/core/ops/indexing.h"
#include "reprise/data/dataset.h"

namespace reprise::detail {
namespace {

/// As in `field "scene.0" of `, or nothing for the sample as a whole.
std::string describe(const FieldPath& path) {
  std::string text;
  for (const FieldPath* level = &path; level->outer != nullptr; level = level->outer) {
    const FieldName& name = level->name;
    if (!text.empty()) text.insert(0, 1, '.');
    text.insert(0, *name.list != '\0' ? std::string(name.text()) : std::to_string(name.position));
  }
  return text.empty() ? text : fmt::format("field \"{}\" of ", text);
}

std::string describe(const Tensor& x) {
  if (!x.defined()) return "undefined";
  return fmt::format("{} {} on {}", x.dtype(), x.shape(), x.device());
}

[[noreturn]] void refuse_unequal(const FieldPath& path, std::size_t sample, std::string_view found,
                                 std::string_view first) {
  fail(
      "collate: {}the batch's sample {} is {}, but in its first it is {}. Make them alike, or give "
      "the Loader a function that pads or packs them.",
      describe(path), sample, found, first);
}

bool are_alike(const Tensor& a, const Tensor& b) {
  return a.defined() == b.defined() && a.shape() == b.shape() && a.dtype() == b.dtype() &&
         a.device() == b.device();
}

/// Whether a memcpy does all that an op would. A launch for each sample costs many times as much.
bool is_plain_memory(const Tensor& x) {
  return x.device().is_cpu() && x.is_contiguous() && !x.requires_grad();
}

std::byte* bytes_of(const Tensor& x) {
  return TensorAccess::storage(x)->data + TensorAccess::offset(x) * size_of(x.dtype());
}

}  // namespace

void require_samples(std::size_t count) {
  refuse_in_compiled_step("collate");
  if (count == 0) fail("collate: there are no samples, so the batch has no shape.");
}

void require_length(const FieldPath& path, std::size_t sample, std::size_t length,
                    std::size_t first) {
  if (length == first) return;
  refuse_unequal(path, sample, fmt::format("{} long", length), fmt::format("{} long", first));
}

Tensor stack_column(const FieldColumn<Tensor>& column, const FieldPath& path) {
  const Tensor& first = *column[0];
  bool all_plain = true;
  for (std::size_t i = 0; i < column.size(); ++i) {
    const Tensor& x = *column[i];
    if (!are_alike(x, first)) refuse_unequal(path, i, describe(x), describe(first));
    all_plain = all_plain && is_plain_memory(x);
  }
  if (!first.defined()) return {};
  if (!all_plain) {
    std::vector<Tensor> parts;
    parts.reserve(column.size());
    for (const Tensor* x : column) parts.push_back(*x);
    return stack(parts);
  }

  Shape shape = first.shape();
  shape.insert(0, std::ssize(column));
  Tensor batch = allocate("collate", shape, first.dtype(), Device::cpu());
  const std::size_t bytes = first.numel() * size_of(first.dtype());
  for (std::size_t i = 0; i < column.size(); ++i) {
    std::memcpy(bytes_of(batch) + i * bytes, bytes_of(*column[i]), bytes);
  }
  return batch;
}

std::int64_t common_rows(const std::vector<Tensor>& tensors) {
  if (tensors.empty()) fail("TensorDataset: give it at least one tensor.");
  for (const Tensor& x : tensors) {
    require_defined("TensorDataset", x, "a tensor");
    if (x.rank() == 0)
      fail("TensorDataset: a tensor has no axes, but the first counts the samples.");
    if (x.size(0) == tensors[0].size(0)) continue;
    fail("TensorDataset: the shapes {} and {} differ in the first axis, which counts the samples.",
         tensors[0].shape(), x.shape());
  }
  return tensors[0].size(0);
}

Tensor select_rows(const Tensor& x, data::Indices indices) {
  return index_select(x, 0, tensor(indices, x.device()));
}

}  // namespace reprise::detail
