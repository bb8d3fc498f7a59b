// Asks Linux for the peak memory, and whether standard error is a terminal.
#include "common/process.h"

#include <unistd.h>

#include <fstream>
#include <string>

namespace examples {

double peak_resident_megabytes() {
  // Not getrusage, whose figure includes the parent's from before exec.
  std::ifstream status("/proc/self/status");
  double kilobytes = 0;
  for (std::string word; status >> word;) {
    if (word == "VmHWM:") status >> kilobytes;
  }
  return kilobytes / 1024;
}

bool stderr_is_terminal() { return isatty(STDERR_FILENO) != 0; }

}  // namespace examples
