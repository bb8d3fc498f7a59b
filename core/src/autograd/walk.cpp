// The dotted names of a model's fields, and the all-or-nothing move of a model to a device.
#include "reprise/core/walk.h"

#include <unordered_set>
#include <vector>

#include "reprise/core/detail/parameter_form.h"

namespace reprise {

std::string FieldVisitor::path() const {
  struct Spell {
    std::string operator()(std::string_view name) const { return std::string(name); }
    std::string operator()(detail::FieldName name) const { return std::string(name.text()); }
    std::string operator()(std::size_t position) const { return std::to_string(position); }
  };
  std::string text;
  for (const Level* level = level_; level != nullptr; level = level->outer) {
    std::string name = std::visit(Spell{}, level->name);
    if (!name.empty() && !text.empty()) name.push_back('.');
    text = name.append(text);
  }
  return text;
}

namespace detail {
namespace {

/// Makes all the copies first, since any of them may run out of memory.
class Mover final : public FieldVisitor {
 public:
  explicit Mover(Device device) : device_(device) {}

  void commit() {
    for (auto& [place, copy] : moves_) *place = std::move(copy);
    for (Cell* cell : cells_) {
      ++cell->revision;
      if (form_of(*cell) != nullptr) TensorAccess::storage(cell->value)->seal();
    }
  }

 private:
  void on_parameter(Parameter& parameter) override { on_cell(*TensorAccess::cell(parameter)); }
  void on_buffer(Buffer& buffer) override { on_cell(*TensorAccess::cell(buffer)); }

  void on_tensor(Tensor& x) override {
    if (x.defined() && x.device() != device_) moves_.emplace_back(&x, x.to(device_));
  }

  void on_cell(Cell& cell) {
    if (cell.value.device() != device_ && cells_.insert(&cell).second) on_tensor(cell.value);
  }

  Device device_;
  std::vector<std::pair<Tensor*, Tensor>> moves_;
  std::unordered_set<Cell*> cells_;
};

}  // namespace

void move_fields(ModelRef model, Device device) {
  Mover mover(device);
  model.accept(mover);
  mover.commit();
}

}  // namespace detail
}  // namespace reprise
