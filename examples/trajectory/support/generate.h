// The scenes to train on without --data.
#pragma once

#include <cstdint>

#include "recording.h"

namespace examples::trajectory {

/// Made-up traffic, the same for a given number in every run. Cars follow or cross a road, speed
/// up, brake and turn, and come into and out of view. Like Argoverse's scenes, these have about 14
/// tracks on average, and from 4 to over 40.
Recording generate_recording(std::int64_t number);

}  // namespace examples::trajectory
