#include "common/write_file.h"

#include <fmt/format.h>

#include <cerrno>
#include <fstream>
#include <system_error>

#include "reprise/kernels/error.h"

namespace examples {

void write_file(const std::filesystem::path& path, std::string_view bytes) {
  std::ofstream file(path, std::ios::binary);
  file << bytes;
  file.close();
  if (file) return;
  throw reprise::Error(fmt::format("{}: cannot write it: {}.", path.string(),
                                   std::generic_category().message(errno)));
}

void make_folder(const std::filesystem::path& path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  if (!error) return;
  throw reprise::Error(
      fmt::format("{}: cannot make the folder: {}.", path.string(), error.message()));
}

}  // namespace examples
