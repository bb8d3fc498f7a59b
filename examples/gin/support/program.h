// The entry point, which main() and the tests call.
#pragma once

namespace examples::gin {

/// The `gin` program. Returns its exit status.
int run(int argc, const char* const* argv);

}  // namespace examples::gin
