// The program that the interpreter of fused launches takes as its argument, in 32-bit words.
//
//   program:  job...
//   job:      JobHeader, SumHeader if it has a sum, link...
//   link:     LinkHeader, Dropper if it drops, an operand for each argument and then for the result
//   operand:  OperandHeader, and then a constant's bits, or an address and its axes, fastest first
//   axis:     Axis, of which the slowest has only its stride
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "cuda/reduce/axis_map.cuh"
#include "cuda/runtime/job_table.cuh"
#include "reprise/kernels/detail/elementwise_chain.h"

namespace reprise::detail::cuda::bytecode {

using Word = std::uint32_t;

inline constexpr int kMostWords = 970;

struct Program {
  JobTable<std::uint16_t, 32> starts;  ///< Among the words.
  Word in_turn = 0;                    ///< Whether one block does the work of all.
  Word words[kMostWords] = {};
};

struct JobHeader {
  Word elements;
  Word links;
  Word has_sum;
};

struct SumHeader {
  AxisMap map;
  float* y;
  float divisor;
  Word slot;  ///< In which the links leave the terms.
};

struct LinkHeader {
  Word function : 8;
  Word arity : 8;
  Word drops : 1;
  Word has_relu : 1;  ///< Before the dropout.
};

enum Place : std::uint8_t { in_code, in_slot, in_memory };

/// How four neighbours lie in memory, if the first has an index that is a multiple of four.
enum Run : std::uint8_t { scattered, aligned, repeated };

struct OperandHeader {
  Word place : 2;
  Word run : 2;
  Word bytes : 4;  ///< Of an element. Two mean bfloat16.
  Word rank : 8;
  Word slot : 8;
};

struct Axis {
  Word extent, multiplier, stride;

  /// Divides as `Divider` does, but for an index below 2^31.
  __device__ Word peel(Word& index) const {
    const Word dividend = index;
    index =
        (__umulhi(dividend, multiplier) + dividend) >> (32 - __clz(static_cast<int>(extent - 1)));
    return dividend - index * extent;
  }
};

template <class T>
inline constexpr int kWordsOf = sizeof(T) / 4;

/// A place in a program.
class Reader {
 public:
  __device__ Reader(const Program& program, int at) : words_(program.words), at_(at) {}

  template <class T>
  __device__ T take() {
    struct {
      Word at[kWordsOf<T>];
    } copy;
#pragma unroll
    for (Word& word : copy.at) word = words_[at_++];
    return __builtin_bit_cast(T, copy);
  }
  __device__ void skip(int words) { at_ += words; }

 private:
  const Word* words_;
  int at_;
};

}  // namespace reprise::detail::cuda::bytecode
