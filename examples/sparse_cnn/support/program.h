// The entry point, which main() and the tests call.
#pragma once

namespace examples::sparse_cnn {

/// The `sparse_cnn` program. Returns its exit status.
int run(int argc, const char* const* argv);

}  // namespace examples::sparse_cnn
