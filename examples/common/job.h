// Running an example as one of the ranks that mpirun started.
#pragma once

#include <functional>

#include "common/command_line.h"
#include "common/run_options.h"

namespace examples {

/// `CommandLine::run`, with `options.group` joined before `body` is called. Rank 0 alone prints and
/// writes results, and it reports the failure of any rank.
int run_job(CommandLine& command_line, RunOptions& options, int argc, const char* const* argv,
            const std::function<void()>& body);

/// A whole example: reads the flags into `Options`, which has a `RunOptions run` and an `add_to`,
/// and calls `body` on each rank. Returns the exit status.
template <class Options>
int run_example(const char* name, const char* description, int argc, const char* const* argv,
                void (*body)(Options&, const CommandLine&)) {
  CommandLine flags(name, description);
  Options options;
  options.add_to(flags);
  return run_job(flags, options.run, argc, argv, [&] { body(options, flags); });
}

}  // namespace examples
