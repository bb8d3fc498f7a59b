// What a model must remember of its nodes' features: their names, and the scaling of the
// attributes.
#pragma once

#include <map>
#include <string>

#include "../model.h"
#include "common/saved_model.h"

namespace examples::gin {

using Samples = std::vector<reprise::graph::GraphSample>;

struct Features {
  Names names;
  reprise::Tensor mean = {}, deviation = {};  ///< For each feature. Undefined if nothing is scaled.

  static Features of(const SavedModel& saved);
  /// Standardises the attributes, by these graphs' nodes. The one-hot labels stay.
  void fit(const Samples& samples);
  reprise::Tensor apply(const reprise::Tensor& x) const {
    return mean.defined() ? (x - mean) / deviation : x;
  }

  void add_to(std::map<std::string, Names>& lists) const;
};

}  // namespace examples::gin
