// Routines that are made of other kernels and of temporaries.
//
// Such a routine is written once, as a function of a `Composite`, and walked through in two ways.
// `prepare` surveys it: that prepares the inner kernels and adds up the scratch. Each run then
// queues it. Both walks must ask for the same things in the same order.
#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "cuda/runtime/alignment.h"
#include "cuda/tuner/routine.h"

namespace reprise::detail::cuda {

/// The address of what is not allocated yet. Preparing looks only at an address's alignment, but
/// vendor libraries refuse a null one.
alignas(kAllocationAlignment) inline std::byte nowhere{};

/// Contiguous floats that count as defined, as `model` does, but are nowhere yet.
inline View placeholder(const Shape& shape, const View& model) {
  return {.address = &nowhere,
          .shape = shape,
          .strides = contiguous_strides(shape),
          .device = model.device,
          .storage = model.storage};
}

class Composite {
 public:
  struct Survey {
    std::vector<Prepared> kernels;
    std::size_t kernel_bytes = 0;  ///< The front of the scratch, which the kernels take in turn.
    std::size_t temporary_bytes = 0;
  };

  /// Walks through `steps` without queueing anything. `model` is any defined operand.
  template <class Steps>
  static Survey survey(const View& model, const CudaStream& stream, const Steps& steps) {
    Survey found;
    Composite composite(found, model, stream);
    composite.findings_ = &found;
    composite.stream_.scratch = &nowhere;
    steps(composite);
    found.temporary_bytes = composite.taken_bytes_;
    return found;
  }

  Composite(const Survey& survey, const View& model, const CudaStream& stream)
      : survey_(survey), model_(model), stream_(stream) {}

  /// Uninitialised floats in the scratch, aligned as an allocation is.
  View temporary(const Shape& shape) {
    View view = placeholder(shape, model_);
    view.address = static_cast<std::byte*>(stream_.scratch) + survey_.kernel_bytes + taken_bytes_;
    taken_bytes_ += padded(shape.product() * sizeof(float));
    return view;
  }

  /// A kernel that has a `prepare`.
  template <class Kernel>
  void launch(const Kernel& kernel) {
    CudaStream stream = stream_;
    if (findings_ != nullptr) {
      const Prepared& prepared = findings_->kernels.emplace_back(prepare(kernel, stream));
      findings_->kernel_bytes = std::max(findings_->kernel_bytes, padded(prepared.scratch_bytes));
    } else {
      stream.state = survey_.kernels[launched_++].state.get();
      run(kernel, stream);
    }
  }

  /// Work that needs no preparing: calls `work(stream)`, except in the survey.
  template <class Work>
  void enqueue(const Work& work) const {
    if (findings_ == nullptr) work(stream_);
  }

 private:
  static std::size_t padded(std::size_t bytes) {
    return round_up(static_cast<std::int64_t>(bytes), kAllocationAlignment);
  }

  const Survey& survey_;
  Survey* findings_ = nullptr;  ///< Set while the survey is being made.
  const View& model_;
  CudaStream stream_;
  std::size_t taken_bytes_ = 0;
  std::size_t launched_ = 0;
};

}  // namespace reprise::detail::cuda
