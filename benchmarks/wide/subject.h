// Reprise's side of `./dev bench wide`. The peer draws each case's shapes and values, and names the
// subject that is to run them. A subject uses the public API alone.
#pragma once

#include <reprise/reprise.h>

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace bench::wide {

using namespace reprise;  // NOLINT(google-global-names-in-headers): the subjects read as users'
                          // code.

/// The operands of a case, in the order in which its twin in peer/wide/ gives them.
struct Call {
  std::vector<Tensor> tensors;
  std::vector<std::int64_t> numbers;
  std::filesystem::path folder;  ///< Holds the files for a reader.

  const Tensor& operator[](std::size_t position) const { return tensors.at(position); }
  std::int64_t n(std::size_t position) const { return numbers.at(position); }
  /// The first number, as an axis.
  int dim() const { return static_cast<int>(n(0)); }
};

using Forward = std::function<Tensor(const Call&)>;

struct Subject {
  Forward forward;
  std::optional<ModelRef> model = std::nullopt;  ///< Gets the peer's weights. `forward` owns it.
  // Only a model that is trained has these.
  std::function<Tensor(const Tensor& output, const Call&)> loss = {};
  std::shared_ptr<nn::Optimizer> optimizer = nullptr;
};

using Factory = std::function<Subject(const Call&)>;
using Subjects = std::map<std::string, Factory>;

inline Factory op(Forward forward) {
  return [forward = std::move(forward)](const Call&) { return Subject{forward}; };
}

/// `apply(layer, call)` runs it.
template <class Layer, class Apply>
Subject subject_of(Layer layer, const Apply& apply) {
  const auto owned = std::make_shared<Layer>(std::move(layer));
  return {[owned, apply](const Call& c) { return apply(*owned, c); }, ModelRef(*owned)};
}

template <class Layer>
Subject subject_of(Layer layer) {
  return subject_of(std::move(layer), [](const Layer& held, const Call& c) { return held(c[0]); });
}

Subjects op_subjects();
Subjects composed_subjects();
Subjects layer_subjects();
Subjects graph_subjects();
Subjects model_subjects();
Subjects data_subjects();

}  // namespace bench::wide
