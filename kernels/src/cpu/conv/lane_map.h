// The packing of images into SIMD vectors, which the CPU's convolutions share.
//
// An image is cut into tiles, and a lane is one tile of one image of the batch. A tile has a grid
// of places, such as the taps of a filter. Packed, a channel is [place][lane], so that all lanes of
// a vector want the same arithmetic at aligned addresses, whatever the batch size, stride or
// padding. The batch is innermost in memory, so a vector comes from a few unbroken pieces.
// Where tiles lie closer together than a vector is long, a piece spans several, and is shuffled.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "reprise/kernels/activation.h"

namespace reprise::detail::cpu {

/// The floats in a vector, and the vector registers, of the instruction set in use.
std::int64_t vector_lanes();
int vector_registers();

/// Place p of tile t is at t * step + shifts[p]. Outside [0, extent) it is padding.
struct TileAxis {
  std::int64_t extent, tiles, step;
  std::vector<std::int64_t> shifts;

  std::int64_t places() const { return static_cast<std::int64_t>(shifts.size()); }
};

/// `count` shifts from `first` on, `gap` apart.
std::vector<std::int64_t> even_shifts(std::int64_t first, std::int64_t count, std::int64_t gap = 1);

struct Tiles {
  std::int64_t batch;
  TileAxis down, across;

  std::int64_t lanes() const { return down.tiles * across.tiles * batch; }
  std::int64_t places() const { return down.places() * across.places(); }
  std::int64_t plane() const { return down.extent * across.extent * batch; }
};

/// Moves a range of lanes between channels of an image and their packed form, which is aligned.
class LaneMap {
 public:
  /// The floats that `mask` names, all in [begin, end) from `offset`. Unless the piece is shuffled,
  /// each goes to the lane of the same number.
  struct Piece {
    std::int32_t offset = 0;
    std::uint8_t begin = 0, end = 0;
    std::uint16_t mask = 0;
  };

  /// The lanes [begin, end) of a shuffled piece. The first is of image `phase` of the batch.
  struct Shuffle {
    std::uint8_t begin = 0, end = 0, phase = 0;
  };

  struct Table {
    std::vector<Piece>
        pieces;  ///< `width` for each packed vector, so that no branch depends on it.
    std::int64_t width = 0, vectors = 0, plane = 0;

    std::vector<Shuffle> shuffles;  ///< One for each piece, or none.
    /// From a lane of a row of tiles to its float, and back. `floats` starts at lane -kMostLanes.
    static constexpr int kMostLanes = 16;
    std::array<std::int32_t, std::size_t{3} * kMostLanes> floats{}, lanes{};
  };

  /// Takes `vectors` vectors at each place, from `first_lane` on. Lanes past the last are padding.
  void aim(const Tiles& tiles, std::int64_t first_lane, std::int64_t vectors);

  /// Whether it pays to move several channels at a time, even if they then leave L1.
  bool is_costly_to_decode() const { return !table_.shuffles.empty(); }

  /// Padding reads as zero.
  void gather(const float* image, std::int64_t channels, float* packed) const;
  /// Writes activation(packed + bias), where `bias` is null or has one number for each channel.
  void store(const float* packed, std::int64_t channels, float* image, const float* bias = nullptr,
             Activation activation = Activation::none) const;
  /// Adds the packed values to the image, for tiles that overlap.
  void add(const float* packed, std::int64_t channels, float* image) const;

 private:
  /// The lanes of a vector that belong to one tile, or to neighbours in a row that one piece can
  /// hold.
  struct Run {
    std::int64_t begin, count;  // Within the vector.
    std::int64_t row, column;   // Of its first float, at shift 0. A column counts floats.
    std::int64_t first, phase;  // Its first lane's place in its row of tiles, and in the batch.
    std::int64_t vector, rank;
  };

  void find_runs(const Tiles& tiles, std::int64_t first_lane, std::int64_t vectors, bool shuffles);
  /// Fills the table's shuffles, and returns a bit for each float that is a lane.
  std::uint32_t tabulate_shuffles(const Tiles& tiles);

  Table table_;
  std::vector<Run> runs_;
};

}  // namespace reprise::detail::cpu
