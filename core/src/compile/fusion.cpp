// Greedy element-wise fusion. A chain begins at an element-wise launch, and takes in later ones
// that share a tensor with it. A later launch may pass launches in between, such as the sum for a
// bias, on which it does not depend.
#include "compile/fusion.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <list>
#include <map>
#include <optional>
#include <set>
#include <string_view>

#include "profile/modules.h"
#include "reprise/kernels/detail/cpu_runtime.h"
#include "reprise/kernels/detail/elementwise_chain.h"

namespace reprise::detail {
namespace {

using Chain = ElementwiseChain;
using Launch = Trace::Launch;
using Operand = Trace::Operand;

constexpr std::size_t kMostLinks = 48;
/// Each launch that is passed keeps its operands alive for longer.
constexpr std::size_t kMostPassed = 12;
constexpr std::size_t kOpsNamed = 3;

/// An element-wise launch. Its operands are y and then each x.
struct Member {
  const Launch* launch;
  Elementwise kernel;
  ElementwiseLayout layout;

  bool is_flat(std::size_t place) const {
    return is_contiguous(layout.shape, place == 0 ? layout.y : layout.x[place - 1]);
  }
};

bool is_temporary(const Trace& trace, int buffer) {
  return trace.buffers[buffer].origin == Origin::temporary;
}

std::optional<Member> as_member(const Trace& trace, const Launch& launch) {
  const Elementwise* elementwise = as_elementwise(*launch.kernel);
  if (elementwise == nullptr) return {};
  // Memory from outside the step may go by two names, as when it is wrapped twice.
  if (!is_temporary(trace, launch.operands[0].buffer)) return {};
  const Elementwise& kernel = *elementwise;
  if (kernel.y.numel() == 0) return {};
  const ElementwiseLayout layout = simplify(kernel);
  // A chain takes its elements in a row, which would read a transposed argument one by one.
  if (transposed_axis(layout) >= 0) return {};
  return Member{&launch, kernel, layout};
}

/// Whether `later`, which writes only a temporary, must stay behind `earlier`.
bool depends_on(const Trace& trace, const Launch& later, const Launch& earlier) {
  for (const Operand& a : earlier.operands) {
    for (const Operand& b : later.operands) {
      if (a.buffer == Trace::kNoBuffer || b.buffer == Trace::kNoBuffer) continue;
      const bool may_overlap = a.buffer == b.buffer ||
                               (!is_temporary(trace, a.buffer) && !is_temporary(trace, b.buffer));
      if (may_overlap && (a.access != Access::read || b.access != Access::read)) return true;
    }
  }
  return false;
}

/// Whether the profile can put two launches down to one module.
bool share_a_module(std::string_view a, std::string_view b) {
  return a.empty() || b.empty() || a == b;
}

/// Whether `next` shares a tensor with the chain, and a tile of it needs only that tile of the
/// chain's tensors.
bool continues(const std::vector<Member>& chain, const Member& next) {
  if (next.kernel.y.numel() != chain[0].kernel.y.numel() ||
      next.launch->site.backward != chain[0].launch->site.backward) {
    return false;
  }
  bool shares = false;
  for (const Member& member : chain) {
    if (!share_a_module(member.launch->site.module, next.launch->site.module)) return false;
    for (std::size_t i = 0; i <= kMaxArguments; ++i) {
      for (std::size_t j = 0; j <= kMaxArguments; ++j) {
        const Operand& a = member.launch->operands[i];
        const Operand& b = next.launch->operands[j];
        if (a.buffer != b.buffer || a.buffer == Trace::kNoBuffer) continue;
        const bool in_step = member.is_flat(i) && next.is_flat(j) && a.offset == b.offset &&
                             a.view->dtype == b.view->dtype;
        if (!in_step && (i == 0 || j == 0)) return false;
        shares = shares || in_step;
      }
    }
  }
  return shares;
}

/// The site of a fused launch, with a name such as "mul+add+tanh".
LaunchSite site_of(const std::vector<Member>& members) {
  LaunchSite site = members[0].launch->site;
  std::vector<std::string_view> ops;
  for (const Member& member : members) {
    const LaunchSite& own = member.launch->site;
    if (*own.module != '\0') site.module = own.module;
    if (std::ranges::find(ops, own.op) == ops.end()) ops.emplace_back(own.op);
  }
  const bool has_more = ops.size() > kOpsNamed;
  ops.resize(std::min(ops.size(), kOpsNamed));
  site.op = intern(fmt::format("{}{}", fmt::join(ops, "+"), has_more ? "+..." : ""));
  return site;
}

class Fuser {
 public:
  Fuser(const Trace& trace, std::span<const Launch* const> launches)
      : trace_(trace), waiting_(launches.begin(), launches.end()), uses_(trace.buffers.size()) {
    for (const Launch* launch : launches) {
      for (const Operand& operand : launch->operands) count_use(operand.buffer);
    }
    for (std::size_t i = 0; i < uses_.size(); ++i) uses_[i] += trace.buffers[i].is_kept ? 1 : 0;
  }

  std::vector<const Launch*> run(std::deque<Launch>& chains) {
    std::vector<const Launch*> order;
    while (!waiting_.empty()) {
      const Launch* first = waiting_.front();
      waiting_.pop_front();
      const std::vector<Member> members = take_chain_from(*first);
      order.push_back(members.size() > 1 ? &chains.emplace_back(as_launch(members)) : first);
    }
    return order;
  }

 private:
  void count_use(int buffer) {
    if (buffer != Trace::kNoBuffer) ++uses_[buffer];
  }

  std::vector<Member> take_chain_from(const Launch& first) {
    const std::optional<Member> head = as_member(trace_, first);
    if (!head) return {};
    std::vector<Member> members{*head};
    std::vector<const Launch*> passed;
    for (auto at = waiting_.begin();
         at != waiting_.end() && members.size() < kMostLinks && passed.size() <= kMostPassed;) {
      const std::optional<Member> next = as_member(trace_, **at);
      const auto holds_back = [&](const Launch* other) { return depends_on(trace_, **at, *other); };
      if (next && continues(members, *next) && std::ranges::none_of(passed, holds_back)) {
        members.push_back(*next);
        at = waiting_.erase(at);
      } else {
        passed.push_back(*at++);
      }
    }
    return members;
  }

  /// A buffer gets a free slot where the chain first writes it, if all its uses are in the chain.
  Chain with_slots(const std::vector<Member>& members) const {
    std::map<int, int> uses_left;
    for (const Member& member : members) {
      for (const Operand& operand : member.launch->operands) ++uses_left[operand.buffer];
    }
    std::array<int, Chain::kSlots> holders;
    holders.fill(Trace::kNoBuffer);
    const auto slot_of = [&](int buffer) {
      const auto* held = std::ranges::find(holders, buffer);
      return held != holders.end() ? static_cast<int>(held - holders.begin()) : Chain::kInMemory;
    };

    Chain chain;
    std::set<std::pair<int, std::ptrdiff_t>> in_memory;
    for (const Member& member : members) {
      const std::vector<Operand>& operands = member.launch->operands;
      const int written = operands[0].buffer;
      const int free = slot_of(Trace::kNoBuffer);
      if (uses_left[written] == uses_[written] && member.is_flat(0) && free != Chain::kInMemory &&
          size_of(member.kernel.y.dtype) <= Chain::kWidestInSlot) {
        holders[free] = written;
      }
      Chain::Link& link = chain.links.emplace_back(Chain::Link{.kernel = member.kernel});
      for (std::size_t i = 0; i < operands.size(); ++i) {
        const int buffer = operands[i].buffer;
        link.slots[i] = buffer == Trace::kNoBuffer ? Chain::kInMemory : slot_of(buffer);
        if (link.slots[i] == Chain::kInMemory &&
            in_memory.emplace(buffer, operands[i].offset).second) {
          chain.bytes += operands[i].view->bytes();
        }
      }
      for (std::size_t i = 0; i < operands.size(); ++i) {
        if (--uses_left[operands[i].buffer] > 0 || link.slots[i] == Chain::kInMemory) continue;
        holders[link.slots[i]] = Trace::kNoBuffer;
      }
    }
    return chain;
  }

  Launch as_launch(const std::vector<Member>& members) const {
    const Chain chain = with_slots(members);
    Launch launch{.site = site_of(members),
                  .kernel = std::make_unique<KernelOf<Chain>>(Chain(chain))};
    kernels::CpuStream stream = cpu::stream();
    launch.prepared = launch.kernel->prepare_on(stream);
    launch.position = members[0].launch->position;

    struct Views final : OperandVisitor {
      void on_view(FieldName, kernels::View& view, Access) override { all.push_back(&view); }
      std::vector<kernels::View*> all;
    } views;
    launch.kernel->visit(views);
    auto view = views.all.begin();
    for (std::size_t link = 0; link < members.size(); ++link) {
      for (std::size_t i = 0; i <= kMaxArguments; ++i) {
        Operand operand = members[link].launch->operands[i];
        operand.view = *view++;
        if (chain.links[link].slots[i] == Chain::kInMemory) launch.operands.push_back(operand);
      }
    }
    return launch;
  }

  const Trace& trace_;
  std::list<const Launch*> waiting_;
  std::vector<int> uses_;  // By buffer: as an operand, or after the step.
};

}  // namespace

std::vector<const Launch*> fuse_elementwise(const Trace& trace,
                                            std::span<const Launch* const> launches,
                                            std::deque<Launch>& chains) {
  return Fuser(trace, launches).run(chains);
}

}  // namespace reprise::detail
