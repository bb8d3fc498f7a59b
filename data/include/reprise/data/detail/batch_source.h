// A dataset and its collation with their types erased: all that a Loader's engine sees of them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "reprise/core/walk.h"
#include "reprise/data/collate.h"
#include "reprise/data/dataset.h"

namespace reprise::detail {

class AnyBatch {
 public:
  virtual ~AnyBatch() = default;
  virtual void accept(FieldVisitor& visitor) = 0;
};

template <class Batch>
class BatchOf final : public AnyBatch {
 public:
  explicit BatchOf(Batch batch) : value(std::move(batch)) {}
  void accept(FieldVisitor& visitor) override { visitor.walk(value); }

  Batch value;
};

/// The making of one batch, on the thread that makes it.
class BatchJob {
 public:
  virtual data::Indices indices() const = 0;
  /// Seeds the thread's generator for one of the indices. False if the batch is no longer wanted.
  virtual bool begin_sample(std::size_t position) = 0;
  /// Seeds the thread's generator for the batch as a whole. For a GPU, new tensors are pinned from
  /// here on.
  virtual void begin_batch() = 0;

 protected:
  ~BatchJob() = default;
};

class BatchSource {
 public:
  virtual ~BatchSource() = default;
  virtual std::int64_t size() const = 0;
  /// Null if the job was called off.
  virtual std::shared_ptr<AnyBatch> make(BatchJob& job) const = 0;
};

template <class Dataset>
const std::remove_reference_t<Dataset>& declare_const();

template <class Dataset>
using SampleOf = std::remove_cvref_t<decltype(declare_const<Dataset>()[std::int64_t{}])>;

template <class Dataset, class Collate>
using CollatedBy = std::invoke_result_t<const Collate&, std::span<const SampleOf<Dataset>>>;

// In both sources `Dataset` is a reference type if the dataset is borrowed.

template <class Dataset, class Collate>
class CollatingSource final : public BatchSource {
 public:
  using Batch = std::remove_cvref_t<CollatedBy<Dataset, Collate>>;
  static_assert(!std::is_same_v<SampleOf<Dataset>, bool>,
                "A std::vector<bool> has no span. Return tensor(flag), or a tuple.");

  CollatingSource(Dataset&& dataset, Collate collate)
      : dataset_(std::forward<Dataset>(dataset)), collate_(std::move(collate)) {}

  std::int64_t size() const override { return std::as_const(dataset_).size(); }

  std::shared_ptr<AnyBatch> make(BatchJob& job) const override {
    const data::Indices indices = job.indices();
    std::vector<SampleOf<Dataset>> samples;
    samples.reserve(indices.size());
    for (std::size_t i = 0; i < indices.size(); ++i) {
      if (!job.begin_sample(i)) return nullptr;
      samples.push_back(std::as_const(dataset_)[indices[i]]);
    }
    job.begin_batch();
    return std::make_shared<BatchOf<Batch>>(collate_(std::span(std::as_const(samples))));
  }

 private:
  Dataset dataset_;
  Collate collate_;
};

template <class Dataset>
class WholeBatchSource final : public BatchSource {
 public:
  using Batch = std::remove_cvref_t<decltype(declare_const<Dataset>().batch(data::Indices()))>;

  explicit WholeBatchSource(Dataset&& dataset) : dataset_(std::forward<Dataset>(dataset)) {}

  std::int64_t size() const override { return std::as_const(dataset_).size(); }

  std::shared_ptr<AnyBatch> make(BatchJob& job) const override {
    job.begin_batch();
    return std::make_shared<BatchOf<Batch>>(std::as_const(dataset_).batch(job.indices()));
  }

 private:
  Dataset dataset_;
};

struct DefaultCollate {
  template <class Sample>
  auto operator()(std::span<const Sample> samples) const {
    return data::collate(samples);
  }
};

template <class Dataset, class Collate>
auto make_source(Dataset&& dataset, Collate collate) {
  return std::make_unique<CollatingSource<Dataset, Collate>>(std::forward<Dataset>(dataset),
                                                             std::move(collate));
}

template <class Dataset>
auto make_source(Dataset&& dataset) {
  if constexpr (data::BatchDataset<Dataset>) {
    return std::make_unique<WholeBatchSource<Dataset>>(std::forward<Dataset>(dataset));
  } else {
    return detail::make_source(std::forward<Dataset>(dataset), DefaultCollate());
  }
}

template <class... Arguments>
using BatchFrom =
    typename decltype(detail::make_source(std::declval<Arguments>()...))::element_type::Batch;

}  // namespace reprise::detail
