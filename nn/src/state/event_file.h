// Records of a TensorBoard event file. Times are in seconds since 1970.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace reprise::detail {

/// The first record of each file.
std::string version_event(double time);
/// Makes TensorBoard forget what earlier files hold from this step on.
std::string restart_event(double time, std::int64_t step);
std::string scalar_event(double time, std::int64_t step, std::string_view name, float value);

}  // namespace reprise::detail
