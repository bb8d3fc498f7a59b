// What the two passes of an LSTM share: row groups and weight packing. See lstm_layout.h.
#include "cpu/recurrent/lstm_layout.h"

#include "cpu/elementwise/block_copy.h"
#include "reprise/kernels/detail/precision_support.h"

namespace reprise::detail {
namespace cpu::lstm {
namespace {

/// The count is a power of two, so that it divides evenly among the usual numbers of cores.
std::int64_t group_count(std::int64_t batch) {
  constexpr std::int64_t kFewestRows =
      12;  // With fewer, reading the weights costs more than using them.
  constexpr std::int64_t kAmpleRows = 32;  // With more, a step's operands crowd them out of L2.
  constexpr std::int64_t kUsualGroups = 8;
  constexpr std::int64_t kMostGroups = 32;  // Each has a weight gradient of its own.
  return power_of_two_below(std::max(std::min(batch / kFewestRows, kUsualGroups),
                                     std::min(batch / kAmpleRows, kMostGroups)));
}

/// Moves `count` rows of a strip from row `from` to row `to`, in pairs.
void pair_rows(float* strip, std::int64_t from, std::int64_t count, std::int64_t to) {
  convert_across({strip + from * kStripWidth, kStripWidth, 1}, count, kStripWidth, true,
                 strip + to * kStripWidth, kStripWidth);
}

/// The weights of one gate row from a term on, as far as they are neighbours in memory.
struct WeightRun {
  WeightRun(const Layout& layout, std::int64_t gate_row, std::int64_t term) {
    const LstmLayer& layer = layout.layer;
    data = layout.locate(layer.weight_ih.data(), layer.weight_hh.data(), layer.bias.data(),
                         gate_row, term);
    if (term < layout.inputs) {
      end = layout.inputs;
    } else if (term < layout.step_terms) {
      end = layout.step_terms;
      row_stride = layout.hidden;
    } else if (term < layout.terms - 1) {
      end = layout.terms - 1;
    } else {
      end = layout.terms;
      row_stride = 1;
    }
    if (row_stride == 0) row_stride = layout.inputs + layout.constants;
  }

  const float* data;  ///< Null for a bias that was left out.
  std::int64_t end, row_stride = 0;
};

}  // namespace

Layout::Layout(const LstmLayer& lstm_layer)
    : layer(lstm_layer),
      inputs(layer.inputs()),
      hidden(layer.hidden()),
      constants(layer.constants()),
      step_terms(inputs + hidden),
      terms(step_terms + constants + 1),
      strips(ceil_div(hidden, kUnits)),
      columns(strips * kStripWidth),
      groups(group_count(layer.batch())),
      most_rows(ceil_div(layer.batch(), groups)),
      in_pairs(rounds_to_bf16(layer.precision)) {}

Lengths::Lengths(const LstmLayer& layer, const Group& group, const CpuStream& stream)
    : given_(layer.lengths.defined() ? layer.lengths.data<std::int32_t>() + group.first_row
                                     : nullptr),
      steps_(layer.steps()) {
  for (std::int64_t row = 0; row < group.rows; ++row) {
    if (given_ != nullptr) check_index(given_[row], steps_ + 1, stream);
    longest_ = std::max(longest_, (*this)[row]);
  }
}

Strips pack_weights(const Layout& layout, std::int64_t first_term, std::int64_t end_term,
                    float* to) {
  const Strips strips = packed_weights(to, end_term - first_term);
  const auto pack_strip = [&](std::int64_t strip) {
    const std::int64_t units = std::min(kUnits, layout.hidden - strip * kUnits);
    float* packed = to + strip * strips.strip_stride;
    if (units < kUnits) std::fill_n(packed, strips.strip_stride, 0.f);
    for (std::int64_t column = 0; column < kStripWidth; column += kUnits) {
      for (std::int64_t term = first_term; term < end_term;) {
        const WeightRun run(layout, layout.gate_row(strip * kStripWidth + column), term);
        float* first = packed + (term - first_term) * kStripWidth + column;
        if (run.data != nullptr) {
          transpose(run.data, run.row_stride, first, kStripWidth, units, run.end - term);
        } else {
          std::fill_n(first, kUnits, 0.f);
        }
        term = run.end;
      }
    }
  };
  kernels::parallel_for(layout.strips, items_per_task(strips.strip_stride),
                        [&](std::int64_t begin, std::int64_t end) {
                          for (; begin < end; ++begin) pack_strip(begin);
                        });
  return strips;
}

Strips pack_step_weights(const Layout& layout, float* to) {
  const Strips strips = pack_weights(layout, 0, layout.step_terms, to);
  kernels::parallel_for(layout.in_pairs ? layout.strips : 0, items_per_task(strips.strip_stride),
                        [&](std::int64_t begin, std::int64_t end) {
                          for (; begin < end; ++begin) {
                            float* strip = to + begin * strips.strip_stride;
                            pair_rows(strip, 0, layout.inputs, 0);
                            pair_rows(strip, layout.inputs, layout.hidden,
                                      layout.words(layout.inputs));
                          }
                        });
  return strips;
}

Strips pack_transposed(const Layout& layout, std::int64_t first_term, std::int64_t count,
                       float* to) {
  const std::int64_t strip_floats = layout.columns * kStripWidth;
  const auto pack_rows = [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t column = begin; column < end; ++column) {
      const std::int64_t gate_row = layout.gate_row(column);
      for (std::int64_t j = 0, length = 0; j < round_up(count, kStripWidth); j += length) {
        float* packed =
            to + j / kStripWidth * strip_floats + column * kStripWidth + j % kStripWidth;
        const float* weights = nullptr;
        length = kStripWidth - j % kStripWidth;
        if (gate_row >= 0 && j < count) {
          const WeightRun run(layout, gate_row, first_term + j);
          weights = run.data;
          length = std::min({length, count - j, run.end - first_term - j});
        }
        weights != nullptr ? std::copy_n(weights, length, packed)
                           : std::fill_n(packed, length, 0.f);
      }
    }
  };
  kernels::parallel_for(layout.columns, items_per_task(count), pack_rows);
  parallel_tasks(layout.in_pairs ? ceil_div(count, kStripWidth) : 0, [&](std::int64_t strip) {
    pair_rows(to + strip * strip_floats, 0, layout.columns, 0);
  });
  return {to, kStripWidth, strip_floats};
}

void gather_constants(const Layout& layout, const Group& group, float* to) {
  for (std::int64_t row = 0; row < group.rows; ++row, to += layout.constants + 1) {
    copy_row(layout.layer.constant, group.first_row + row, layout.constants, to);
    to[layout.constants] = 1;
  }
}

}  // namespace cpu::lstm

LstmPlan plan_lstm(const LstmLayer& layer, bool trains, CpuStream&) {
  const cpu::lstm::Layout layout(layer);
  return {.reserve_floats = trains ? layout.saved_count() * layout.saved_floats() : 0};
}

}  // namespace reprise::detail
