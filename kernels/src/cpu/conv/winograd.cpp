// Winograd's convolution, for square filters at stride 1.
//
// Transformed, the convolution is one matrix product for each element e of a transformed tile:
//   forward  m[e] = u[e] v[e]       backward  du[e] += dm[e] v[e]^T,  dv[e] = u[e]^T dm[e]
// with the filter u[e] as [out, in], the input v[e] as [in, lanes] and m[e] as [out, lanes]. Only a
// chunk of the lanes is transformed at a time. Threads share its channels in the transforms, and
// its elements in the products.
#include <array>

#include "cpu/conv/dense_methods.h"
#include "cpu/conv/winograd_transforms.h"
#include "cpu/conv/workspace.h"
#include "cpu/elementwise/block_copy.h"
#include "cpu/runtime/support.h"

namespace reprise::detail::cpu {
namespace {

constexpr std::int64_t kChunkLanes = 192;
constexpr std::int64_t kTaskChannels = 4;
constexpr std::int64_t kTaskFilters = 256;
constexpr std::int64_t kMinChannels = 8;

/// An odd number of cache lines, so that the elements of a tile fall into different cache sets.
std::int64_t staggered(std::int64_t floats) {
  constexpr std::int64_t kLine = 16;
  return (ceil_div(floats, kLine) | 1) * kLine;
}

struct WinogradLayout {
  WinogradLayout(const ConvGeometry& g, WinogradForm form)
      : elements(std::int64_t{form.side()} * form.side()),
        lanes(ceil_div(g.out_height(), form.tile) * ceil_div(g.out_width(), form.tile) * g.batch),
        chunk(lanes <= 2 * kChunkLanes
                  ? round_up(lanes, vector_lanes())
                  : round_up(ceil_div(lanes, ceil_div(lanes, kChunkLanes)), 4 * vector_lanes())),
        u_stride(staggered(g.out * g.in)),
        v_stride(staggered(g.in * chunk)),
        m_stride(staggered(g.out * chunk)) {}

  std::int64_t scratch_floats(ConvPass pass) const {
    return elements * (v_stride + m_stride + (pass == ConvPass::forward ? 1 : 2) * u_stride);
  }

  std::int64_t elements, lanes, chunk;
  std::int64_t u_stride, v_stride, m_stride;  // From one element to the next.
};

void transform_filter(const ConvGeometry& g, const WinogradLayout& layout,
                      const WinogradTransforms& transforms, const float* weight, float* u) {
  const std::int64_t taps = g.window.taps();
  kernels::parallel_for(g.out * g.in, kTaskFilters, [&](std::int64_t begin, std::int64_t end) {
    const auto [by_tap] = Workspace::of_this_thread().floats(taps * kTaskFilters);
    transpose(weight + begin * taps, taps, by_tap, kTaskFilters, end - begin, taps);
    transforms.filter(by_tap, kTaskFilters, u + begin, layout.u_stride,
                      ceil_div(end - begin, vector_lanes()));
  });
}

class Winograd : WinogradLayout {
 public:
  Winograd(const ConvGeometry& g, int form, const CpuStream& stream)
      : WinogradLayout(g, kWinogradForms[form]),
        g_(g),
        transforms_(winograd_transforms(form)),
        v_(static_cast<float*>(stream.scratch)),
        m_(v_ + elements * v_stride),
        u_(m_ + elements * m_stride),
        du_(u_ + elements * u_stride) {
    const std::int64_t tile = kWinogradForms[form].tile;
    const std::int64_t side = kWinogradForms[form].side();
    const std::int64_t down = ceil_div(g.out_height(), tile);
    const std::int64_t across = ceil_div(g.out_width(), tile);
    inputs_ = {g.batch,
               {g.height, down, tile, even_shifts(-g.window.down.padding, side)},
               {g.width, across, tile, even_shifts(-g.window.across.padding, side)}};
    outputs_ = {g.batch,
                {g.out_height(), down, tile, even_shifts(0, tile)},
                {g.out_width(), across, tile, even_shifts(0, tile)}};
  }

  /// `u` is the transformed filter, or null.
  void forward(const Conv& kernel, const Epilogue& epilogue, const float* u) {
    if (u == nullptr) {
      transform_filter(g_, *this, transforms_, kernel.weight.data(), u_);
      u = u_;
    }
    for (std::int64_t first = 0; first < lanes; first += chunk) {
      aim(first);
      gather(kernel.x.data(), g_.in, inputs_, input_map_, transforms_.input, v_, v_stride);
      parallel_tasks(elements, [&](std::int64_t e) {
        multiply(g_.out, width_, g_.in, {u + e * u_stride, g_.in, 1},
                 {v_ + e * v_stride, width_, 1}, m_ + e * m_stride, width_, GemmMethod::resident);
      });
      restore(m_, m_stride, g_.out, outputs_, transforms_.output,
              [&](const float* packed, std::int64_t channel, std::int64_t count) {
                float* y = kernel.y.data() + channel * outputs_.plane();
                output_map_.store(packed, count, y,
                                  kernel.bias.defined() ? kernel.bias.data() + channel : nullptr,
                                  kernel.activation);
                if (first + chunk >= lanes) epilogue.apply(y, count, outputs_.plane());
              });
    }
  }

  void backward(const ConvGradient& kernel) {
    const bool wants_input = kernel.dx.defined();
    const bool wants_weight = kernel.dweight.defined();
    if (wants_input) transform_filter(g_, *this, transforms_, kernel.weight.data(), u_);
    for (std::int64_t first = 0; first < lanes; first += chunk) {
      aim(first);
      gather(kernel.dy.data(), g_.out, outputs_, output_map_, transforms_.output_adjoint, m_,
             m_stride);
      if (wants_weight) {
        gather(kernel.x.data(), g_.in, inputs_, input_map_, transforms_.input, v_, v_stride);
      }
      parallel_tasks(elements, [&](std::int64_t e) {
        const Matrix dm{m_ + e * m_stride, width_, 1};
        float* v = v_ + e * v_stride;
        if (wants_weight) {
          multiply(g_.out, g_.in, std::min(width_, lanes - first), dm, {v, 1, width_},
                   du_ + e * u_stride, g_.in, GemmMethod::packed, /*accumulates=*/first > 0);
        }
        if (wants_input) {
          multiply(g_.in, width_, g_.out, {u_ + e * u_stride, 1, g_.in}, dm, v, width_,
                   GemmMethod::resident);
        }
      });
      if (!wants_input) continue;
      restore(v_, v_stride, g_.in, inputs_, transforms_.input_adjoint,
              [&](const float* packed, std::int64_t channel, std::int64_t count) {
                float* dx = kernel.dx.data() + channel * inputs_.plane();
                if (first == 0) std::fill_n(dx, count * inputs_.plane(), 0.f);
                input_map_.add(packed, count, dx);
              });
    }
    if (wants_weight) restore_filter(kernel.dweight.data());
  }

 private:
  void aim(std::int64_t first_lane) {
    vectors_ = ceil_div(std::min(chunk, lanes - first_lane), vector_lanes());
    width_ = vectors_ * vector_lanes();
    input_map_.aim(inputs_, first_lane, vectors_);
    output_map_.aim(outputs_, first_lane, vectors_);
  }

  void restore_filter(float* dweight) const {
    const std::int64_t taps = g_.window.taps();
    kernels::parallel_for(g_.out * g_.in, kTaskFilters, [&](std::int64_t begin, std::int64_t end) {
      const auto [by_tap] = Workspace::of_this_thread().floats(taps * kTaskFilters);
      transforms_.filter_adjoint(du_ + begin, u_stride, by_tap, kTaskFilters,
                                 ceil_div(end - begin, vector_lanes()));
      transpose(by_tap, kTaskFilters, dweight + begin * taps, taps, taps, end - begin);
    });
  }

  void gather(const float* image, std::int64_t channels, const Tiles& tiles, const LaneMap& map,
              Transform transform, float* to, std::int64_t stride) const {
    const std::int64_t size = tiles.places() * width_;
    kernels::parallel_for(channels, kTaskChannels, [&](std::int64_t begin, std::int64_t end) {
      const std::int64_t together = map.is_costly_to_decode() ? end - begin : 1;
      const auto [packed] = Workspace::of_this_thread().floats(together * size);
      for (std::int64_t channel = begin; channel < end; ++channel) {
        const std::int64_t place = (channel - begin) % together;
        if (place == 0) map.gather(image + channel * tiles.plane(), together, packed);
        transform(packed + place * size, width_, to + channel * width_, stride, vectors_);
      }
    });
  }

  template <class Write>
  void restore(const float* from, std::int64_t stride, std::int64_t channels, const Tiles& tiles,
               Transform transform, const Write& write) const {
    const std::int64_t size = tiles.places() * width_;
    kernels::parallel_for(channels, kTaskChannels, [&](std::int64_t begin, std::int64_t end) {
      const auto [packed] = Workspace::of_this_thread().floats(kTaskChannels * size);
      for (std::int64_t channel = begin; channel < end; ++channel) {
        transform(from + channel * width_, stride, packed + (channel - begin) * size, width_,
                  vectors_);
      }
      write(packed, begin, end - begin);
    });
  }

  const ConvGeometry& g_;
  const WinogradTransforms& transforms_;
  float *v_, *m_, *u_, *du_;
  Tiles inputs_, outputs_;
  LaneMap input_map_, output_map_;
  std::int64_t vectors_ = 0, width_ = 0;  // Of the current chunk.
};

bool serves(const ConvGeometry& g, WinogradForm form) {
  const auto fits = [&](const WindowAxis& axis) {
    return axis.size == form.filter && axis.stride == 1 && axis.dilation == 1;
  };
  return g.groups == 1 && std::min(g.in, g.out) >= kMinChannels && fits(g.window.down) &&
         fits(g.window.across);
}

double cycles(const ConvGeometry& g, WinogradForm form) {
  constexpr double kTransformCycles = 12;  // For a vector of v or m, with its trip through L3.
  constexpr std::int64_t kCachedFloats = 1'100'000;
  const WinogradLayout layout(g, form);
  // For a float of u, with its trip through L3 if it is too large to stay nearer.
  const double filter_cycles = layout.elements * g.out * g.in <= kCachedFloats ? 0.6 : 1.2;
  const auto vectors = static_cast<double>(ceil_div(layout.lanes, vector_lanes()));
  const auto filters = static_cast<double>(g.out * g.in);
  const auto channels = static_cast<double>(g.in + g.out);
  return static_cast<double>(layout.elements) *
         (vectors * (kProductCycles * filters + kTransformCycles * channels) +
          filter_cycles * filters);
}

Prepared prepare_form(const ConvGeometry& g, ConvPass pass, int form) {
  // A transformed filter is up to four times as large, which only a few tiles repay keeping.
  constexpr std::int64_t kMostLanes = 256;
  const WinogradLayout layout(g, kWinogradForms[form]);
  const bool keeps_filter = pass == ConvPass::forward && layout.lanes <= kMostLanes;
  return {.scratch_bytes = layout.scratch_floats(pass) * sizeof(float),
          .packing = {keeps_filter ? layout.elements * layout.u_stride : 0, form}};
}

template <int kForm>
constexpr DenseMethod method(const char* name) {
  return {name,
          [](const ConvGeometry& g) { return serves(g, kWinogradForms[kForm]); },
          [](const ConvGeometry& g) { return cycles(g, kWinogradForms[kForm]); },
          [](const ConvGeometry& g, ConvPass pass) { return prepare_form(g, pass, kForm); },
          [](const ConvGeometry& g, const Conv& kernel, const Epilogue& epilogue,
             const CpuStream& stream) {
            Winograd(g, kForm, stream).forward(kernel, epilogue, stream.packed);
          },
          [](const ConvGeometry& g, const ConvGradient& kernel, const CpuStream& stream) {
            Winograd(g, kForm, stream).backward(kernel);
          },
          [](const ConvGeometry& g, const float* weight, float* to) {
            transform_filter(g, {g, kWinogradForms[kForm]}, winograd_transforms(kForm), weight, to);
          },
          /*forward_spreads_outliers=*/true,
          /*backward_spreads_outliers=*/true};
}

}  // namespace

std::span<const DenseMethod> winograd_methods() {
  static constexpr std::array kMethods{method<0>("winograd_2x3"), method<1>("winograd_3x3"),
                                       method<2>("winograd_4x3"), method<3>("winograd_2x5")};
  return kMethods;
}

}  // namespace reprise::detail::cpu
