// Parses, checks and writes the CSV files of Argoverse 1.
#include "recording.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <iterator>
#include <string_view>
#include <tuple>

#include "common/output_files.h"
#include "reprise/data/csv.h"
#include "reprise/kernels/error.h"

namespace examples::trajectory {
namespace {

namespace fs = std::filesystem;
using reprise::data::CsvReader;

constexpr std::array<std::string_view, 3> kRoleNames = {"AGENT", "AV", "OTHERS"};
/// In metres: farther than any map of the Earth reaches.
constexpr double kFarthest = 1e8;

std::string_view name_of(Role role) { return kRoleNames[static_cast<std::size_t>(role)]; }

class Reader {
 public:
  Reader(const fs::path& file, const reprise::data::CsvOptions& options, bool needs_future)
      : file_(file), csv_(file, options), steps_needed_(needs_future ? kSteps : kPastSteps) {}

  Recording read() && {
    read_rows();
    if (std::ssize(times_) < steps_needed_) {
      fail(fmt::format("it has {} distinct timestamps, but a scene has {}. {}", times_.size(),
                       steps_needed_,
                       times_.size() == kPastSteps
                           ? "The test split has no future to score: give it to --predict-on."
                           : "Is the file cut short?"));
    }
    if (!std::ranges::is_sorted(times_)) sort_steps();
    check_target();
    std::erase_if(tracks_, [](const Track& track) { return !track.seen[kNow]; });
    std::ranges::sort(tracks_, {},
                      [](const Track& track) { return std::tie(track.role, track.id); });
    return std::move(tracks_);
  }

 private:
  void read_rows() {
    if (csv_.columns() == 0) fail("the file is empty.");
    const std::size_t time = csv_.column("TIMESTAMP");
    const std::size_t id = csv_.column("TRACK_ID");
    const std::size_t type = csv_.column("OBJECT_TYPE");
    const std::size_t x = csv_.column("X");
    const std::size_t y = csv_.column("Y");
    std::string last_time;
    std::size_t step = 0;
    while (csv_.next()) {
      // Rows of one time usually follow each other, and parsing numbers is much of the work.
      if (const std::string_view text = csv_.text(time); text.empty() || text != last_time) {
        step = step_at(csv_.number(time));
        last_time = text;
      }
      Track& track = track_of(csv_.text(id), role_named(csv_.text(type)));
      const Point point{coordinate(x), coordinate(y)};
      if (track.seen[step] && track.at[step] != point) {
        csv_.fail(fmt::format("track {} is already at another place at this time.", track.id));
      }
      track.seen[step] = true;
      track.at[step] = point;
    }
  }

  /// Steps are numbered as they first appear, and sorted afterwards.
  std::size_t step_at(double time) {
    const auto found = std::find(times_.rbegin(), times_.rend(), time);
    if (found != times_.rend()) return times_.rend() - found - 1;
    if (times_.size() == kSteps) {
      csv_.fail(fmt::format("the scene has more than {} distinct timestamps.", kSteps));
    }
    times_.push_back(time);
    return times_.size() - 1;
  }

  Role role_named(std::string_view name) const {
    const auto upper = [](char c) { return c >= 'a' && c <= 'z' ? c - 'a' + 'A' : c; };
    for (const Role role : {Role::other, Role::target, Role::recorder}) {
      if (std::ranges::equal(name, name_of(role), {}, upper)) return role;
    }
    csv_.fail(
        fmt::format("OBJECT_TYPE is {:?}, but must be AGENT, AV or OTHERS.", name.substr(0, 40)));
  }

  Track& track_of(std::string_view id, Role role) {
    // A scene has few tracks, so a search through their hashes is quicker than a table.
    const std::size_t hash = std::hash<std::string_view>{}(id);
    std::size_t found = 0;
    while (found < tracks_.size() && (id_hashes_[found] != hash || tracks_[found].id != id))
      ++found;
    if (found == tracks_.size()) {
      if (id.empty()) csv_.fail("TRACK_ID is empty.");
      if (tracks_.size() == kMostTracks) {
        csv_.fail(fmt::format("the scene has more than the limit of {} tracks.", kMostTracks));
      }
      id_hashes_.push_back(hash);
      tracks_.push_back({.id = std::string(id), .role = role});
    }
    Track& track = tracks_[found];
    if (track.role != role) {
      csv_.fail(
          fmt::format("track {} was {} and is now {}.", id, name_of(track.role), name_of(role)));
    }
    return track;
  }

  double coordinate(std::size_t column) const {
    const double metres = csv_.number(column);
    if (std::abs(metres) > kFarthest) {
      csv_.fail(fmt::format("the coordinate {} is beyond {} m.", metres, kFarthest));
    }
    return metres;
  }

  void sort_steps() {
    std::array<std::size_t, kSteps> rank{};
    for (std::size_t i = 0; i < times_.size(); ++i) {
      rank[i] = std::ranges::count_if(times_, [&](double time) { return time < times_[i]; });
    }
    for (Track& track : tracks_) {
      const Track unsorted = track;
      for (std::size_t i = 0; i < times_.size(); ++i) {
        track.seen[rank[i]] = unsorted.seen[i];
        track.at[rank[i]] = unsorted.at[i];
      }
    }
  }

  void check_target() const {
    const auto targets = std::ranges::count(tracks_, Role::target, &Track::role);
    if (targets != 1) fail(fmt::format("it has {} AGENT tracks, but needs exactly one.", targets));
    const Track& target = *std::ranges::find(tracks_, Role::target, &Track::role);
    // The target's last move gives the heading, and its future is what is scored.
    for (std::int64_t step = kNow - 1; step < steps_needed_; ++step) {
      if (target.seen[step]) continue;
      fail(fmt::format("the AGENT has no row at timestamp {} of {}.", step + 1, kSteps));
    }
  }

  [[noreturn]] void fail(std::string_view cause) const {
    throw reprise::Error(fmt::format("{}: {}", file_.string(), cause));
  }

  const fs::path& file_;
  CsvReader csv_;
  std::int64_t steps_needed_;
  std::vector<double> times_;
  Recording tracks_;
  std::vector<std::size_t> id_hashes_;  // The hash of each track's id.
};

}  // namespace

Recording read_recording(const fs::path& file, reprise::data::CsvOptions options,
                         bool needs_future) {
  options.known_columns = {"TRACK_ID"};
  return Reader(file, options, needs_future).read();
}

void write_recording(const fs::path& file, const Recording& recording) {
  constexpr double kStart = 315'970'000.0;
  std::string text = "TIMESTAMP,TRACK_ID,OBJECT_TYPE,X,Y,CITY_NAME\n";
  for (std::int64_t step = 0; step < kSteps; ++step) {
    for (const Track& track : recording) {
      if (!track.seen[step]) continue;
      fmt::format_to(std::back_inserter(text), "{:.6f},{},{},{},{},PIT\n",
                     kStart + 0.1 * static_cast<double>(step), track.id, name_of(track.role),
                     track.at[step].x, track.at[step].y);
    }
  }
  replace_file(file, text, Durability::cached);
}

}  // namespace examples::trajectory
