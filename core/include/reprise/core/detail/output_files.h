// Atomic file writes (write a temporary, then rename it) and folder locks, so that neither a kill,
// a full disk nor another run destroys an earlier result.
#pragma once

#include <cstdio>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

namespace reprise::detail {

using OpenFile = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

/// `synced` outlasts a power cut. `cached` is for files that can be made again, and does not wait.
enum class Durability { synced, cached };

/// A file that takes the place of `target` once it is whole, and is otherwise removed. It follows
/// links and keeps permissions. A device or a pipe is written to, and never replaced.
class Replacement {
 public:
  explicit Replacement(const std::filesystem::path& target);
  Replacement(const Replacement&) = delete;
  Replacement& operator=(const Replacement&) = delete;
  ~Replacement();

  /// Throws if a Replacement of `target` would, and changes nothing.
  static void check_possible(const std::filesystem::path& target);

  void write(std::string_view bytes);
  void commit(Durability durability = Durability::synced);

  [[noreturn]] void fail_with(std::string_view cause) const;

 private:
  void open_temporary();
  void check(bool has_succeeded) const;

  std::filesystem::path name_;       // As the user gave it.
  std::filesystem::path target_;     // Where its links lead. Empty for a device or a pipe.
  std::filesystem::path temporary_;  // Empty unless it is there to be removed.
  OpenFile out_{nullptr, &std::fclose};
};

void replace_file(const std::filesystem::path& path, std::string_view bytes,
                  Durability durability = Durability::synced);

/// Makes any missing parent folders too.
void make_folder(const std::filesystem::path& path);

/// Claims a folder for as long as this object and its process live, by a lock on `file` in it,
/// which is made if need be. Throws if another run has it.
class FolderLock {
 public:
  explicit FolderLock(const std::filesystem::path& file);
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock();

 private:
  OpenFile file_;
};

/// `text` as a field of a CSV file. An apostrophe goes before what a spreadsheet would evaluate.
std::string csv_field(std::string_view text);

}  // namespace reprise::detail
