// MNIST's IDX format: two zero bytes, the type, the rank, a big-endian int32 for each axis, and
// then the values.
#include <fmt/ranges.h>
#include <algorithm>
#include <array>
#include <cerrno>
#include <memory>
#include <span>

#include "datasets/images/formats.h"
#include "reprise/core/creation.h"
#include "reprise/kernels/detail/fail.h"
#include "tables/packed_file.h"

namespace reprise::detail {
namespace {

namespace fs = std::filesystem;

constexpr double kMostBytes = 0x1p34;

Tensor read_bytes(const fs::path& path, int rank) {
  constexpr std::uint8_t kUnsignedByte = 8;
  const std::string name = path.string();
  PackedFile file(path);
  std::array<std::uint8_t, 4> word{};
  const std::array<std::uint8_t, 4> magic{0, 0, kUnsignedByte, static_cast<std::uint8_t>(rank)};
  if (!file.read(word) || word != magic) {
    fail("{}: expected an IDX file of bytes with {} axes, which starts {:02x}, found {:02x}.", name,
         rank, fmt::join(magic, " "), fmt::join(word, " "));
  }
  Shape shape;
  double bytes = 1;
  for (int axis = 0; axis < rank; ++axis) {
    if (!file.read(word)) fail("{}: the file is cut short in its header. Copy it again.", name);
    std::int64_t size = 0;
    for (const std::uint8_t byte : word) size = size * 256 + byte;
    shape.push_back(size);
    bytes *= static_cast<double>(size);
  }
  if (bytes == 0) fail("{}: its header gives the shape {}, which holds nothing.", name, shape);
  const auto cut_short = [&] {
    fail("{}: the file is cut short: its header gives the shape {}. Copy it again.", name, shape);
  };
  if (bytes > file.most_bytes()) cut_short();
  if (bytes > kMostBytes) {
    fail("{}: its header gives the shape {}; the limit is {:.0f} bytes.", name, shape, kMostBytes);
  }
  Tensor values = empty(shape, {.dtype = DType::uint8});
  if (!file.read(values.span<std::uint8_t>())) cut_short();
  if (file.read(std::span(word).first(1))) {
    fail("{}: the file goes on after the {} bytes that its header gives.", name, shape);
  }
  return values;
}

std::string without_gz(std::string name) {
  if (name.ends_with(".gz")) name.resize(name.size() - 3);
  return name;
}

fs::path labels_of(const fs::path& images) {
  std::string wanted = without_gz(lower_name(images));
  wanted.replace(wanted.rfind("images"), 6, "labels");
  if (const std::size_t at = wanted.rfind("idx3"); at != std::string::npos) wanted[at + 3] = '1';
  for (const fs::path& file : Listing(images.parent_path()).files) {
    if (without_gz(lower_name(file)) == wanted) return file;
  }
  fail("{}: its labels are missing: expected {} or {}.gz beside it.", images.string(), wanted,
       wanted);
}

data::ImageSet read_idx_split(const Paths& files) {
  if (files.empty()) return {};
  for (const fs::path& other : files) {  // The same file may be there both packed and not.
    if (without_gz(lower_name(other)) == without_gz(lower_name(files[0]))) continue;
    fail("{} and {} belong to different sets. Give the path of the one to read.", files[0].string(),
         other.filename().string());
  }
  const fs::path labels_file = labels_of(files[0]);
  const Tensor pixels = read_bytes(files[0], 3);
  const Tensor labels = read_bytes(labels_file, 1);
  if (labels.size(0) != pixels.size(0)) {
    fail("{}: it has {} labels, but {} has {} images.", labels_file.string(), labels.size(0),
         files[0].filename().string(), pixels.size(0));
  }
  return {pixels, labels};
}

}  // namespace

data::ImageSplits read_idx(const SplitPaths& images) {
  data::ImageSplits splits{.train = read_idx_split(images.train),
                           .test = read_idx_split(images.test)};
  for (const data::ImageSet& set : {splits.train, splits.test}) {
    if (set.empty()) continue;
    const std::int64_t last = std::ranges::max(set.labels().span<const std::int64_t>());
    for (auto label = std::ssize(splits.class_names); label <= last; ++label) {
      splits.class_names.push_back(std::to_string(label));
    }
  }
  return splits;
}

}  // namespace reprise::detail
