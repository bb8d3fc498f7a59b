// Datasets, which a Loader reads by sample or by batch. The loader's threads call a dataset at the
// same time, through const members.
#pragma once

#include <concepts>
#include <cstdint>
#include <span>
#include <tuple>
#include <type_traits>
#include <vector>

#include "reprise/core/tensor.h"

namespace reprise::data {

/// The samples of one batch, by their numbers in the dataset.
using Indices = std::span<const std::int64_t>;

/// Gives one sample at a time, which the loader collates. A std::vector of samples is one.
template <class T>
concept SampleDataset = requires(const std::remove_reference_t<T>& dataset, std::int64_t index) {
  { dataset.size() } -> std::convertible_to<std::int64_t>;
  dataset[index];
};

/// Makes a whole batch at once. The CPU tensors that `batch` creates, with `empty` say, are pooled,
/// and pinned if they are bound for a GPU. A dataset of both kinds is read in this way.
template <class T>
concept BatchDataset = requires(const std::remove_reference_t<T>& dataset, Indices indices) {
  { dataset.size() } -> std::convertible_to<std::int64_t>;
  dataset.batch(indices);
};

/// Deals 0 to count - 1 out at random into parts, for `LoaderOptions::subset`. The fractions add up
/// to 1. Each part is in ascending order.
std::vector<std::vector<std::int64_t>> random_split(std::int64_t count,
                                                    const std::vector<double>& fractions,
                                                    std::uint64_t seed = 0);

}  // namespace reprise::data

namespace reprise::detail {

std::int64_t common_rows(const std::vector<Tensor>& tensors);
Tensor select_rows(const Tensor& x, data::Indices indices);

}  // namespace reprise::detail

namespace reprise::data {

/// Tensors whose first axis counts the samples. A batch is a tuple, with those rows of each.
template <std::same_as<Tensor>... Tensors>
class TensorDataset {
 public:
  explicit TensorDataset(const Tensors&... tensors)
      : size_(detail::common_rows({tensors...})), tensors_(tensors...) {}

  std::int64_t size() const { return size_; }

  std::tuple<Tensors...> batch(Indices indices) const {
    const auto select = [&](const Tensors&... x) {
      return std::tuple<Tensors...>(detail::select_rows(x, indices)...);
    };
    return std::apply(select, tensors_);
  }

 private:
  std::int64_t size_;
  std::tuple<Tensors...> tensors_;
};

}  // namespace reprise::data
