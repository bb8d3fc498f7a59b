// A slab of one operand of a GEMM, in shared memory with an XOR swizzle.
//
// Both operands are seen as [extent, depth]: a as it is and b transposed. A panel keeps the
// operand's own layout, as lines that run along the depth or along the extent, so that copies are
// contiguous at both ends. Either way a thread reads it in 4 x 4 squares, with four 16-byte loads.
//
// Within a line the 16-byte quads are permuted, so that those loads meet no bank conflict without
// any padding. The eight threads that shared memory serves together read either one quad of several
// lines four apart, or a 2 x 4 patch of such lines and quads; `swizzle` sends each of these
// patterns to eight different quads modulo 128 bytes.
#pragma once

#include <cstdint>

#include "cuda/runtime/async_copy.cuh"
#include "cuda/runtime/pack.cuh"

namespace reprise::detail::cuda {

/// The depth of a panel: one 128-byte line of floats.
inline constexpr int kDepth = 32;

/// A batch of operands in global memory.
struct Matrices {
  const float* data;
  std::int64_t extent;
  std::int64_t line_stride, batch_stride;
  bool aligned;  ///< Whether every line starts on 16 bytes.
};

struct Square {
  float at[kQuad][kQuad];  ///< [extent][depth]
};

template <int kExtent, bool kAlongDepth>
class Panel {
 public:
  static constexpr int kFloats = kExtent * kDepth;

  __device__ explicit Panel(float* shared) : shared_(shared) {}

  /// Starts to copy the slab at (`first`, `depth`) of `matrix`, with zeros beyond its edges.
  template <int kThreads>
  __device__ void start_fill(const Matrices& all, const float* matrix, std::int64_t first,
                             std::int64_t depth, std::int64_t depth_end) const {
    const int extent_left = static_cast<int>(min(all.extent - first, std::int64_t{kExtent}));
    const int depth_left = static_cast<int>(min(depth_end - depth, std::int64_t{kDepth}));
    const Slab slab = kAlongDepth ? Slab{matrix + first * all.line_stride + depth, all.line_stride,
                                         extent_left, depth_left}
                                  : Slab{matrix + depth * all.line_stride + first, all.line_stride,
                                         depth_left, extent_left};
    all.aligned ? copy<kThreads, kQuad>(slab) : copy<kThreads, 1>(slab);
  }

  /// The square whose corner is at (`first`, `depth`), both multiples of four.
  __device__ Square square(int first, int depth) const {
    const float* corner = kAlongDepth ? address(first, depth) : address(depth, first);
    Square square;
#pragma unroll
    for (int line = 0; line < kQuad; ++line) {
      const Quad<> quad = load_pack<kQuad>(corner + std::ptrdiff_t{line} * kLength);
#pragma unroll
      for (int i = 0; i < kQuad; ++i) {
        (kAlongDepth ? square.at[line][i] : square.at[i][line]) = quad.at[i];
      }
    }
    return square;
  }

 private:
  static constexpr int kLines = kAlongDepth ? kExtent : kDepth;
  static constexpr int kLength = kAlongDepth ? kDepth : kExtent;

  struct Slab {
    const float* corner;
    std::int64_t line_stride;
    int lines, length;
  };

  /// What the numbers of a line's quads are XORed with: 0, 5, 2, 7, 4, 1, 6, 3, four lines each.
  __device__ static int swizzle(int line) {
    const int group = line >> 2;
    return (group ^ (group << 2)) & 7;
  }

  __device__ float* address(int line, int place) const {
    return shared_ + (line * kLength + (place ^ (swizzle(line) * kQuad)));
  }

  /// Neighbouring threads copy neighbouring pieces of kWidth floats.
  template <int kThreads, int kWidth>
  __device__ void copy(const Slab& slab) const {
    constexpr int kPerLine = kLength / kWidth;
    constexpr int kLinesAtOnce = kThreads / kPerLine;
    static_assert(kThreads % kPerLine == 0 && kLines % kLinesAtOnce == 0);
    const int place = static_cast<int>(threadIdx.x % kPerLine) * kWidth;
    const int first_line = static_cast<int>(threadIdx.x / kPerLine);
    const int in_line = max(min(slab.length - place, kWidth), 0);
    const float* from = slab.corner + first_line * slab.line_stride + place;
#pragma unroll 4
    for (int done = 0; done < kLines; done += kLinesAtOnce) {
      const int line = first_line + done;
      const int present = line < slab.lines ? in_line : 0;
      start_copy<kWidth>(address(line, place), present > 0 ? from : slab.corner, present);
      from += kLinesAtOnce * slab.line_stride;
    }
  }

  float* shared_;
};

}  // namespace reprise::detail::cuda
