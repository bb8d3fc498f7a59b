// Sizes a loader's pool of workers from moving averages of the time for a batch and for a step.
#include "loader/staffing.h"

#include <algorithm>
#include <cmath>

namespace reprise::detail {
namespace {

constexpr int kRecentValues = 8;
// Waking a worker, and moving the pool off its core and back, costs about this much a batch.
constexpr double kHandOverSeconds = 100e-6;
// Workers that mostly sleep may outnumber the cores, up to this many.
constexpr int kAutomaticLimit = 16;
// What is kept for the step's own thread. It is less than a core so that, on a machine with only
// one, workers that sleep can still run.
constexpr double kCoresForStep = 0.5;
constexpr double kTiny = 1e-9;

}  // namespace

void Staffing::RecentMean::add(double value) {
  count_ = std::min(count_ + 1, kRecentValues);
  mean_ += (value - mean_) / count_;
}

Staffing::Staffing(std::optional<int> workers, int cores)
    : is_automatic_(!workers),
      limit_(workers.value_or(std::max(kAutomaticLimit, cores))),
      cores_(cores) {}

void Staffing::record_batch(const BatchCost& cost) {
  wall_.add(cost.wall);
  computing_.add(cost.computing);
  asleep_.add(cost.asleep);
}

void Staffing::record_step(double seconds) { step_.add(seconds); }

void Staffing::record_delivery(bool was_ready) {
  margin_ =
      std::clamp(margin_ * (was_ready ? kMarginDecay : kMarginGrowth), kLeastMargin, kMostMargin);
}

bool Staffing::is_short_handed() const { return needed(kLeastMargin) > workers(); }

bool Staffing::are_batches_cheap() const {
  return !wall_.empty() && computing_.value() + asleep_.value() < kHandOverSeconds;
}

/// With w workers a step waits `wall / w - step`. This is the w for which that is safely nothing.
double Staffing::needed(double margin) const {
  if (wall_.empty() || step_.empty()) return 1;
  return std::ceil(margin * wall_.value() / std::max(step_.value(), kTiny));
}

double Staffing::computing_share() const {
  const double computing = std::max(computing_.value(), kTiny);
  return computing / (computing + asleep_.value());
}

int Staffing::workers() const {
  if (are_batches_cheap()) return 0;
  const double wanted = is_automatic_ ? std::min<double>(needed(margin_), limit_) : limit_;
  return static_cast<int>(std::min(wanted, (cores_ - kCoresForStep) / computing_share()));
}

int Staffing::cores_for(int busy) const {
  return static_cast<int>(std::lround(busy * computing_share()));
}

}  // namespace reprise::detail
