// The entry point, which main() and the tests call.
#pragma once

namespace examples::gpt {

/// The `gpt` program. Returns its exit status.
int run(int argc, const char* const* argv);

}  // namespace examples::gpt
