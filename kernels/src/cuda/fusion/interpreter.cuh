// Runs a program of bytecode.cuh. A thread takes four elements through all links of its job.
//
// Every value is 32 bits wide. Those that later links read wait in shared memory, where a thread
// has a place of its own for each slot, so no barrier is needed.
#pragma once

#include "cuda/elementwise/dropper.cuh"
#include "cuda/fusion/bytecode.cuh"
#include "cuda/reduce/passes.cuh"
#include "cuda/runtime/group.cuh"
#include "reprise/kernels/detail/signatures.h"

namespace reprise::detail::cuda::bytecode {

using Values = Quad<Word>;

template <class T>
__host__ __device__ T from_word(Word word) {
  if constexpr (std::is_same_v<T, float>) {
    return __builtin_bit_cast(float, word);
  } else {
    return static_cast<T>(word);
  }
}

template <class T>
__host__ __device__ Word to_word(T value) {
  if constexpr (std::is_same_v<T, float>) {
    return __builtin_bit_cast(Word, value);
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return Word{value.bits} << 16;
  } else {
    return static_cast<Word>(value);
  }
}

/// The flat indices first + i * step, for i below count.
struct Elements {
  Word first, step;
  int count;

  __device__ bool is_run() const { return step == 1 && count == kQuad && first % kQuad == 0; }
  /// Beyond the count it is the first again, which is safe to read.
  __device__ Word operator[](int i) const { return i < count ? first + i * step : first; }
};

__device__ inline Values& slot_at(Word slot) {
  extern __shared__ Values slots[];
  return slots[slot * kBlockThreads + threadIdx.x];
}

/// An operand in global memory.
class Memory {
 public:
  __device__ Memory(OperandHeader header, Reader& code)
      : header_(header), address_(code.take<std::uint64_t>()), axes_(code) {
    code.skip(static_cast<int>(header.rank - 1) * kWordsOf<Axis> + 1);
  }

  __device__ Values load(const Elements& at) const {
    if (at.is_run() && header_.run == aligned) {
      const void* from = address_of(at.first);
      if (header_.bytes == 4) return load_pack<kQuad>(static_cast<const Word*>(from));
      return header_.bytes == 2 ? widened<std::uint16_t>(from) : widened<std::uint8_t>(from);
    }
    const Word first = load_one(at.first);
    if (at.is_run() && header_.run == repeated) return {{first, first, first, first}};
    return {{first, load_one(at[1]), load_one(at[2]), load_one(at[3])}};
  }

  __device__ void store(const Elements& at, const Values& values) const {
    if (at.is_run() && header_.run == aligned) {
      void* to = address_of(at.first);
      if (header_.bytes == 4) {
        return store_pack(static_cast<float*>(to), __builtin_bit_cast(Quad<>, values));
      }
      return header_.bytes == 2 ? narrow<std::uint16_t>(to, values)
                                : narrow<std::uint8_t>(to, values);
    }
#pragma unroll
    for (int i = 0; i < kQuad; ++i) {
      if (i < at.count) store_one(at[i], values.at[i]);
    }
  }

 private:
  /// bfloat16 is the upper half of its value.
  template <class T>
  static constexpr int kShift = sizeof(T) == 2 ? 16 : 0;

  __device__ void* address_of(Word index) const {
    Reader axes = axes_;
    std::uint64_t offset = 0;
#pragma unroll 1
    for (Word i = 1; i < header_.rank; ++i) {
      const auto axis = axes.take<Axis>();
      offset += std::uint64_t{axis.peel(index)} * axis.stride;
    }
    offset += std::uint64_t{index} * axes.take<Word>();
    return __cvta_global_to_generic(address_ + offset * header_.bytes);
  }

  template <class T>
  __device__ static Values widened(const void* from) {
    const auto [at] = load_pack<kQuad>(static_cast<const T*>(from));
    return {{Word{at[0]} << kShift<T>, Word{at[1]} << kShift<T>, Word{at[2]} << kShift<T>,
             Word{at[3]} << kShift<T>}};
  }

  template <class T>
  __device__ static void narrow(void* to, const Values& values) {
    Quad<T> parts;
#pragma unroll
    for (int i = 0; i < kQuad; ++i) parts.at[i] = static_cast<T>(values.at[i] >> kShift<T>);
    store_pack(static_cast<T*>(to), parts);
  }

  __device__ Word load_one(Word index) const {
    const void* from = address_of(index);
    if (header_.bytes == 4) return *static_cast<const Word*>(from);
    if (header_.bytes == 2) return Word{*static_cast<const std::uint16_t*>(from)} << 16;
    return *static_cast<const std::uint8_t*>(from);
  }

  __device__ void store_one(Word index, Word value) const {
    void* to = address_of(index);
    if (header_.bytes == 4) {
      *static_cast<Word*>(to) = value;
    } else if (header_.bytes == 2) {
      *static_cast<std::uint16_t*>(to) = value >> 16;
    } else {
      *static_cast<std::uint8_t*>(to) = value;
    }
  }

  OperandHeader header_;
  std::uint64_t address_;
  Reader axes_;
};

__device__ inline Values load_operand(Reader& code, const Elements& at) {
  const auto header = code.take<OperandHeader>();
  if (header.place == in_slot) return slot_at(header.slot);
  if (header.place == in_memory) return Memory(header, code).load(at);
  const auto constant = code.take<Word>();
  return {{constant, constant, constant, constant}};
}

__device__ inline void store_operand(Reader& code, const Elements& at, Values values) {
  const auto header = code.take<OperandHeader>();
  if (header.bytes == 2) {
#pragma unroll
    for (Word& value : values.at) value = to_word(BFloat16(__uint_as_float(value)));
  }
  if (header.place == in_slot) {
    slot_at(header.slot) = values;
  } else {
    Memory(header, code).store(at, values);
  }
}

using Arguments = Values[kMaxArguments];

template <class F, class Apply = decltype(F::apply)>
struct OnWords;

template <class F, class Result, class... Types>
struct OnWords<F, Result(Types...)> {
  static constexpr bool kIsInterpreted = fn::kSignatures[fn::id<F>].is_interpreted;

  template <std::size_t... kPlace>
  __device__ static void apply(Arguments& x, std::index_sequence<kPlace...>) {
#pragma unroll
    for (int i = 0; i < kQuad; ++i) {
      x[0].at[i] = to_word(F::apply(from_word<Types>(x[kPlace].at[i])...));
    }
  }

  /// Returns whether `function` is this one.
  __device__ static bool apply_if([[maybe_unused]] Word function, [[maybe_unused]] Arguments& x) {
    if constexpr (kIsInterpreted) {
      if (function != fn::id<F>) return false;
      apply(x, std::index_sequence_for<Types...>{});
    }
    return kIsInterpreted;
  }
};

/// Leaves the result in x[0]. The compiler turns the comparisons into a search.
template <class... F>
__device__ void apply(Word function, Arguments& x, fn::List<F...>) {
  static_cast<void>((OnWords<F>::apply_if(function, x) || ...));
}

__device__ inline void drop(Values& x, const Elements& at, const Dropper& dropper, bool has_relu) {
  unsigned kept = 0;
  if (at.is_run()) {
    kept = dropper.kept_of_quad(at.first / kQuad);
  } else {
#pragma unroll 1
    for (int i = 0; i < at.count; ++i) kept |= (dropper.keeps(at[i]) ? 1U : 0U) << i;
  }
#pragma unroll
  for (int i = 0; i < kQuad; ++i) {
    const float value = __uint_as_float(x.at[i]);
    const float scaled = (has_relu ? math::at_least(value, 0) : value) * dropper.scale;
    x.at[i] = (kept >> i & 1) != 0 ? __float_as_uint(scaled) : 0;
  }
}

__device__ inline void run_links(Reader code, Word links, const Elements& at) {
#pragma unroll 1
  for (Word i = 0; i < links; ++i) {
    const auto link = code.take<LinkHeader>();
    Reader dropper = code;
    if (link.drops) code.skip(kWordsOf<Dropper>);
    Arguments x = {};
#pragma unroll
    for (Word place = 0; place < Word{kMaxArguments}; ++place) {
      if (place < Word{link.arity}) x[place] = load_operand(code, at);
    }
    if (link.drops) {
      drop(x[0], at, dropper.take<Dropper>(), link.has_relu);
    } else {
      apply(link.function, x, fn::Functions{});
    }
    store_operand(code, at, x[0]);
  }
}

/// A thread's elements below `end`: four that are `step` apart, and the same again after each
/// `leap`.
struct Walk {
  Word first = 0, step = 1, leap = kQuad;
  Word end = 0;
};

/// The terms that the kernel of reduce.cu gives this thread, in its order.
__device__ inline Walk walk_of(const AxisMap& map, const AxisPlace& at) {
  const auto steps = static_cast<Word>(map.steps.divisor());
  const auto inner = static_cast<Word>(map.inner);
  const bool in_quads = reads_quads(map.outer, map.length, map.inner);
  const std::int64_t begin = at.chunk * map.chunk_length;
  const std::int64_t end = min(begin + map.chunk_length, map.length);
  const std::int64_t first = begin + at.step * (in_quads ? kQuad : 1);
  if (!at.active || first >= end) return {};
  return {.first = static_cast<Word>(map.offset(at, first)),
          .step = in_quads ? 1 : steps * inner,
          .leap = steps * kQuad * inner,
          .end = static_cast<Word>(map.offset(at, end - 1) + 1)};
}

__device__ inline void run_block(const Program& program, unsigned number) {
  const auto [index, block] = program.starts.find(number);
  const auto thread = static_cast<Word>(block * kBlockThreads + threadIdx.x);
  Reader code(program, program.starts.jobs[index]);
  const auto job = code.take<JobHeader>();
  const Reader sum = code;
  Walk walk{.first = thread * kQuad, .end = min((thread + 1) * kQuad, job.elements)};
  Word summed_slot = 0;
  if (job.has_sum != 0) {
    const auto header = code.take<SumHeader>();
    walk = walk_of(header.map, header.map.place(thread));
    summed_slot = header.slot;
  }

  float total = 0;
#pragma unroll 1
  for (Word first = walk.first; first < walk.end; first += walk.leap) {
    Elements at{first, walk.step, 1};
#pragma unroll
    for (int i = 1; i < kQuad; ++i) at.count += i * walk.step < walk.end - first ? 1 : 0;
    run_links(code, job.links, at);
    if (job.has_sum == 0) return;
    const Values terms = slot_at(summed_slot);
#pragma unroll
    for (int i = 0; i < kQuad; ++i) {
      if (i < at.count) total += __uint_as_float(terms.at[i]);
    }
  }
  if (job.has_sum == 0) return;
  const auto [map, y, divisor, slot] = Reader(sum).take<SumHeader>();
  total =
      combine_in_group(total, static_cast<int>(map.columns.divisor()), map.group_threads(), Plus{});
  const AxisPlace at = map.place(thread);
  if (at.active && at.step == 0) y[map.chunk_offset(at)] = total / divisor;
}

__global__ void __launch_bounds__(kBlockThreads)
    interpret(const __grid_constant__ Program program) {
#pragma unroll 1
  for (unsigned block = blockIdx.x;; ++block) {
    run_block(program, block);
    if (program.in_turn == 0 || std::int64_t{block} + 1 == program.starts.blocks) return;
    __syncthreads();
  }
}

}  // namespace reprise::detail::cuda::bytecode
