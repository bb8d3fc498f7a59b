// Builds the kernel of a fused group, with slots for the tensors that no other launch uses.
#include "compile/chain_launch.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <string_view>

#include "profile/modules.h"
#include "reprise/kernels/detail/cpu_runtime.h"
#include "reprise/kernels/detail/cuda_runtime.h"
#include "reprise/kernels/detail/random.h"
#include "reprise/kernels/detail/signatures.h"
#include "tensor/extent.h"

namespace reprise::detail {
namespace {

/// The interpreter on a GPU counts in 32 bits, with room to step past the end.
constexpr std::int64_t kMostOnGpu = 1 << 28;

LaunchSite site_of(std::span<const Trace::Launch* const> parts) {
  constexpr std::size_t kOpsNamed = 3;
  LaunchSite site = parts[0]->site;
  std::vector<std::string_view> ops;
  bool has_several_modules = false;
  for (const Trace::Launch* part : parts) {
    const std::string_view module = part->site.module;
    if (*site.module == '\0') site.module = part->site.module;
    has_several_modules = has_several_modules || (!module.empty() && module != site.module);
    for (const auto op : std::string_view(part->site.op) | std::views::split('+')) {
      const std::string_view name(op.begin(), op.end());
      if (std::ranges::find(ops, name) == ops.end()) ops.push_back(name);
    }
  }
  if (has_several_modules) site.module = "";
  const bool has_more = ops.size() > kOpsNamed;
  ops.resize(std::min(ops.size(), kOpsNamed));
  site.op = intern(fmt::format("{}{}", fmt::join(ops, "+"), has_more ? "+..." : ""));
  return site;
}

bool is_interpreted(const ChainMember& member) {
  const Elementwise& kernel = member.link.kernel;
  const auto fits = [](const View& view) {
    return !view.defined() || extent_of(view.shape, view.strides) <= kMostOnGpu;
  };
  return fn::kSignatures[kernel.function].is_interpreted && fits(kernel.y) &&
         member.layout.shape.size() <= ElementwiseChain::kRankOnGpu &&
         std::ranges::all_of(kernel.x, fits);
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
                            int summed, Device device, std::vector<Trace::Operand>& operands) {
  constexpr int kInMemory = ElementwiseChain::kInMemory;
  std::map<int, int> uses_left = uses_among(members);
  std::vector<int> holders(
      device.is_cpu() ? ElementwiseChain::kSlots : ElementwiseChain::kSlotsOnGpu, Trace::kNoBuffer);
  const auto slot_of = [&](int buffer) {
    const auto held = std::ranges::find(holders, buffer);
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
                                      Device device, std::vector<Trace::Operand>& operands) {
  const std::span<const ChainMember> members = group.members;
  if (group.begins_with_gemm) {
    operands = members[0].launch->operands;
    return erased(
        FusedGemm{*kernel_of<Gemm>(*members[0].launch),
                  with_slots(members.subspan(1), uses, Trace::kNoBuffer, device, operands)});
  }
  if (group.sum == nullptr)
    return erased(with_slots(members, uses, Trace::kNoBuffer, device, operands));
  const Trace::Operand& x = group.sum->operands[1];
  const bool is_stored = uses_among(members)[x.buffer] + 1 < uses[x.buffer];
  FusedSum fused{
      with_slots(members, uses, is_stored ? Trace::kNoBuffer : x.buffer, device, operands),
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

bool writes_a_temporary(const Trace& trace, const Trace::Launch& launch) {
  const Trace::Operand& y = launch.operands[0];
  return trace.buffers[y.buffer].origin == Origin::temporary && y.view->numel() > 0 &&
         !trace.has_varying_number(launch);
}

std::optional<ChainMember> as_member(const Trace& trace, const Trace::Launch& launch) {
  const auto* map = kernel_of<Elementwise>(launch);
  const auto* dropout = kernel_of<Dropout>(launch);
  if ((map == nullptr && dropout == nullptr) || !writes_a_temporary(trace, launch)) return {};
  ChainMember member =
      map != nullptr
          ? ChainMember(launch, *map, launch.operands)
          : ChainMember(launch, {fn::id<fn::Cast<float, float>>, dropout->y, {dropout->x}},
                        std::span(launch.operands).first(2));
  if (dropout != nullptr) {
    member.link.dropout = dropout->rule;
    member.link.activation = dropout->activation;
  }
  if (trace.target().is_cuda() && !is_interpreted(member)) return {};
  return member;
}

const Sum* as_sum(const Trace& trace, const Trace::Launch& launch) {
  const Sum* sum = kernel_of<Sum>(launch);
  if (sum == nullptr || !writes_a_temporary(trace, launch)) return nullptr;
  const bool is_interpreted =
      is_floating(sum->x.dtype) && sum->x.numel() > 0 && sum->x.numel() <= kMostOnGpu;
  return (trace.target().is_cpu() ? can_end_a_chain(*sum) : is_interpreted) ? sum : nullptr;
}

Trace::Launch as_one_launch(const ChainGroup& group, std::span<const int> uses, Device device) {
  std::vector<const Trace::Launch*> parts;
  parts.reserve(group.members.size() + 1);
  for (const ChainMember& member : group.members) parts.push_back(member.launch);
  if (group.sum != nullptr) parts.push_back(group.sum);
  std::vector<Trace::Operand> operands;
  std::unique_ptr<AnyKernel> kernel = kernel_for(group, uses, device, operands);
  return in_place_of(parts, std::move(kernel), operands, device);
}

Trace::Launch in_place_of(std::span<const Trace::Launch* const> parts,
                          std::unique_ptr<AnyKernel> kernel,
                          std::span<const Trace::Operand> operands, Device device) {
  Trace::Launch launch{
      .site = site_of(parts), .kernel = std::move(kernel), .position = parts[0]->position};
  prepare_for(device, launch);
  const std::vector<kernels::View*> views = views_of(*launch.kernel);
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (operands[i].buffer != Trace::kNoBuffer)
      launch.operands.emplace_back(operands[i]).view = views[i];
  }
  return launch;
}

void prepare_for(Device device, Trace::Launch& launch) {
  const auto prepare_on = [&](auto stream) { return launch.kernel->prepare_on(stream); };
  launch.prepared = device.is_cpu() ? prepare_on(cpu::stream())
                                    : prepare_on(cuda::compute_stream(device.index()));
}

std::vector<kernels::View*> views_of(AnyKernel& kernel) {
  struct Views final : OperandVisitor {
    void on_view(FieldName, kernels::View& view, Access) override { all.push_back(&view); }
    std::vector<kernels::View*> all;
  } views;
  kernel.visit(views);
  return std::move(views.all);
}

}  // namespace reprise::detail
