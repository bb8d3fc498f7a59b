// Adds a layer's name to an op's error. The name is found through the layer's parameters, which
// remember their paths in the whole model.
#include "reprise/core/detail/layer_error.h"

#include <algorithm>
#include <optional>
#include <string>
#include <typeinfo>

#include "profile/modules.h"
#include "reprise/kernels/detail/fail.h"

namespace reprise::detail {
namespace {

/// This exception type tells the layers further out that the message already has a name.
class ErrorInLayer : public Error {
 public:
  using Error::Error;
};

class LayerName final : public FieldVisitor {
 public:
  explicit LayerName(ConstModelRef layer) { layer.accept(*this); }

  std::string text;  ///< Empty for the model itself, and if the name is not known.

 private:
  void on_parameter(Parameter& parameter) override {
    std::string_view module = TensorAccess::cell(parameter)->module.load();
    if (!text.empty() || module == kRootModule) return;
    // The parameter's own module may lie some levels inside this layer.
    for (auto levels = std::ranges::count(path(), '.'); levels > 0; --levels) {
      const std::size_t dot = module.rfind('.');
      module = module.substr(0, dot == std::string_view::npos ? 0 : dot);
    }
    text = module;
  }
};

[[noreturn]] void rethrow_with(const std::string& name) {
  try {
    throw;
  } catch (const Error& error) {
    if (name.empty() || typeid(error) != typeid(Error)) throw;
    throw ErrorInLayer(fmt::format("{} This is in the layer \"{}\".", error.what(), name));
  }
}

}  // namespace

void rethrow_in_layer(ConstModelRef layer) { rethrow_with(LayerName(layer).text); }

void rethrow_in_layer(ConstModelRef sequence, std::size_t position) {
  const std::string outer = LayerName(sequence).text;
  rethrow_with(fmt::format("{}{}{}", outer, outer.empty() ? "" : ".", position));
}

}  // namespace reprise::detail
