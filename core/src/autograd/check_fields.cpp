// Finds the state of a model that its walk would pass over. See detail/located.h for how.
#include <fmt/ranges.h>

#include <algorithm>
#include <functional>
#include <string>
#include <unordered_set>
#include <vector>

#include "reprise/core/detail/op_support.h"
#include "reprise/core/detail/profiling.h"
#include "reprise/core/walk.h"

namespace reprise::detail {
namespace {

using Bytes = std::span<const std::byte>;
using Cells = std::unordered_set<const Cell*>;

/// A kept activation, such as a recurrent state, depends on a parameter.
bool depends_on_a_parameter(const Tensor& x) {
  std::unordered_set<const Node*> seen;
  for (std::vector<const Node*> open{TensorAccess::node(x).get()}; !open.empty();) {
    const Node* node = open.back();
    open.pop_back();
    if (node->kind == Node::Kind::parameter) return true;
    for (const Node::Edge& edge : node->inputs) {
      if (edge.node && seen.insert(edge.node.get()).second) open.push_back(edge.node.get());
    }
  }
  return false;
}

/// What the walk reaches, and what lies in the structs through which it passes.
class Survey final : public FieldVisitor {
 public:
  struct Member {
    const Located* object;
    std::string holder;  ///< The path of the struct.
  };

  Survey(const char* op, ConstModelRef model) : op_(op) { model.accept(*this); }

  bool is_left_out(const Located* object) const {
    const auto* address = reinterpret_cast<const std::byte*>(object);
    return std::ranges::any_of(left_out_, [&](Bytes bytes) {
      return !std::less()(address, bytes.data()) &&
             std::less()(address, bytes.data() + bytes.size());
    });
  }

  Cells reached;
  std::vector<Member> members;  ///< An object appears for each struct around it, innermost last.

 private:
  void on_parameter(Parameter& parameter) override {
    reached.insert(TensorAccess::cell(parameter).get());
    name_parameter(parameter, path());
  }
  void on_buffer(Buffer& buffer) override { reached.insert(TensorAccess::cell(buffer).get()); }

  void on_tensor(Tensor& x) override {
    if (!x.requires_grad() || depends_on_a_parameter(x)) return;
    fail(
        "{}: the field \"{}\" {} is a tracked Tensor, which no optimizer trains. Declare it as a "
        "Parameter, or if it is not to be learned, store it detached and track it where it is "
        "used.",
        op_, path(), x.shape());
  }

  void on_struct(Bytes bytes) override {
    const std::string holder = path();
    for (const Located* object : located_within(bytes)) members.push_back({object, holder});
  }
  void on_left_out(Bytes bytes) override { left_out_.push_back(bytes); }

  const char* op_;
  std::vector<Bytes> left_out_;
};

/// Describes each cell that is not among those `known`, once.
class Strays final : public FieldVisitor {
 public:
  explicit Strays(Cells known) : known_(std::move(known)) {}

  void search(const Survey::Member& member) {
    holder_ = &member.holder;
    member.object->show_contents(*this);
  }

  std::vector<std::string> found;

 private:
  void on_parameter(Parameter& parameter) override { add("Parameter", parameter); }
  void on_buffer(Buffer& buffer) override { add("Buffer", buffer); }

  void add(const char* kind, const CellHandle& handle) {
    if (!known_.insert(TensorAccess::cell(handle).get()).second) return;
    found.push_back(fmt::format("a {} {}{}", kind, handle.shape(),
                                holder_->empty() ? "" : fmt::format(" in \"{}\"", *holder_)));
  }

  Cells known_;
  const std::string* holder_ = nullptr;
};

}  // namespace

void check_fields(const char* op, ConstModelRef model) {
  Survey survey(op, model);
  Strays strays(std::move(survey.reached));
  for (auto member = survey.members.rbegin(); member != survey.members.rend(); ++member) {
    if (!survey.is_left_out(member->object)) strays.search(*member);
  }
  if (strays.found.empty()) return;

  constexpr std::size_t kMostShown = 6;
  const std::size_t shown = std::min(strays.found.size(), kMostShown);
  fail(
      "{}: the model holds state that its fields do not list, and which would not be trained, "
      "saved or moved: {}{}. Add each such member to REPRISE_FIELDS, where a derived struct lists "
      "those of its base too, or leave it out on purpose with REPRISE_LEAVE_OUT(member).",
      op, fmt::join(std::span(strays.found).first(shown), ", "),
      shown < strays.found.size() ? fmt::format(" and {} more", strays.found.size() - shown) : "");
}

}  // namespace reprise::detail
