// Simulates cars that follow or cross a road.
#include "generate.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <random>

namespace examples::trajectory {
namespace {

constexpr double kPi = std::numbers::pi;
constexpr double kStepSeconds = 0.1;

/// The standard distributions differ between libraries, but the engine does not.
class Dice {
 public:
  explicit Dice(std::uint64_t seed) : engine_(seed) {}

  double between(double low, double high) {
    return low + (high - low) * static_cast<double>(engine_() >> 11) * 0x1p-53;
  }
  bool chance(double probability) { return between(0, 1) < probability; }
  /// Nearly standard normal.
  double bell() {
    double sum = 0;
    for (int i = 0; i < 3; ++i) sum += between(-1, 1);
    return sum;
  }

 private:
  std::mt19937_64 engine_;
};

struct Car {
  double x, y, heading;
};

void drive(Track& track, Car car, Dice& dice) {
  constexpr double kNoiseMetres = 0.03;
  double speed = track.role == Role::other && dice.chance(0.3) ? 0 : dice.between(2, 14);
  const double acceleration = speed > 0 ? 0.5 * dice.bell() : 0;
  const double turn_rate = dice.chance(0.3) ? dice.between(-0.3, 0.3) : 0;
  const double turn_step = dice.between(0, kSteps);
  const bool is_always_seen = track.role != Role::other || dice.chance(0.8);
  const double first = is_always_seen ? 0 : dice.between(0, kNow);
  const double last = is_always_seen ? kSteps : dice.between(kNow, kSteps);
  for (int step = 0; step < kSteps; ++step) {
    speed = std::max(0.0, speed + acceleration * kStepSeconds);
    if (step >= turn_step) car.heading += turn_rate * kStepSeconds;
    car.x += speed * kStepSeconds * std::cos(car.heading);
    car.y += speed * kStepSeconds * std::sin(car.heading);
    if (step < first || step > last) continue;
    track.seen[step] = true;
    track.at[step] = {static_cast<float>(car.x + kNoiseMetres * dice.bell()),
                      static_cast<float>(car.y + kNoiseMetres * dice.bell())};
  }
}

}  // namespace

Recording generate_recording(std::int64_t number) {
  Dice dice(number);
  const Car road{dice.between(0, 4000), dice.between(0, 4000), dice.between(-kPi, kPi)};
  Recording recording(std::max(4L, std::lround(std::exp(2.53 + 0.52 * dice.bell()))));
  recording[0].role = Role::target;
  recording[1].role = Role::recorder;
  for (std::size_t i = 0; i < recording.size(); ++i) {
    recording[i].id = fmt::format("00000000-0000-0000-0000-{:012}", i);
    const double along = dice.between(-50, 50);
    const double across = dice.between(-8, 8);
    drive(recording[i],
          {road.x + along * std::cos(road.heading) - across * std::sin(road.heading),
           road.y + along * std::sin(road.heading) + across * std::cos(road.heading),
           road.heading + (across > 0 ? kPi : 0) + (dice.chance(0.1) ? kPi / 2 : 0)},
          dice);
  }
  return recording;
}

}  // namespace examples::trajectory
