// Reads a profile back from JSON.
#pragma once

#include <string>
#include <string_view>

#include "reprise/core/profile.h"

namespace reprise::detail {

/// The inverse of `to_json`, less the timeline. Errors name `path`.
Profile profile_from_json(std::string_view text, const std::string& path);

}  // namespace reprise::detail
