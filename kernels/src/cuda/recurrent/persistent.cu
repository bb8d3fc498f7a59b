// A persistent RNN kernel: the LSTM's sweep in one launch. A block owns two rows through the whole
// sequence and a thread one cell, whose state stays in its registers, so blocks never wait for each
// other. Two rows spread a batch of 256 over 128 multiprocessors. They are too few for tensor
// cores, so this is always float32.
//
// A step is shorter than a trip to the GPU's memory. Each thread therefore copies what it will read
// several steps ahead, into a ring in shared memory that needs no barrier since it is its own.
#include <bit>

#include "cuda/recurrent/cell.cuh"
#include "cuda/recurrent/resident_product.cuh"
#include "cuda/runtime/async_copy.cuh"
#include "reprise/kernels/detail/cuda_runtime.h"

namespace reprise::detail::cuda {
namespace {

/// The weights of the next power of two would be 1 MB, twice what any multiprocessor can hold.
constexpr int kMostHidden = 128;
constexpr int kLeastHidden = 32;
/// Steps are counted in 32 bits, to save registers.
constexpr int kMostSteps = 1 << 30;

/// The largest size has the longest steps, and the least room for a ring.
template <int kHidden>
constexpr int kStepsAhead = kHidden < kMostHidden ? 4 : 2;

/// kCount floats a cell of a sequence, for the steps ahead.
template <int kHidden, int kCount>
struct Ring {
  /// What is not `present` is zero, and its `cell` need not exist.
  __device__ void start_fill(unsigned turn, const float* sequence, std::int64_t cell,
                             bool present) {
    start_copy<kCount>(slots[turn % kStepsAhead<kHidden>][threadIdx.x].at,
                       sequence + (present ? kCount * cell : 0), present ? kCount : 0);
  }
  __device__ Pack<float, kCount> at(unsigned turn) const {
    return slots[turn % kStepsAhead<kHidden>][threadIdx.x];
  }

  Pack<float, kCount> slots[kStepsAhead<kHidden>][kResidentRows * kHidden];
};

/// The order in which a sweep turns to the steps.
struct Turns {
  unsigned count;
  bool descend;
  std::int64_t start, stride;  ///< In cells of a sequence.
};

/// A thread's cell, and its way through the sequences.
struct Course {
  __device__ Course(const Sweep& sweep, const Turns& order, const Lengths& lengths, int row,
                    int unit)
      : turns(order) {
    const std::int64_t own_row = std::int64_t{blockIdx.x} * kResidentRows + row;
    exists = own_row < sweep.batch && unit < sweep.hidden;
    cell = own_row * sweep.hidden + unit;
    length = exists ? static_cast<unsigned>(lengths.of(own_row)) : 0;
  }

  __device__ std::int64_t at(unsigned turn) const {
    return cell + (turns.start + turn * turns.stride);
  }
  /// Beyond the last turn the difference wraps around, so that none is taken there either way.
  __device__ bool takes(unsigned turn) const {
    return (turns.descend ? turns.count - 1 - turn : turn) < length;
  }

  const Turns& turns;
  bool exists;
  std::int64_t cell;  ///< Within a state.
  unsigned length;
};

template <int kHidden>
struct ForwardMemory {
  using Product = ResidentProduct<kHidden, 1>;
  Ring<kHidden, kGates> of_inputs;
  float product[Product::kSharedFloats];
};

template <int kHidden>
__global__ void __launch_bounds__(kResidentRows* kHidden)
    lstm_persistent_forward(ForwardSweep sweep, Lengths lengths, Turns turns) {
  using Product = typename ForwardMemory<kHidden>::Product;
  extern __shared__ Quad<> shared[];
  auto& memory = *reinterpret_cast<ForwardMemory<kHidden>*>(shared);
  const Course course(sweep, turns, lengths, Product::row(), Product::unit());
  const auto fetch = [&](unsigned turn) {
    memory.of_inputs.start_fill(turn, sweep.gates, course.at(turn), course.takes(turn));
    close_copy_group();
  };
  for (unsigned turn = 0; turn < kStepsAhead<kHidden>; ++turn) fetch(turn);

  Gates base{};
  State state{};
  if (course.exists) {
    base = load_pack<kGates>(sweep.base + kGates * course.cell);
    state = {load_or_zero(sweep.h0, course.cell), load_or_zero(sweep.c0, course.cell)};
  }
  Product product(sweep.weights, memory.product);
#pragma unroll 1
  for (unsigned turn = 0; turn < turns.count; ++turn) {
    await_copy_groups<kStepsAhead<kHidden> - 1>();
    product.give({state.h});
    const Gates gates = activated(memory.of_inputs.at(turn) + base + product.take(), sweep.is_gru);
    const float c_before = state.c;
    state = course.takes(turn) ? advance(gates, c_before, sweep.is_gru) : state;
    if (course.exists) sweep.y[course.at(turn)] = course.takes(turn) ? state.h : 0;
    // Beyond a row's length too, since a retained graph copies the whole reserve.
    if (course.exists && sweep.cells != nullptr) {
      store_pack(sweep.gates + kGates * course.at(turn), gates);
      sweep.cells[course.at(turn)] = c_before;
    }
    fetch(turn + kStepsAhead<kHidden>);
  }
  await_copy_groups<0>();
  if (!course.exists) return;
  sweep.h[course.cell] = state.h;
  sweep.c[course.cell] = state.c;
}

template <int kHidden>
struct BackwardMemory {
  using Product = ResidentProduct<kHidden, kGates>;
  Ring<kHidden, kGates> gates;
  Ring<kHidden, 1> cells, dy;
  float product[Product::kSharedFloats];
};

template <int kHidden>
__global__ void __launch_bounds__(kResidentRows* kHidden)
    lstm_persistent_backward(BackwardSweep sweep, Lengths lengths, Turns turns) {
  using Product = typename BackwardMemory<kHidden>::Product;
  extern __shared__ Quad<> shared[];
  auto& memory = *reinterpret_cast<BackwardMemory<kHidden>*>(shared);
  const Course course(sweep, turns, lengths, Product::row(), Product::unit());
  const auto fetch = [&](unsigned turn) {
    const bool has_dy = sweep.dy != nullptr;
    memory.gates.start_fill(turn, sweep.gates, course.at(turn), course.takes(turn));
    memory.cells.start_fill(turn, sweep.cells, course.at(turn), course.takes(turn));
    memory.dy.start_fill(turn, has_dy ? sweep.dy : sweep.cells, course.at(turn),
                         has_dy && course.takes(turn));
    close_copy_group();
  };
  for (unsigned turn = 0; turn < kStepsAhead<kHidden>; ++turn) fetch(turn);

  Gates dbase{};
  State dstate{};
  if (course.exists) {
    dstate = {load_or_zero(sweep.dh, course.cell), load_or_zero(sweep.dc, course.cell)};
  }
  Product product(sweep.weights, memory.product);
#pragma unroll 1
  for (unsigned turn = 0; turn < turns.count; ++turn) {
    await_copy_groups<kStepsAhead<kHidden> - 1>();
    const Gates dgates =
        retreat(memory.gates.at(turn), memory.cells.at(turn).at[0], memory.dy.at(turn).at[0],
                course.takes(turn), sweep.is_gru, dstate);
    product.give(dgates);
    if (course.exists) store_pack(sweep.gates + kGates * course.at(turn), dgates);
    dbase = dbase + dgates;
    fetch(turn + kStepsAhead<kHidden>);
    dstate.h += product.take().at[0];
  }
  await_copy_groups<0>();
  if (!course.exists) return;
  store_pack(sweep.dbase + kGates * course.cell, dbase);
  if (sweep.dh0 == nullptr) return;
  sweep.dh0[course.cell] = dstate.h;
  sweep.dc0[course.cell] = dstate.c;
}

/// The pair of kernels for one padded size.
struct Instance {
  void (*forward)(ForwardSweep, Lengths, Turns);
  void (*backward)(BackwardSweep, Lengths, Turns);
  std::size_t forward_bytes, backward_bytes;
};

template <int kHidden = kLeastHidden>
Instance instance_for(std::int64_t hidden) {
  if constexpr (kHidden < kMostHidden) {
    if (hidden > kHidden) return instance_for<2 * kHidden>(hidden);
  }
  return {lstm_persistent_forward<kHidden>, lstm_persistent_backward<kHidden>,
          sizeof(ForwardMemory<kHidden>), sizeof(BackwardMemory<kHidden>)};
}

template <class AnySweep>
void enqueue_sweep(void (*kernel)(AnySweep, Lengths, Turns), std::size_t shared_bytes,
                   const AnySweep& sweep, const LstmLayer& layer, bool descend,
                   const Composite& composite) {
  composite.enqueue([&](const CudaStream& stream) {
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               static_cast<int>(shared_bytes)),
          stream.op, "cudaFuncSetAttribute");
    const Grid grid{
        .blocks = ceil_div(sweep.batch, kResidentRows),
        .block_threads = kResidentRows * static_cast<int>(persistent_hidden(sweep.hidden)),
        .shared_bytes = shared_bytes};
    const std::int64_t cells = sweep.batch * sweep.hidden;
    enqueue(kernel, grid, stream, sweep, Lengths(layer, stream),
            {.count = static_cast<unsigned>(sweep.steps),
             .descend = descend,
             .start = descend ? (sweep.steps - 1) * cells : 0,
             .stride = descend ? -cells : cells});
  });
}

}  // namespace

std::int64_t persistent_hidden(std::int64_t hidden) {
  return std::bit_ceil(static_cast<unsigned>(std::max<std::int64_t>(hidden, kLeastHidden)));
}

bool persistent_fits(const LstmLayer& layer, int device) {
  return layer.hidden() <= kMostHidden && layer.steps() <= kMostSteps &&
         instance_for(layer.hidden()).backward_bytes <= properties(device).shared_bytes_per_block;
}

void sweep_persistent(const ForwardSweep& sweep, const LstmLayer& layer, Composite& composite) {
  const Instance instance = instance_for(sweep.hidden);
  enqueue_sweep(instance.forward, instance.forward_bytes, sweep, layer, layer.reverse, composite);
}

void sweep_persistent(const BackwardSweep& sweep, const LstmLayer& layer, Composite& composite) {
  const Instance instance = instance_for(sweep.hidden);
  enqueue_sweep(instance.backward, instance.backward_bytes, sweep, layer, !layer.reverse,
                composite);
}

}  // namespace reprise::detail::cuda
