// Scenes as a data set, read on demand.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "common/fingerprint.h"
#include "disk_cache.h"
#include "scene.h"

namespace examples::trajectory {

struct ReadOptions {
  std::string cache = {};  ///< A folder for a DiskCache; empty for none.
  bool skip_damaged = false;
  reprise::data::CsvOptions csv = {};
};

/// The scenes of a folder, or generated ones. Nothing is read until a loader's worker asks.
class Scenes {
 public:
  /// `path` is one CSV file, or a folder that holds them, itself or in data/.
  Scenes(const std::filesystem::path& path, const ReadOptions& options);
  /// Generated scenes, with the numbers from `first` on.
  Scenes(std::int64_t first, std::int64_t count) : first_(first), size_(count) {}

  std::int64_t size() const { return size_; }
  Scene operator[](std::int64_t index) const;

  std::string name(std::int64_t index) const;
  Recording recording(std::int64_t index, bool needs_future = true) const;
  void add_to(Fingerprint& data) const;
  /// The error of each scene that has been skipped so far.
  std::vector<std::string> skipped() const;

 private:
  /// The scene is undefined if it is skipped as damaged.
  Scene parse(std::int64_t index) const;

  std::filesystem::path folder_;
  std::vector<std::string> files_;  // Empty if the scenes are generated.
  std::int64_t first_ = 0, size_ = 0;
  std::optional<DiskCache> cache_;
  ReadOptions options_;
  mutable std::mutex mutex_;
  mutable std::map<std::int64_t, std::string> skipped_;
};

using CachedScenes = reprise::data::Cached<const Scenes&>;

}  // namespace examples::trajectory
