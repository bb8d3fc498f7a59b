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

}  // namespace examples
