#pragma once

#include <functional>
#include <string>

#include "reprise/core/autograd.h"
#include "reprise/core/tensor_files.h"
#include "reprise/core/walk.h"

namespace reprise::test {

/// One step of training, which returns its loss and leaves the gradients that it applied.
using TrainingStep = std::function<Tensor(Gradients& applied)>;

enum class Mode : std::uint8_t { eager, compiled };

/// What tests/fixtures/make_fixtures.py recorded of one workload, on the test's device.
class PyTorchFixture {
 public:
  explicit PyTorchFixture(const std::string& workload);

  Tensor operator[](const std::string& name) const { return tensors_.at(name); }
  /// The tensors named `prefix.name`, by `name`.
  TensorMap under(const std::string& prefix) const;

  /// Moves the model to the device and gives it the weights from which PyTorch started.
  void initialize(ModelRef model) const;

  /// Takes as many steps as PyTorch took in the run of this name. Expects its first gradients, its
  /// losses and its final weights.
  void expect_training(const std::string& run, ConstModelRef model, Mode mode,
                       const TrainingStep& step) const;

 private:
  TensorMap tensors_;
};

}  // namespace reprise::test
