// Compares the profiles of two runs: the change in time per step, its noise, and its likely cause.
#pragma once

#include <string>
#include <vector>

#include "reprise/core/profile.h"

namespace doctor {

/// An op or a wait, in seconds a step. The parts of a run add up to its mean loop.
struct Part {
  std::string name;
  double before = 0, after = 0;
  bool is_op = false;
};

struct Difference {
  std::string name, before, after;
};

struct Comparison {
  double before = 0, after = 0;  ///< Seconds a step, waits included.
  double noise = 0;              ///< The change, as a fraction, that chance could explain.
  std::vector<Part> parts;       ///< Sorted by their change, the largest first.
  std::vector<Difference> environment, config;
  std::string cause;  ///< Empty if nothing stands out from the noise.

  /// 0.5 if a step takes half as long again.
  double change() const { return after / before - 1; }
  bool is_beyond_noise() const;
};

/// Each run of a comparison needs at least this many steady steps.
inline constexpr std::size_t kLeastSteps = 5;

Comparison compare(const reprise::Profile& before, const reprise::Profile& after);
std::string to_string(const Comparison& found);

}  // namespace doctor
