#include <memory>
#include <utility>
#include <vector>

#include "reprise/core/creation.h"
#include "reprise/core/detail/pruning.h"
#include "reprise/core/group.h"
#include "reprise/core/ops/copy.h"

namespace reprise::distributed {
namespace {

using detail::Cell;
using detail::Pruning;

class Broadcaster final : public FieldVisitor {
 public:
  Broadcaster(const Group& group, int root) : group_(group), root_(root) {}

 private:
  /// Of a parameter, as the root has it.
  struct Form {
    std::shared_ptr<const Pruning> pruning;
    bool is_packed = false;
  };

  void on_parameter(Parameter& parameter) override {
    Cell& cell = *detail::TensorAccess::cell(parameter);
    const Form form = form_at_root(cell);
    const Tensor values = group_.broadcast(whole_value(cell), root_);
    if (is_root()) return;
    // In place where that is possible, so that plans stay valid. A GPU's tuner may have chosen
    // another form than the root's for the same mask, and that is left alone.
    if (form.pruning == pruning_of(cell)) return assign(parameter, values);
    replace_contents(cell, contents_for(values, form.pruning, form.is_packed));
  }

  void on_buffer(Buffer& buffer) override { overwrite(buffer.value()); }
  void on_tensor(Tensor& x) override {
    if (x.defined()) overwrite(x.detach());
  }

  void overwrite(const Tensor& x) const {
    const Tensor values = group_.broadcast(x, root_);
    if (!is_root()) assign(x, values);
  }

  /// Its mask is the cell's own if the two are the same.
  Form form_at_root(const Cell& cell) const {
    constexpr std::int64_t kWhole = -1;
    std::shared_ptr<const Pruning> own = pruning_of(cell);
    const Tensor mine = tensor({own ? own->entries() : kWhole, std::int64_t{is_packed(cell)}});
    const auto header = group_.broadcast(mine, root_).to_vector<std::int64_t>();
    if (header[0] == kWhole) return {};
    std::vector<std::int32_t> kept = is_root() ? own->kept() : std::vector<std::int32_t>(header[0]);
    kept = group_.broadcast(tensor(kept), root_).to_vector<std::int32_t>();
    if (own == nullptr || own->kept() != kept) {
      own =
          std::make_shared<const Pruning>(own ? own->shape() : cell.value.shape(), std::move(kept));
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
