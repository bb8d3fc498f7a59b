// Recognising a folder of the Open Graph Benchmark.
#pragma once

#include <filesystem>

namespace reprise::detail {

/// Whether this is the folder "raw" of such a set.
bool holds_ogb_files(const std::filesystem::path& raw);

}  // namespace reprise::detail
