#pragma once

#include <filesystem>
#include <string_view>

namespace examples {

/// Throws an error that names the file and the cause.
void write_file(const std::filesystem::path& path, std::string_view bytes);

/// With its parents. It throws likewise.
void make_folder(const std::filesystem::path& path);

}  // namespace examples
