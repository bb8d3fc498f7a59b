// Element-wise kernels with broadcasting, one for each entry of fn::Functions.
//
// Where every operand is contiguous or constant along the last axis, a thread owns four neighbours
// and moves them in one access; that covers broadcast rows and columns too. Any other layout, and
// the last few elements of a flat one, take a thread an element. Both paths live in one kernel, and
// neighbouring threads always write neighbouring elements.
//
// Whether a float is stored as bfloat16 is decided as the kernel runs, so it needs no other kernel.
#include "reprise/kernels/detail/elementwise.h"

#include <array>
#include <cstring>
#include <utility>

#include "cuda/elementwise/transpose.h"
#include "cuda/runtime/divider.cuh"
#include "cuda/runtime/launch.cuh"
#include "cuda/runtime/pack.cuh"
#include "reprise/kernels/detail/functions.h"

namespace reprise::detail {
namespace cuda {
namespace {

/// The arguments, and after them the result.
constexpr int kOperands = kMaxArguments + 1;
constexpr int kResult = kMaxArguments;

struct Operand {
  void* address = nullptr;           ///< Null for a constant.
  std::uint64_t constant = 0;        ///< Its bytes, in the argument's type.
  std::int64_t strides[kMaxRank]{};  ///< The fastest axis first.
  bool is_bf16 = false;
};

struct Loop {
  std::int64_t quads = 0;  ///< The first threads take four elements each,
  std::int64_t items = 0;  ///< and the others, up to here, one.
  int rank = 0;
  Divider extents[kMaxRank];  ///< The fastest axis first.
  Operand operands[kOperands];
};

template <class T>
__device__ T load_one(const Operand& operand, std::int64_t offset) {
  if constexpr (std::is_same_v<T, float>) {
    if (operand.is_bf16)
      return static_cast<T>(static_cast<const BFloat16*>(operand.address)[offset]);
  }
  if (operand.address != nullptr) return static_cast<const T*>(operand.address)[offset];
  const std::uint64_t bytes = operand.constant;
  T value;
  memcpy(&value, &bytes, sizeof value);
  return value;
}

template <class T>
__device__ Quad<T> load_four(const Operand& operand, std::int64_t offset) {
  if (operand.strides[0] != 0) {
    if constexpr (std::is_same_v<T, float>) {
      if (operand.is_bf16) {
        const auto [at] = load_pack<kQuad>(static_cast<const BFloat16*>(operand.address) + offset);
        return {{static_cast<T>(at[0]), static_cast<T>(at[1]), static_cast<T>(at[2]),
                 static_cast<T>(at[3])}};
      }
    }
    return load_pack<kQuad>(static_cast<const T*>(operand.address) + offset);
  }
  const T value = load_one<T>(operand, offset);
  return {{value, value, value, value}};
}

template <class T>
__device__ void store_one(const Operand& operand, std::int64_t offset, T value) {
  if constexpr (std::is_same_v<T, float>) {
    if (operand.is_bf16) {
      static_cast<BFloat16*>(operand.address)[offset] = BFloat16(value);
      return;
    }
  }
  static_cast<T*>(operand.address)[offset] = value;
}

template <class T>
__device__ void store_four(const Operand& operand, std::int64_t offset, const Quad<T>& values) {
  if constexpr (std::is_same_v<T, float>) {
    if (operand.is_bf16) {
      const auto& [at] = values;
      return store_pack(
          static_cast<BFloat16*>(operand.address) + offset,
          Quad<BFloat16>{{BFloat16(at[0]), BFloat16(at[1]), BFloat16(at[2]), BFloat16(at[3])}});
    }
  }
  store_pack(static_cast<T*>(operand.address) + offset, values);
}

template <class F, class Result, class... Arguments>
__device__ Quad<Result> apply_to_four(const Quad<Arguments>&... x) {
  return {{F::apply(x.at[0]...), F::apply(x.at[1]...), F::apply(x.at[2]...), F::apply(x.at[3]...)}};
}

/// What follows from the signature of `F::apply`.
template <class F, class Apply = decltype(F::apply)>
struct Function;

template <class F, class Result, class... Arguments>
struct Function<F, Result(Arguments...)> {
  using Places = std::index_sequence_for<Arguments...>;
  static constexpr std::array<DType, kMaxArguments> kTypes = {dtype_of<Arguments>...};

  template <std::size_t... kPlace>
  __device__ static void compute(const Loop& loop, const std::int64_t (&offsets)[kOperands],
                                 bool four, std::index_sequence<kPlace...>) {
    const Operand& y = loop.operands[kResult];
    if (four) {
      store_four(y, offsets[kResult],
                 apply_to_four<F, Result>(
                     load_four<Arguments>(loop.operands[kPlace], offsets[kPlace])...));
    } else {
      store_one(y, offsets[kResult],
                F::apply(load_one<Arguments>(loop.operands[kPlace], offsets[kPlace])...));
    }
  }
};

template <class F>
__global__ void elementwise(Loop loop) {
  const std::int64_t item = thread_index();
  if (item >= loop.items) return;
  const bool four = item < loop.quads;
  std::int64_t element = item + (kQuad - 1) * min(item, loop.quads);

  std::int64_t offsets[kOperands] = {};
  const auto advance = [&](int axis, std::int64_t coordinate) {
#pragma unroll
    for (int i = 0; i < kOperands; ++i) offsets[i] += coordinate * loop.operands[i].strides[axis];
  };
#pragma unroll 1
  for (int axis = 0; axis < loop.rank - 1; ++axis) advance(axis, loop.extents[axis].peel(element));
  advance(loop.rank - 1, element);

  Function<F>::compute(loop, offsets, four, typename Function<F>::Places{});
}

struct Instance {
  void (*kernel)(Loop);
  std::array<DType, kMaxArguments> types;
};

template <class... F>
std::array<Instance, sizeof...(F)> instantiate(fn::List<F...>) {
  return {Instance{elementwise<F>, Function<F>::kTypes}...};
}

Operand describe(const View& view, const Strides& strides) {
  Operand operand{.address = view.address, .is_bf16 = view.dtype == DType::bfloat16};
  std::reverse_copy(strides.begin(), strides.end(), operand.strides);
  return operand;
}

Operand describe(Scalar constant, DType dtype) {
  Operand operand;
  with_element_type(dtype, [&]<class T>(T) {
    const T value = constant.as<T>();
    std::memcpy(&operand.constant, &value, sizeof value);
  });
  return operand;
}

/// Whether every run of four elements along the last axis is one aligned access.
bool moves_in_quads(const View& view, const Strides& strides) {
  const std::size_t alignment = std::min<std::size_t>(kQuad * size_of(view.dtype), kVectorBytes);
  return strides.back() == 1 && is_aligned(view.address, alignment) &&
         std::all_of(strides.begin(), strides.end() - 1,
                     [](std::int64_t stride) { return stride % kQuad == 0; });
}

Loop plan_loop(const Elementwise& kernel, const ElementwiseLayout& layout,
               const Instance& instance) {
  Loop loop{.rank = layout.shape.size()};
  for (int axis = 0; axis < loop.rank - 1; ++axis) {
    loop.extents[axis] = Divider(layout.shape[loop.rank - 1 - axis]);
  }

  bool in_quads =
      (loop.rank == 1 || layout.shape.back() % kQuad == 0) && moves_in_quads(kernel.y, layout.y);
  loop.operands[kResult] = describe(kernel.y, layout.y);
  for (int i = 0; i < kMaxArguments; ++i) {
    if (kernel.x[i].defined()) {
      loop.operands[i] = describe(kernel.x[i], layout.x[i]);
      in_quads &= layout.x[i].back() == 0 || moves_in_quads(kernel.x[i], layout.x[i]);
    } else {
      loop.operands[i] = describe(kernel.constant[i], instance.types[i]);
    }
  }
  loop.quads = in_quads ? kernel.y.numel() / kQuad : 0;
  loop.items = kernel.y.numel() - (kQuad - 1) * loop.quads;
  return loop;
}

}  // namespace
}  // namespace cuda

void run(const Elementwise& kernel, CudaStream& stream) {
  if (kernel.y.numel() == 0) return;
  const ElementwiseLayout layout = simplify(kernel);
  if (cuda::is_transposition(kernel, layout)) {
    cuda::transpose(kernel, layout, stream);
    return;
  }
  static const auto instances = cuda::instantiate(fn::Functions{});
  const cuda::Instance& instance = instances[kernel.function];
  const cuda::Loop loop = cuda::plan_loop(kernel, layout, instance);
  cuda::enqueue(instance.kernel, cuda::threads(loop.items), stream, loop);
}

}  // namespace reprise::detail
