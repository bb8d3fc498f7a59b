// Recognises an image dataset's format and its splits by the names of its files and folders.
#include <algorithm>
#include <optional>
#include <span>

#include "datasets/images/formats.h"
#include "reprise/kernels/detail/fail.h"
#include "tables/strings.h"

namespace reprise::detail {

namespace fs = std::filesystem;

std::string lower_name(const fs::path& path) { return lower_case(path.filename().string()); }

namespace {

bool has(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

bool is_idx(std::string_view name) { return has(name, "idx") || has(name, "ubyte"); }
bool is_idx_images(std::string_view name) { return is_idx(name) && has(name, "images"); }
bool is_cifar(std::string_view name) {
  return name.ends_with(".bin") &&
         (name.starts_with("data_batch") || name.starts_with("test_batch"));
}
bool is_json(std::string_view name) { return name.ends_with(".json"); }

/// What comes before the split in a name such as "emnist-digits-train-images-idx3-ubyte".
std::string_view set_of(std::string_view name) {
  return name.substr(0, std::min({name.find("train"), name.find("test"), name.find("t10k"),
                                  name.find("images"), name.find("labels")}));
}

template <class Test>
Paths those_named(Paths paths, Test test) {
  std::erase_if(paths, [&](const fs::path& path) { return !test(lower_name(path)); });
  return paths;
}

SplitPaths split_by_name(const Paths& files) {
  SplitPaths split;
  for (const fs::path& file : files) {
    const std::string name = lower_name(file);
    const bool tests = !has(name, "train") && (has(name, "test") || has(name, "t10k"));
    (tests ? split.test : split.train).push_back(file);
  }
  return split;
}

// A split's folder is named by one of these words, in order of preference, and perhaps an affix.
using Words = std::span<const std::string_view>;
constexpr std::string_view kTrainWords[] = {"train", "training"};
constexpr std::string_view kTestWords[] = {"test",       "testing", "val", "valid",
                                           "validation", "dev",     "eval"};

/// What the folder's name has beside `word`, as "seg" in seg_train, or nothing if it lacks the
/// word.
std::optional<std::string> affix_of(const fs::path& folder, std::string_view word) {
  std::string name = fold_name(folder.filename().string());
  const std::size_t at = name.find(word);
  if (at == std::string::npos) return std::nullopt;
  return name.erase(at, word.size());
}

bool is_named(const fs::path& folder, Words words, const std::string& affix) {
  return std::ranges::any_of(words, [&](auto word) { return affix_of(folder, word) == affix; });
}

/// The affixes that a split's folder may have: the usual ones, and any that a pair such as
/// asl_train and asl_test shares. A lone toy_train is therefore not a split.
std::vector<std::string> split_affixes(const Paths& folders) {
  std::vector<std::string> affixes{"", "set", "data", "dataset", "images", "imgs", "seg"};
  for (const fs::path& folder : folders) {
    for (const std::string_view word : kTrainWords) {
      const std::optional<std::string> affix = affix_of(folder, word);
      const auto is_partner = [&](const fs::path& other) {
        return is_named(other, kTestWords, *affix);
      };
      if (affix && std::ranges::any_of(folders, is_partner)) affixes.push_back(*affix);
    }
  }
  return affixes;
}

/// The first folder named by one of `words` that holds class folders or LEAF's files.
std::optional<Listing> find_split(const Listing& listing, Words words) {
  const std::vector<std::string> affixes = split_affixes(listing.folders);
  std::optional<fs::path> unusable;
  for (const std::string_view word : words) {
    for (const fs::path& folder : listing.folders) {
      const std::optional<std::string> affix = affix_of(folder, word);
      if (!affix || std::ranges::count(affixes, *affix) == 0) continue;
      Listing split(folder);
      // An archive often unpacks as seg_train/seg_train.
      if (split.folders.size() == 1 && split.folders[0].filename() == folder.filename()) {
        split = Listing(folder / folder.filename());
      }
      if (!split.folders.empty() || !those_named(split.files, is_json).empty()) return split;
      if (!split.files.empty()) unusable = folder;
    }
  }
  if (unusable) {
    fail("{}: its files have no labels. Put them in a folder for each class.", unusable->string());
  }
  return std::nullopt;
}

data::ImageSplits read_file(const fs::path& file) {
  const std::string name = lower_name(file);
  if (is_json(name)) return read_femnist(split_by_name({file}));
  if (name.ends_with(".bin")) return read_cifar10(split_by_name({file}));
  const Paths images =
      those_named(Listing(file.parent_path()).files, [&](const std::string& other) {
        return is_idx(name) && is_idx_images(other) && set_of(other) == set_of(name);
      });
  if (!images.empty()) return read_idx(split_by_name(images));
  fail(
      "{}: expected IDX images, CIFAR-10's .bin or LEAF's .json. For JPEGs and PNGs, give the "
      "folder that holds a folder for each class.",
      file.string());
}

data::ImageSplits read_folder(const fs::path& folder, int channels) {
  const Listing listing(folder);
  if (const Paths files = those_named(listing.files, is_idx_images); !files.empty()) {
    return read_idx(split_by_name(files));
  }
  if (const Paths files = those_named(listing.files, is_cifar); !files.empty()) {
    return read_cifar10(split_by_name(files));
  }
  if (const std::optional<Listing> train = find_split(listing, kTrainWords)) {
    const std::optional<Listing> test = find_split(listing, kTestWords);
    if (!train->folders.empty()) {
      return read_class_folders({train->folders, test ? test->folders : Paths()}, channels);
    }
    return read_femnist(
        {those_named(train->files, is_json), test ? those_named(test->files, is_json) : Paths()});
  }
  // An archive often unpacks into a folder of its own, and one class is no data set.
  if (listing.folders.size() == 1 && !fs::is_symlink(listing.folders[0])) {
    return read_folder(listing.folders[0], channels);
  }
  for (const fs::path& inner : listing.folders) {
    if (!is_named(inner, kTestWords, "") || Listing(inner).folders.empty()) continue;
    fail(
        "{}: this looks like a split, but no folder beside it is named train. Rename that one, or "
        "give the path of one split.",
        inner.string());
  }
  if (!listing.folders.empty()) return read_class_folders({.train = listing.folders}, channels);
  if (const Paths files = those_named(listing.files, is_json); !files.empty()) {
    return read_femnist(split_by_name(files));
  }
  fail(
      "{}: found no labelled images. Expected IDX files such as train-images-idx3-ubyte.gz, "
      "CIFAR-10's binary release (data_batch_1.bin), LEAF's .json files, or folders of JPEGs or "
      "PNGs for two or more classes.",
      folder.string());
}

}  // namespace
}  // namespace reprise::detail

namespace reprise::data {

ImageSplits read_images(const std::filesystem::path& path, const ImageReadOptions& options) {
  std::error_code error;
  const std::filesystem::path real = std::filesystem::canonical(path, error);
  if (error) detail::fail("{}: cannot open it: {}.", path.string(), error.message());
  const bool is_folder = std::filesystem::is_directory(real, error);
  ImageSplits splits =
      is_folder ? detail::read_folder(path, options.channels) : detail::read_file(path);
  splits.name = (is_folder ? real : real.parent_path()).filename().string();
  return splits;
}

}  // namespace reprise::data
