// A picture of a scene and its predictions.
#pragma once

#include <string>

#include "recording.h"
#include "reprise/core/tensor.h"

namespace examples::trajectory {

/// An SVG of a scene from above, with north up: every track's past, the target's true future, and
/// the predicted paths [modes, 30, 2], which are measured from the target's last position.
std::string draw_scene(const Recording& recording, const reprise::Tensor& paths);

}  // namespace examples::trajectory
