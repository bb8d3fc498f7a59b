// The index arithmetic of convolution: where a filter's taps fall in an image.
#pragma once

#include <cstdint>

#include "cuda/runtime/divider.cuh"
#include "reprise/kernels/detail/window.h"
#include "reprise/kernels/dims.h"

namespace reprise::detail::cuda {

/// A position in an image of a batch, or a tap of a filter's channel.
struct Point {
  std::int64_t plane, row, column;
};

/// Planes of one size, laid end to end.
struct Planes {
  Planes(std::int64_t rows, std::int64_t columns) : height(rows), width(columns) {}

  __host__ __device__ std::int64_t area() const { return height.divisor() * width.divisor(); }

  __device__ Point operator[](std::int64_t index) const {
    const std::int64_t column = width.peel(index);
    const std::int64_t row = height.peel(index);
    return {index, row, column};
  }

  /// The offset within a plane, or -1 outside it.
  __device__ std::int64_t offset(std::int64_t row, std::int64_t column) const {
    const bool inside =
        row >= 0 && row < height.divisor() && column >= 0 && column < width.divisor();
    return inside ? row * width.divisor() + column : -1;
  }

  Divider height, width;
};

struct Images : Planes {
  explicit Images(const Shape& shape)
      : Planes(shape[2], shape[3]), batch(shape[0]), channels(shape[1]) {}

  /// The positions in a channel, over the whole batch.
  __host__ __device__ std::int64_t positions() const { return batch * area(); }
  /// The offset of a position within a plane, in channels-last images.
  __device__ std::int64_t pixel(std::int64_t sample, std::int64_t offset) const {
    return (sample * area() + offset) * channels;
  }
  // The next two functions are for contiguous images.
  __device__ std::int64_t start(std::int64_t sample, std::int64_t channel) const {
    return (sample * channels + channel) * area();
  }
  __device__ std::int64_t at(const Point& point, std::int64_t channel) const {
    return start(point.plane, channel) + point.row * width.divisor() + point.column;
  }

  std::int64_t batch, channels;
};

struct Geometry {
  Geometry(const Shape& x, const Shape& y, const Window& sliding)
      : input(x),
        output(y),
        taps(sliding.down.size, sliding.across.size),
        window(sliding),
        row_stride(sliding.down.stride),
        column_stride(sliding.across.stride) {}

  /// What a tap of an output reads within a plane of the input, or -1 for padding.
  __device__ std::int64_t input_offset(const Point& of_output, const Point& tap) const {
    return input.offset(window.down.input(of_output.row, tap.row),
                        window.across.input(of_output.column, tap.column));
  }

  /// The output within a plane whose tap reads an input, or -1 if there is none.
  __device__ std::int64_t output_offset(const Point& of_input, const Point& tap) const {
    std::int64_t row = of_input.row - window.down.input(0, tap.row);
    std::int64_t column = of_input.column - window.across.input(0, tap.column);
    if (row < 0 || column < 0 || row_stride.peel(row) != 0 || column_stride.peel(column) != 0)
      return -1;
    return output.offset(row, column);
  }

  Images input, output;
  Planes taps;
  Window window;
  Divider row_stride, column_stride;
};

}  // namespace reprise::detail::cuda
