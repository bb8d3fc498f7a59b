// Settings of the whole process. Change them between steps, not while another thread runs ops.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace reprise {

/// How matrix products round their operands.
enum class Precision : std::uint8_t {
  fp32,  ///< The default.
  tf32,  ///< Ten mantissa bits, on GPUs from sm_80 on. Other devices keep float32.
};

void set_precision(Precision precision);
Precision precision();
std::string to_string(Precision precision);

/// On a GPU, picks kernels by fixed rule and avoids float atomics, so that a seed repeats bit for
/// bit. The CPU always repeats.
void set_deterministic(bool deterministic);
bool deterministic();

/// The threads that one CPU op may use, the caller included. The default is the environment
/// variable REPRISE_THREADS, or else `usable_cores()`.
void set_num_threads(int count);
int num_threads();

/// The cores that this process may use, given its affinity and its container's quota.
int usable_cores();

enum class InstructionSet : std::uint8_t { portable, neon, avx2, avx512 };

/// What this processor can run, best first.
std::vector<InstructionSet> supported_instruction_sets();

/// The default is the environment variable REPRISE_ISA (avx512, avx2, neon or portable), or else
/// the best one supported.
void set_instruction_set(InstructionSet set);
InstructionSet instruction_set();
std::string to_string(InstructionSet set);

}  // namespace reprise
