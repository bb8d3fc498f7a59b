// PTX tensor-core instructions: `mma` in TF32 and bfloat16, and `ldmatrix`. In their fragment
// layouts a lane is (group, member) = (lane / 4, lane % 4).
#include <fmt/format.h>

#include <array>
#include <cstdint>
#include <cstring>

#include "device/bfloat16.h"
#include "device/tf32.h"
#include "isa/addressing.h"
#include "isa/opcodes.h"

namespace reprise::emulator {
namespace {

void require_whole_warp(LaneMask lanes) {
  if (lanes == kAllLanes) return;
  throw Fault(FindingKind::divergence,
              fmt::format("a matrix instruction needs all 32 lanes, and has {:#010x}.", lanes));
}

// mma {d0..d3}, {a0..a3}, {b0, b1}, {c0..c3}: D (16 x 8) = A (16 x K) B (K x 8) + C.
// A register of A or B holds kPerWord neighbours along K: one TF32 number, or two bfloat16.
template <unsigned kPerWord>
void multiply(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  constexpr unsigned kA = 4;
  constexpr unsigned kB = 8;
  constexpr unsigned kC = 10;
  require_whole_warp(lanes);
  const auto operand = [&](unsigned index, unsigned lane) {
    return from_bits<float>(warp[instruction.operands[index]][lane]);
  };

  const auto number = [&](unsigned index, unsigned lane, unsigned part) {
    if (kPerWord == 1) return truncate_to_tf32(operand(index, lane));
    const auto word = from_bits<std::uint32_t>(warp[instruction.operands[index]][lane]);
    return from_bfloat16(static_cast<std::uint16_t>(word >> (16 * part)));
  };

  constexpr unsigned kDepth = 8 * kPerWord;
  float a[16][kDepth];
  float b[kDepth][8];
  for (unsigned lane = 0; lane < kWarpSize; ++lane) {
    const unsigned group = lane / 4;
    const unsigned member = lane % 4;
    for (unsigned part = 0; part < kPerWord; ++part) {
      for (unsigned i = 0; i < 4; ++i) {
        a[group + i % 2 * 8][(member + i / 2 * 4) * kPerWord + part] = number(kA + i, lane, part);
      }
      for (unsigned i = 0; i < 2; ++i) {
        b[(member + i * 4) * kPerWord + part][group] = number(kB + i, lane, part);
      }
    }
  }

  // PTX promises at least single precision for the sum, and no particular order.
  double product[16][8] = {};
  for (unsigned row = 0; row < 16; ++row) {
    for (unsigned k = 0; k < kDepth; ++k) {
      for (unsigned column = 0; column < 8; ++column) {
        product[row][column] += double{a[row][k]} * b[k][column];
      }
    }
  }

  std::array<Lanes, 4> d;
  for (unsigned i = 0; i < 4; ++i) {
    for (unsigned lane = 0; lane < kWarpSize; ++lane) {
      const double sum = product[lane / 4 + i / 2 * 8][lane % 4 * 2 + i % 2];
      d[i][lane] = to_bits(static_cast<float>(sum + operand(kC + i, lane)));
    }
  }
  for (unsigned i = 0; i < 4; ++i) warp[instruction.operands[i]] = d[i];
}

// Lanes 8i to 8i + 7 give the addresses of the 16-byte rows of matrix i. Each group receives a row.
void load_matrices(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  constexpr std::size_t kRowBytes = 16;
  require_whole_warp(lanes);
  const Lanes rows = generic_addresses(warp, instruction, instruction.count);
  warp.memory.count(Direction::load, rows, kAllLanes >> (kWarpSize - 8 * instruction.count),
                    kRowBytes);
  for (unsigned row = 0; row < 8 * instruction.count; ++row) {
    std::array<std::uint32_t, 4> words{};
    std::memcpy(words.data(),
                warp.memory.read(rows[row], kRowBytes, warp.first_thread + row, AccessKind::plain),
                kRowBytes);
    for (unsigned member = 0; member < 4; ++member) {
      warp[instruction.operands[row / 8]][row % 8 * 4 + member] = words[member];
    }
  }
}

Instruction for_whole_warp(Statement& statement, Semantics semantics) {
  statement.require({"sync", "aligned"});
  Instruction instruction = statement.build(semantics);
  instruction.flow = Flow::collective;
  instruction.members = statement.slots().literal(kAllLanes);
  return instruction;
}

Instruction decode_mma(Statement& statement) {
  const bool is_bf16 = statement.take("m16n8k16");
  is_bf16 ? statement.require({"row", "col", "f32", "bf16", "bf16", "f32"})
          : statement.require({"m16n8k8", "row", "col", "f32", "tf32", "tf32", "f32"});
  Instruction instruction = for_whole_warp(statement, {is_bf16 ? multiply<2> : multiply<1>, 14});
  instruction.architecture = 80;
  return instruction;
}

Instruction decode_ldmatrix(Statement& statement) {
  statement.require({"m8n8", "b16"});
  statement.take_any({"x1", "x2", "x4"});
  const std::size_t matrices = statement.operand(0).slots.size();
  Instruction instruction = for_whole_warp(statement, {load_matrices, matrices + 1});
  instruction.count = static_cast<unsigned>(matrices);
  instruction.shared = take_shared(statement);
  return instruction;
}

}  // namespace

OpcodeTable matrix_opcodes() { return {{"ldmatrix", decode_ldmatrix}, {"mma", decode_mma}}; }

}  // namespace reprise::emulator
