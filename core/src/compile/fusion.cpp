// Greedy element-wise fusion. A chain begins at an element-wise launch, or on the CPU at a product,
// and takes in later element-wise ones and dropouts that share a tensor with it. A later launch may
// pass launches in between, such as the sum for a bias, on which it does not depend. A sum may end
// the chain.
#include "compile/fusion.h"

#include <algorithm>
#include <list>
#include <optional>
#include <string_view>

#include "compile/chain_launch.h"
#include "compile/dependence.h"

namespace reprise::detail {
namespace {

using Launch = Trace::Launch;
using Member = ChainMember;
using Operand = Trace::Operand;

constexpr std::size_t kMostLinks = 48;
/// Each launch that is passed keeps its operands alive for longer.
constexpr std::size_t kMostPassed = 12;

/// A chain takes its elements in a row, which would read a transposed argument one by one.
std::optional<Member> as_link(const Trace& trace, const Launch& launch) {
  std::optional<Member> member = as_member(trace, launch);
  if (member && transposed_axis(member->layout) >= 0) return {};
  return member;
}

/// Whether the profile can put two launches down to one module.
bool share_a_module(std::string_view a, std::string_view b) {
  return a.empty() || b.empty() || a == b;
}

/// Whether `next` shares a tensor with the chain, and a tile of it needs only that tile of the
/// chain's tensors.
bool continues(const std::vector<Member>& chain, const Member& next) {
  if (next.link.kernel.y.numel() != chain[0].link.kernel.y.numel() ||
      next.launch->site.backward != chain[0].launch->site.backward) {
    return false;
  }
  bool shares = false;
  for (const Member& member : chain) {
    if (!share_a_module(member.launch->site.module, next.launch->site.module)) return false;
    for (std::size_t i = 0; i <= kMaxArguments; ++i) {
      for (std::size_t j = 0; j <= kMaxArguments; ++j) {
        const Operand& a = member.operands[i];
        const Operand& b = next.operands[j];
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

bool uses_buffer(std::span<const Operand> operands, int buffer) {
  return std::ranges::count(operands, buffer, &Operand::buffer) > 0;
}

int uses_in(std::span<const Member> members, int buffer) {
  std::ptrdiff_t uses = 0;
  for (const Member& member : members)
    uses += std::ranges::count(member.operands, buffer, &Operand::buffer);
  return static_cast<int>(uses);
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
      const ChainGroup group = take_group_from(*first);
      const bool is_fused = group.members.size() > 1 || group.sum != nullptr;
      order.push_back(is_fused ? &chains.emplace_back(as_one_launch(group, uses_, device_))
                               : first);
    }
    return order;
  }

 private:
  void count_use(int buffer) {
    if (buffer != Trace::kNoBuffer) ++uses_[buffer];
  }

  ChainGroup take_group_from(const Launch& first) {
    ChainGroup group;
    if (const std::optional<Member> head = as_link(trace_, first)) {
      group.members = {*head};
      take_members(group.members, {});
      group.sum = take_sum_of(group.members);
    } else if (const Gemm* gemm = kernel_of<Gemm>(first);
               gemm != nullptr && device_.is_cpu() && writes_a_temporary(trace_, first)) {
      const std::span<const Operand> operands = first.operands;
      group = {.members = {Member(first, {.y = gemm->c}, operands.first(1))},
               .begins_with_gemm = true};
      take_members(group.members, operands.subspan(1));
    }
    return group;
  }

  /// `in_use` are read all the while that the chain runs.
  void take_members(std::vector<Member>& members, std::span<const Operand> in_use) {
    const std::size_t most_links = device_.is_cpu() ? kMostLinks : ElementwiseChain::kLinksOnGpu;
    std::vector<const Launch*> passed;
    for (auto at = waiting_.begin();
         at != waiting_.end() && members.size() < most_links && passed.size() <= kMostPassed;) {
      const std::optional<Member> next = as_link(trace_, **at);
      const auto holds_back = [&](const Launch* other) { return conflict(trace_, **at, *other); };
      if (next && continues(members, *next) && !uses_buffer(in_use, next->operands[0].buffer) &&
          std::ranges::none_of(passed, holds_back)) {
        members.push_back(*next);
        at = waiting_.erase(at);
      } else {
        passed.push_back(*at++);
      }
    }
  }

  /// The next launch, if it sums what a member writes. Otherwise null.
  const Launch* take_sum_of(const std::vector<Member>& members) {
    const Launch* next = waiting_.empty() ? nullptr : waiting_.front();
    const Sum* sum = next != nullptr ? as_sum(trace_, *next) : nullptr;
    if (sum == nullptr) return nullptr;
    const std::span<const Operand> operands = next->operands;
    // A GPU gives a sum few threads. Whatever else waits for x would wait for those.
    if (device_.is_cuda() && uses_[operands[1].buffer] > uses_in(members, operands[1].buffer) + 1) {
      return nullptr;
    }
    // To the chain, the sum is an op on the same elements, which must be in step with their writer.
    const Member reader(*next, {.y = {sum->x}}, operands.subspan(1));
    const auto writes_x = [&](const Member& member) {
      return member.operands[0].buffer == operands[1].buffer;
    };
    const auto uses_y = [&](const Member& member) {
      return uses_buffer(member.operands, operands[0].buffer);
    };
    if (!continues(members, reader) || std::ranges::none_of(members, writes_x) ||
        std::ranges::any_of(members, uses_y)) {
      return nullptr;
    }
    waiting_.pop_front();
    return next;
  }

  const Trace& trace_;
  Device device_ = trace_.target();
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
