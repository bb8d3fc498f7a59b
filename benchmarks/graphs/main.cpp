// Counts the nodes of each step's CUDA Graph, by a dry run on the emulator. It needs no GPU.
#include <emulator/emulator.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <exception>
#include <span>
#include <string>
#include <string_view>
#include <tuple>

#include "reprise/kernels/detail/tuner.h"
#include "steps/steps.h"

namespace {

constexpr const char* kUsage = "usage: count_nodes [--list] STEP...  such as text/agnews\n";
/// A dry run has no timings to choose by.
constexpr const char* kCandidates =
    "cublaslt,csr_spmm,edge_sddmm,lstm_persistent,lstm_stepwise,conv_gemm,cudnn_conv,conv_masked";

void count(const std::string& name, bool lists_nodes) {
  constexpr int kRecordings = 3;  // Two make a plan, and the third sees an argument move.
  bench::Step step;
  const auto graphs = reprise::emulator::graphs_of([&] {
    step = bench::steps().at(name)(reprise::Device::cuda(), {});
    for (int call = 0; call <= kRecordings; ++call) step();
  });
  double bytes = 0;
  std::ignore = reprise::emulator::graphs_of([&] {  // A profiler takes another graph.
    const reprise::Profiler profiler({.warmup_steps = 0});
    step();
    for (const reprise::OpProfile& op : profiler.profile().ops) bytes += op.bytes;
  });
  if (graphs.empty()) throw reprise::Error(name + " was never replayed.");
  const auto& [nodes, longest_path] = graphs.back();
  fmt::print("| `{}` | {} | {} | {:.0f} |\n", name, nodes.size(), longest_path, bytes / 1e6);
  if (!lists_nodes) return;
  for (const std::string& node : nodes) fmt::print("    {}\n", node);
}

}  // namespace

int main(int argc, char** argv) try {
  setenv("REPRISE_EXACT_ALLOCATIONS", "0", /*replace=*/1);  // The arena adds dependencies.
  const bool lists_nodes = argc > 1 && std::string_view(argv[1]) == "--list";
  const auto names = std::span(argv, argc).subspan(lists_nodes ? 2 : 1);
  bench::add_all_steps();
  const auto is_known = [](const char* name) { return bench::steps().contains(name); };
  if (names.empty() || !std::ranges::all_of(names, is_known)) {
    fmt::print(stderr, kUsage);
    return 2;
  }
  reprise::emulator::set_machine({.architecture = 90});
  const reprise::detail::cuda::ForceCandidates force(kCandidates);
  fmt::print("| Step | Nodes | On the longest path | MB moved |\n|---|--:|--:|--:|\n");
  for (const char* name : names) count(name, lists_nodes);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
