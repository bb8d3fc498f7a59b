// Reads zip and zip64 archives, stored or deflated, with CRC-32 checks and limits against zip
// bombs.
#include <zlib.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "files/zip.h"
#include "reprise/kernels/detail/fail.h"

namespace reprise::detail {
namespace {

constexpr std::uint64_t kLocalHeaderBytes = 30, kDirectoryHeaderBytes = 46, kEndBytes = 22;
constexpr std::uint64_t kLocatorBytes = 20, kZip64EndBytes = 56, kMostCommentBytes = 0xFFFF;
constexpr std::uint64_t kStored = 0, kDeflated = 8;
constexpr std::uint64_t kEncryptedFlag = 1;
constexpr std::uint64_t kBestDeflateRatio = 1032;
constexpr std::uint64_t kMostInflatedBytes = std::uint64_t{1} << 34;
constexpr std::uint64_t kMostBytesAtOnce = std::uint64_t{1} << 30;  // zlib counts in 32 bits.

std::uint64_t field(std::string_view record, std::size_t offset, std::size_t bytes) {
  return little_endian(record.substr(offset, bytes));
}

}  // namespace

ZipReader::ZipReader(InputFile& file) : file_(file) {
  const Directory directory = read_directory();
  for (std::string_view rest = directory.bytes; !rest.empty();) add_entry(rest);
  if (entries_.size() != directory.entries) damaged("its directory is unreadable");
  // Entries that shared their bytes could make a small file fill any memory.
  std::uint64_t room = file_.size();
  for (const auto& [name, entry] : entries_) {
    if (entry.stored_size > room) damaged("its entries are larger than the file");
    room -= entry.stored_size;
  }
}

ZipReader::Directory ZipReader::read_directory() {
  const std::uint64_t tail_bytes =
      std::min(file_.size(), kLocatorBytes + kEndBytes + kMostCommentBytes);
  file_.seek(file_.size() - tail_bytes);
  const std::string tail = file_.read(tail_bytes);
  const std::size_t end =
      tail_bytes < kEndBytes ? std::string::npos : tail.rfind(kZipEnd, tail_bytes - kEndBytes);
  if (end == std::string::npos) {
    fail("{}: the file is cut short: its zip archive has no end. Copy or download it again.",
         file_.name());
  }
  std::uint64_t entries = field(tail, end + 10, 2);
  std::uint64_t size = field(tail, end + 12, 4);
  std::uint64_t offset = field(tail, end + 16, 4);
  if (end >= kLocatorBytes && tail.substr(end - kLocatorBytes).starts_with(kZip64Locator)) {
    file_.seek(field(tail, end - kLocatorBytes + 8, 8));
    const std::string record = file_.read(kZip64EndBytes);
    if (!record.starts_with(kZip64End)) damaged("its zip64 end record is missing");
    entries = field(record, 32, 8);
    size = field(record, 40, 8);
    offset = field(record, 48, 8);
  }
  file_.seek(offset);
  return {entries, file_.read(size)};
}

void ZipReader::add_entry(std::string_view& directory) {
  const std::string_view header = take(directory, kDirectoryHeaderBytes);
  if (!header.starts_with(kZipDirectoryHeader)) damaged("its directory is unreadable");
  Entry entry{.method = field(header, 10, 2),
              .checksum = field(header, 16, 4),
              .stored_size = field(header, 20, 4),
              .size = field(header, 24, 4),
              .offset = field(header, 42, 4)};
  const std::string name(take(directory, field(header, 28, 2)));
  for (std::string_view extra = take(directory, field(header, 30, 2)); extra.size() >= 4;) {
    const std::uint64_t kind = little_endian(take(extra, 2));
    std::string_view values = take(extra, little_endian(take(extra, 2)));
    if (kind != kZip64Field) continue;
    for (std::uint64_t* number : {&entry.size, &entry.stored_size, &entry.offset}) {
      if (*number == kZip64Mark) *number = little_endian(take(values, 8));
    }
  }
  take(directory, field(header, 32, 2));  // A comment.
  if ((field(header, 8, 2) & kEncryptedFlag) != 0) {
    fail("{}: the zip archive is encrypted. Save it without a password.", file_.name());
  }
  if (!entries_.emplace(name, entry).second) damaged(fmt::format("it holds \"{}\" twice", name));
}

class ZipReader::EntryReader {
 public:
  EntryReader(const ZipReader& archive, const std::string& name, const Entry& entry)
      : archive_(archive),
        name_(name),
        entry_(entry),
        unread_(entry.size),
        stored_(entry.stored_size) {
    if (entry.method == kDeflated && inflateInit2(&stream_, -MAX_WBITS) != Z_OK)
      throw std::bad_alloc();
  }
  ~EntryReader() { inflateEnd(&stream_); }
  EntryReader(const EntryReader&) = delete;
  EntryReader& operator=(const EntryReader&) = delete;

  void read(std::span<char> bytes) {
    if (bytes.empty()) return;
    if (bytes.size() > unread_) damaged("is cut short");
    entry_.method == kDeflated ? inflate_into(bytes) : archive_.file_.read(bytes);
    checksum_ = crc32_z(checksum_, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
    unread_ -= bytes.size();
    // PyTorch can be told to leave checksums at 0.
    if (unread_ == 0 && entry_.checksum != 0 && entry_.checksum != checksum_) {
      damaged("does not match its checksum");
    }
  }

 private:
  void inflate_into(std::span<char> bytes) {
    constexpr std::uint64_t kBlockBytes = 1 << 16;
    while (!bytes.empty()) {
      if (stream_.avail_in == 0) {
        block_ = archive_.file_.read(std::min(stored_, kBlockBytes));
        stored_ -= block_.size();
        stream_.next_in = reinterpret_cast<Bytef*>(block_.data());
        stream_.avail_in = block_.size();
      }
      const std::size_t room = std::min<std::size_t>(bytes.size(), kMostBytesAtOnce);
      stream_.next_out = reinterpret_cast<Bytef*>(bytes.data());
      stream_.avail_out = room;
      const int status = inflate(&stream_, Z_NO_FLUSH);
      bytes = bytes.subspan(room - stream_.avail_out);
      if (status != Z_OK && (status != Z_STREAM_END || !bytes.empty()))
        damaged("cannot be decompressed");
    }
  }

  [[noreturn]] void damaged(const char* cause) const {
    archive_.damaged(fmt::format("\"{}\" {}", name_, cause));
  }

  const ZipReader& archive_;
  const std::string& name_;
  const Entry& entry_;
  std::uint64_t unread_, stored_;  // What is left of the entry, and of its bytes in the file.
  std::uint64_t checksum_ = 0;
  z_stream stream_{};
  std::string block_;
};

std::string ZipReader::read(const std::string& name) {
  const ByteStream stream = open(name);
  std::string bytes(stream.size, '\0');
  stream.read(bytes);
  return bytes;
}

ByteStream ZipReader::open(const std::string& name) {
  const auto found = entries_.find(name);
  if (found == entries_.end()) damaged(fmt::format("\"{}\" is missing", name));
  const Entry& entry = found->second;
  if (entry.method != kStored && entry.method != kDeflated) {
    fail("{}: \"{}\" is compressed by method {}. Use deflate, or no compression.", file_.name(),
         name, entry.method);
  }
  file_.seek(entry.offset);
  const std::string header = file_.read(kLocalHeaderBytes);
  if (!header.starts_with(kZipLocalHeader) || file_.read(field(header, 26, 2)) != name) {
    damaged(fmt::format("\"{}\" is not where its directory says", name));
  }
  file_.skip(field(header, 28, 2));
  if (entry.method == kStored ? entry.size != entry.stored_size
                              : entry.size / kBestDeflateRatio > entry.stored_size) {
    damaged(fmt::format("\"{}\" claims {} bytes, which its {} cannot hold", name, entry.size,
                        entry.stored_size));
  }
  if (entry.method == kDeflated && entry.size > kMostInflatedBytes) {
    fail("{}: \"{}\" unpacks to {} bytes; the limit is {}. Save it without compression.",
         file_.name(), name, entry.size, kMostInflatedBytes);
  }
  const auto reader = std::make_shared<EntryReader>(*this, found->first, entry);
  return {[reader](std::span<char> bytes) { reader->read(bytes); }, entry.size};
}

std::string_view ZipReader::take(std::string_view& bytes, std::uint64_t count) const {
  if (count > bytes.size()) damaged("its directory is unreadable");
  const std::string_view taken = bytes.substr(0, count);
  bytes.remove_prefix(count);
  return taken;
}

void ZipReader::damaged(std::string_view cause) const {
  fail("{}: the zip archive is damaged: {}. Copy or download it again.", file_.name(), cause);
}

}  // namespace reprise::detail
