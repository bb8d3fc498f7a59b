#include "common/job.h"

#include <fmt/format.h>

#include <cstdio>
#include <exception>

#include "reprise/distributed/distributed.h"

namespace examples {
namespace {

void keep_quiet(RunOptions& options) {
  for (std::string* path : {&options.save, &options.profile, &options.json, &options.log}) {
    path->clear();
  }
  if (std::freopen("/dev/null", "w", stdout) == nullptr) {
    throw reprise::Error("cannot open /dev/null, to which this rank's output should go.");
  }
}

}  // namespace

int run_job(CommandLine& command_line, RunOptions& options, int argc, const char* const* argv,
            const std::function<void()>& body) {
  bool has_failed = false;
  const int status = command_line.run(argc, argv, [&] {
    const Group& group = options.group = reprise::distributed::world();
    try {
      if (!options.leads()) keep_quiet(options);
      body();
      group.barrier();  // Where rank 0 hears of a failure after the last step.
    } catch (const std::exception& error) {
      has_failed = true;
      const bool others_know = group.leave(error.what());
      if (options.leads()) throw;
      if (others_know) return;
      throw reprise::Error(fmt::format("rank {} has failed: {}", group.rank(), error.what()));
    }
  });
  return has_failed ? 1 : status;
}

}  // namespace examples
