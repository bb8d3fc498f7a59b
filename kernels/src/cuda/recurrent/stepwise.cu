// The LSTM's sweep with a launch for each step: the recurrent product, with the cells as its
// epilogue.
//
// It has the panels and the arithmetic of the dense product. But one step's product is small, and
// backward it is also deep, so a warp for each patch would leave most of the GPU idle. A block
// therefore cuts the depth into slices, and a warp multiplies one slice of one patch. The slices
// are added in shared memory, which also deals the cells out to all threads in the order of global
// memory. What a cell needs besides is loaded before the product, so that it arrives meanwhile.
#include "cuda/gemm/gemm_bf16.cuh"
#include "cuda/gemm/gemm_fp32.cuh"
#include "cuda/recurrent/cell.cuh"
#include "cuda/runtime/views.h"

namespace reprise::detail::cuda {
namespace {

constexpr int kWarps = 4;
constexpr int kThreads = kWarps * kWarp;
/// Every slice has a panel in flight, so two stages hide as much as a longer ring would.
constexpr int kStages = 2;
/// Between the rows of a slice's sums. The padding spreads a patch's stores over the banks.
constexpr int kSumsStride = kPatch + kQuad;

/// A tile is one patch wide.
template <int kDepthSlices>
struct SlicedTile {
  static constexpr int kSlices = kDepthSlices;
  static constexpr int kRows = kWarps / kSlices * kPatch;
  using PanelA = Panel<kRows, true>;
  using PanelB = Panel<kPatch, true>;
  static constexpr int kSliceFloats = PanelA::kFloats + PanelB::kFloats;
  static constexpr std::size_t kSharedBytes = sizeof(float) * kStages * kSlices * kSliceFloats;
};

/// a times the transpose of b. Both have lines of `depth` floats, which may be none.
struct StepProduct {
  Matrices a, b;
  std::int64_t depth;
  Divider tiles_across;
};

/// Leaves the tile's sums in `shared`, as [slices, rows, kSumsStride].
template <class Arithmetic, class Tile>
__device__ void multiply_slices(float* shared, const StepProduct& product, std::int64_t tile_row,
                                std::int64_t tile_column) {
  using PanelA = typename Tile::PanelA;
  using PanelB = typename Tile::PanelB;
  const auto buffer = [shared](int stage, int slice) {
    return shared + (stage * Tile::kSlices + slice) * Tile::kSliceFloats;
  };
  const int lane = static_cast<int>(threadIdx.x % kWarp);
  const int warp_number = static_cast<int>(threadIdx.x / kWarp);
  const int own_slice = warp_number % Tile::kSlices;
  const WarpPlace warp{.g = lane / 4, .t = lane % 4, .row = warp_number / Tile::kSlices * kPatch};

  // A turn fills one stage, and multiplies what the turn before put in the other.
  constexpr int kTurnDepth = Tile::kSlices * kDepth;
  PatchSums sums[1] = {};
  int stage = 0;
#pragma unroll 1
  for (std::int64_t turn = 0; turn < product.depth + kTurnDepth; turn += kTurnDepth) {
    await_copy_groups<0>();
    __syncthreads();
#pragma unroll 1
    for (int slice = 0; slice < Tile::kSlices; ++slice) {
      const std::int64_t depth = turn + std::int64_t{slice} * kDepth;
      if (depth >= product.depth) break;
      PanelA(buffer(stage, slice))
          .template start_fill<kThreads>(product.a, product.a.data, tile_row, depth, product.depth);
      PanelB(buffer(stage, slice) + PanelA::kFloats)
          .template start_fill<kThreads>(product.b, product.b.data, tile_column, depth,
                                         product.depth);
    }
    close_copy_group();
    stage ^= 1;
    if (turn > 0 && turn - kTurnDepth + std::int64_t{own_slice} * kDepth < product.depth) {
      float* own = buffer(stage, own_slice);
      Arithmetic::multiply(sums, PanelA(own), PanelB(own + PanelA::kFloats), warp);
    }
  }

  __syncthreads();
#pragma unroll
  for (int i = 0; i < 2 * kQuad; ++i) {
    const int line = own_slice * Tile::kRows + warp.first_row(0) + i / 2;
    store_shared(shared + (line * kSumsStride + warp.first_column(i % 2)),
                 sums[0].at[i / 2][i % 2]);
  }
  __syncthreads();
}

/// A `Step` gives its `Tile`, the kColumns of the product that belong to a cell, `load` for what
/// the cell needs besides, and `finish`.
template <class Arithmetic, class Step>
__global__ void __launch_bounds__(kThreads) lstm_step(StepProduct product, Step step) {
  using Tile = typename Step::Tile;
  constexpr int kCellsAcross = kPatch / Step::kColumns;
  constexpr int kRowsAtOnce = kThreads / kCellsAcross;
  constexpr int kCells = Tile::kRows / kRowsAtOnce;
  extern __shared__ Quad<> ring[];

  std::int64_t tile_row = blockIdx.x;
  const std::int64_t tile_column = product.tiles_across.peel(tile_row) * kPatch;
  tile_row *= Tile::kRows;
  const int first_line = static_cast<int>(threadIdx.x / kCellsAcross);
  const int column = static_cast<int>(threadIdx.x % kCellsAcross) * Step::kColumns;
  const std::int64_t unit = (tile_column + column) / Step::kColumns;
  const auto row_of = [&](int i) { return tile_row + (first_line + i * kRowsAtOnce); };
  const auto exists = [&](int i) {
    return row_of(i) < step.sweep.batch && unit < step.sweep.hidden;
  };

  typename Step::Cell cells[kCells] = {};
#pragma unroll
  for (int i = 0; i < kCells; ++i) {
    if (exists(i)) cells[i] = step.load(row_of(i), row_of(i) * step.sweep.hidden + unit);
  }
  multiply_slices<Arithmetic, Tile>(ring->at, product, tile_row, tile_column);
#pragma unroll
  for (int i = 0; i < kCells; ++i) {
    Pack<float, Step::kColumns> sum{};
#pragma unroll
    for (int slice = 0; slice < Tile::kSlices; ++slice) {
      const int line = slice * Tile::kRows + first_line + i * kRowsAtOnce;
      const auto part = load_pack<Step::kColumns>(ring->at + (line * kSumsStride + column));
#pragma unroll
      for (int j = 0; j < Step::kColumns; ++j) sum.at[j] += part.at[j];
    }
    if (exists(i)) step.finish(cells[i], sum, row_of(i) * step.sweep.hidden + unit);
  }
}

/// The sweep's sequences start at this step, and its first and last states are this step's.
struct ForwardStep {
  using Tile = SlicedTile<2>;
  static constexpr int kColumns = kGates;

  struct Cell {
    Gates of_inputs, base;
    float c;
    bool taken;
  };

  __device__ Cell load(std::int64_t row, std::int64_t cell) const {
    return {load_pack<kGates>(sweep.gates + kGates * cell),
            load_pack<kGates>(sweep.base + kGates * cell), load_or_zero(sweep.c0, cell),
            time < lengths.of(row)};
  }

  __device__ void finish(const Cell& loaded, const Gates& product, std::int64_t cell) const {
    const Gates gates = activated(loaded.of_inputs + loaded.base + product, sweep.is_gru);
    const State state = loaded.taken ? advance(gates, loaded.c, sweep.is_gru)
                                     : State{load_or_zero(sweep.h0, cell), loaded.c};
    sweep.y[cell] = loaded.taken ? state.h : 0;
    sweep.h[cell] = state.h;
    sweep.c[cell] = state.c;
    if (sweep.cells == nullptr) return;
    store_pack(sweep.gates + kGates * cell, gates);
    sweep.cells[cell] = loaded.c;
  }

  ForwardSweep sweep;
  Lengths lengths;
  std::int64_t time;
};

/// The sweep's sequences and states are this step's, as in `ForwardStep`. Without `gates` it is the
/// launch after the last, which only completes dh0.
struct BackwardStep {
  using Tile = SlicedTile<4>;
  static constexpr int kColumns = 1;

  struct Cell {
    Gates gates, dbase;
    State dstate;
    float c_before, dy;
    bool taken;
  };

  __device__ Cell load(std::int64_t row, std::int64_t cell) const {
    const State dstate{load_or_zero(sweep.dh, cell), load_or_zero(sweep.dc, cell)};
    if (sweep.gates == nullptr) return {.dstate = dstate};
    return {load_pack<kGates>(sweep.gates + kGates * cell),
            is_first ? Gates{} : load_pack<kGates>(sweep.dbase + kGates * cell),
            dstate,
            sweep.cells[cell],
            load_or_zero(sweep.dy, cell),
            time < lengths.of(row)};
  }

  __device__ void finish(const Cell& loaded, Pack<float, 1> product, std::int64_t cell) const {
    State dstate{loaded.dstate.h + product.at[0], loaded.dstate.c};
    if (sweep.gates != nullptr) {
      const Gates dgates =
          retreat(loaded.gates, loaded.c_before, loaded.dy, loaded.taken, sweep.is_gru, dstate);
      store_pack(sweep.gates + kGates * cell, dgates);
      store_pack(sweep.dbase + kGates * cell, loaded.dbase + dgates);
    }
    sweep.dh0[cell] = dstate.h;
    sweep.dc0[cell] = dstate.c;
  }

  BackwardSweep sweep;
  Lengths lengths;
  std::int64_t time;
  bool is_first;
};

/// Launches the steps of one sweep.
template <class Step>
class Stepper {
 public:
  Stepper(const Sweep& sweep, const LstmLayer& layer, const CudaStream& stream)
      : stream_(stream),
        kernel_(layer.precision == Precision::fp32 || !has_tensor_cores(stream.device)
                    ? lstm_step<Fp32, Step>
                : layer.precision == Precision::tf32 ? lstm_step<Tf32, Step>
                                                     : lstm_step<Bf16, Step>),
        depth_(sweep.hidden * kGates / Step::kColumns),
        weights_(lines(sweep.weights, sweep.hidden * Step::kColumns)),
        tiles_across_(ceil_div(weights_.extent, kPatch)) {
    check(cudaFuncSetAttribute(kernel_, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               Tile::kSharedBytes),
          stream.op, "cudaFuncSetAttribute");
  }

  /// `operand` has a line for each row. Left out, it is zero.
  void take(const Step& step, const float* operand) const {
    const Grid grid{.blocks = tiles_across_.divisor() * ceil_div(step.sweep.batch, Tile::kRows),
                    .block_threads = kThreads,
                    .shared_bytes = Tile::kSharedBytes};
    enqueue(kernel_, grid, stream_,
            {lines(operand, step.sweep.batch), weights_, operand != nullptr ? depth_ : 0,
             tiles_across_},
            step);
  }

 private:
  using Tile = typename Step::Tile;

  Matrices lines(const float* data, std::int64_t count) const {
    return {data, count, depth_, 0, is_aligned(data) && depth_ % kQuad == 0};
  }

  const CudaStream& stream_;
  void (*kernel_)(StepProduct, Step);
  std::int64_t depth_;
  Matrices weights_;
  Divider tiles_across_;
};

/// The part of an optional sequence that starts at `time`.
template <class T>
T* from_time(T* sequence, std::int64_t time, const Sweep& sweep, int floats_per_cell = 1) {
  return sequence != nullptr ? sequence + time * sweep.batch * sweep.hidden * floats_per_cell
                             : nullptr;
}

}  // namespace

void sweep_stepwise(const ForwardSweep& sweep, const LstmLayer& layer, Composite& composite) {
  // Every block reads all of a row's h, so the steps write it to two places in turn.
  float* const other_h = floats_of(composite.temporary({sweep.batch, sweep.hidden}));
  composite.enqueue([&](const CudaStream& stream) {
    const Stepper<ForwardStep> stepper(sweep, layer, stream);
    ForwardStep step{sweep, Lengths(layer, stream)};
    for (std::int64_t left = sweep.steps; left > 0; --left) {
      step.time = layer.reverse ? left - 1 : sweep.steps - left;
      step.sweep.gates = from_time(sweep.gates, step.time, sweep, kGates);
      step.sweep.cells = from_time(sweep.cells, step.time, sweep);
      step.sweep.y = from_time(sweep.y, step.time, sweep);
      step.sweep.h = left % 2 == 1 ? sweep.h : other_h;
      stepper.take(step, step.sweep.h0);
      step.sweep.h0 = step.sweep.h;
      step.sweep.c0 = step.sweep.c;
    }
  });
}

void sweep_stepwise(const BackwardSweep& sweep, const LstmLayer& layer, Composite& composite) {
  float* const dh = floats_of(composite.temporary({sweep.batch, sweep.hidden}));
  float* const dc = floats_of(composite.temporary({sweep.batch, sweep.hidden}));
  composite.enqueue([&](const CudaStream& stream) {
    const Stepper<BackwardStep> stepper(sweep, layer, stream);
    BackwardStep step{sweep, Lengths(layer, stream)};
    step.sweep.dh0 = dh;
    step.sweep.dc0 = dc;
    const float* dgates = nullptr;
    for (std::int64_t done = 0; done < sweep.steps; ++done) {
      step.time = layer.reverse ? done : sweep.steps - 1 - done;
      step.is_first = done == 0;
      step.sweep.gates = from_time(sweep.gates, step.time, sweep, kGates);
      step.sweep.cells = from_time(sweep.cells, step.time, sweep);
      step.sweep.dy = from_time(sweep.dy, step.time, sweep);
      stepper.take(step, dgates);
      dgates = step.sweep.gates;
      step.sweep.dh = dh;
      step.sweep.dc = dc;
    }
    if (sweep.dh0 == nullptr) return;
    step.sweep.gates = nullptr;
    step.sweep.dh0 = sweep.dh0;
    step.sweep.dc0 = sweep.dc0;
    stepper.take(step, dgates);
  });
}

}  // namespace reprise::detail::cuda
