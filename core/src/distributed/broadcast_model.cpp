// Broadcasts the root rank's parameters, pruning masks and buffers, so that all replicas start
// equal.
#include <memory>
#include <utility>
#include <vector>

#include "reprise/core/creation.h"
#include "reprise/core/detail/parameter_form.h"
#include "reprise/core/group.h"
#include "reprise/core/ops/copy.h"
#include "reprise/kernels/error.h"

namespace reprise::distributed {
namespace {

using detail::Cell;
using detail::ParameterForm;

class Broadcaster final : public FieldVisitor {
 public:
  Broadcaster(const Group& group, int root) : group_(group), root_(root) {}

 private:
  /// How a parameter is stored at the root.
  struct Storage {
    std::shared_ptr<const ParameterForm> form;
    bool is_packed = false;
  };

  void on_parameter(Parameter& parameter) override {
    Cell& cell = *detail::TensorAccess::cell(parameter);
    const Storage storage = storage_at_root(cell);
    const Tensor values = group_.broadcast(expanded_value(cell), root_);
    if (is_root()) return;
    // In place where that is possible, so that plans stay valid. A GPU's tuner may pack what the
    // root's does not, and that is left alone.
    if (storage.form == cell.leaf->form) return assign(parameter, values);
    replace_contents(cell, contents_for(values, storage.form, storage.is_packed));
  }

  void on_buffer(Buffer& buffer) override { overwrite(buffer.value()); }
  void on_tensor(Tensor& x) override {
    if (x.defined()) overwrite(x.detach());
  }

  void overwrite(const Tensor& x) const {
    const Tensor values = group_.broadcast(x, root_);
    if (!is_root()) assign(x, values);
  }

  /// The result has the cell's own form if that equals the root's.
  Storage storage_at_root(const Cell& cell) const {
    constexpr std::int64_t kPlain = -1;
    std::shared_ptr<const ParameterForm> own = cell.leaf->form;
    const std::int64_t length = own ? std::ssize(own->description()) : kPlain;
    const Tensor mine = tensor({length, std::int64_t{is_packed(cell)}});
    const auto header = group_.broadcast(mine, root_).to_vector<std::int64_t>();
    if (header[0] == kPlain) return {};
    auto description = is_root() ? own->description() : ParameterForm::Description(header[0]);
    description = group_.broadcast(tensor(description), root_).to_vector<std::int32_t>();
    if (own == nullptr || own->description() != description) {
      if (ParameterForm::from_description == nullptr) {
        throw Error(
            "broadcast_model: the root's model is pruned. Run the same program on all ranks.");
      }
      own = ParameterForm::from_description(shape_of(cell), std::move(description));
    }
    return {std::move(own), header[1] != 0};
  }

  bool is_root() const { return group_.rank() == root_; }

  const Group& group_;
  int root_;
};

}  // namespace

void Group::broadcast_model(ModelRef model, int root) const {
  detail::refuse_in_compiled_step("broadcast_model");
  detail::check_fields("broadcast_model", model);
  if (!connection_ && root == 0) return;
  Broadcaster broadcaster(*this, root);
  model.accept(broadcaster);
}

}  // namespace reprise::distributed
