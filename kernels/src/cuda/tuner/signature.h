// The cache keys under which the autotuner remembers its decisions.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "cuda/runtime/alignment.h"
#include "reprise/kernels/detail/kernel_support.h"
#include "reprise/kernels/settings.h"

namespace reprise::detail::cuda {

/// As `for_each_field`, but it goes on into the members that have fields themselves.
template <HasFields Kernel, class Function>
void for_each_leaf(Kernel& kernel, const Function& function) {
  for_each_field(kernel, [&]<class Field>(FieldName name, Field& field) {
    if constexpr (HasFields<Field>) {
      for_each_leaf(field, function);
    } else {
      function(name, field);
    }
  });
}

/// A launch without its addresses. It is made for every eager launch, so it allocates nothing.
class Signature {
 public:
  enum class Detail : std::uint8_t {
    exact,   ///< All that a `Routine` may depend on.
    bucket,  ///< What decides which candidate is fastest: rough sizes, layouts and alignment.
  };

  template <HasFields Kernel>
  Signature(Kernel kernel, int device, Detail detail) : job_(Kernel::kName), detail_(detail) {
    add(device);
    add(deterministic());
    for_each_leaf(kernel, [this]<class Field>(FieldName, const Field& field) {
      if constexpr (std::is_base_of_v<View, Field>) {
        add_view(field);
      } else {
        add(static_cast<std::int64_t>(field));
      }
    });
  }

  friend bool operator==(const Signature&, const Signature&) = default;

  struct Hash {
    std::size_t operator()(const Signature& signature) const {
      constexpr std::size_t kPrime = 0x100000001b3;  // FNV's.
      std::size_t hash = 0;
      for (std::size_t i = 0; i < signature.size_; ++i)
        hash = (hash ^ signature.words_[i]) * kPrime;
      return hash;
    }
  };

 private:
  static constexpr int kCapacity = 144;  // An LSTM's gradient has twenty operands.
  static constexpr int kFloatsPerVector = kVectorBytes / sizeof(float);

  void add(std::int64_t word) { words_.at(size_++) = word; }

  void add_view(const View& view) {
    add(view.defined() ? static_cast<int>(view.dtype) : -1);
    if (!view.defined()) return;
    const bool exact = detail_ == Detail::exact;
    add(exact ? offset_from_alignment(view.address) : int{is_aligned(view.address)});
    for (const std::int64_t size : view.shape) {
      add(exact ? size
                : static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(size))));
    }
    for (const std::int64_t stride : view.strides) add(exact ? stride : stride_class(stride));
  }

  /// 0 if a stride keeps vectors aligned, 1 for itself, and 2 for any other.
  static std::int64_t stride_class(std::int64_t stride) {
    return stride % kFloatsPerVector == 0 ? 0 : stride == 1 ? 1 : 2;
  }

  std::string_view job_;
  Detail detail_;
  std::size_t size_ = 0;
  std::array<std::int64_t, kCapacity> words_{};
};

}  // namespace reprise::detail::cuda
