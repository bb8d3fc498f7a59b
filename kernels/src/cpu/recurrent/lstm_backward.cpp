// Backpropagation through time for an LSTM; lstm_layout.h explains the arrangement. A step turns
// the state's gradient into the gates', and one product takes that back to h. The gates' gradients
// never leave the cache: a few steps' worth at a time go into the group's weight gradient.
#include "cpu/recurrent/lstm_layout.h"
#include "cpu/runtime/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/recurrent/lstm_backward.cpp"
#include <hwy/foreach_target.h>

#include "cpu/elementwise/squash-inl.h"
#include "cpu/recurrent/lstm_product-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reprise::detail::HWY_NAMESPACE {

using namespace cpu::lstm;

/// The depth of one product for the weight gradient, in words of rows of the batch.
constexpr std::int64_t kPendingRows = 128;

/// One group's scratch.
struct BackwardWorkspace {
  BackwardWorkspace(const Layout& layout, BumpAllocator& allocator)
      : units(layout.strips * kUnits),
        // An odd number of cache lines, so that a column spreads over all the sets of a cache.
        gates_stride(layout.columns + kLineFloats),
        terms_stride((ceil_div(layout.step_terms, kLineFloats) | 1) * kLineFloats),
        capacity(std::max(kPendingRows, layout.most_rows)),
        dh(allocator.take(layout.most_rows * units)),
        dc(allocator.take(layout.most_rows * units)),
        tanh_c(allocator.take(layout.most_rows * kUnits)),
        dgates(allocator.take(capacity * gates_stride)),
        terms(allocator.take(capacity * terms_stride)),
        dgates_total(allocator.take(layout.most_rows * layout.columns)),
        constants(allocator.take(layout.most_rows * (layout.constants + 1))),
        dweights(allocator.take(layout.terms * layout.columns)),
        pairs(allocator.take(layout.in_pairs ? layout.most_rows * gates_stride : 0)),
        widened(allocator.take(
            layout.in_pairs ? layout.most_rows * std::int64_t{sizeof(Saved) / sizeof(float)} : 0)) {
  }

  std::int64_t units, gates_stride, terms_stride, capacity;
  float *dh, *dc;
  float* tanh_c;          ///< Of one strip.
  float *dgates, *terms;  ///< Rows that wait to enter the weight gradient.
  float* dgates_total;    ///< Over all steps, for the terms that are constant.
  float* constants;
  float* dweights;  ///< [terms, columns]
  float* pairs;     ///< A step's dgates, as words.
  float* widened;   ///< What is saved of one strip.
};

/// The weights through which the gates' gradient goes back to each kind of input.
struct TransposedWeights {
  Strips x, h, constant;

  static std::int64_t floats(const Layout& layout, std::int64_t terms) {
    return layout.columns * round_up(terms, kStripWidth);
  }
};

/// The forward pass's tanh(c), or a GRU's n, for each of `rows`. Saving it would enlarge the
/// reserve.
HWY_INLINE void recompute_tanh_c(const Saved* saved, std::int64_t rows, bool is_gru, float* to) {
  for (std::int64_t row = 0; row < rows; ++row, ++saved) {
    for (std::int64_t j = 0; j < kUnits; j += kLanes) {
      const auto load = [j](const float* gate)
                            REPRISE_INLINED { return hn::LoadU(kFloats, gate + j); };
      const Vector admitted = hn::Mul(load(saved->input), load(saved->cell));
      hn::Store(is_gru ? load(saved->cell)
                       : hn::MulAdd(load(saved->forget), load(saved->previous_c), admitted),
                kFloats, to + row * kUnits + j);
    }
  }
  tanh_of(to, rows * kUnits, to);
}

/// Uses dh up, and moves dc back by one step.
HWY_INLINE void differentiate_gates(const Saved& saved, const float* tanh_c, float* dh, float* dc,
                                    float* dgates) {
  REPRISE_VECTORIZE
  for (std::int64_t j = 0; j < kUnits; ++j) {
    const float input = saved.input[j];
    const float forget = saved.forget[j];
    const float cell = saved.cell[j];
    const float output = saved.output[j];
    const float squashed = tanh_c[j];
    const float dc_all = fmaf(dh[j] * output, fmaf(-squashed, squashed, 1), dc[j]);
    dgates[j] = dc_all * cell * input * (1 - input);
    dgates[kUnits + j] = dc_all * saved.previous_c[j] * forget * (1 - forget);
    dgates[2 * kUnits + j] = dc_all * input * fmaf(-cell, cell, 1);
    dgates[3 * kUnits + j] = dh[j] * squashed * output * (1 - output);
    dc[j] = dc_all * forget;
    dh[j] = 0;
  }
}

/// Leaves in dh what goes back other than through the product.
HWY_INLINE void differentiate_gru_gates(const Saved& saved, const float* candidate, float* dh,
                                        float* dgates) {
  REPRISE_VECTORIZE
  for (std::int64_t j = 0; j < kUnits; ++j) {
    const float reset = saved.input[j];
    const float update = saved.forget[j];
    const float dargument = dh[j] * (1 - update) * fmaf(-candidate[j], candidate[j], 1);
    dgates[j] = dargument * saved.output[j] * reset * (1 - reset);
    dgates[kUnits + j] = dh[j] * (saved.previous_c[j] - candidate[j]) * update * (1 - update);
    dgates[2 * kUnits + j] = dargument;
    dgates[3 * kUnits + j] = dargument * reset;
    dh[j] *= update;
  }
}

class BackwardPass {
 public:
  BackwardPass(const LstmGradient& kernel, const Layout& layout, const Group& group,
               const Lengths& lengths, const TransposedWeights& weights,
               const BackwardWorkspace& work)
      : kernel_(kernel),
        layout_(layout),
        group_(group),
        lengths_(lengths),
        weights_(weights),
        work_(work) {}

  void run() {
    start();
    const std::int64_t longest = lengths_.longest();
    for (std::int64_t turn = 0; turn < longest; ++turn) {
      take_step(kernel_.layer.reverse ? turn : longest - 1 - turn);
    }
    for (std::int64_t step = longest; kernel_.dx.defined() && step < kernel_.layer.steps();
         ++step) {
      std::fill_n(kernel_.dx.data() + row_at(step) * layout_.inputs, group_.rows * layout_.inputs,
                  0.f);
    }
    finish();
  }

 private:
  /// Where the group begins in a [steps, batch, ...] operand.
  std::int64_t row_at(std::int64_t step) const {
    return step * kernel_.layer.batch() + group_.first_row;
  }
  /// The step that the forward pass took before this one. It may not exist.
  std::int64_t before(std::int64_t step) const {
    return kernel_.layer.reverse ? step + 1 : step - 1;
  }
  bool wants_weights() const { return kernel_.dweight_hh.defined(); }

  void start() {
    std::fill_n(work_.dh, group_.rows * work_.units, 0.f);
    std::fill_n(work_.dc, group_.rows * work_.units, 0.f);
    std::fill_n(work_.dgates_total, group_.rows * layout_.columns, 0.f);
    if (wants_weights()) std::fill_n(work_.dweights, layout_.step_terms * layout_.columns, 0.f);
    for (std::int64_t row = 0; row < group_.rows; ++row) {
      copy_row(kernel_.dh, group_.first_row + row, layout_.hidden, work_.dh + row * work_.units);
      copy_row(kernel_.dc, group_.first_row + row, layout_.hidden, work_.dc + row * work_.units);
    }
  }

  void take_step(std::int64_t step) {
    if (pending_ + group_.rows > work_.capacity) add_pending_to_weights();
    float* dgates = work_.dgates + pending_ * work_.gates_stride;
    if (kernel_.dy.defined()) add_output_gradient(step);
    differentiate(step, dgates);
    const cpu::Matrix a = as_words(dgates, work_.gates_stride);
    const std::int64_t depth = layout_.words(layout_.columns);
    if (wants_weights()) {
      float* terms = work_.terms + pending_ * work_.terms_stride;
      gather_terms(step, terms);
      pair_rows(terms, work_.terms_stride, layout_.step_terms);
      pair_rows(dgates, work_.gates_stride, layout_.columns);
      pending_ += layout_.words(group_.rows);
    }

    // A row that is padding here has kept its dh, and adds zero to it.
    multiply({group_.rows, layout_.hidden, depth, a, weights_.h, work_.dh, work_.units, work_.dh,
              layout_.in_pairs},
             saved_at(kernel_.reserve.data(), layout_, group_, before(step)));
    if (kernel_.dx.defined()) {
      multiply({group_.rows, layout_.inputs, depth, a, weights_.x,
                kernel_.dx.data() + row_at(step) * layout_.inputs, layout_.inputs, nullptr,
                layout_.in_pairs});
    }
  }

  /// The group's rows of a gradient of the gates, as the transposed weights take them.
  cpu::Matrix as_words(const float* dgates, std::int64_t stride) const {
    if (!layout_.in_pairs) return {dgates, stride, 1};
    cpu::convert_along({dgates, stride, 1}, group_.rows, layout_.columns, true, work_.pairs,
                       work_.gates_stride);
    return {work_.pairs, work_.gates_stride, 1};
  }

  /// Turns the group's rows into words for the weight gradient, whose depth they are.
  void pair_rows(float* rows, std::int64_t stride, std::int64_t columns) const {
    if (layout_.in_pairs)
      cpu::convert_across({rows, stride, 1}, group_.rows, columns, true, rows, stride);
  }

  const Saved* saved_of(std::int64_t step, std::int64_t strip) const {
    const std::int64_t first = layout_.first_saved(group_, step) + strip * group_.rows;
    if (!layout_.in_pairs) return kernel_.reserve.data<Saved>() + first;
    auto* saved = reinterpret_cast<Saved*>(work_.widened);
    for (std::int64_t row = 0; row < group_.rows; ++row) {
      widen(kernel_.reserve.data<NarrowSaved>()[first + row], saved[row]);
    }
    return saved;
  }

  void add_output_gradient(std::int64_t step) {
    for (std::int64_t row = 0; row < group_.rows; ++row) {
      if (step >= lengths_[row]) continue;
      const float* dy = kernel_.dy.data() + (row_at(step) + row) * layout_.hidden;
      float* dh = work_.dh + row * work_.units;
      for (std::int64_t j = 0; j < layout_.hidden; ++j) dh[j] += dy[j];
    }
  }

  void differentiate(std::int64_t step, float* dgates) {
    // Prefetches for gather_terms, which comes next.
    const std::int64_t previous =
        std::clamp<std::int64_t>(before(step), 0, kernel_.layer.steps() - 1);
    const float* previous_h = kernel_.y.data() + row_at(previous) * layout_.hidden;
    for (std::int64_t strip = 0; strip < layout_.strips; ++strip) {
      const Saved* saved = saved_of(step, strip);
      recompute_tanh_c(saved, group_.rows, kernel_.layer.is_gru, work_.tanh_c);
      for (std::int64_t row = 0; row < group_.rows; ++row, ++saved) {
        __builtin_prefetch(previous_h + row * layout_.hidden + strip * kUnits, 0, 2);
        float* to = dgates + row * work_.gates_stride + strip * kStripWidth;
        const std::int64_t unit = row * work_.units + strip * kUnits;
        if (step < lengths_[row]) {
          const float* squashed = work_.tanh_c + row * kUnits;
          kernel_.layer.is_gru
              ? differentiate_gru_gates(*saved, squashed, work_.dh + unit, to)
              : differentiate_gates(*saved, squashed, work_.dh + unit, work_.dc + unit, to);
          float* total = work_.dgates_total + row * layout_.columns + strip * kStripWidth;
          REPRISE_VECTORIZE
          for (std::int64_t j = 0; j < kStripWidth; ++j) total[j] += to[j];
        } else {
          std::fill_n(to, kStripWidth, 0.f);
        }
      }
    }
  }

  /// The [x | h] from which the forward pass computed this step.
  void gather_terms(std::int64_t step, float* to) const {
    for (std::int64_t row = 0; row < group_.rows; ++row, to += work_.terms_stride) {
      if (step >= lengths_[row]) {
        std::fill_n(to, layout_.step_terms, 0.f);
        continue;
      }
      copy_row(kernel_.layer.x, row_at(step) + row, layout_.inputs, to);
      const bool is_first = before(step) < 0 || before(step) >= lengths_[row];
      copy_row(is_first ? kernel_.layer.h0 : kernel_.y, row_at(is_first ? 0 : before(step)) + row,
               layout_.hidden, to + layout_.inputs);
    }
  }

  void add_pending_to_weights() {
    multiply({.rows = layout_.step_terms,
              .columns = layout_.columns,
              .depth = pending_,
              .a = {work_.terms, 1, work_.terms_stride},
              .b = {work_.dgates, work_.gates_stride, kStripWidth},
              .c = work_.dweights,
              .stride = layout_.columns,
              .addend = work_.dweights,
              .in_pairs = layout_.in_pairs});
    pending_ = 0;
  }

  void finish() {
    if (wants_weights()) {
      add_pending_to_weights();
      gather_constants(layout_, group_, work_.constants);
      multiply({.rows = layout_.constants + 1,
                .columns = layout_.columns,
                .depth = group_.rows,
                .a = {work_.constants, 1, layout_.constants + 1},
                .b = {work_.dgates_total, layout_.columns, kStripWidth},
                .c = work_.dweights + layout_.step_terms * layout_.columns,
                .stride = layout_.columns});
    }
    if (kernel_.dconstant.defined()) {
      multiply({group_.rows, layout_.constants, layout_.words(layout_.columns),
                as_words(work_.dgates_total, layout_.columns), weights_.constant,
                kernel_.dconstant.data() + group_.first_row * layout_.constants, layout_.constants,
                nullptr, layout_.in_pairs});
    }
    for (std::int64_t row = 0; kernel_.dh0.defined() && row < group_.rows; ++row) {
      const std::int64_t place = (group_.first_row + row) * layout_.hidden;
      std::copy_n(work_.dh + row * work_.units, layout_.hidden, kernel_.dh0.data() + place);
      std::copy_n(work_.dc + row * work_.units, layout_.hidden, kernel_.dc0.data() + place);
    }
  }

  const LstmGradient& kernel_;
  const Layout& layout_;
  Group group_;
  Lengths lengths_;
  const TransposedWeights& weights_;
  BackwardWorkspace work_;
  std::int64_t pending_ = 0;
};

/// Adds up the groups' weight gradients, in order, and puts them in PyTorch's layout.
void sum_weight_gradients(const LstmGradient& kernel, const Layout& layout,
                          const Scratch<BackwardWorkspace>& scratch) {
  parallel_tasks(layout.strips, [&](std::int64_t strip) {
    float* totals = scratch[0].dweights + strip * kStripWidth;
    for (std::int64_t group = 1; group < layout.groups; ++group) {
      const float* part = scratch[group].dweights + strip * kStripWidth;
      for (std::int64_t row = 0; row < layout.terms * layout.columns; row += layout.columns) {
        for (std::int64_t j = 0; j < kStripWidth; ++j) totals[row + j] += part[row + j];
      }
    }
    for (std::int64_t j = 0; j < kStripWidth; ++j) {
      const std::int64_t gate_row = layout.gate_row(strip * kStripWidth + j);
      for (std::int64_t term = 0; gate_row >= 0 && term < layout.terms; ++term) {
        float* to = layout.locate(kernel.dweight_ih.data(), kernel.dweight_hh.data(),
                                  kernel.dbias.data(), gate_row, term);
        if (to != nullptr) *to = totals[term * layout.columns + j];
      }
    }
  });
}

std::size_t backward_scratch_bytes(const LstmGradient& kernel) {
  const Layout layout(kernel.layer);
  std::int64_t weights = 0;
  for (const std::int64_t terms : {layout.inputs, layout.hidden, layout.constants}) {
    weights += TransposedWeights::floats(layout, terms);
  }
  return Scratch<BackwardWorkspace>::bytes(layout, weights);
}

void run_backward(const LstmGradient& kernel, const CpuStream& stream) {
  const Layout layout(kernel.layer);
  const Scratch<BackwardWorkspace> scratch(layout, stream.scratch);
  BumpAllocator shared(scratch.shared());
  const auto pack = [&](bool wanted, std::int64_t first_term, std::int64_t count) {
    float* to = shared.take(TransposedWeights::floats(layout, count));
    return wanted ? pack_transposed(layout, first_term, count, to) : Strips{};
  };
  const TransposedWeights weights{
      pack(kernel.dx.defined(), 0, layout.inputs), pack(true, layout.inputs, layout.hidden),
      pack(kernel.dconstant.defined(), layout.step_terms, layout.constants)};
  parallel_tasks(layout.groups, [&](std::int64_t index) {
    const Group group = layout.group(index);
    const Lengths lengths(kernel.layer, group, stream);
    BackwardPass(kernel, layout, group, lengths, weights, scratch[index]).run();
  });
  if (kernel.dweight_hh.defined()) sum_weight_gradients(kernel, layout, scratch);
}

}  // namespace reprise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reprise::detail {

Prepared prepare(const LstmGradient& kernel, CpuStream&) {
  return {.scratch_bytes = REPRISE_DISPATCH(backward_scratch_bytes)(kernel)};
}

void run(const LstmGradient& kernel, CpuStream& stream) {
  REPRISE_DISPATCH(run_backward)(kernel, stream);
}

}  // namespace reprise::detail
#endif
