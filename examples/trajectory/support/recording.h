// A scene as Argoverse 1 records it: five seconds of tracks, in city coordinates.
#pragma once

#include <array>
#include <bitset>
#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "reprise/data/csv.h"

namespace examples::trajectory {

inline constexpr std::int64_t kPastSteps = 20;
inline constexpr std::int64_t kFutureSteps = 30;
inline constexpr std::int64_t kSteps = kPastSteps + kFutureSteps;
/// The last step of the past.
inline constexpr std::int64_t kNow = kPastSteps - 1;
/// The most tracks in one file, since the edges grow with the square of the tracks.
inline constexpr std::size_t kMostTracks = 2000;

/// A position in metres. As float32, UTM coordinates would be half a metre apart.
struct Point {
  double x = 0, y = 0;

  friend bool operator==(const Point&, const Point&) = default;
};

enum class Role : std::uint8_t { target, recorder, other };

struct Track {
  std::string id;
  Role role = Role::other;
  std::bitset<kSteps> seen = {};
  std::array<Point, kSteps> at = {};
};

/// The tracks that are seen at `kNow`: the target, the recording car, and the others by id.
using Recording = std::vector<Track>;

/// Throws an error that names the file and the cause if the scene is damaged. Without
/// `needs_future` it may end with the past, as those of the test split do.
Recording read_recording(const std::filesystem::path& file, reprise::data::CsvOptions options = {},
                         bool needs_future = true);

/// Writes Argoverse's layout, with as many digits as its files have.
void write_recording(const std::filesystem::path& file, const Recording& recording);

}  // namespace examples::trajectory
