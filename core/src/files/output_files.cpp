// Atomic replacement of a file by fsync and rename, advisory locks by flock, and CSV quoting.
#include "reprise/core/detail/output_files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <utility>

#include "reprise/kernels/detail/fail.h"
#include "reprise/kernels/detail/system.h"

namespace reprise::detail {
namespace {

namespace fs = std::filesystem;

std::string last_error() { return std::generic_category().message(errno); }

[[noreturn]] void fail_to_write(const fs::path& path, std::string_view cause) {
  fail("{}: cannot write the file: {}.", path.string(), cause);
}

OpenFile open_to_write(const fs::path& path, int flags, mode_t mode = 0666) {
  const int descriptor = open(path.c_str(), O_WRONLY | O_CLOEXEC | flags, mode);
  return {descriptor < 0 ? nullptr : fdopen(descriptor, "wb"), &std::fclose};
}

/// False on failure, with errno EWOULDBLOCK if another writer holds the lock. Some file systems
/// have no locks.
bool try_lock(const OpenFile& file) { return flock(fileno(file.get()), LOCK_EX | LOCK_NB) == 0; }

bool is_at(const OpenFile& file, const fs::path& path) {
  struct stat opened = {}, named = {};
  return fstat(fileno(file.get()), &opened) == 0 && lstat(path.c_str(), &named) == 0 &&
         opened.st_dev == named.st_dev && opened.st_ino == named.st_ino;
}

/// The file that `path` leads to, which need not exist. It is empty for what cannot be replaced.
fs::path follow_links(const fs::path& path) {
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (!fs::status_known(status)) fail_to_write(path, error.message());
  if (fs::is_directory(status)) fail_to_write(path, std::generic_category().message(EISDIR));
  if (fs::is_other(status)) return {};
  fs::path target = path;
  while (fs::is_symlink(target, error)) {
    // A link under /proc, as behind /dev/stdout, stands for a file that is already open.
    if (fs::canonical(target.parent_path(), error).string().starts_with("/proc/")) return {};
    target = target.parent_path() / fs::read_symlink(target, error);
    if (error) fail_to_write(path, error.message());
  }
  return target;
}

/// A temporary lies beside the target, since a rename is atomic only within one file system. The
/// names are known in advance, so that those of killed writers are found without listing a large
/// folder.
fs::path temporary_name(const fs::path& target, int number) {
  return fmt::format("{}.reprise{}.tmp", target.string(), number);
}

/// A writer holds a lock on its temporary file, which a kill releases.
void remove_abandoned_temporaries(const fs::path& target) {
  for (int number = 0;; ++number) {
    const fs::path path = temporary_name(target, number);
    const OpenFile file = open_to_write(path, O_NOFOLLOW | O_NONBLOCK);
    if (!file) return;
    if (try_lock(file) && is_at(file, path)) unlink(path.c_str());
  }
}

}  // namespace

Replacement::Replacement(const fs::path& target) : name_(target), target_(follow_links(target)) {
  if (!target_.empty()) {
    open_temporary();
    return;
  }
  out_ = open_to_write(name_, O_APPEND);
  check(out_ != nullptr);
}

void Replacement::open_temporary() {
  const bool is_new = access(target_.c_str(), W_OK) != 0;
  check(!is_new || errno == ENOENT);  // A rename would pass over write protection.
  remove_abandoned_temporaries(target_);
  for (int number = 0; temporary_.empty(); ++number) {
    fs::path path = temporary_name(target_, number);
    // The temporary is private until it gets the earlier file's permissions.
    out_ = open_to_write(path, O_CREAT | O_EXCL, is_new ? 0666 : 0600);
    check(out_ != nullptr || errno == EEXIST);
    // Until the temporary is locked, another writer may take it for abandoned.
    if (out_ && (try_lock(out_) || errno != EWOULDBLOCK) && is_at(out_, path)) {
      temporary_ = std::move(path);
    }
  }
}

Replacement::~Replacement() {
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void Replacement::check_possible(const fs::path& target) {
  if (!follow_links(target).empty()) {
    const Replacement trial(target);
  } else if (access(target.c_str(), W_OK) != 0) {  // Opening and closing a pipe would end it.
    fail_to_write(target, last_error());
  }
}

void Replacement::write(std::string_view bytes) {
  check(bytes.empty() || std::fwrite(bytes.data(), 1, bytes.size(), out_.get()) == bytes.size());
}

void Replacement::commit(Durability durability) {
  check(std::fflush(out_.get()) == 0);
  if (target_.empty()) return;
  const int file = fileno(out_.get());
  if (struct stat earlier = {}; stat(target_.c_str(), &earlier) == 0) {
    // Only root may give a file away. If the group changes too, it must not gain the old one's
    // rights.
    const bool keeps_group = fchown(file, earlier.st_uid, earlier.st_gid) == 0 ||
                             fchown(file, static_cast<uid_t>(-1), earlier.st_gid) == 0;
    // FAT and some mounts have no modes to set.
    fchmod(file, earlier.st_mode & (keeps_group ? 0777 : 0707));
  }
  const bool syncs = durability == Durability::synced;
  check(!syncs || fsync(file) == 0);
  if (!is_at(out_, temporary_)) {
    temporary_.clear();
    fail_with("another program removed it before it was whole");
  }
  check(std::rename(temporary_.c_str(), target_.c_str()) == 0);
  temporary_.clear();
  // This makes the rename outlast a power cut. Not every file system can sync a folder.
  if (syncs) system::sync_file((target_.parent_path() / ".").string());
}

void Replacement::check(bool has_succeeded) const {
  if (!has_succeeded) fail_with(last_error());
}

void Replacement::fail_with(std::string_view cause) const { fail_to_write(name_, cause); }

void replace_file(const fs::path& path, std::string_view bytes, Durability durability) {
  Replacement file(path);
  file.write(bytes);
  file.commit(durability);
}

void make_folder(const fs::path& path) {
  std::error_code error;
  fs::create_directories(path, error);
  if (error) fail("{}: cannot make the folder: {}.", path.string(), error.message());
}

FolderLock::FolderLock(const fs::path& file) : file_(nullptr, &std::fclose) {
  make_folder(file.parent_path());
  file_ = open_to_write(file, O_CREAT);
  if (!file_) fail_to_write(file, last_error());
  if (!try_lock(file_) && errno == EWOULDBLOCK) {
    fail("{} is in use by another run. Wait for that one to end, or name another folder.",
         file.parent_path().string());
  }
}

// Closing alone would leave the lock with a forked child.
FolderLock::~FolderLock() { flock(fileno(file_.get()), LOCK_UN); }

std::string csv_field(std::string_view text) {
  const std::size_t start = text.find_first_not_of(" \t\r\n");
  const bool is_negative_number =
      text.size() > 1 && text[0] == '-' &&
      text.find_first_not_of("0123456789.", 1) == std::string_view::npos;
  const bool is_formula =
      start != std::string_view::npos && text.find_first_of("=+-@") == start && !is_negative_number;
  std::string field = is_formula ? "'" : "";
  for (const char c : text) field.append(c == '"' ? 2 : 1, c);
  // Where the comma is the decimal mark, a spreadsheet splits at semicolons.
  return text.find_first_of(",;\t\"\r\n") == std::string_view::npos ? field : '"' + field + '"';
}

}  // namespace reprise::detail
