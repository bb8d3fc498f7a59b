// How the CPU arranges an LSTM.
//
// The batch is cut into groups of rows, and one task takes a group through the whole sequence, so
// threads never wait for each other between steps. Groups depend on the shape alone. Each sums its
// own weight gradient, and these are added in order, so the thread count changes no bit.
//
// A batch too small for two groups has threads share the strips of each step instead.
//
// The weights act as one matrix, with a row for each *term*, [x | h | constant | 1], and a column
// for each gate of each unit. Columns come in strips that hold all four gates of sixteen units, so
// a strip's product can be turned into new state while it is still in L1.
//
// In bfloat16, x and h are each paired by themselves (see words.h), and the reserve has its gates
// in 16 bits. The constants and the bias stay float32.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "cpu/gemm/words.h"
#include "cpu/runtime/support.h"
#include "reprise/kernels/detail/lstm.h"

namespace reprise::detail::cpu::lstm {

inline constexpr std::int64_t kUnits = 16;
inline constexpr std::int64_t kStripWidth = 4 * kUnits;

/// What the backward pass needs of one row's strip at one step. A GRU keeps r, z, the argument of
/// n, b and the previous h in these places.
struct Saved {
  float input[kUnits], forget[kUnits], cell[kUnits], output[kUnits];  ///< Activated.
  float previous_c[kUnits];
};

/// The same in less memory. Gates lie within [-1, 1], where float16 is finer than bfloat16.
struct NarrowSaved {
  std::uint16_t gates[4 * kUnits];
  float previous_c[kUnits];
};

/// A matrix in strips of kStripWidth columns, the last one readable to its end.
struct Strips {
  const float* data;
  std::int64_t row_stride, strip_stride;
};

struct Group {
  std::int64_t first_row, rows;
};

/// Hands out the parts of a scratch buffer, each on a cache line. Over null, it only counts.
class BumpAllocator {
 public:
  explicit BumpAllocator(void* memory) : memory_(static_cast<float*>(memory)) {}

  float* take(std::int64_t floats) {
    float* part = memory_ != nullptr ? memory_ + taken_ : nullptr;
    taken_ += round_up(floats, kUnits);
    return part;
  }
  std::int64_t taken() const { return taken_; }

 private:
  float* memory_;
  std::int64_t taken_ = 0;
};

struct Layout {
  explicit Layout(const LstmLayer& lstm_layer);

  Group group(std::int64_t index) const {
    const std::int64_t first = layer.batch() * index / groups;
    return {first, layer.batch() * (index + 1) / groups - first};
  }

  /// A single group has too few rows to repay reading the inputs' weights at each step, so it takes
  /// their share for this many steps at a time. Otherwise it is 0.
  std::int64_t projected_steps() const {
    constexpr std::int64_t kRows = 96;
    return groups > 1 || inputs == 0 ? 0 : std::min(layer.steps(), ceil_div(kRows, most_rows));
  }

  /// The reserve is [group][step][strip][row of the group], the order in which it is written.
  std::int64_t saved_floats() const {
    return static_cast<std::int64_t>((in_pairs ? sizeof(NarrowSaved) : sizeof(Saved)) /
                                     sizeof(float));
  }
  std::int64_t saved_count() const { return layer.batch() * layer.steps() * strips; }
  std::int64_t first_saved(const Group& group, std::int64_t step) const {
    return (group.first_row * layer.steps() + step * group.rows) * strips;
  }

  std::int64_t words(std::int64_t depth) const { return words_of(depth, in_pairs); }

  /// The row of PyTorch's weights for a column here, or -1 for one that only fills its strip.
  std::int64_t gate_row(std::int64_t column) const {
    const std::int64_t unit = column / kStripWidth * kUnits + column % kUnits;
    return unit < hidden ? column / kUnits % 4 * hidden + unit : -1;
  }

  /// Where a term of a gate lies among tensors shaped as the weights. Null if there is no bias.
  template <class Float>
  Float* locate(Float* ih, Float* hh, Float* bias, std::int64_t row, std::int64_t term) const {
    if (term >= inputs && term < step_terms) return hh + row * hidden + term - inputs;
    if (term == terms - 1) return bias != nullptr ? bias + row : nullptr;
    return ih + row * (inputs + constants) + (term < inputs ? term : term - hidden);
  }

  const LstmLayer& layer;
  std::int64_t inputs, hidden, constants;
  std::int64_t step_terms;  ///< Those that change from step to step: x and h.
  std::int64_t terms;
  std::int64_t strips, columns;
  std::int64_t groups, most_rows;
  bool in_pairs;
};

/// A pass's scratch: a workspace for each group, and then what they share.
template <class Workspace>
class Scratch {
 public:
  Scratch(const Layout& layout, void* memory)
      : layout_(layout), memory_(static_cast<float*>(memory)), floats_(floats_of(layout)) {}

  static std::size_t bytes(const Layout& layout, std::int64_t shared_floats) {
    return (layout.groups * floats_of(layout) + shared_floats) * sizeof(float);
  }

  Workspace operator[](std::int64_t group) const {
    BumpAllocator allocator(memory_ + group * floats_);
    return {layout_, allocator};
  }
  float* shared() const { return memory_ + layout_.groups * floats_; }

 private:
  static std::int64_t floats_of(const Layout& layout) {
    BumpAllocator counter(nullptr);
    [[maybe_unused]] const Workspace counted(layout, counter);
    return counter.taken();
  }

  const Layout& layout_;
  float* memory_;
  std::int64_t floats_;
};

/// The lengths of a group's rows.
class Lengths {
 public:
  Lengths(const LstmLayer& layer, const Group& group, const CpuStream& stream);

  std::int64_t operator[](std::int64_t row) const {
    return given_ != nullptr ? given_[row] : steps_;
  }
  /// From here on every row is padding, and no work is done.
  std::int64_t longest() const { return longest_; }

 private:
  const std::int32_t* given_;
  std::int64_t steps_, longest_ = 0;
};

/// Weights as [count, columns], in the form that `pack_weights` gives them.
inline Strips packed_weights(const float* data, std::int64_t count) {
  return {data, kStripWidth, count * kStripWidth};
}
/// Packs the weights of the terms [first_term, end_term), which are whole operands.
Strips pack_weights(const Layout& layout, std::int64_t first_term, std::int64_t end_term,
                    float* to);
/// Packs the weights of x and h, as words.
Strips pack_step_weights(const Layout& layout, float* to);
/// Packs the transpose of `count` terms' weights, as [words of columns, count].
Strips pack_transposed(const Layout& layout, std::int64_t first_term, std::int64_t count,
                       float* to);
/// Writes [constant | 1] for each row of a group.
void gather_constants(const Layout& layout, const Group& group, float* to);

/// Copies a row of an operand that is zero if it was left out.
inline void copy_row(const In& from, std::int64_t row, std::int64_t width, float* to) {
  from.defined() ? std::copy_n(from.data() + row * width, width, to) : std::fill_n(to, width, 0.f);
}

}  // namespace reprise::detail::cpu::lstm
