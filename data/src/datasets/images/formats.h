// The readers among which `read_images` chooses. None of them names the set.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "reprise/data/images.h"
#include "tables/listing.h"

namespace reprise::detail {

using Paths = std::vector<std::filesystem::path>;

/// Files or folders. One of the lists may be empty.
struct SplitPaths {
  Paths train, test;
};

/// The last part of a path, in lower case.
std::string lower_name(const std::filesystem::path& path);

/// Each path is a file of images, with its labels beside it.
data::ImageSplits read_idx(const SplitPaths& images);
data::ImageSplits read_cifar10(const SplitPaths& files);
data::ImageSplits read_femnist(const SplitPaths& files);
/// Each path is a class's folder.
data::ImageSplits read_class_folders(const SplitPaths& folders, int channels);

}  // namespace reprise::detail
