// Profiles that real runs wrote. tests/fixtures/profiles/README.md says how.
#pragma once

#include <string>

#include "reprise/core/profile.h"
#include "support/files.h"

namespace reprise::test {

inline std::string recorded_path(const std::string& name) {
  return fixture_path("profiles/" + name + ".json").string();
}

inline Profile recorded(const std::string& name) { return load_profile(recorded_path(name)); }

}  // namespace reprise::test
