// Fused launches on a GPU: encodes chains and sums for the interpreter, and launches it.
#include <algorithm>
#include <bit>
#include <span>
#include <utility>
#include <vector>

#include "cuda/fusion/interpreter.cuh"
#include "reprise/kernels/detail/elementwise_chain.h"

namespace reprise::detail {
namespace cuda::bytecode {
namespace {

using Link = ElementwiseChain::Link;

constexpr int kMostOperandWords = 1 + 2 + (ElementwiseChain::kRankOnGpu - 1) * kWordsOf<Axis> + 1;
constexpr int kMostLinkWords = 1 + (kMaxArguments + 1) * kMostOperandWords;
constexpr int kWordsToLoadTerms = 6;
static_assert(kWordsOf<JobHeader> + kWordsOf<SumHeader> + kWordsToLoadTerms +
                  ElementwiseChain::kLinksOnGpu * kMostLinkWords <=
              kMostWords);
static_assert(sizeof(Program) <= 4096);

/// One job's words.
class Job {
 public:
  /// `sum` may be null. Its terms are in `x`, or if that is undefined in the slot kSummed.
  Job(std::span<const Link> links, const SumHeader* sum, const In& x) {
    for (const Link& link : links) summed_slot_ = std::max(summed_slot_, link.slots[0] + 1);
    const std::int64_t elements = links.empty() ? x.numel() : links[0].kernel.y.numel();
    put(JobHeader{static_cast<Word>(elements),
                  static_cast<Word>(links.size() + (x.defined() ? 1 : 0)), sum != nullptr});
    blocks = sum != nullptr ? sum->map.grid().blocks : threads(ceil_div(elements, kQuad)).blocks;
    slots = summed_slot_ + (sum != nullptr ? 1 : 0);
    if (sum != nullptr)
      put(SumHeader{sum->map, sum->y, sum->divisor, static_cast<Word>(summed_slot_)});
    for (const Link& link : links) put_link(link);
    if (!x.defined()) return;
    put(LinkHeader{.function = fn::id<fn::Cast<float, float>>, .arity = 1});
    put_operand(x, ElementwiseChain::kInMemory, {elements}, {1});
    put_operand(x, ElementwiseChain::kSummed, {}, {});
  }

  std::vector<Word> words;
  std::int64_t blocks = 0;
  int slots = 0;

 private:
  template <class T>
  void put(const T& value) {
    words.resize(words.size() + kWordsOf<T>);
    std::memcpy(&words[words.size() - kWordsOf<T>], &value, sizeof value);
  }

  void put_link(const Link& link) {
    const Elementwise& kernel = link.kernel;
    const fn::Signature& signature = fn::kSignatures[kernel.function];
    const ElementwiseLayout layout = simplify(kernel);
    put(LinkHeader{static_cast<Word>(kernel.function), static_cast<Word>(signature.arity),
                   link.dropout.drops(), link.activation == Activation::relu});
    if (link.dropout.drops()) put(Dropper(link.dropout));
    for (std::size_t i = 0; i < signature.arity; ++i) {
      if (kernel.x[i].defined()) {
        put_operand(kernel.x[i], link.slots[1 + i], layout.shape, layout.x[i]);
        continue;
      }
      put(OperandHeader{.place = in_code});
      with_element_type(signature.types[i],
                        [&]<class T>(T) { put(to_word(kernel.constant[i].as<T>())); });
    }
    put_operand(kernel.y, link.slots[0], layout.shape, layout.y);
  }

  void put_operand(const View& view, int slot, const Shape& shape, const Strides& strides) {
    const auto bytes = static_cast<Word>(size_of(view.dtype));
    if (slot != ElementwiseChain::kInMemory) {
      return put(OperandHeader{
          .place = in_slot,
          .bytes = bytes,
          .slot = static_cast<Word>(slot == ElementwiseChain::kSummed ? summed_slot_ : slot)});
    }
    const std::vector<Axis> axes = merged(shape, strides);
    put(OperandHeader{in_memory, run_of(view, axes), bytes, static_cast<Word>(axes.size())});
    put(reinterpret_cast<std::uint64_t>(view.address));
    for (const Axis& axis : std::span(axes).first(axes.size() - 1)) put(axis);
    put(axes.back().stride);
  }

  /// The fastest first, and as few as this one operand needs.
  static std::vector<Axis> merged(const Shape& shape, const Strides& strides) {
    std::vector<Axis> axes;
    for (int i = shape.size() - 1; i >= 0; --i) {
      if (axes.empty() || std::int64_t{axes.back().extent} * axes.back().stride != strides[i]) {
        axes.push_back({.extent = 1, .stride = static_cast<Word>(strides[i])});
      }
      Axis& axis = axes.back();
      axis.extent *= shape[i];
      axis.multiplier =
          (std::uint64_t{std::bit_ceil(axis.extent) - axis.extent} << 32) / axis.extent + 1;
    }
    return axes;
  }

  static Run run_of(const View& view, std::span<const Axis> axes) {
    if (axes.size() > 1 && axes[0].extent % kQuad != 0) return scattered;
    if (axes[0].stride == 0) return repeated;
    const auto keeps_alignment = [](const Axis& axis) { return axis.stride % kQuad == 0; };
    const bool is_vector = axes[0].stride == 1 &&
                           is_aligned(view.address, kQuad * size_of(view.dtype)) &&
                           std::ranges::all_of(axes.subspan(1), keeps_alignment);
    return is_vector ? aligned : scattered;
  }

  int summed_slot_ = 0;
};

/// In as few launches as the size of a kernel's arguments allows.
void enqueue_all(std::span<const Job> jobs, bool in_turn, const CudaStream& stream) {
  while (!jobs.empty()) {
    Program program{.in_turn = in_turn};
    Grid grid;
    std::size_t used = 0;
    for (const Job& job : jobs) {
      if (program.starts.is_full() || used + job.words.size() > kMostWords) break;
      program.starts.add(used, job.blocks);
      std::ranges::copy(job.words, program.words + used);
      used += job.words.size();
      grid.blocks = in_turn ? 1 : program.starts.blocks;
      grid.shared_bytes = std::max(grid.shared_bytes, sizeof(Values) * kBlockThreads * job.slots);
    }
    enqueue(interpret, grid, stream, program);
    jobs = jobs.subspan(program.starts.count);
  }
}

std::int64_t partials_of(const FusedSum& kernel) {
  return kernel.sum.y.defined() ? partial_count(first_pass(kernel.sum.x.shape)) : 0;
}

Prepared prepare_all(std::span<const FusedSum> kernels) {
  Prepared prepared;
  for (const FusedSum& kernel : kernels)
    prepared.scratch_bytes += partials_of(kernel) * sizeof(float);
  return prepared;
}

void run_all(std::span<const FusedSum> kernels, bool in_turn, const CudaStream& stream) {
  std::vector<Job> first_passes;
  std::vector<Job> second_passes;
  auto* partials = static_cast<float*>(stream.scratch);
  for (const FusedSum& kernel : kernels) {
    const auto& [y, x, divisor] = kernel.sum;
    if (!y.defined()) {
      first_passes.emplace_back(kernel.chain.links, nullptr, In{});
      continue;
    }
    const AxisMap map = first_pass(x.shape);
    const SumHeader first =
        map.is_chunked() ? SumHeader{map, partials, 1} : SumHeader{map, y.data(), divisor};
    first_passes.emplace_back(kernel.chain.links, &first, kernel.is_x_stored ? x : In{});
    if (!map.is_chunked()) continue;
    const SumHeader last{second_pass(map), y.data(), divisor};
    In chunks = x;
    chunks.address = std::exchange(partials, partials + partial_count(map));
    chunks.shape = map.chunk_shape();
    chunks.dtype = DType::float32;
    (in_turn ? first_passes : second_passes).emplace_back(std::span<const Link>(), &last, chunks);
  }
  enqueue_all(first_passes, in_turn, stream);
  enqueue_all(second_passes, in_turn, stream);
}

}  // namespace
}  // namespace cuda::bytecode

void run(const ElementwiseChain& chain, CudaStream& stream) { run(FusedSum{chain}, stream); }

Prepared prepare(const FusedSum& kernel, CudaStream& /*stream*/) {
  return cuda::bytecode::prepare_all({&kernel, 1});
}
void run(const FusedSum& kernel, CudaStream& stream) {
  cuda::bytecode::run_all({&kernel, 1}, false, stream);
}

Prepared prepare(const Several<FusedSum>& kernel, CudaStream& /*stream*/) {
  return cuda::bytecode::prepare_all(kernel.jobs);
}
void run(const Several<FusedSum>& kernel, CudaStream& stream) {
  cuda::bytecode::run_all(kernel.jobs, kernel.in_turn, stream);
}

}  // namespace reprise::detail
