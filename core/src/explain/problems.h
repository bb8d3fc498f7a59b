// The rules that find what is wrong with a run.
#pragma once

#include <vector>

#include "profile/time_budget.h"
#include "reprise/core/diagnosis.h"

namespace reprise::detail {

/// Why the model cannot learn as it stands.
std::vector<Finding> learning_problems(const Profile& profile);
/// Faults of the device, the build and the settings, which no timing is needed to see.
std::vector<Finding> setup_problems(const Profile& profile);
/// What held the process back from outside.
std::vector<Finding> interference_problems(const Interference& seen);

/// What the steps' times show, the largest gain first. The profile has steady steps.
std::vector<Finding> loop_problems(const Profile& profile, const TimeBudget& budget);

}  // namespace reprise::detail
