// Lists a folder's scenes, and parses each or takes it from the disk cache.
#include "dataset.h"

#include <fmt/format.h>

#include <algorithm>
#include <system_error>
#include <utility>

#include "generate.h"

namespace examples::trajectory {
namespace {

namespace fs = std::filesystem;
using reprise::Error;

/// Sorted so that 2.csv comes before 10.csv.
std::vector<std::string> csv_files_in(const fs::path& folder) {
  std::vector<std::string> files;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    std::string name = entry->path().filename().string();
    const bool is_csv = name.ends_with(".csv") || name.ends_with(".CSV");
    if (is_csv && !name.starts_with('.') && !name.starts_with("~$"))
      files.push_back(std::move(name));
  }
  if (error) {
    throw Error(fmt::format("{}: cannot list the folder: {}.", folder.string(), error.message()));
  }
  std::ranges::sort(files, {}, [](std::string_view name) { return std::pair(name.size(), name); });
  return files;
}

}  // namespace

Scenes::Scenes(const fs::path& path, const ReadOptions& options)
    : folder_(fs::is_directory(path / "data") ? path / "data" : path), options_(options) {
  if (fs::is_regular_file(path)) {
    folder_ = path.has_parent_path() ? path.parent_path() : ".";
    files_ = {path.filename().string()};
  } else {
    files_ = csv_files_in(folder_);
  }
  if (files_.empty()) {
    throw Error(fmt::format("{}: the folder holds no scene. Expected a CSV file for each.",
                            folder_.string()));
  }
  size_ = std::ssize(files_);
  if (!options.cache.empty()) cache_.emplace(options.cache, folder_);
}

Scene Scenes::operator[](std::int64_t index) const {
  if (!cache_) return parse(index);
  const fs::path source = folder_ / files_[index];
  const DiskCache::Stamp stamp = DiskCache::stamp_of(source);
  if (Scene kept = cache_->find(source, stamp); kept.defined()) return kept;
  Scene scene = parse(index);
  if (scene.defined()) cache_->keep(source, stamp, scene);
  return scene;
}

Scene Scenes::parse(std::int64_t index) const {
  Recording tracks;
  try {
    tracks = recording(index);
  } catch (const Error& error) {
    if (!options_.skip_damaged) {
      throw Error(fmt::format("{} Pass --skip-damaged to leave such scenes out.", error.what()));
    }
    const std::scoped_lock lock(mutex_);
    skipped_[index] = error.what();
    return {};
  }
  return make_scene(tracks);
}

std::string Scenes::name(std::int64_t index) const {
  return files_.empty() ? fmt::format("generated scene {}", first_ + index) : files_[index];
}

Recording Scenes::recording(std::int64_t index, bool needs_future) const {
  return files_.empty() ? generate_recording(first_ + index)
                        : read_recording(folder_ / files_[index], options_.csv, needs_future);
}

void Scenes::add_to(Fingerprint& data) const {
  data.add_files(std::ssize(files_), [&](std::int64_t index) { return folder_ / files_[index]; });
}

std::vector<std::string> Scenes::skipped() const {
  const std::scoped_lock lock(mutex_);
  std::vector<std::string> errors;
  errors.reserve(skipped_.size());
  for (const auto& [index, error] : skipped_) errors.push_back(error);
  return errors;
}

}  // namespace examples::trajectory
