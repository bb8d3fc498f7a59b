// What the two passes of an LSTM share: row groups and weight packing. See lstm_layout.h.
#include "cpu/recurrent/lstm_layout.h"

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

/// Reads the weights by term and column.
auto weights_of(const Layout& layout) {
  return [layout, ih = layout.layer.weight_ih.data(), hh = layout.layer.weight_hh.data(),
          bias = layout.layer.bias.data()](std::int64_t term, std::int64_t gate_row) {
    const float* weight = gate_row < 0 ? nullptr : layout.locate(ih, hh, bias, gate_row, term);
    return weight != nullptr ? *weight : 0.f;
  };
}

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
      most_rows(ceil_div(layer.batch(), groups)) {}

Lengths::Lengths(const LstmLayer& layer, const Group& group, const CpuStream& stream)
    : given_(layer.lengths.defined() ? layer.lengths.data<std::int32_t>() + group.first_row
                                     : nullptr),
      steps_(layer.steps()) {
  for (std::int64_t row = 0; row < group.rows; ++row) {
    if (given_ != nullptr) check_index(given_[row], steps_ + 1, stream);
    longest_ = std::max(longest_, (*this)[row]);
  }
}

Strips pack_weights(const Layout& layout, float* to) {
  const std::int64_t strip_floats = layout.terms * kStripWidth;
  parallel_tasks(layout.strips, [&](std::int64_t strip) {
    const auto weight = weights_of(layout);
    for (std::int64_t j = 0; j < kStripWidth; ++j) {
      const std::int64_t gate_row = layout.gate_row(strip * kStripWidth + j);
      float* column = to + strip * strip_floats + j;
      for (std::int64_t term = 0; term < layout.terms; ++term) {
        column[term * kStripWidth] = weight(term, gate_row);
      }
    }
  });
  return {to, kStripWidth, strip_floats};
}

Strips pack_transposed(const Layout& layout, std::int64_t first_term, std::int64_t count,
                       float* to) {
  const std::int64_t strip_floats = layout.columns * kStripWidth;
  const auto pack_rows = [&](std::int64_t begin, std::int64_t end) {
    const auto weight = weights_of(layout);
    for (std::int64_t column = begin; column < end; ++column) {
      const std::int64_t gate_row = layout.gate_row(column);
      for (std::int64_t j = 0; j < round_up(count, kStripWidth); ++j) {
        to[j / kStripWidth * strip_floats + column * kStripWidth + j % kStripWidth] =
            j < count ? weight(first_term + j, gate_row) : 0;
      }
    }
  };
  kernels::parallel_for(layout.columns, items_per_task(count), pack_rows);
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
  return {.reserve_floats =
              trains ? cpu::lstm::Layout(layer).saved_count() * cpu::lstm::kSavedFloats : 0};
}

}  // namespace reprise::detail
