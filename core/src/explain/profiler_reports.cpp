// The members of Profiler that diagnose and write files, which the tensor core itself does without.
#include "reprise/core/profiler.h"

namespace reprise {
namespace {

Profile with_ceilings(Profile profile) {
  const Profiler::Pause pause;
  profile.ceilings = measure_ceilings(Device::parse(profile.machine.device));
  return profile;
}

}  // namespace

Diagnosis Profiler::diagnose() const { return reprise::diagnose(with_ceilings(profile())); }

void Profiler::save(const std::filesystem::path& path) const {
  save_profile(with_ceilings(profile()), path);
}

}  // namespace reprise
