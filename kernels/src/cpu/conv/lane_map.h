// The packing of images into SIMD vectors, which the CPU's convolutions share.
//
// An image is cut into tiles, and a lane is one tile of one image of the batch. A tile has a grid
// of places, such as the taps of a filter. Packed, a channel is [place][lane], so that all lanes of
// a vector want the same arithmetic at aligned addresses, whatever the batch size, stride or
// padding. The batch is innermost in memory, so a vector comes from a few unbroken pieces.
#pragma once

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
  /// Lanes [begin, end) of a vector lie that far from `offset`.
  struct Piece {
    std::int32_t offset = 0;
    std::uint8_t begin = 0, end = 0;
    std::uint16_t mask = 0;
  };

  struct Table {
    std::vector<Piece>
        pieces;  ///< `width` for each packed vector, so that no branch depends on it.
    std::int64_t width = 0, vectors = 0, plane = 0;
  };

  /// Takes `vectors` vectors at each place, from `first_lane` on. Lanes past the last are padding.
  void aim(const Tiles& tiles, std::int64_t first_lane, std::int64_t vectors);

  /// Padding reads as zero.
  void gather(const float* image, std::int64_t channels, float* packed) const;
  /// Writes activation(packed + bias), where `bias` is null or has one number for each channel.
  void store(const float* packed, std::int64_t channels, float* image, const float* bias = nullptr,
             Activation activation = Activation::none) const;
  /// Adds the packed values to the image, for tiles that overlap.
  void add(const float* packed, std::int64_t channels, float* image) const;

 private:
  /// The lanes of a vector that belong to one tile, or to neighbours in a row of unit step.
  struct Run {
    std::int64_t begin, count;  // Within the vector.
    std::int64_t row, column;   // Of its first float, at shift 0. A column counts floats.
    std::int64_t vector, rank;
  };

  void find_runs(const Tiles& tiles, std::int64_t first_lane, std::int64_t vectors);

  Table table_;
  std::vector<Run> runs_;
};

}  // namespace reprise::detail::cpu
