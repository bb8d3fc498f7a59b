// The entry point, which main() and the tests call.
#pragma once

namespace examples::text {

/// The `text` program. Returns its exit status.
int run(int argc, const char* const* argv);

}  // namespace examples::text
