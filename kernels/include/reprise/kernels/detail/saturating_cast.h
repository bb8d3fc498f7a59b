// Saturating conversion between element types, with the same results on both devices.
#pragma once

#include <limits>
#include <type_traits>

#include "reprise/kernels/detail/host_device.h"

namespace reprise::detail {

template <class T>
inline constexpr T kLowestOf = std::numeric_limits<T>::lowest();
template <class T>
inline constexpr T kHighestOf = std::numeric_limits<T>::max();

/// `static_cast`, but defined where C++ leaves it to the processor: a float beyond the range of an
/// integer type gives the nearer end of it, and NaN gives 0.
template <class To, class From>
REPRISE_HOST_DEVICE constexpr To saturating_cast(From x) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> &&
                !std::is_same_v<To, bool>) {
    // The highest value may round up, to a float that is just out of range.
    if (x >= static_cast<From>(kHighestOf<To>)) return kHighestOf<To>;
    if (x > static_cast<From>(kLowestOf<To>)) return static_cast<To>(x);
    return x < 0 ? kLowestOf<To> : To{0};
  } else {
    return static_cast<To>(x);
  }
}

}  // namespace reprise::detail
