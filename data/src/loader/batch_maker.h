// The work of a loader's worker: from a position in an epoch to a batch on its device.
#pragma once

#include <atomic>
#include <exception>
#include <memory>
#include <optional>
#include <vector>

#include "loader/sampler.h"
#include "loader/staffing.h"
#include "reprise/data/detail/batch_source.h"
#include "reprise/kernels/detail/cuda_transfer.h"

namespace reprise::detail {

/// A batch on its way to a GPU.
struct Upload {
  std::vector<Tensor> held;  ///< Both ends of each copy. They outlive the transfer.
  std::unique_ptr<cuda::Transfer> transfer;
};

/// A batch, or why there is none.
struct MadeBatch {
  std::shared_ptr<AnyBatch> batch;
  std::unique_ptr<Upload> upload;  ///< Null if nothing is copied.
  std::exception_ptr error;
  std::optional<BatchCost> cost;
};

/// Makes any batch on any thread, with the same result.
class BatchMaker {
 public:
  BatchMaker(std::unique_ptr<const BatchSource> source, const data::LoaderOptions& options);

  const Sampler& sampler() const { return sampler_; }
  Sampler& sampler() { return sampler_; }
  /// Throws if the dataset's size is not what it was.
  void check_size() const;

  /// Gives up between two samples once `called_off` is set. Only a `timed` batch has a cost.
  MadeBatch make(const data::LoaderPosition& position, const std::atomic<bool>& called_off,
                 bool timed) const noexcept;

 private:
  MadeBatch make(const BatchRecipe& recipe, const std::atomic<bool>& called_off) const;

  std::unique_ptr<const BatchSource> source_;
  std::int64_t dataset_size_;
  Sampler sampler_;
  Device device_;
};

}  // namespace reprise::detail
