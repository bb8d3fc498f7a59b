// Builds the kernel of a fused group, with slots for the tensors that no other launch uses.
#include "compile/chain_launch.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>
#include <string_view>

#include "profile/modules.h"
#include "reprise/kernels/detail/cpu_runtime.h"

namespace reprise::detail {
namespace {

constexpr Trace::Operand kNoOperand{.buffer = Trace::kNoBuffer};

/// The site of a fused launch, with a name such as "mul+add+tanh".
LaunchSite site_of(const ChainGroup& group) {
  constexpr std::size_t kOpsNamed = 3;
  LaunchSite site = group.members[0].launch->site;
  std::vector<std::string_view> ops;
  const auto add = [&](const LaunchSite& own) {
    if (*own.module != '\0') site.module = own.module;
    if (std::ranges::find(ops, own.op) == ops.end()) ops.emplace_back(own.op);
  };
  for (const ChainMember& member : group.members) add(member.launch->site);
  if (group.sum != nullptr) add(group.sum->site);
  const bool has_more = ops.size() > kOpsNamed;
  ops.resize(std::min(ops.size(), kOpsNamed));
  site.op = intern(fmt::format("{}{}", fmt::join(ops, "+"), has_more ? "+..." : ""));
  return site;
}

std::map<int, int> uses_among(std::span<const ChainMember> members) {
  std::map<int, int> uses;
  for (const ChainMember& member : members) {
    for (const Trace::Operand& operand : member.operands) ++uses[operand.buffer];
  }
  return uses;
}

/// A buffer gets a free slot where the chain first writes it, if all its uses are in the chain.
/// Adds an operand for each of the chain's views, which is kNoOperand unless it is in memory.
ElementwiseChain with_slots(std::span<const ChainMember> members, std::span<const int> uses,
                            int summed, std::vector<Trace::Operand>& operands) {
  constexpr int kInMemory = ElementwiseChain::kInMemory;
  std::map<int, int> uses_left = uses_among(members);
  std::array<int, ElementwiseChain::kSlots> holders;
  holders.fill(Trace::kNoBuffer);
  const auto slot_of = [&](int buffer) {
    const auto* held = std::ranges::find(holders, buffer);
    return held != holders.end() ? static_cast<int>(held - holders.begin()) : kInMemory;
  };

  ElementwiseChain chain;
  std::set<std::pair<int, std::ptrdiff_t>> in_memory;
  for (const ChainMember& member : members) {
    const int written = member.operands[0].buffer;
    const int free = slot_of(Trace::kNoBuffer);
    if (uses_left[written] == uses[written] && member.is_flat(0) && free != kInMemory &&
        size_of(member.link.kernel.y.dtype) <= ElementwiseChain::kWidestInSlot) {
      holders[free] = written;
    }
    ElementwiseChain::Link& link = chain.links.emplace_back(member.link);
    for (std::size_t i = 0; i < member.operands.size(); ++i) {
      const Trace::Operand& operand = member.operands[i];
      link.slots[i] = operand.buffer == Trace::kNoBuffer ? kInMemory
                      : operand.buffer == summed         ? ElementwiseChain::kSummed
                                                         : slot_of(operand.buffer);
      operands.push_back(link.slots[i] == kInMemory ? operand : kNoOperand);
      if (operands.back().buffer != Trace::kNoBuffer &&
          in_memory.emplace(operand.buffer, operand.offset).second) {
        chain.bytes += operand.view->bytes();
      }
    }
    operands.push_back(link.dropout.drops() ? member.launch->operands.back() : kNoOperand);
    for (std::size_t i = 0; i < member.operands.size(); ++i) {
      if (--uses_left[member.operands[i].buffer] > 0 || link.slots[i] < 0) continue;
      holders[link.slots[i]] = Trace::kNoBuffer;
    }
  }
  return chain;
}

template <class Kernel>
std::unique_ptr<AnyKernel> erased(Kernel kernel) {
  return std::make_unique<KernelOf<Kernel>>(std::move(kernel));
}

/// Adds an operand for each of the kernel's views, in their order.
std::unique_ptr<AnyKernel> kernel_for(const ChainGroup& group, std::span<const int> uses,
                                      std::vector<Trace::Operand>& operands) {
  const std::span<const ChainMember> members = group.members;
  if (group.begins_with_gemm) {
    operands = members[0].launch->operands;
    return erased(FusedGemm{*kernel_of<Gemm>(*members[0].launch),
                            with_slots(members.subspan(1), uses, Trace::kNoBuffer, operands)});
  }
  if (group.sum == nullptr) return erased(with_slots(members, uses, Trace::kNoBuffer, operands));
  const Trace::Operand& x = group.sum->operands[1];
  const bool is_stored = uses_among(members)[x.buffer] + 1 < uses[x.buffer];
  FusedSum fused{with_slots(members, uses, is_stored ? Trace::kNoBuffer : x.buffer, operands),
                 *kernel_of<Sum>(*group.sum), is_stored};
  operands.insert(operands.end(), {group.sum->operands[0], is_stored ? x : kNoOperand});
  return erased(std::move(fused));
}

}  // namespace

ChainMember::ChainMember(const Trace::Launch& source, const Elementwise& kernel,
                         std::span<const Trace::Operand> used)
    : launch(&source), link{.kernel = kernel}, layout(simplify(kernel)) {
  operands.fill(kNoOperand);
  std::ranges::copy(used, operands.begin());
}

Trace::Launch as_one_launch(const ChainGroup& group, std::span<const int> uses) {
  std::vector<Trace::Operand> operands;
  Trace::Launch launch{.site = site_of(group),
                       .kernel = kernel_for(group, uses, operands),
                       .position = group.members[0].launch->position};
  kernels::CpuStream stream = cpu::stream();
  launch.prepared = launch.kernel->prepare_on(stream);

  struct Views final : OperandVisitor {
    void on_view(FieldName, kernels::View& view, Access) override { all.push_back(&view); }
    std::vector<kernels::View*> all;
  } views;
  launch.kernel->visit(views);
  for (std::size_t i = 0; i < operands.size(); ++i) {
    operands[i].view = views.all[i];
    if (operands[i].buffer != Trace::kNoBuffer) launch.operands.push_back(operands[i]);
  }
  return launch;
}

}  // namespace reprise::detail
