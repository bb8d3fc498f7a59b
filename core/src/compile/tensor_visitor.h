// A visitor over the tensors in a compiled step's arguments and result.
#pragma once

#include <string>

#include "reprise/core/walk.h"

namespace reprise::detail {

/// Calls a function on each tensor among a step's arguments or in its result. Given `values`, it
/// also appends the host values there.
template <class Function>
class TensorVisitor final : public FieldVisitor {
 public:
  explicit TensorVisitor(Function function, std::string* values = nullptr)
      : function_(std::move(function)), values_(values) {}

 private:
  void on_tensor(Tensor& x) override { function_(x); }
  void on_value(std::span<const std::byte> bytes) override {
    if (values_ != nullptr)
      values_->append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  }

  Function function_;
  std::string* values_;
};

}  // namespace reprise::detail
