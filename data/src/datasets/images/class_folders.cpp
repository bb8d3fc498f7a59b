// Reads images that are sorted into a folder for each class, like torchvision's ImageFolder.
#include <algorithm>
#include <array>

#include "datasets/images/formats.h"
#include "reprise/core/creation.h"
#include "reprise/kernels/detail/fail.h"
#include "tables/strings.h"

namespace reprise::detail {
namespace {

namespace fs = std::filesystem;

constexpr std::array kReadable{".jpg", ".jpeg", ".jpe", ".jfif", ".png"};
/// Images that must not be passed over in silence.
constexpr std::array kUnreadable{".avif", ".bmp", ".gif",  ".heic", ".pgm",
                                 ".ppm",  ".tif", ".tiff", ".webp"};
/// The limit on nested folders, which also ends a loop of symbolic links.
constexpr int kDeepest = 16;

void collect_images(const fs::path& folder, Paths& images, int depth = 0) {
  if (depth > kDeepest) fail("{}: folders nest more than {} deep.", folder.string(), kDeepest);
  const Listing listing(folder);
  for (const fs::path& file : listing.files) {
    const std::string extension = lower_case(file.extension().string());
    if (std::ranges::count(kUnreadable, extension) > 0) {
      fail("{}: only JPEGs and PNGs can be read. Convert it, or remove it.", file.string());
    }
    if (std::ranges::count(kReadable, extension) > 0) images.push_back(file);
  }
  for (const fs::path& inner : listing.folders) collect_images(inner, images, depth + 1);
}

data::ImageSet read_split(const Paths& folders, const std::vector<std::string>& classes,
                          bool defines_classes, int channels) {
  if (folders.empty()) return {};
  Paths files;
  std::vector<std::int64_t> labels;
  for (const fs::path& folder : folders) {
    const auto found = std::ranges::find(classes, composed(folder.filename().string()));
    if (found == classes.end()) {
      fail("{}: the training images have no such class, only {}.", folder.string(),
           excerpts(classes));
    }
    collect_images(folder, files);
    if (defines_classes && files.size() == labels.size()) {
      fail(
          "{}: expected the JPEGs or PNGs of a class, found none. Remove the folder, or give the "
          "path of one data set.",
          folder.string());
    }
    labels.resize(files.size(), found - classes.begin());
  }
  return {std::move(files), tensor(labels), channels};
}

}  // namespace

data::ImageSplits read_class_folders(const SplitPaths& folders, int channels) {
  data::ImageSplits splits;
  for (const fs::path& folder : folders.train.empty() ? folders.test : folders.train) {
    splits.class_names.push_back(composed(folder.filename().string()));
  }
  splits.train = read_split(folders.train, splits.class_names, true, channels);
  splits.test = read_split(folders.test, splits.class_names, folders.train.empty(), channels);
  return splits;
}

}  // namespace reprise::detail
