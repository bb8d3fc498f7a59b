// GEMM on the CPU: how a matrix product is arranged and divided among threads.
//
// Rows and columns are divided according to the thread count, which changes no bit. A long k with a
// small result, as in a weight gradient, is cut by its shape alone (split-K), and the parts are
// added in order.
#include "reprise/kernels/detail/gemm.h"

#include <utility>

#include "cpu/elementwise/block_copy.h"
#include "cpu/elementwise/chain_parts.h"
#include "cpu/gemm/gemm_block.h"
#include "cpu/gemm/words.h"
#include "cpu/runtime/support.h"
#include "reprise/kernels/detail/math.h"
#include "reprise/kernels/detail/precision_support.h"

namespace reprise::detail {
namespace {

using cpu::GemmMethod;
using cpu::Matrix;

constexpr std::int64_t kMaxDotColumns = 4;
constexpr std::int64_t kMinDotDepth = 32;
constexpr std::int64_t kMaxStreamedRows = 24;
constexpr std::int64_t kMinTaskWork = 1 << 16;  // Multiply-adds: about a microsecond.

struct Arrangement {
  std::int64_t batch, m, n, k;
  Matrix a, b;
  std::int64_t a_batch_stride, b_batch_stride;
  bool is_transposed = false;  ///< It computes c^T = b^T a^T.
  GemmMethod method = GemmMethod::packed;
  std::int64_t depth_parts = 1;
  bool in_pairs = false;

  bool has_bf16() const { return a.is_bf16 || b.is_bf16; }
  /// Eigen serves processors without a Highway target, in float32.
  bool is_for_eigen() const {
    return instruction_set() == InstructionSet::portable && !in_pairs && !has_bf16();
  }
  bool needs_second_pass() const { return is_transposed || depth_parts > 1; }
};

/// Vectors run along n, and b is the operand that gets packed. So it pays to have the longer side
/// on n if its operand allows that, and to keep a large operand from being packed for a few rows.
bool is_better_transposed(const Arrangement& p) {
  constexpr std::int64_t kFewColumns = 16;
  constexpr std::int64_t kFewRows = 64;
  if (p.b.column_stride != 1 && p.m <= kFewRows && p.n >= 4 * p.m) return p.k >= 2 * p.m;
  return p.a.column_stride != 1 && p.n < kFewColumns && p.m >= 2 * p.n && p.k >= kFewRows;
}

Matrix first_of(const In& matrices) {
  const bool is_bf16 = matrices.dtype == DType::bfloat16;
  return {is_bf16 ? static_cast<const float*>(matrices.address) : matrices.data(),
          matrices.strides[1], matrices.strides[2], is_bf16};
}

Arrangement arrange(const Gemm& kernel, const float* strips = nullptr) {
  Arrangement p{.batch = kernel.c.shape[0],
                .m = kernel.c.shape[1],
                .n = kernel.c.shape[2],
                .k = kernel.a.shape[2],
                .a = first_of(kernel.a),
                .b = first_of(kernel.b),
                .a_batch_stride = kernel.a.strides[0],
                .b_batch_stride = kernel.b.strides[0]};
  if (strips == nullptr && is_better_transposed(p)) {
    p.is_transposed = true;
    std::swap(p.m, p.n);
    std::swap(p.a_batch_stride, p.b_batch_stride);
    p.a = std::exchange(p.b, p.a.transposed()).transposed();
  }
  if (strips != nullptr) {
    p.method = GemmMethod::in_strips;
    p.b = {strips, cpu::kStripColumns, 1};
  } else if (p.n <= kMaxDotColumns && p.k >= kMinDotDepth && p.a.column_stride == 1 &&
             p.b.row_stride == 1 && !p.b.is_bf16) {
    p.method = GemmMethod::dots;
  } else if (p.m <= kMaxStreamedRows && p.n > 64 && p.b.column_stride == 1 && !p.has_bf16()) {
    p.method = GemmMethod::streamed;
  }
  // The others wait for memory, and would only be slower for converting.
  constexpr std::int64_t kLeastPairedDepth = 16;
  p.in_pairs = (p.method == GemmMethod::packed || p.method == GemmMethod::in_strips) &&
               p.k >= kLeastPairedDepth && rounds_to_bf16(kernel.precision);

  constexpr std::int64_t kSmallResult = 1 << 16;
  constexpr std::int64_t kMinPartDepth = 512;
  constexpr std::int64_t kMaxParts = 32;
  const std::int64_t results = p.batch * p.m * p.n;
  // Many dot products make enough tasks, and read memory fastest when their rows are whole.
  const bool has_many_rows = p.method == GemmMethod::dots && p.m >= 256;
  if (!has_many_rows && results <= kSmallResult && p.k >= 4 * std::max(p.m, p.n)) {
    p.depth_parts = cpu::power_of_two_below(
        std::min({p.k / kMinPartDepth, results * p.k / kMinTaskWork, kMaxParts}));
  }
  return p;
}

/// Whether b is better packed beforehand. Its sums then keep their order, which they would not if
/// they were dot products, streamed or cut into parts. A bfloat16 b is there to save memory.
bool gains_from_strips(const Gemm& kernel, const Arrangement& p) {
  constexpr std::int64_t kMostRows = 512;  // With more, packing takes under 2 % of the time.
  return p.method == GemmMethod::packed && p.depth_parts == 1 && p.batch == 1 &&
         kernel.c.shape[1] <= kMostRows && kernel.c.shape[2] >= cpu::kStripColumns / 2 &&
         !p.has_bf16() && !p.is_for_eigen();
}

/// The multiply-adds of a block, or as many as would take the time that reading its operands does.
std::int64_t work_of(const Arrangement& p, std::int64_t rows, std::int64_t columns) {
  const std::int64_t lanes = p.method == GemmMethod::dots ? 2 : 16;
  return rows * round_up(columns, lanes) * (p.k / p.depth_parts);
}

/// The rows and columns of one task.
std::pair<std::int64_t, std::int64_t> block_size(const Arrangement& p, std::int64_t threads) {
  constexpr std::int64_t kTasksPerThread = 4;  // Room to even out a thread that falls behind.
  constexpr std::int64_t kRowMultiple = 24;    // Whole tiles, of any shape.
  constexpr std::int64_t kColumnMultiple = 64;
  constexpr std::int64_t kAmortizedSide = 256;  // Each task packs its own b.
  const bool is_packed = p.method == GemmMethod::in_strips;
  const std::int64_t rows_for_b = is_packed ? 6 : 16;  // That take as long as fetching b does.
  std::int64_t rows = p.m;
  std::int64_t columns = p.n;
  for (std::int64_t tasks = p.batch * p.depth_parts; threads > 1; tasks *= 2) {
    const std::int64_t side = std::max(rows, columns);
    const std::int64_t work = work_of(p, rows, columns);
    if (tasks >= threads * kTasksPerThread || work < 2 * kMinTaskWork) break;
    if (tasks >= threads && side < 2 * kAmortizedSide) break;
    const std::int64_t fewer_columns = round_up(ceil_div(columns, 2), kColumnMultiple);
    const std::int64_t multiple = rows > 8 * kRowMultiple ? kRowMultiple : is_packed ? 6 : 8;
    const std::int64_t fewer_rows = std::min(rows, round_up(ceil_div(rows, 2), multiple));
    // Until each thread has a task, the larger half is what counts: 192 columns halve badly.
    const bool rows_halve_better = tasks < threads && (fewer_rows + rows_for_b) * columns <
                                                          (rows + rows_for_b) * fewer_columns;
    if (columns >= rows && columns > kColumnMultiple && !rows_halve_better) {
      columns = fewer_columns;
    } else {
      rows = fewer_rows;
    }
  }
  return {rows, columns};
}

/// Adds up the parts into c, transposes them if need be, and applies the bias and the activation.
void finish(const Gemm& kernel, const Arrangement& p, const float* parts, std::int64_t part_count) {
  const std::int64_t m = kernel.c.shape[1];
  const std::int64_t n = kernel.c.shape[2];
  const std::int64_t part_size = kernel.c.numel();
  const float* bias = kernel.bias.data();
  const auto finish_rows = [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t row = begin; row < end; ++row) {
      float* c = kernel.c.data() + row * n;
      std::fill_n(c, n, part_count > 0 ? -0.f : 0.f);  // -0 + x is x, even for x = -0.
      for (std::int64_t part = 0; part < part_count; ++part) {
        if (p.is_transposed) {
          const float* from = parts + part * part_size + row / m * m * n + row % m;
          for (std::int64_t j = 0; j < n; ++j) c[j] += from[j * m];
        } else {
          const float* from = parts + part * part_size + row * n;
          for (std::int64_t j = 0; j < n; ++j) c[j] += from[j];
        }
      }
      for (std::int64_t j = 0; bias != nullptr && j < n; ++j) c[j] += bias[j];
      if (kernel.activation != Activation::relu) continue;
      for (std::int64_t j = 0; j < n; ++j) c[j] = math::at_least(c[j], 0);
    }
  };
  kernels::parallel_for(p.batch * m, cpu::items_per_task(n * part_count), finish_rows);
}

/// Runs the chain of a FusedGemm on a part of c.
class ChainAfterGemm final : public cpu::GemmEpilogue {
 public:
  ChainAfterGemm(const FusedGemm& kernel, const void* state) : kernel_(kernel), state_(state) {}

  void apply(const float* first, std::int64_t rows, std::int64_t columns) const override {
    const Out& c = kernel_.gemm.c;
    cpu::run_part(
        kernel_.chain, state_,
        {.first = first - c.data(), .rows = rows, .columns = columns, .stride = c.shape[2]});
  }

 private:
  const FusedGemm& kernel_;
  const void* state_;
};

/// False if the epilogue is still to be done, since the blocks did not suit it.
bool multiply_all(const Gemm& kernel, const CpuStream& stream, const cpu::GemmEpilogue* epilogue) {
  if (kernel.c.numel() == 0) return true;
  const Arrangement p = arrange(kernel, stream.packed);
  if (p.k == 0) {
    finish(kernel, p, nullptr, 0);
    return false;
  }

  // Eigen's rounding depends on the size of its block, so its blocks must not follow the threads.
  constexpr int kThreadsForEigen = 4;
  const bool with_eigen = p.is_for_eigen();
  const auto size = block_size(p, with_eigen ? kThreadsForEigen : num_threads());
  const std::int64_t row_blocks = ceil_div(p.m, size.first);
  const std::int64_t column_blocks = ceil_div(p.n, size.second);
  const bool is_direct = !p.needs_second_pass();
  const bool is_divided = row_blocks * column_blocks * p.depth_parts > 1;
  float* results = is_direct ? kernel.c.data() : static_cast<float*>(stream.scratch);
  // An epilogue needs long runs of c, and all threads that it would have by itself.
  constexpr std::int64_t kShortestRun = 256;
  const std::int64_t run = column_blocks > 1 ? size.second : size.first * size.second;
  const bool has_all_threads = p.batch * row_blocks * column_blocks >= num_threads();
  if (!is_direct || with_eigen || run < kShortestRun || !has_all_threads) epilogue = nullptr;

  const std::int64_t column_floats =
      p.method == GemmMethod::in_strips ? cpu::words_of(p.k, p.in_pairs) : 1;
  const auto multiply_blocks = [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t item = begin; item < end; ++item) {
      // Divisions would take longer than a tiny matrix does.
      const std::int64_t j = is_divided ? item % column_blocks * size.second : 0;
      const std::int64_t i = is_divided ? item / column_blocks % row_blocks * size.first : 0;
      const std::int64_t result = is_divided ? item / (column_blocks * row_blocks) : item;
      const std::int64_t part = is_divided ? result / p.batch : 0;
      const std::int64_t k = is_divided ? p.k * part / p.depth_parts : 0;
      const std::int64_t matrix = result - part * p.batch;
      const cpu::GemmBlock block{
          .m = std::min(size.first, p.m - i),
          .n = std::min(size.second, p.n - j),
          .k = is_divided ? p.k * (part + 1) / p.depth_parts - k : p.k,
          .a = p.a.from(i, k).shifted(matrix * p.a_batch_stride),
          .b = p.b.from(k, j * column_floats).shifted(matrix * p.b_batch_stride),
          .c = results + (result * p.m + i) * p.n + j,
          .c_stride = p.n,
          .bias = is_direct && kernel.bias.defined() ? kernel.bias.data() + j : nullptr,
          .relu = is_direct && kernel.activation == Activation::relu,
          .method = p.method,
          .epilogue = epilogue,
          .in_pairs = p.in_pairs};
      with_eigen ? cpu::multiply_with_eigen(block) : cpu::multiply_with_highway(block);
    }
  };
  const std::int64_t block_work = work_of(p, size.first, size.second);
  kernels::parallel_for(p.depth_parts * p.batch * row_blocks * column_blocks,
                        kMinTaskWork / block_work, multiply_blocks);
  if (!is_direct) finish(kernel, p, results, p.depth_parts);
  return epilogue != nullptr;
}

}  // namespace

Prepared prepare(const Gemm& kernel, CpuStream&) {
  const Arrangement p = arrange(kernel);
  const std::int64_t bytes = p.needs_second_pass() ? p.depth_parts * kernel.c.bytes() : 0;
  const std::int64_t in_strips =
      cpu::words_of(p.k, p.in_pairs) * round_up(kernel.c.shape[2], cpu::kStripColumns);
  return {.scratch_bytes = static_cast<std::size_t>(bytes),
          .variant = p.is_for_eigen() ? "eigen"
                     : p.in_pairs     ? "gemm_bf16"
                                      : "",
          .packing = {.floats = gains_from_strips(kernel, p) ? in_strips : 0, .form = p.in_pairs}};
}

void pack(const Gemm& kernel, float* to) {
  const In& b = kernel.b;
  const std::int64_t depth = b.shape[1];
  const bool in_pairs = arrange(kernel).in_pairs;
  const std::int64_t words = cpu::words_of(depth, in_pairs);
  parallel_tasks(ceil_div(b.shape[2], cpu::kStripColumns), [&](std::int64_t index) {
    const std::int64_t first = index * cpu::kStripColumns;
    const std::int64_t columns = std::min(cpu::kStripColumns, b.shape[2] - first);
    float* strip = to + first * words;
    if (columns < cpu::kStripColumns) std::fill_n(strip, words * cpu::kStripColumns, 0.f);
    if (in_pairs) {
      return cpu::convert_panel(first_of(b).from(0, first), depth, columns, true, strip,
                                cpu::kStripColumns);
    }
    cpu::copy_block({reinterpret_cast<std::byte*>(strip), cpu::kStripColumns, 1},
                    {static_cast<std::byte*>(b.address) + first * b.strides[2] * sizeof(float),
                     b.strides[1], b.strides[2]},
                    depth, columns, sizeof(float));
  });
}

void run(const Gemm& kernel, CpuStream& stream) { multiply_all(kernel, stream, nullptr); }

Prepared prepare(const FusedGemm& kernel, CpuStream& stream) {
  Prepared prepared = prepare(kernel.gemm, stream);
  prepared.state = prepare(kernel.chain, stream).state;
  return prepared;
}

void run(const FusedGemm& kernel, CpuStream& stream) {
  const ChainAfterGemm epilogue(kernel, stream.state);
  if (!multiply_all(kernel.gemm, stream, &epilogue)) run(kernel.chain, stream);
}

}  // namespace reprise::detail
