// A cache of parsed scenes on disk.
#pragma once

#include <filesystem>

#include "scene.h"

namespace examples::trajectory {

/// Keeps each scene of one folder in a small file, which is about a twentieth of its CSV. An entry
/// is made again if its source's size or time has changed, or if it is damaged or of another
/// version. Threads and processes may share it.
class DiskCache {
 public:
  /// Scenes of different `sources` folders do not meet in one `folder`.
  DiskCache(const std::filesystem::path& folder, const std::filesystem::path& sources);

  /// What identifies the contents of a source. Take it before reading that.
  struct Stamp {
    std::uint64_t bytes = 0;
    std::int64_t written = 0;

    friend bool operator==(const Stamp&, const Stamp&) = default;
  };
  static Stamp stamp_of(const std::filesystem::path& source);

  /// Undefined if there is no entry that can be used.
  Scene find(const std::filesystem::path& source, const Stamp& stamp) const;
  void keep(const std::filesystem::path& source, const Stamp& stamp, const Scene& scene) const;

 private:
  std::filesystem::path entry_for(const std::filesystem::path& source) const;

  std::filesystem::path folder_;
};

}  // namespace examples::trajectory
