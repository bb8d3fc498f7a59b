#include "files/replacement.h"

#include <cerrno>
#include <random>
#include <system_error>

#include "reprise/kernels/detail/fail.h"
#include "reprise/kernels/detail/system.h"

namespace reprise::detail {

namespace fs = std::filesystem;

Replacement::Replacement(const fs::path& target) : target_(target), temporary_(target) {
  // Beside the target, since a rename is atomic only within one file system.
  temporary_ += fmt::format(".{:08x}.tmp", std::random_device()());
  out_.open(temporary_, std::ios::binary);
  check(out_.good());
}

Replacement::~Replacement() {
  out_.close();
  std::error_code ignored;
  fs::remove(temporary_, ignored);
}

void Replacement::write(std::string_view bytes) {
  out_ << bytes;
  check(out_.good());
}

void Replacement::commit() {
  out_.close();
  check(out_.good());
  check(system::sync_file(temporary_.string()));
  std::error_code error;
  fs::rename(temporary_, target_, error);
  if (error) fail_with(error.message());
  // This makes the rename outlast a power cut. Not every file system can sync a folder.
  system::sync_file((target_.parent_path() / ".").string());
}

void Replacement::check(bool has_succeeded) const {
  if (!has_succeeded) fail_with(std::generic_category().message(errno));
}

void Replacement::fail_with(std::string_view cause) const {
  fail("{}: cannot write the file: {}.", target_.string(), cause);
}

}  // namespace reprise::detail
