// Each flag's name, range and help.
#include "options.h"

namespace examples::trajectory {

void Options::add_to(CommandLine& flags) {
  constexpr std::int64_t kMost = 1'000'000'000;
  run.add_to(flags);
  run.add_prediction_flags(flags, "The scenes");
  loader.add_to(flags);
  flags.set_role(examples::Role::free);
  flags.add("--validation", validation, "PATH",
            "The scenes to score; by default those in val/ of --data, or else the training scenes");
  flags.add("--cache", reading.cache, "DIR", "Also keep parsed scenes on disk, for later runs");
  flags.add("--memory-cache-mb", memory_cache_mb, 0, kMost,
            "The most that parsed scenes may take in memory");
  flags.add_switch("--skip-damaged", reading.skip_damaged, "Leave out and count damaged scenes");
  csv.add_to(flags, "--", "a scene's file");
  flags.set_role(examples::Role::settled);
  flags.add("--phase-epochs", phase_epochs, 0, kMost,
            "The epochs of the first phase; in the rest only decoders 1 to 5 learn");
  flags.add("--decay-after", decay_after, 0, kMost,
            "The epochs of each phase after which the learning rate is a tenth");
  flags.set_role(examples::Role::remembered);
  flags.add_switch("--zero-state", zero_state, "Start the LSTM from zeros, and not at random");
  flags.set_role(examples::Role::free);
  flags.add("--svg", svg, "FILE", "Draw a scored scene with its six predictions");
  flags.add("--svg-scene", svg_scene, 0, kMost, "Which one, counted from 0");
  add_generated_size(flags, "--scenes", scenes, 1, kMost, "The number of generated scenes");
  flags.set_role(examples::Role::free);
  flags.add("--write-scenes", write_scenes, "DIR", "Only write the generated scenes, as CSV files");
  flags.forbid_together("--write-scenes", "--data", "it writes only generated scenes");
}

}  // namespace examples::trajectory
