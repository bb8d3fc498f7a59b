// Listing, moving, freezing and tying a model's parameters. A model is any struct that lists its
// fields in REPRISE_FIELDS. A part of one is a model too.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "reprise/core/parameter.h"
#include "reprise/core/walk.h"

namespace reprise::nn {

struct NamedParameter {
  std::string name;
  Parameter parameter;  ///< The model's own, not a copy.
};

/// The parameters of one or more models, each once. It may outlive them.
class ParameterList {
 public:
  ParameterList() = default;

  template <detail::MaybeModel... Models>
    requires(sizeof...(Models) > 0)
  ParameterList(const Models&... models) {
    (add(models), ...);
  }

  ParameterList(const ParameterList& other);
  ParameterList& operator=(const ParameterList& other);
  ParameterList(ParameterList&&) noexcept = default;
  ParameterList& operator=(ParameterList&&) noexcept = default;

  void add(ConstModelRef model);

  std::size_t size() const { return items_.size(); }
  auto begin() const { return items_.begin(); }
  auto end() const { return items_.end(); }

  void visit_fields(FieldVisitor& visit);

 private:
  std::vector<NamedParameter> items_;
};

/// The model's parameters, in the order of its fields. A tied parameter appears under its first
/// name.
ParameterList parameters(ConstModelRef model);
/// The number of elements in the model's parameters.
std::int64_t parameter_count(ConstModelRef model);

/// Moves every parameter, buffer and tensor. Optimizers and compiled steps follow.
void move_to(ModelRef model, Device device);

/// Stores the matrices, filters and tables in bfloat16, for serving in half the memory, or in
/// float32 again. Vectors, buffers and pruned parameters stay float32, and so do the results.
void convert_to(ModelRef model, DType dtype);

void freeze(ModelRef model);
void unfreeze(ModelRef model);

/// A new parameter with the same values and mask. To copy a model, use `load_state_dict`.
Parameter clone(const Parameter& parameter);
/// Makes `follower` another name for `leader`. Do it before making the optimizer.
void tie(Parameter& follower, const Parameter& leader);

}  // namespace reprise::nn
