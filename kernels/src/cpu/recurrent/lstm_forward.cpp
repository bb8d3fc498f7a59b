// The forward pass of an LSTM; lstm_layout.h explains the arrangement. A step is one product of
// [x | h] and the packed weights. It starts from the constants' share, and its epilogue applies the
// gates.
#include <utility>

#include "cpu/recurrent/lstm_layout.h"
#include "cpu/runtime/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/recurrent/lstm_forward.cpp"
#include <hwy/foreach_target.h>

#include "cpu/elementwise/squash-inl.h"
#include "cpu/recurrent/lstm_product-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reprise::detail::HWY_NAMESPACE {

using namespace cpu::lstm;

/// One group's scratch.
struct ForwardWorkspace {
  ForwardWorkspace(const Layout& layout, BumpAllocator& allocator)
      : units(layout.strips * kUnits),
        terms_stride(round_up(layout.inputs, kUnits) + units),
        h_offset(terms_stride - units),
        terms(allocator.take(layout.most_rows * terms_stride)),
        next_terms(allocator.take(layout.most_rows * terms_stride)),
        c(allocator.take(layout.most_rows * units)),
        tanh_c(allocator.take(layout.most_rows * units)),
        constants(allocator.take(layout.most_rows * (layout.constants + 1))),
        constant_share(allocator.take(layout.most_rows * layout.columns)),
        input_share(allocator.take(layout.projected_steps() * layout.most_rows * layout.columns)),
        pairs(allocator.take(layout.in_pairs ? std::max<std::int64_t>(layout.projected_steps(), 1) *
                                                   layout.most_rows * terms_stride
                                             : 0)) {}

  std::int64_t units, terms_stride;
  std::int64_t h_offset;  ///< In a row of terms. It starts a cache line, and x ends there.
  float *terms, *next_terms;
  float *c, *tanh_c, *constants, *constant_share;
  float* input_share;  ///< With the constants', for some steps.
  float* pairs;        ///< Rows of terms, as words.
};

/// Moves c on by one step, and leaves the output gate in h.
HWY_INLINE void apply_gates(const float* sums, float* c, float* h, Saved& saved) {
  for (std::int64_t j = 0; j < kUnits; j += kLanes) {
    Vector gates[4];
    REPRISE_UNROLL
    for (int i = 0; i < 4; ++i) gates[i] = hn::Load(kFloats, sums + i * kUnits + j);
    squash<Squash::sigmoid, Squash::sigmoid, Squash::tanh, Squash::sigmoid>(gates);
    const auto& [input, forget, cell, output] = gates;
    const Vector previous_c = hn::Load(kFloats, c + j);
    hn::StoreU(input, kFloats, saved.input + j);
    hn::StoreU(forget, kFloats, saved.forget + j);
    hn::StoreU(cell, kFloats, saved.cell + j);
    hn::StoreU(output, kFloats, saved.output + j);
    hn::StoreU(previous_c, kFloats, saved.previous_c + j);
    hn::Store(hn::MulAdd(forget, previous_c, hn::Mul(input, cell)), kFloats, c + j);
    hn::Store(output, kFloats, h + j);
  }
}

/// Leaves the argument of the candidate in c, and the update gate in h.
HWY_INLINE void apply_gru_gates(const float* sums, const float* previous_h, float* c, float* h,
                                Saved& saved) {
  for (std::int64_t j = 0; j < kUnits; j += kLanes) {
    Vector gates[4];
    REPRISE_UNROLL
    for (int i = 0; i < 4; ++i) gates[i] = hn::Load(kFloats, sums + i % 2 * kUnits + j);
    squash<Squash::sigmoid, Squash::sigmoid, Squash::sigmoid, Squash::sigmoid>(gates);
    const Vector of_h = hn::Load(kFloats, sums + 3 * kUnits + j);
    const Vector argument = hn::MulAdd(gates[0], of_h, hn::Load(kFloats, sums + 2 * kUnits + j));
    hn::StoreU(gates[0], kFloats, saved.input + j);
    hn::StoreU(gates[1], kFloats, saved.forget + j);
    hn::StoreU(argument, kFloats, saved.cell + j);
    hn::StoreU(of_h, kFloats, saved.output + j);
    hn::StoreU(hn::Load(kFloats, previous_h + j), kFloats, saved.previous_c + j);
    hn::Store(argument, kFloats, c + j);
    hn::Store(gates[1], kFloats, h + j);
  }
}

class ForwardPass {
 public:
  ForwardPass(const Lstm& kernel, const Layout& layout, const Group& group, const Lengths& lengths,
              const Strips& weights, const ForwardWorkspace& work)
      : kernel_(kernel),
        layout_(layout),
        group_(group),
        lengths_(lengths),
        weights_(weights),
        work_(work) {}

  void run(const Strips& constant_weights) {
    start(constant_weights);
    const std::int64_t longest = lengths_.longest();
    for (std::int64_t turn = 0; turn < longest; ++turn) {
      take_step(kernel_.layer.reverse ? longest - 1 - turn : turn);
    }
    for (std::int64_t step = longest; step < kernel_.layer.steps(); ++step) {
      std::fill_n(y_at(step), group_.rows * layout_.hidden, 0.f);
    }
    for (std::int64_t row = 0; row < group_.rows; ++row) {
      const std::int64_t place = (group_.first_row + row) * layout_.hidden;
      std::copy_n(h_in(work_.terms, row), layout_.hidden, kernel_.h.data() + place);
      std::copy_n(work_.c + row * work_.units, layout_.hidden, kernel_.c.data() + place);
    }
  }

 private:
  float* h_in(float* terms, std::int64_t row) const {
    return terms + row * work_.terms_stride + work_.h_offset;
  }
  float* y_at(std::int64_t step) const {
    return kernel_.y.data() + (step * kernel_.layer.batch() + group_.first_row) * layout_.hidden;
  }

  void start(const Strips& constant_weights) {
    for (float* terms : {work_.terms, work_.next_terms}) {  // A GRU reads whole strips of h.
      std::fill_n(terms, group_.rows * work_.terms_stride, 0.f);
    }
    std::fill_n(work_.c, group_.rows * work_.units, 0.f);
    for (std::int64_t row = 0; row < group_.rows; ++row) {
      copy_row(kernel_.layer.h0, group_.first_row + row, layout_.hidden, h_in(work_.terms, row));
      copy_row(kernel_.layer.c0, group_.first_row + row, layout_.hidden,
               work_.c + row * work_.units);
    }
    gather_constants(layout_, group_, work_.constants);
    multiply({.rows = group_.rows,
              .columns = layout_.columns,
              .depth = layout_.constants + 1,
              .a = {work_.constants, layout_.constants + 1, 1},
              .b = constant_weights,
              .c = work_.constant_share,
              .stride = layout_.columns});
  }

  /// Calls `body(first strip, that part of product)` for each thread's share of the strips.
  template <class Body>
  HWY_INLINE void share_strips(const StripProduct& product, const Body& body) const {
    constexpr std::int64_t kLeastWork = 1 << 16;  // Below it, waiting for another core costs more.
    const std::int64_t work =
        std::max<std::int64_t>(product.rows, 2) * product.depth * product.columns;
    const std::int64_t parts =
        layout_.groups > 1 ? 1 : std::clamp<std::int64_t>(work / kLeastWork, 1, num_threads());
    kernels::parallel_for(layout_.strips, ceil_div(layout_.strips, parts),
                          [&](std::int64_t begin, std::int64_t end) HWY_ATTR {
                            StripProduct part = product;
                            part.columns = (end - begin) * kStripWidth;
                            part.b.data += begin * part.b.strip_stride;
                            part.addend += begin * kStripWidth;
                            if (part.c != nullptr) part.c += begin * kStripWidth;
                            body(begin, part);
                          });
  }

  /// Makes a product's a of the same words as its weights. Each row has `inputs` terms of x first.
  void convert_terms(StripProduct& product, std::int64_t inputs) const {
    if (!layout_.in_pairs) return;
    const std::int64_t hidden = product.depth - inputs;
    cpu::convert_along(product.a, product.rows, inputs, true, work_.pairs, work_.terms_stride);
    cpu::convert_along(product.a.from(0, inputs), product.rows, hidden, true,
                       work_.pairs + layout_.words(inputs), work_.terms_stride);
    product.a = {work_.pairs, work_.terms_stride, 1};
    product.depth = layout_.words(inputs) + layout_.words(hidden);
    product.in_pairs = true;
  }

  /// The share of the constants and of x in a step's gates.
  const float* input_share_at(std::int64_t step) {
    const std::int64_t together = layout_.projected_steps();
    const std::int64_t first = step / together * together;
    const std::int64_t step_floats = group_.rows * layout_.columns;
    if (std::exchange(first_projected_, first) != first) {
      const std::int64_t steps = std::min(together, lengths_.longest() - first);
      StripProduct product{
          .rows = steps * group_.rows,
          .columns = layout_.columns,
          .depth = layout_.inputs,
          .a = {kernel_.layer.x.data() + first * group_.rows * layout_.inputs, layout_.inputs, 1},
          .b = weights_,
          .c = work_.input_share,
          .stride = layout_.columns,
          .addend = work_.input_share};
      convert_terms(product, layout_.inputs);
      share_strips(product, [&](std::int64_t strip, const StripProduct& part) HWY_ATTR {
        for (std::int64_t row = 0; row < part.rows; ++row) {
          std::copy_n(
              work_.constant_share + row % group_.rows * layout_.columns + strip * kStripWidth,
              part.columns, part.c + row * layout_.columns);
        }
        multiply(part);
      });
    }
    return work_.input_share + (step - first) * step_floats;
  }

  void take_step(std::int64_t step) {
    StripProduct product{.rows = group_.rows,
                         .columns = layout_.columns,
                         .depth = layout_.step_terms,
                         .a = {h_in(work_.terms, 0) - layout_.inputs, work_.terms_stride, 1},
                         .b = weights_,
                         .stride = layout_.columns,
                         .addend = work_.constant_share};
    if (layout_.projected_steps() > 0) {
      product.depth = layout_.hidden;
      product.a.data += layout_.inputs;
      product.b.data += layout_.words(layout_.inputs) * kStripWidth;
      product.addend = input_share_at(step);
    } else {
      const std::int64_t first = step * kernel_.layer.batch() + group_.first_row;
      for (std::int64_t row = 0; row < group_.rows; ++row) {
        copy_row(kernel_.layer.x, first + row, layout_.inputs,
                 h_in(work_.terms, row) - layout_.inputs);
      }
    }

    convert_terms(product, product.depth - layout_.hidden);

    float* saved = kernel_.reserve.data();
    if (saved != nullptr) saved += layout_.first_saved(group_, step) * layout_.saved_floats();
    float* outputs = y_at(step);
    const std::int64_t next = kernel_.layer.reverse ? step - 1 : step + 1;
    const Upcoming upcoming = saved_at(kernel_.reserve.data(), layout_, group_, next);
    share_strips(product, [&](std::int64_t first_strip, const StripProduct& part) HWY_ATTR {
      const auto epilogue = [&](std::int64_t strip, std::int64_t row, const float* sums) HWY_ATTR {
        if (step >= lengths_[row]) return;
        strip += first_strip;
        __builtin_prefetch(outputs + row * layout_.hidden + strip * kUnits, 1, 2);
        const std::int64_t place = strip * group_.rows + row;
        Saved own;
        const bool is_direct = saved != nullptr && !layout_.in_pairs;
        Saved& kept = is_direct ? reinterpret_cast<Saved*>(saved)[place] : own;
        float* c = work_.c + row * work_.units + strip * kUnits;
        float* h = h_in(work_.next_terms, row) + strip * kUnits;
        if (kernel_.layer.is_gru) {
          apply_gru_gates(sums, h_in(work_.terms, row) + strip * kUnits, c, h, kept);
        } else {
          apply_gates(sums, c, h, kept);
        }
        if (saved != nullptr && !is_direct)
          narrow(own, reinterpret_cast<NarrowSaved*>(saved)[place]);
      };
      multiply(part, part.columns == product.columns ? upcoming : Upcoming(), epilogue);
    });
    emit(step);
  }

  /// Turns the output gates into h.
  void emit(std::int64_t step) {
    tanh_of(work_.c, group_.rows * work_.units, work_.tanh_c);
    for (std::int64_t row = 0; row < group_.rows; ++row) {
      float* y = y_at(step) + row * layout_.hidden;
      if (step < lengths_[row]) {
        float* h = h_in(work_.next_terms, row);
        const float* tanh_c = work_.tanh_c + row * work_.units;
        if (kernel_.layer.is_gru) {
          const float* previous = h_in(work_.terms, row);
          REPRISE_VECTORIZE
          for (std::int64_t j = 0; j < layout_.hidden; ++j) {
            y[j] = h[j] = fmaf(h[j], previous[j] - tanh_c[j], tanh_c[j]);
          }
          continue;
        }
        REPRISE_VECTORIZE
        for (std::int64_t j = 0; j < layout_.hidden; ++j) y[j] = h[j] *= tanh_c[j];
      } else {
        std::copy_n(h_in(work_.terms, row), layout_.hidden, h_in(work_.next_terms, row));
        std::fill_n(y, layout_.hidden, 0.f);
      }
    }
    std::swap(work_.terms, work_.next_terms);
  }

  const Lstm& kernel_;
  const Layout& layout_;
  Group group_;
  Lengths lengths_;
  Strips weights_;
  ForwardWorkspace work_;
  std::int64_t first_projected_ = -1;
};

std::size_t forward_scratch_bytes(const Lstm& kernel) {
  const Layout layout(kernel.layer);
  return Scratch<ForwardWorkspace>::bytes(layout, layout.terms * layout.columns);
}

void run_forward(const Lstm& kernel, const CpuStream& stream) {
  const Layout layout(kernel.layer);
  const Scratch<ForwardWorkspace> scratch(layout, stream.scratch);
  const Strips weights = stream.packed != nullptr ? packed_weights(stream.packed, layout.step_terms)
                                                  : pack_step_weights(layout, scratch.shared());
  // The bias is usually a sum that the step itself takes, so a plan cannot keep it.
  const Strips constant_weights =
      pack_weights(layout, layout.step_terms, layout.terms,
                   scratch.shared() + layout.step_terms * layout.columns);
  parallel_tasks(layout.groups, [&](std::int64_t index) {
    const Group group = layout.group(index);
    const Lengths lengths(kernel.layer, group, stream);
    ForwardPass(kernel, layout, group, lengths, weights, scratch[index]).run(constant_weights);
  });
}

}  // namespace reprise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reprise::detail {

Prepared prepare(const Lstm& kernel, CpuStream&) {
  const cpu::lstm::Layout layout(kernel.layer);
  return {.scratch_bytes = REPRISE_DISPATCH(forward_scratch_bytes)(kernel),
          .packing = {layout.step_terms * layout.columns,
                      2 * layout.inputs + (layout.in_pairs ? 1 : 0)}};
}

void pack(const Lstm& kernel, float* to) {
  const cpu::lstm::Layout layout(kernel.layer);
  cpu::lstm::pack_step_weights(layout, to);
}

void run(const Lstm& kernel, CpuStream& stream) { REPRISE_DISPATCH(run_forward)(kernel, stream); }

}  // namespace reprise::detail
#endif
