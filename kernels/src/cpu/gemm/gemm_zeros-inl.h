// A product whose a is mostly zeros, as after ReLU and dropout. Compiled once for each target.
//
// The nonzero entries of some rows of a are listed. A strip of one row of c then stays in registers
// while each entry adds its row of the packed b. That loads a vector for every multiplication, and
// so runs at about half the rate of a tile. The terms come in a tile's order, so that the choice
// between the two changes no result.
#if defined(REPRISE_GEMM_ZEROS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef REPRISE_GEMM_ZEROS_INL_H
#undef REPRISE_GEMM_ZEROS_INL_H
#else
#define REPRISE_GEMM_ZEROS_INL_H
#endif

#include <array>
#include <bit>
#include <cstring>

#include "cpu/gemm/gemm_packing-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reprise::detail::HWY_NAMESPACE {

/// For each byte, the positions of its set bits, one in each byte from the lowest on.
inline constexpr auto kSetBits = [] {
  std::array<std::uint64_t, 256> table{};
  for (unsigned byte = 0; byte < table.size(); ++byte) {
    for (int bit = 7; bit >= 0; --bit) {
      if ((byte >> bit & 1) != 0) table[byte] = table[byte] << 8 | bit;
    }
  }
  return table;
}();

/// The entries that are not zero, in up to kPackedRows rows of a.
class Nonzeros {
  static_assert(kPackedDepth <= 256 && std::endian::native == std::endian::little);
  static constexpr std::int64_t kMostPercent = 30;
  static constexpr int kVectors = 8;
  static constexpr std::int64_t kTransposedStride = kPackedDepth + kLineFloats;
  static constexpr std::int64_t kTransposedFloats = kPackedRows * kTransposedStride;

 public:
  static constexpr std::int64_t kStripWidth = kVectors * kLanes;
  static constexpr std::int64_t kBufferFloats = kTransposedFloats + kTransposedFloats / 4;

  explicit Nonzeros(float* buffer)
      : transposed_(buffer),
        columns_(reinterpret_cast<std::uint8_t*>(buffer + kTransposedFloats)) {}

  /// False if there are too many for this to pay. For a dense a, that is known almost at once.
  bool list(Matrix a, std::int64_t rows, std::int64_t depth) {
    if (a.column_stride == 1) {
      if (!looks_sparse(a, rows, depth)) return false;
      a_ = a;
    } else {
      if (!looks_sparse(a.transposed(), depth, rows)) return false;
      transpose_matrix(a.data, a.column_stride, transposed_, kTransposedStride, depth, rows);
      a_ = {transposed_, kTransposedStride, 1};
    }
    starts_[0] = 0;
    for (std::int64_t row = 0; row < rows; ++row) {
      starts_[row + 1] =
          starts_[row] + list_row(a_.from(row, 0).data, depth, columns_ + starts_[row]);
    }
    return is_few(starts_[rows], rows * depth);
  }

  /// Computes a tile of one row by kStripWidth, from panels of b that are `panel` floats apart.
  HWY_NOINLINE void multiply(std::int64_t row, const Tile& tile, std::int64_t panel) const {
    Vector sums[1][kVectors];
    const float* b[kVectors];
    REPRISE_UNROLL
    for (int j = 0; j < kVectors; ++j) {
      sums[0][j] = hn::Zero(kFloats);
      b[j] = tile.b + j / kWideVectors * panel + j % kWideVectors * kLanes;
      if (j * kLanes % kLineFloats == 0) __builtin_prefetch(tile.c + j * kLanes, 1);
    }
    const float* a = a_.from(row, 0).data;
    for (std::int64_t entry = starts_[row], end = starts_[row + 1]; entry < end; ++entry) {
      const std::int64_t k = columns_[entry];
      const Vector factor = splat(a[k]);
      const std::int64_t place = k * kWideVectors * kLanes;
      REPRISE_UNROLL
      for (int j = 0; j < kVectors; ++j) {
        sums[0][j] = hn::MulAdd(factor, hn::Load(kFloats, b[j] + place), sums[0][j]);
      }
    }
    finish_tile<true>(tile, sums);
  }

 private:
  static bool is_few(std::int64_t count, std::int64_t among) {
    return 100 * count <= kMostPercent * among;
  }

  /// Judges by the first and the last row of a row-major matrix.
  static bool looks_sparse(Matrix x, std::int64_t rows, std::int64_t columns) {
    std::int64_t count = 0;
    for (const float* row : {x.data, x.from(rows - 1, 0).data}) {
      for (std::int64_t j = 0; j < columns; ++j) count += row[j] != 0 ? 1 : 0;
    }
    return is_few(count, 2 * columns);
  }

  /// Returns how many it listed, NaN among them. It may write eight bytes past those.
  static std::int64_t list_row(const float* row, std::int64_t depth, std::uint8_t* columns) {
    constexpr hn::CappedTag<float, 8> kPart;
    constexpr std::int64_t kPartLanes = hn::MaxLanes(kPart);
    constexpr std::uint64_t kEachByte = 0x0101010101010101;
    std::int64_t count = 0;
    std::int64_t k = 0;
    for (; k + kPartLanes <= depth; k += kPartLanes) {
      std::uint8_t bits[8];
      hn::StoreMaskBits(kPart, hn::Not(hn::Eq(hn::LoadU(kPart, row + k), hn::Zero(kPart))), bits);
      const std::uint64_t found = kSetBits[bits[0]] + static_cast<std::uint64_t>(k) * kEachByte;
      std::memcpy(columns + count, &found, sizeof(found));
      count += std::popcount(bits[0]);
    }
    for (; k < depth; ++k) {
      if (row[k] != 0) columns[count++] = static_cast<std::uint8_t>(k);
    }
    return count;
  }

  float* transposed_;
  std::uint8_t* columns_;
  Matrix a_{};  ///< Row-major.
  std::int64_t starts_[kPackedRows + 1];
};

}  // namespace reprise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
