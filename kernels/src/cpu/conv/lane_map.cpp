// Packs tiles of images into SIMD vectors for convolution, and unpacks them. See lane_map.h.
#include "cpu/conv/lane_map.h"

#include "cpu/runtime/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/conv/lane_map.cpp"
#include <hwy/foreach_target.h>

#include "cpu/runtime/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reprise::detail::HWY_NAMESPACE {

using Piece = cpu::LaneMap::Piece;
using Table = cpu::LaneMap::Table;

// Channels that share the decoding of a piece. Planes are often a multiple of 4 KB apart, so more
// of them would evict each other from L1.
constexpr int kChannelsAtOnce = 4;
// Up to this many packed floats, the rows of a channel are too short for the hardware prefetcher.
constexpr std::int64_t kShortChannel = 1536;

std::int64_t lanes() { return kLanes; }
int registers() { return kRegisters; }

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
HWY_INLINE hn::Mask<Floats> mask_of(Piece piece) { return {piece.mask}; }

HWY_INLINE Vector load_piece(Piece piece, const float* plane) {
  return hn::MaskedLoad(mask_of(piece), kFloats, plane + piece.offset);
}

HWY_INLINE void store_piece(Vector value, Piece piece, float* plane) {
  hn::BlendedStore(value, mask_of(piece), kFloats, plane + piece.offset);
}
#else
HWY_INLINE Vector load_piece(Piece piece, const float* plane) {
  if (piece.end - piece.begin == kLanes) return hn::LoadU(kFloats, plane + piece.offset);
  if (piece.end == 0) return hn::Zero(kFloats);
  if constexpr (kHasMaskedMemory) {
    const auto mask = hn::AndNot(hn::FirstN(kFloats, piece.begin), hn::FirstN(kFloats, piece.end));
    return hn::MaskedLoad(mask, kFloats, plane + piece.offset);
  }
  HWY_ALIGN float values[kLanes] = {};
  const int end = piece.end;
  for (int i = piece.begin; i < end; ++i) values[i] = plane[piece.offset + i];
  return hn::Load(kFloats, values);
}

// AVX2 has masked stores too, but AMD's take longer than this.
HWY_INLINE void store_piece(Vector value, Piece piece, float* plane) {
  if (piece.mask == (1U << kLanes) - 1) return hn::StoreU(value, kFloats, plane + piece.offset);
  if (piece.end == 0) return;
  HWY_ALIGN float values[kLanes];
  hn::Store(value, kFloats, values);
  REPRISE_UNROLL
  for (int i = 0; i < kLanes; ++i) {
    if ((piece.mask >> i & 1) != 0) plane[piece.offset + i] = values[i];
  }
}
#endif

/// Moves the floats of a shuffled piece to their lanes, or back.
template <bool kToLanes>
class Shuffler {
 public:
  HWY_INLINE Shuffler(const Table& table, cpu::LaneMap::Shuffle shuffle) : shuffle_(shuffle) {
    const std::int32_t* sources =
        kToLanes ? table.floats.data() + Table::kMostLanes - shuffle.begin : table.lanes.data();
    const int shift = (kToLanes ? 0 : shuffle.begin) - shuffle.phase;
    sources_ = hn::And(hn::Add(hn::LoadU(kWords, sources + shuffle.phase), hn::Set(kWords, shift)),
                       hn::Set(kWords, kLanes - 1));
  }

  HWY_INLINE Vector operator()(Vector values) const {
    return hn::TableLookupLanes(values, hn::IndicesFromVec(kFloats, sources_));
  }
  HWY_INLINE hn::Mask<Floats> lanes() const {
    return hn::AndNot(hn::FirstN(kFloats, shuffle_.begin), hn::FirstN(kFloats, shuffle_.end));
  }

 private:
  static constexpr hn::RebindToSigned<Floats> kWords{};
  hn::Vec<hn::RebindToSigned<Floats>> sources_;
  cpu::LaneMap::Shuffle shuffle_;
};

template <int kChannels>
void gather_shuffled(const Table& table, const float* image, float* packed) {
  const std::int64_t plane = table.plane;
  const std::int64_t size = table.vectors * kLanes;
  for (std::int64_t at = 0, p = 0; at < size; at += kLanes) {
    Vector values[kChannels];
    REPRISE_UNROLL
    for (Vector& value : values) value = hn::Zero(kFloats);
    for (const std::int64_t end = p + table.width; p < end; ++p) {
      const Piece piece = table.pieces[p];
      if (piece.end == 0) continue;
      const Shuffler<true> shuffle(table, table.shuffles[p]);
      const auto lanes = shuffle.lanes();
      REPRISE_UNROLL
      for (int c = 0; c < kChannels; ++c) {
        values[c] = hn::IfThenElse(lanes, shuffle(load_piece(piece, image + c * plane)), values[c]);
      }
    }
    REPRISE_UNROLL
    for (int c = 0; c < kChannels; ++c) hn::Store(values[c], kFloats, packed + c * size + at);
  }
}

/// Asks for a piece of the channels that come next.
template <int kChannels, int kForWriting>
HWY_INLINE void fetch_ahead(Piece piece, const float* image, std::int64_t plane) {
  REPRISE_UNROLL
  for (int c = 0; c < kChannels; ++c) {
    __builtin_prefetch(image + (kChannels + c) * plane + piece.offset + piece.end - 1, kForWriting);
  }
}

template <int kChannels>
void gather_channels(const Table& table, const float* image, float* packed) {
  if (!table.shuffles.empty()) return gather_shuffled<kChannels>(table, image, packed);
  const std::int64_t plane = table.plane;
  const std::int64_t width = table.width;
  const std::int64_t size = table.vectors * kLanes;
  const bool fetches_ahead = kChannels == kChannelsAtOnce && size <= kShortChannel;
  const Piece* piece = table.pieces.data();
  for (std::int64_t at = 0; at < size; at += kLanes, piece += width) {
    Vector values[kChannels];
    if (fetches_ahead) fetch_ahead<kChannels, 0>(piece[0], image, plane);
    REPRISE_UNROLL
    for (int c = 0; c < kChannels; ++c) values[c] = load_piece(piece[0], image + c * plane);
    for (std::int64_t p = 1; p < width; ++p) {
      if (piece[p].end == 0) continue;
      if (fetches_ahead) fetch_ahead<kChannels, 0>(piece[p], image, plane);
      REPRISE_UNROLL
      for (int c = 0; c < kChannels; ++c) {
        values[c] = hn::Or(values[c], load_piece(piece[p], image + c * plane));
      }
    }
    REPRISE_UNROLL
    for (int c = 0; c < kChannels; ++c) hn::Store(values[c], kFloats, packed + c * size + at);
  }
}

template <int kChannels, bool kAdds>
void scatter_channels(const Table& table, const float* packed, float* image, const float* bias,
                      bool with_relu) {
  const std::int64_t plane = table.plane;
  const std::int64_t width = table.width;
  const std::int64_t size = table.vectors * kLanes;
  const bool fetches_ahead = kChannels == kChannelsAtOnce && size <= kShortChannel;
  const Piece* pieces = table.pieces.data();
  const auto* shuffles = table.shuffles.empty() ? nullptr : table.shuffles.data();
  Vector biases[kChannels];
  REPRISE_UNROLL
  for (int c = 0; c < kChannels; ++c) biases[c] = hn::Set(kFloats, bias != nullptr ? bias[c] : 0);
  for (std::int64_t at = 0; at < size; at += kLanes, pieces += width) {
    Vector values[kChannels];
    REPRISE_UNROLL
    for (int c = 0; c < kChannels; ++c) {
      values[c] = hn::Load(kFloats, packed + c * size + at);
      if constexpr (!kAdds) values[c] = hn::Add(values[c], biases[c]);
      if (with_relu) values[c] = relu(values[c]);
    }
    for (std::int64_t p = 0; p < width; ++p) {
      const Piece piece = pieces[p];
      if (piece.end == 0) continue;
      if (fetches_ahead) fetch_ahead<kChannels, 1>(piece, image, plane);
      const auto write = [&](int c, Vector value) REPRISE_INLINED {
        float* to = image + c * plane;
        store_piece(kAdds ? hn::Add(value, load_piece(piece, to)) : value, piece, to);
      };
      if (shuffles == nullptr) {
        REPRISE_UNROLL
        for (int c = 0; c < kChannels; ++c) write(c, values[c]);
      } else {
        const Shuffler<false> shuffle(table, shuffles[at / kLanes * width + p]);
        REPRISE_UNROLL
        for (int c = 0; c < kChannels; ++c) write(c, shuffle(values[c]));
      }
    }
  }
}

void gather_lanes(const Table& table, const float* image, std::int64_t channels, float* packed) {
  constexpr decltype(&gather_channels<1>) kByCount[kChannelsAtOnce] = {
      gather_channels<1>, gather_channels<2>, gather_channels<3>, gather_channels<4>};
  const std::int64_t size = table.vectors * kLanes;
  for (std::int64_t c = 0; c < channels; c += kChannelsAtOnce) {
    kByCount[std::min<std::int64_t>(kChannelsAtOnce, channels - c) - 1](
        table, image + c * table.plane, packed + c * size);
  }
}

template <bool kAdds>
void scatter_lanes(const Table& table, const float* packed, std::int64_t channels, float* image,
                   const float* bias, bool with_relu) {
  const std::int64_t size = table.vectors * kLanes;
  for (std::int64_t c = 0; c < channels;) {
    const bool is_whole = c + kChannelsAtOnce <= channels;
    const auto scatter =
        is_whole ? &scatter_channels<kChannelsAtOnce, kAdds> : &scatter_channels<1, kAdds>;
    scatter(table, packed + c * size, image + c * table.plane, bias != nullptr ? bias + c : nullptr,
            with_relu);
    c += is_whole ? kChannelsAtOnce : 1;
  }
}

}  // namespace reprise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reprise::detail::cpu {

std::int64_t vector_lanes() { return REPRISE_DISPATCH(lanes)(); }
int vector_registers() { return REPRISE_DISPATCH(registers)(); }

std::vector<std::int64_t> even_shifts(std::int64_t first, std::int64_t count, std::int64_t gap) {
  std::vector<std::int64_t> shifts(count);
  for (std::int64_t i = 0; i < count; ++i) shifts[i] = first + i * gap;
  return shifts;
}

void LaneMap::find_runs(const Tiles& tiles, std::int64_t first_lane, std::int64_t vectors,
                        bool shuffles) {
  const std::int64_t lanes = vector_lanes();
  const std::int64_t pitch = tiles.across.step * tiles.batch;
  const std::int64_t row_lanes = tiles.across.tiles * tiles.batch;
  const std::int64_t end = std::min(tiles.lanes(), first_lane + vectors * lanes);
  Run next{.row = first_lane / row_lanes * tiles.down.step, .first = first_lane % row_lanes};
  std::int64_t tile = next.first / tiles.batch;
  next.phase = next.first % tiles.batch;
  runs_.clear();
  table_.width = 1;
  for (std::int64_t lane = first_lane; lane < end;) {
    // With a unit step, a whole row of tiles is unbroken in memory.
    std::int64_t together = tiles.across.step == 1 ? lanes : tiles.batch - next.phase;
    if (shuffles) together = table_.lanes[next.phase + lanes] - next.phase;
    next.count = std::min({together, row_lanes - next.first, lanes - next.begin, end - lane});
    next.column = tile * pitch + next.phase;
    runs_.push_back(next);
    table_.width = std::max(table_.width, ++next.rank);
    lane += next.count;
    next.first += next.count;
    for (next.phase += next.count; next.phase >= tiles.batch; next.phase -= tiles.batch) ++tile;
    if (next.first == row_lanes) {
      next.first = tile = 0;
      next.row += tiles.down.step;
    }
    if (next.begin += next.count; next.begin == lanes) {
      next.begin = next.rank = 0;
      ++next.vector;
    }
  }
}

std::uint32_t LaneMap::tabulate_shuffles(const Tiles& tiles) {
  const auto batch = static_cast<int>(tiles.batch);
  const auto pitch = static_cast<int>(tiles.across.step) * batch;
  std::uint32_t is_lane = 0;
  for (int i = 0; i < 2 * Table::kMostLanes; ++i) {
    table_.floats[Table::kMostLanes + i] = i / batch * pitch + i % batch;
    table_.lanes[i] = i / pitch * batch + std::min(i % pitch, batch);  // The lanes before it.
    is_lane |= i % pitch < batch ? 1U << i : 0;
  }
  return is_lane;
}

void LaneMap::aim(const Tiles& tiles, std::int64_t first_lane, std::int64_t vectors) {
  const TileAxis& across = tiles.across;
  const bool shuffles = across.step > 1 && across.step * tiles.batch < vector_lanes();
  const std::uint32_t is_lane = shuffles ? tabulate_shuffles(tiles) : 0;
  find_runs(tiles, first_lane, vectors, shuffles);
  table_.vectors = tiles.places() * vectors;
  table_.plane = tiles.plane();
  table_.pieces.assign(table_.vectors * table_.width, {});
  table_.shuffles.resize(shuffles ? table_.pieces.size() : 0);
  const std::int64_t row_floats = across.extent * tiles.batch;
  const auto byte = [](std::int64_t value) { return static_cast<std::uint8_t>(value); };
  std::int64_t place = 0;
  for (const std::int64_t down : tiles.down.shifts) {
    for (const std::int64_t shift : across.shifts) {
      // The lanes of a row of tiles that are not padding.
      const std::int64_t inside =
          ceil_div(std::max<std::int64_t>(-shift, 0), across.step) * tiles.batch;
      const std::int64_t outside =
          ceil_div(std::max<std::int64_t>(across.extent - shift, 0), across.step) * tiles.batch;
      for (const Run& run : runs_) {
        const std::int64_t row = run.row + down;
        const std::int64_t skipped = std::max<std::int64_t>(inside - run.first, 0);
        const std::int64_t begin = run.begin + skipped;
        const std::int64_t end = run.begin + std::min(run.count, outside - run.first);
        if (row < 0 || row >= tiles.down.extent || begin >= end) continue;
        const std::int64_t start = row * row_floats + shift * tiles.batch +
                                   (skipped > 0 ? inside * across.step : run.column);
        const std::int64_t index = place + run.vector * table_.width + run.rank;
        if (!shuffles) {
          table_.pieces[index] = {static_cast<std::int32_t>(start - begin), byte(begin), byte(end),
                                  static_cast<std::uint16_t>((1U << end) - (1U << begin))};
          continue;
        }
        const std::int64_t phase = skipped > 0 ? 0 : run.phase;
        const std::int64_t span =
            table_.floats[Table::kMostLanes + phase + end - begin - 1] - phase + 1;
        table_.pieces[index] = {static_cast<std::int32_t>(start), 0, byte(span),
                                static_cast<std::uint16_t>(is_lane >> phase & ((1U << span) - 1))};
        table_.shuffles[index] = {byte(begin), byte(end), byte(phase)};
      }
      place += vectors * table_.width;
    }
  }
}

void LaneMap::gather(const float* image, std::int64_t channels, float* packed) const {
  REPRISE_DISPATCH(gather_lanes)(table_, image, channels, packed);
}

void LaneMap::store(const float* packed, std::int64_t channels, float* image, const float* bias,
                    Activation activation) const {
  REPRISE_DISPATCH(scatter_lanes<false>)
  (table_, packed, channels, image, bias, activation == Activation::relu);
}

void LaneMap::add(const float* packed, std::int64_t channels, float* image) const {
  REPRISE_DISPATCH(scatter_lanes<true>)(table_, packed, channels, image, nullptr, false);
}

}  // namespace reprise::detail::cpu
#endif
