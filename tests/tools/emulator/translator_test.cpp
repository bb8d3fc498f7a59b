#include "ptx/translator.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>

namespace reprise::emulator {
namespace {

using testing::HasSubstr;

// Why a kernel with this statement is refused, or "" if it is not.
std::string refusal_of(const std::string& statement) {
  const std::string ptx = R"(
      .version 8.0
      .target sm_80
      .address_size 64
      .func forever() { call.uni forever, (); ret; }
      .visible .entry _Z6kernelv() {
        .reg .b32 %r<4>;
        .reg .b64 %rd<2>;
        .loc 1 12 3
        )" + statement + R"(
      }
      .file 1 "kernel.cu")";
  try {
    translate_kernel(parse_module(ptx), "_Z6kernelv", [](const Variable&) { return Address{0}; });
    return "";
  } catch (const UnsupportedPtx& error) {
    return error.what();
  }
}

TEST(Translator, AcceptsWhatItImplements) {
  EXPECT_EQ(refusal_of("add.rz.ftz.f32 %r1, %r2, 0f3F800000; /* Done. */ ret;"), "");
}

TEST(Translator, NamesTheLineKernelAndInstructionThatItRefuses) {
  EXPECT_EQ(refusal_of("dp4a.u32.u32 %r1, %r2, %r3, %r0;"),
            "kernel.cu:12: cannot emulate dp4a.u32.u32 in kernel(): unknown instruction");
}

TEST(Translator, NeverIgnoresAModifier) {
  EXPECT_THAT(refusal_of("add.sat.s32 %r1, %r2, %r3;"), HasSubstr("unknown modifier .sat"));
  EXPECT_THAT(refusal_of("ld.acquire.gpu.u32 %r1, [%rd1];"), HasSubstr("modifier .acquire"));
  EXPECT_THAT(refusal_of("add.f16 %r1, %r2, %r3;"), HasSubstr("unknown type"));
  EXPECT_THAT(refusal_of("mma.sync.aligned.m16n8k4.row.col.f32.tf32.tf32.f32;"),
              HasSubstr("only .m16n8k8"));
}

TEST(Translator, NeverIgnoresAnOperand) {
  EXPECT_THAT(refusal_of("min.f32 %r0, %r1, %r2, %r3;"), HasSubstr("operands"));
  EXPECT_THAT(refusal_of("bar.sync 0, 64;"), HasSubstr("operands"));
  EXPECT_THAT(refusal_of("bar.sync 1;"), HasSubstr("only barrier 0"));
  EXPECT_THAT(refusal_of("mov.u32 %r1, %clock;"), HasSubstr("unknown name %clock"));
  EXPECT_THAT(refusal_of("add.f32 %r1, %r2, 1.5;"), HasSubstr("found '1.5'"));
}

TEST(Translator, RefusesControlFlowThatItCannotFlatten) {
  EXPECT_THAT(refusal_of("bra nowhere;"), HasSubstr("no label nowhere"));
  EXPECT_THAT(refusal_of("call.uni vprintf, ();"), HasSubstr("vprintf is not defined"));
  EXPECT_THAT(refusal_of("call.uni forever, ();"), HasSubstr("recursion"));
}

TEST(Translator, RefusesBrokenText) {
  EXPECT_THAT(refusal_of("{"), HasSubstr("never closed"));
  EXPECT_THAT(refusal_of("add.s32 %r1, %r2 %r3;"), HasSubstr("operands"));
  EXPECT_THAT(refusal_of(".branchtargets a, b;"), HasSubstr("unknown directive"));
}

}  // namespace
}  // namespace reprise::emulator
