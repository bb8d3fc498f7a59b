// What one thread computes. The reference is the host's compilation of the same function, or, for
// instructions that C++ lacks, values worked out from the PTX manual.
#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "support.h"

namespace reprise::emulator {
namespace {

using testing::ElementsAre;
using testing::ElementsAreArray;
using Arithmetic = EmulatorTest;

constexpr int kResults = 16;
constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

template <class Function, class T>
__global__ void apply_to_pairs(const T* values, T* results) {
  Function{}(values[blockIdx.x], values[threadIdx.x],
             results + (blockIdx.x * blockDim.x + threadIdx.x) * kResults);
}

// Applies `Function` to every pair of values on both sides, and calls `expect(device, host)`.
template <class Function, class T, class Expect>
void compare_with_host(const std::vector<T>& values, Expect expect) {
  const std::size_t n = values.size();
  const DeviceArray<T> inputs(values);
  const DeviceArray<T> outputs(std::vector<T>(n * n * kResults));
  apply_to_pairs<Function><<<n, n>>>(inputs.data(), outputs.data());
  const std::vector<T> results = outputs.to_host();
  for (std::size_t pair = 0; pair < n * n; ++pair) {
    T expected[kResults] = {};
    Function{}(values[pair / n], values[pair % n], expected);
    for (int i = 0; i < kResults; ++i) {
      SCOPED_TRACE(testing::Message()
                   << "result " << i << " of " << +values[pair / n] << ", " << +values[pair % n]);
      expect(results[pair * kResults + i], expected[i]);
    }
  }
}

struct IntegerOperations {
  template <class T>
  __host__ __device__ void operator()(T a, T b, T* out) const {
    const auto x = static_cast<std::uint64_t>(a);
    const auto y = static_cast<std::uint64_t>(b);
    const bool divides = b != 0 && b != static_cast<T>(-1);
    const auto shift = static_cast<int>(y % (8 * sizeof(T)));
    out[0] = static_cast<T>(x + y);
    out[1] = static_cast<T>(x - y);
    out[2] = static_cast<T>(x * y + 7);
    out[3] = divides ? a / b : 0;
    out[4] = divides ? a % b : 0;
    out[5] = a / 7;  // A multiplication that keeps the high half.
    out[6] = static_cast<T>(x << shift);
    out[7] = a >> shift;
    out[8] = (a & b) ^ (~a | b);
    out[9] = a < b ? a : b;
    out[10] = a > b ? a : b;
    out[11] = (a <= b) + 2 * (a == b) + 4 * (a >= 3);
    out[12] = static_cast<std::int8_t>(a) + static_cast<std::uint16_t>(b);
    out[13] = static_cast<T>(static_cast<__int128>(a) * (b >> 1) >> 40);
    out[14] = static_cast<T>((static_cast<unsigned __int128>(x) + y) >> 1);
    out[15] = static_cast<T>(static_cast<double>(static_cast<float>(a)) / 4);
  }
};

template <class T>
void compare_integers() {
  using Limits = std::numeric_limits<T>;
  const std::vector<T> values = {0,
                                 1,
                                 7,
                                 100,
                                 static_cast<T>(-1),
                                 static_cast<T>(-77),
                                 Limits::min(),
                                 Limits::max(),
                                 Limits::max() / 3};
  compare_with_host<IntegerOperations>(values, [](T a, T b) { EXPECT_EQ(a, b); });
}

TEST_F(Arithmetic, IntegersMatchTheHost) {
  compare_integers<std::uint8_t>();
  compare_integers<std::int16_t>();
  compare_integers<std::int32_t>();
  compare_integers<std::uint32_t>();
  compare_integers<std::int64_t>();
  compare_integers<std::uint64_t>();
}

struct ExactOperations {
  template <class T>
  __host__ __device__ void operator()(T a, T b, T* out) const {
    out[0] = a + b;
    out[1] = a - b;
    out[2] = a * b;
    out[3] = a / b;
    out[4] = std::fma(a, b, T{0.1F});
    out[5] = std::sqrt(std::abs(a));
    out[6] = std::fmin(a, b);
    out[7] = std::fmax(a, b);
    out[8] = std::copysign(-a, b);
    out[9] = std::floor(a);
    out[10] = std::ceil(a);
    out[11] = std::trunc(a);
    out[12] = std::rint(a);
    out[13] = (a < b) + 2 * (a != b) + 4 * !(a >= b) + 8 * std::isnan(a) + 16 * std::isinf(b);
    out[14] = std::abs(a) < 1000 ? static_cast<T>(static_cast<int>(a)) : 0;
    out[15] = std::fmod(a, b);
  }
};

// These expand to long sequences of instructions. For large arguments sin and cos use a table, a
// local array and, in double precision, a call.
struct LibraryFunctions {
  template <class T>
  __host__ __device__ void operator()(T a, T b, T* out) const {
    out[0] = std::sin(a);
    out[1] = std::cos(a);
    out[2] = std::exp(a);
    out[3] = std::log(a);
    out[4] = std::pow(a, b);
    out[5] = std::tanh(a);
    out[6] = std::erf(a);
    out[7] = std::log1p(a);
    out[8] = std::expm1(a);
    out[9] = std::atan2(a, b);
  }
};

template <class T>
std::vector<T> awkward_numbers() {
  return {0, 1, -1, 0.3F, -2.5, 3.5, 40, 123456.7F, -3e20F, 1e-40F, kInfinity, -kInfinity, kNan};
}

TEST_F(Arithmetic, ExactFloatingPointMatchesTheHost) {
  const auto expect_same = [](auto a, auto b) {
    EXPECT_TRUE(a == b || (std::isnan(a) && std::isnan(b))) << a << " is not " << b;
  };
  compare_with_host<ExactOperations>(awkward_numbers<float>(), expect_same);
  compare_with_host<ExactOperations>(awkward_numbers<double>(), expect_same);
}

TEST_F(Arithmetic, LibraryFunctionsAreWithinFourUlpsOfTheHost) {
  compare_with_host<LibraryFunctions>(awkward_numbers<float>(), [](float a, float b) {
    EXPECT_THAT(a, testing::NanSensitiveFloatEq(b));
  });
  compare_with_host<LibraryFunctions>(awkward_numbers<double>(), [](double a, double b) {
    EXPECT_THAT(a, testing::NanSensitiveDoubleEq(b));
  });
}

__global__ void round_each_way(float one, float tiny, float* out) {
  out[0] = __fadd_ru(one, tiny);
  out[1] = __fadd_rd(-one, -tiny);
  out[2] = __fadd_rz(one, -tiny);
  out[3] = __fmaf_rd(one, one, -tiny);
  out[4] = __fadd_rn(one, tiny);
  out[5] = __saturatef(one + one);
  asm("mul.ftz.f32 %0, %1, %2;" : "=f"(out[6]) : "f"(tiny * tiny), "f"(one));
}

TEST_F(Arithmetic, ModifiersRoundSaturateAndFlush) {
  const DeviceArray<float> out(7);
  round_each_way<<<1, 1>>>(1, 1e-20F, out.data());
  const float above = std::nextafter(1.0F, 2.0F);
  const float below = std::nextafter(1.0F, 0.0F);
  EXPECT_THAT(out.to_host(), ElementsAre(above, -above, below, below, 1, 1, 0));
}

__global__ void pass_a_nan_on(float nan, float one, unsigned* out) {
  out[0] = __float_as_uint(nan + one);
  out[1] = __float_as_uint(fmaf(nan, one, one));
  out[2] = __float_as_uint(one > 0 ? nan : one);
}

TEST_F(Arithmetic, OnlyMovesKeepTheSignAndPayloadOfANan) {
  const DeviceArray<unsigned> out(3);
  pass_a_nan_on<<<1, 1>>>(-kNan, 1, out.data());
  EXPECT_THAT(out.to_host(), ElementsAre(0x7fffffff, 0x7fffffff, 0xffc00000));
}

__global__ void convert(const float* x, int* integers, unsigned* tf32) {
  integers[threadIdx.x] = __float2int_rn(x[threadIdx.x]);
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(tf32[threadIdx.x]) : "f"(x[threadIdx.x]));
}

TEST_F(Arithmetic, ConversionsSaturateAndBreakTiesAsDocumented) {
  const DeviceArray<float> x({2.5F, 0x1p40F, -kInfinity, kNan, 1 + 0x1p-11F});
  const DeviceArray<int> integers(5);
  const DeviceArray<unsigned> tf32(5);
  convert<<<1, 5>>>(x.data(), integers.data(), tf32.data());
  EXPECT_THAT(integers.to_host(), ElementsAre(2, INT32_MAX, INT32_MIN, 0, 1));
  EXPECT_EQ(tf32.to_host()[4], 0x3f802000U);  // The tie goes away from zero, to 1 + 2^-10.
}

__global__ void pack_bfloat16(float high, float low, unsigned* out) {
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(*out) : "f"(high), "f"(low));
}

TEST_F(Arithmetic, APairOfBFloat16HasItsFirstOperandOnTopAndTiesGoToEven) {
  const DeviceArray<unsigned> out(1);
  pack_bfloat16<<<1, 1>>>(1 + 0x1p-8F, -(1 + 0x3p-8F), out.data());
  EXPECT_THAT(out.to_host(), ElementsAre(0x3f80bf82));
}

__global__ void shuffle_bits(unsigned a, unsigned b, unsigned* out) {
  out[0] = __popc(a);
  out[1] = __clz(static_cast<int>(a));
  out[2] = __ffs(static_cast<int>(a));
  out[3] = __brev(a);
  out[4] = __byte_perm(a, b, 0x7140);
  out[5] = __funnelshift_l(a, b, 8);
  out[6] = __funnelshift_rc(a, b, 40);
  out[7] = __umulhi(a, 0x100);
  asm("bfe.u32 %0, %1, 24, 12;" : "=r"(out[8]) : "r"(b));
  asm("bfe.s32 %0, %1, 4, 8;" : "=r"(out[9]) : "r"(b));
  asm("bfi.b32 %0, %1, %2, 8, 8;" : "=r"(out[10]) : "r"(a), "r"(b));
  asm("shr.s32 %0, %1, 99;" : "=r"(out[11]) : "r"(b));
  asm("shl.b32 %0, %1, 32;" : "=r"(out[12]) : "r"(b));
}

TEST_F(Arithmetic, BitInstructionsFollowTheManual) {
  const DeviceArray<unsigned> out(13);
  shuffle_bits<<<1, 1>>>(0x12345678, 0x9abcdef0, out.data());
  EXPECT_THAT(out.to_host(),
              ElementsAreArray<unsigned>({13, 3, 4, 0x1e6a2c48, 0x9a56f078, 0xbcdef012, 0x9abcdef0,
                                          0x12, 0x9a, 0xffffffef, 0x9abc78f0, 0xffffffff, 0}));
}

struct Table {
  char tag;
  std::int64_t entries[6];
};

__constant__ int constant_entries[] = {100, 200, 300};

__device__ __noinline__ std::int64_t add_entry(const std::int64_t* entries, unsigned i, int x) {
  if (i == 0) return -1;
  return entries[i] + x;
}

__global__ void look_up(bool negate, const __grid_constant__ Table table, std::int64_t* out) {
  const unsigned i = threadIdx.x;
  std::int64_t local[3];
  for (unsigned j = 0; j < 3; ++j) local[(i + j) % 3] = table.tag + j;
  out[i] = add_entry(table.entries, i, constant_entries[i]) + add_entry(local, i, 0);
  if (negate) out[i] = -out[i];
}

TEST_F(Arithmetic, CallsReachParametersConstantsAndLocalArrays) {
  const DeviceArray<std::int64_t> out(3);
  look_up<<<1, 3>>>(true, Table{7, {10, 20, 30}}, out.data());
  EXPECT_THAT(out.to_host(), ElementsAre(2, -227, -337));
}

}  // namespace
}  // namespace reprise::emulator
