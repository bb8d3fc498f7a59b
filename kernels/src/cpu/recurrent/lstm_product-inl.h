// The LSTM's GEMM: a group's few rows times a matrix in strips. Compiled once for each target.
#if defined(REPRISE_LSTM_PRODUCT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef REPRISE_LSTM_PRODUCT_INL_H
#undef REPRISE_LSTM_PRODUCT_INL_H
#else
#define REPRISE_LSTM_PRODUCT_INL_H
#endif

#include "cpu/gemm/gemm_tile-inl.h"
#include "cpu/recurrent/lstm_layout.h"

HWY_BEFORE_NAMESPACE();
namespace reprise::detail::HWY_NAMESPACE {

/// Memory that will be wanted soon. A product fetches it little by little, behind its arithmetic.
struct Upcoming {
  const float* next = nullptr;
  std::int64_t floats = 0;

  /// The next `count` floats, or null once all have been taken.
  const float* take(std::int64_t count) {
    if (floats <= 0) return nullptr;
    floats -= count;
    next += count;
    return next - count;
  }
};

/// What is saved of a group at a step, if there is a reserve and such a step.
HWY_INLINE Upcoming saved_at(const float* reserve, const cpu::lstm::Layout& layout,
                             const cpu::lstm::Group& group, std::int64_t step) {
  if (reserve == nullptr || step < 0 || step >= layout.layer.steps()) return {};
  return {reserve + layout.first_saved(group, step) * layout.saved_floats(),
          group.rows * layout.strips * layout.saved_floats()};
}

inline constexpr hn::Rebind<hwy::float16_t, Floats> kFloat16s;

HWY_INLINE void narrow(const cpu::lstm::Saved& from, cpu::lstm::NarrowSaved& to) {
  const auto* gates = reinterpret_cast<const float*>(&from);
  for (std::int64_t j = 0; j < std::ssize(to.gates); j += kLanes) {
    hn::StoreU(hn::DemoteTo(kFloat16s, hn::LoadU(kFloats, gates + j)), kFloat16s,
               reinterpret_cast<hwy::float16_t*>(to.gates + j));
  }
  std::ranges::copy(from.previous_c, to.previous_c);
}

HWY_INLINE void widen(const cpu::lstm::NarrowSaved& from, cpu::lstm::Saved& to) {
  auto* gates = reinterpret_cast<float*>(&to);
  for (std::int64_t j = 0; j < std::ssize(from.gates); j += kLanes) {
    const auto halves =
        hn::LoadU(kFloat16s, reinterpret_cast<const hwy::float16_t*>(from.gates + j));
    hn::StoreU(hn::PromoteTo(kFloats, halves), kFloats, gates + j);
  }
  std::ranges::copy(from.previous_c, to.previous_c);
}

/// c[rows, columns] = a[rows, depth] b[depth, columns] + addend?
struct StripProduct {
  std::int64_t rows, columns, depth;
  cpu::Matrix a;
  cpu::lstm::Strips b;
  float* c;             ///< Null if the epilogue alone needs the results.
  std::int64_t stride;  ///< Of c and of the addend.
  const float* addend = nullptr;
  bool in_pairs = false;  ///< Of a and b. The depth counts words.
};

template <bool kFetchesAhead>
HWY_INLINE void multiply_few_rows(const Tile& tile) {
  if (tile.rows > 4) return multiply_any_width<kWideRows, kWideVectors, kFetchesAhead>(tile);
  if (tile.rows > 2) return multiply_any_width<4, kWideVectors, kFetchesAhead>(tile);
  multiply_any_width<2, kWideVectors, kFetchesAhead>(tile);
}

/// Calls `epilogue(strip, row, results)` for each row of each strip as soon as it is complete.
template <class Epilogue>
HWY_INLINE void multiply(const StripProduct& product, Upcoming upcoming, const Epilogue& epilogue) {
  using cpu::lstm::kStripWidth;
  constexpr std::int64_t kTileWidth = kWideVectors * kLanes;
  // Weights larger than this are pushed out of L2 between one step and the next.
  constexpr std::int64_t kResidentFloats = 96 << 10;
  const bool fetches_weights =
      product.b.row_stride == kStripWidth && product.depth * product.columns > kResidentFloats;
  const std::int64_t strips = ceil_div(product.columns, kStripWidth);
  HWY_ALIGN float unstored[kWideRows * kStripWidth];
  Tile tile{.depth = product.depth,
            .b_stride = product.b.row_stride,
            .c_stride = product.c != nullptr ? product.stride : kStripWidth,
            .addend_stride = product.stride,
            .words = words_for(product.in_pairs)};

  for (std::int64_t strip = 0; strip < strips; ++strip) {
    const std::int64_t columns = std::min(kStripWidth, product.columns - strip * kStripWidth);
    Upcoming weights{product.b.data + (strip + 1) % strips * product.b.strip_stride,
                     fetches_weights ? product.depth * kStripWidth : 0};
    for (std::int64_t row = 0; row < product.rows; row += tile.rows) {
      // Eight rows go as four and four, since a tile of two is slow.
      const std::int64_t left = product.rows - row;
      tile.rows = left == kWideRows + 2 ? 4 : std::min<std::int64_t>(left, kWideRows);
      tile.a = product.a.from(row, 0);
      const std::int64_t place = row * product.stride + strip * kStripWidth;
      float* results = product.c != nullptr ? product.c + place : unstored;
      for (std::int64_t j = 0; j < columns; j += kTileWidth) {
        tile.columns = std::min(kTileWidth, columns - j);
        tile.b = product.b.data + strip * product.b.strip_stride + j;
        tile.c = results + j;
        tile.addend = product.addend != nullptr ? product.addend + place + j : nullptr;
        tile.ahead = weights.take(tile.depth * kFloatsAhead);
        if (tile.ahead == nullptr) tile.ahead = upcoming.take(tile.depth * kFloatsAhead);
        tile.ahead != nullptr ? multiply_few_rows<true>(tile) : multiply_few_rows<false>(tile);
      }
      for (std::int64_t i = 0; i < tile.rows; ++i) {
        epilogue(strip, row + i, results + i * tile.c_stride);
      }
    }
  }
}

HWY_NOINLINE inline void multiply(const StripProduct& product, Upcoming upcoming = {}) {
  multiply(product, upcoming, [](std::int64_t, std::int64_t, const float*) {});
}

}  // namespace reprise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
