// Settings of the whole process. Change them between steps, not while another thread runs ops.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace reprise {

/// How products, convolutions, LSTMs and attention may round their operands. Their sums, and all
/// other ops, stay float32. So does a device without the instructions.
enum class Precision : std::uint8_t {
  fp32,
  tf32,  ///< Ten mantissa bits, on GPUs from sm_80 on.
  bf16,  ///< Seven mantissa bits, on those GPUs and on processors with AVX512-BF16.
};

/// The default is the environment variable REPRISE_PRECISION (fp32, tf32 or bf16), or else fp32.
void set_precision(Precision precision);
/// That of this thread's innermost PrecisionScope, or else of the process.
Precision precision();
std::string to_string(Precision precision);
/// The inverse of `to_string`. It throws for any other name.
Precision parse_precision(std::string_view name);

/// While it lives, this thread's ops take another precision. Their gradients will too, wherever
/// `backward` is called.
class [[nodiscard]] PrecisionScope {
 public:
  explicit PrecisionScope(Precision precision);
  ~PrecisionScope();
  PrecisionScope(const PrecisionScope&) = delete;
  PrecisionScope& operator=(const PrecisionScope&) = delete;

 private:
  std::optional<Precision> outer_;
};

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
