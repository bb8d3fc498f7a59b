// Lists a folder's files and subfolders.
#include "tables/listing.h"

#include <algorithm>
#include <string>
#include <system_error>

#include "reprise/kernels/detail/fail.h"

namespace reprise::detail {

namespace fs = std::filesystem;

Listing::Listing(const fs::path& folder) {
  std::error_code error;
  for (fs::directory_iterator entry(folder.empty() ? "." : folder, error), end;
       !error && entry != end; entry.increment(error)) {
    const std::string name = entry->path().filename().string();
    if (name.starts_with('.') || name == "__MACOSX") continue;
    std::error_code ignored;  // A broken link counts as a file, and fails when it is opened.
    (entry->is_directory(ignored) ? folders : files).push_back(entry->path());
  }
  if (error) fail("{}: cannot list the folder: {}.", folder.string(), error.message());
  std::ranges::sort(files);
  std::ranges::sort(folders);
}

}  // namespace reprise::detail
