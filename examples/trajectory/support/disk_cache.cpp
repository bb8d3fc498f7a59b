// Writes and reads the entries of the disk cache.
//
// An entry is a Header and then the scene's float32 tensors, in this machine's byte order. A reader
// that meets a damaged one sees a wrong checksum, and parses the source.
#include "disk_cache.h"

#include <fmt/format.h>

#include <array>
#include <cstring>
#include <fstream>
#include <string>
#include <string_view>
#include <system_error>

#include "common/fingerprint.h"
#include "common/output_files.h"

namespace examples::trajectory {
namespace {

namespace fs = std::filesystem;
using namespace reprise;

/// The last character is the format's version. Entries of version 1 were made from rounded
/// coordinates, and are made again like any that are stale.
constexpr std::array<char, 8> kFormat = {'R', 'P', 'S', 'C', 'E', 'N', 'E', '2'};
constexpr std::uint64_t kFloatsPerTrack = 3 * kNow + 2;
constexpr std::uint64_t kOtherFloats = 2 * kFutureSteps + 4;

struct Header {
  std::array<char, 8> format;
  DiskCache::Stamp stamp;
  std::uint64_t tracks, checksum;
};

std::uint64_t hash_of(std::string_view bytes) { return Fingerprint().add(bytes).value(); }

}  // namespace

DiskCache::DiskCache(const fs::path& folder, const fs::path& sources)
    : folder_(folder / fmt::format("{:016x}", hash_of(fs::canonical(sources).string()))) {
  make_folder(folder_);
}

DiskCache::Stamp DiskCache::stamp_of(const fs::path& source) {
  std::error_code ignored;  // Reading the source will say what is wrong.
  return {fs::file_size(source, ignored),
          fs::last_write_time(source, ignored).time_since_epoch().count()};
}

fs::path DiskCache::entry_for(const fs::path& source) const {
  return folder_ / source.filename().concat(".scene");
}

Scene DiskCache::find(const fs::path& source, const Stamp& stamp) const {
  std::ifstream file(entry_for(source), std::ios::binary);
  Header header{};
  file.read(reinterpret_cast<char*>(&header), sizeof header);
  if (!file || header.format != kFormat || header.stamp != stamp || header.tracks > kMostTracks) {
    return {};
  }
  std::string bytes((header.tracks * kFloatsPerTrack + kOtherFloats) * sizeof(float), '\0');
  if (!file.read(bytes.data(), std::ssize(bytes)) || hash_of(bytes) != header.checksum) return {};

  const auto tracks = static_cast<std::int64_t>(header.tracks);
  auto take = [next = bytes.data()](const Shape& shape) mutable {
    Tensor part = empty(shape);
    const std::span<float> values = part.span<float>();
    std::memcpy(values.data(), next, values.size_bytes());
    next += values.size_bytes();
    return part;
  };
  return {.agents = {.x = take({tracks, kNow, 3}),
                     .edge_index = all_pairs(tracks),
                     .pos = take({tracks, 2}),
                     .y = take({kFutureSteps, 2})},
          .to_city = take({2, 2})};
}

void DiskCache::keep(const fs::path& source, const Stamp& stamp, const Scene& scene) const {
  std::string bytes;
  for (const Tensor& part : {scene.agents.x, scene.agents.pos, scene.agents.y, scene.to_city}) {
    const std::span<const float> values = part.span<const float>();
    bytes.append(reinterpret_cast<const char*>(values.data()), values.size_bytes());
  }
  const Header header{kFormat, stamp, static_cast<std::uint64_t>(scene.agents.x.size(0)),
                      hash_of(bytes)};
  bytes.insert(0, reinterpret_cast<const char*>(&header), sizeof header);
  replace_file(entry_for(source), bytes, Durability::cached);
}

}  // namespace examples::trajectory
