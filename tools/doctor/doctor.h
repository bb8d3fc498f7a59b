// The commands of reprise-doctor, the diagnostic tool. Each takes the arguments from its own name
// on, and returns the exit status.
#pragma once

namespace doctor {

int run(int argc, const char* const* argv);

int run_checkup(int argc, const char* const* argv);
int run_compare(int argc, const char* const* argv);
int run_table(int argc, const char* const* argv);

}  // namespace doctor
