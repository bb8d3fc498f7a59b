#pragma once

namespace examples::trajectory {

/// The `trajectory` program. Returns its exit status.
int run(int argc, const char* const* argv);

}  // namespace examples::trajectory
