// Joins the MPI ranks, and brings any rank's failure to one message and one exit status.
#include "common/job.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <exception>
#include <thread>

#include "reprise/distributed/distributed.h"

namespace examples {
namespace {

void keep_quiet(RunOptions& options) {
  for (std::string* path : {&options.profile, &options.log}) path->clear();
  if (std::freopen("/dev/null", "w", stdout) == nullptr) {
    throw reprise::Error("cannot open /dev/null, to which this rank's output should go.");
  }
}

Group join(RunOptions& options) {
  return reprise::distributed::world(
      {.rank_timeout = std::chrono::duration<double>(options.rank_timeout),
       .on_stall = [&options](const reprise::distributed::Stall& stall) {
         return options.stall_watch.on_stall(stall, options.group.rank(), options.rank_timeout);
       }});
}

}  // namespace

int run_job(CommandLine& command_line, RunOptions& options, int argc, const char* const* argv,
            const std::function<void()>& body) {
  bool has_failed = false, has_given_up = false;
  options.flags = &command_line;
  const int status = command_line.run(argc, argv, [&] {
    const Group& group = options.group = join(options);
    try {
      if (!options.leads()) keep_quiet(options);
      body();
      group.barrier();  // Where rank 0 hears of a failure after the last step.
    } catch (const std::exception& error) {
      has_failed = true;
      const StallWatch& watch = options.stall_watch;
      has_given_up = watch.has_given_up();
      const bool others_know = group.leave(error.what());
      if (options.leads() || (has_given_up && watch.is_first_survivor())) throw;
      if (others_know || has_given_up) return;
      throw reprise::Error(fmt::format("rank {} has failed: {}", group.rank(), error.what()));
    }
  });
  // The launcher kills all ranks when one exits, and rank 0 may still be saving.
  if (has_given_up && !options.leads()) {
    std::this_thread::sleep_for(
        std::chrono::duration<double>(std::min(options.rank_timeout, 60.0)));
  }
  options.group = {};
  return has_failed ? 1 : status;
}

}  // namespace examples
