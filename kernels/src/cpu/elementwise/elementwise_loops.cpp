// A plain loop for each element-wise function, which the compiler vectorises for each target.
#include "cpu/elementwise/elementwise_loops.h"

#include <type_traits>
#include <utility>

#include "cpu/runtime/targets.h"
#include "reprise/kernels/detail/functions.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/elementwise/elementwise_loops.cpp"
#include <hwy/foreach_target.h>

#include "cpu/runtime/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reprise::detail::HWY_NAMESPACE {

using cpu::ElementwiseLoop;

/// Compilers vectorise arrays of bytes, but not of bools.
template <class T>
using InMemory = std::conditional_t<std::is_same_v<T, bool>, std::uint8_t, T>;

template <class F>
constexpr bool kIsArithmetic =
    std::is_same_v<F, fn::Add<float>> || std::is_same_v<F, fn::Subtract<float>> ||
    std::is_same_v<F, fn::Multiply<float>> || std::is_same_v<F, fn::Divide>;

template <class F, class Result, class... Args>
struct Loop {
  static void over(InMemory<Result>* y, std::int64_t count, const InMemory<Args>*... x) {
    REPRISE_VECTORIZE
    for (std::int64_t i = 0; i < count; ++i) y[i] = F::apply(static_cast<Args>(x[i])...);
  }

  template <std::size_t... I>
  static void run(void* y, const void* const* x, std::int64_t count) {
    over(static_cast<InMemory<Result>*>(y), count, static_cast<const InMemory<Args>*>(x[I])...);
  }

  template <int kSingle>
  static void run_with_single(void* y, const void* const* x, std::int64_t count) {
    const float single = *static_cast<const float*>(x[kSingle]);
    const auto* others = static_cast<const float*>(x[1 - kSingle]);
    auto* results = static_cast<float*>(y);
    REPRISE_VECTORIZE
    for (std::int64_t i = 0; i < count; ++i) {
      results[i] = kSingle == 0 ? F::apply(single, others[i]) : F::apply(others[i], single);
    }
  }

  template <std::size_t... I>
  static constexpr ElementwiseLoop describe(std::index_sequence<I...>) {
    ElementwiseLoop loop{&run<I...>, sizeof...(Args), {dtype_of<Args>...}};
    if constexpr (kIsArithmetic<F>) loop.run_with_single = {run_with_single<0>, run_with_single<1>};
    return loop;
  }
};

template <class F, class Result, class... Args>
constexpr ElementwiseLoop loop_of(Result (*)(Args...)) {
  return Loop<F, Result, Args...>::describe(std::index_sequence_for<Args...>{});
}

template <class... F>
const ElementwiseLoop* loops_of(fn::List<F...>) {
  static constexpr ElementwiseLoop kLoops[] = {loop_of<F>(&F::apply)...};
  return kLoops;
}

const ElementwiseLoop* all_loops() { return loops_of(fn::Functions{}); }

}  // namespace reprise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reprise::detail::cpu {

const ElementwiseLoop& elementwise_loop(int function) {
  return REPRISE_DISPATCH(all_loops)()[function];
}

}  // namespace reprise::detail::cpu
#endif
