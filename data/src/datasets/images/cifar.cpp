// CIFAR-10's binary release: records of a label byte and three planes of 32 x 32.
#include "datasets/images/formats.h"
#include "reprise/core/creation.h"
#include "reprise/core/detail/input_file.h"

namespace reprise::detail {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t kCifarSide = 32;
constexpr std::int64_t kImageBytes = 3 * kCifarSide * kCifarSide;
constexpr int kClasses = 10;

std::int64_t count_records(const fs::path& path) {
  std::error_code error;
  const auto bytes = static_cast<std::int64_t>(fs::file_size(path, error));
  if (error) fail("{}: cannot open the file: {}.", path.string(), error.message());
  if (bytes == 0 || bytes % (kImageBytes + 1) != 0) {
    fail(
        "{}: it has {} bytes, but CIFAR-10's records have {} each. It is cut short, or in another "
        "format.",
        path.string(), bytes, kImageBytes + 1);
  }
  return bytes / (kImageBytes + 1);
}

data::ImageSet read_cifar_split(const Paths& files) {
  if (files.empty()) return {};
  std::vector<std::int64_t> counts;
  std::int64_t total = 0;
  for (const fs::path& path : files) total += counts.emplace_back(count_records(path));
  const Tensor pixels = empty({total, 3, kCifarSide, kCifarSide}, {.dtype = DType::uint8});
  char* to = reinterpret_cast<char*>(pixels.span<std::uint8_t>().data());
  std::vector<std::int64_t> labels;
  for (std::size_t i = 0; i < files.size(); ++i) {
    InputFile file(files[i]);
    for (std::int64_t record = 1; record <= counts[i]; ++record, to += kImageBytes) {
      char label = 0;
      if (file.read_some({&label, 1}) + file.read_some({to, kImageBytes}) != kImageBytes + 1) {
        fail("{}: the file ends in record {}.", file.name(), record);
      }
      if (labels.emplace_back(static_cast<unsigned char>(label)) >= kClasses) {
        fail("{}: record {} has the label {}, but CIFAR-10's are from 0 to {}.", file.name(),
             record, labels.back(), kClasses - 1);
      }
    }
  }
  return {pixels, tensor(labels)};
}

}  // namespace

data::ImageSplits read_cifar10(const SplitPaths& files) {
  return {.train = read_cifar_split(files.train),
          .test = read_cifar_split(files.test),
          .class_names = {"airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse",
                          "ship", "truck"}};
}

}  // namespace reprise::detail
