// A safetensors file is the length of a header in 8 bytes, that header in JSON, and the tensors'
// bytes, little-endian and without gaps.
#include "reprise/core/detail/safetensors.h"

#include <algorithm>
#include <cstdint>
#include <functional>
#include <nlohmann/json.hpp>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "extent.h"
#include "files/binary_file.h"
#include "files/bounded_json.h"
#include "files/formats.h"
#include "files/stored_type.h"
#include "files/zip.h"
#include "reprise/core/detail/output_files.h"
#include "reprise/kernels/detail/fail.h"

namespace reprise {
namespace {

namespace fs = std::filesystem;
using detail::fail;
using detail::StoredType;
using Json = nlohmann::json;

constexpr std::string_view kMetadataKey = "__metadata__";
constexpr std::uint64_t kLengthBytes = 8;
/// Room for over 100,000 tensors. Parsed JSON takes many times the memory of its text.
constexpr std::uint64_t kMaxHeaderBytes = std::uint64_t{16} << 20;

/// One tensor in the header. Its offsets count from the end of the header.
struct Entry {
  std::string name;
  const StoredType* type = nullptr;
  Shape shape = {};
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
};

class Reader {
 public:
  explicit Reader(detail::BinaryFile& in) : in_(in), file_(in.name()), unread_(in.size()) {}

  TensorMap read() {
    TensorMap tensors;
    for (const Entry& entry : read_entries()) {
      tensors[entry.name] =
          entry.type->read([&](std::span<char> bytes) { in_.read(bytes); }, entry.shape,
                           fmt::format("{}: the tensor \"{}\"", file_, entry.name));
    }
    return tensors;
  }

 private:
  Json read_header() {
    const std::string start = in_.peek(kLengthBytes + 1);
    if (start.size() <= kLengthBytes || start.back() != '{') {
      fail("{}: this is not a safetensors file{}.", file_,
           detail::is_zip(start) ? " but a zip archive, as torch.save writes. Use load_tensors"
                                 : ", or it is cut short");
    }
    const std::uint64_t length = detail::little_endian(in_.read(kLengthBytes));
    unread_ -= kLengthBytes;
    if (length > unread_) {
      fail("{}: the file is cut short: its header needs {} bytes, and {} are there.", file_, length,
           unread_);
    }
    if (length > kMaxHeaderBytes) {
      fail("{}: the header has {} bytes; the limit is {}.", file_, length, kMaxHeaderBytes);
    }
    const std::string text = in_.read(length);
    unread_ -= length;
    return detail::BoundedJson<Json>::parse(text, file_ + ": the header is damaged");
  }

  /// In the order of their bytes, which are known to be there.
  std::vector<Entry> read_entries() {
    const Json header = read_header();
    std::vector<Entry> entries;
    for (const auto& [name, description] : header.items()) {
      if (name != kMetadataKey) entries.push_back(parse_entry(name, description));
    }
    std::ranges::sort(entries, {}, [](const Entry& e) { return std::pair(e.begin, e.end); });

    std::uint64_t position = 0;
    for (const Entry& entry : entries) {
      if (entry.begin != position) {
        damaged(entry, entry.begin < position ? "overlaps another" : "has a gap before it");
      }
      position = entry.end;
    }
    if (position > unread_) {
      fail("{}: the file is cut short: its tensors need {} bytes, and {} are there.", file_,
           position, unread_);
    }
    if (position < unread_) {
      fail("{}: the file is damaged: {} bytes follow the last tensor.", file_, unread_ - position);
    }
    return entries;
  }

  Entry parse_entry(const std::string& name, const Json& description) const {
    Entry entry{.name = name};
    const auto dtype = description.find("dtype");
    if (dtype == description.end() || !dtype->is_string()) damaged(entry, "has no valid dtype");
    const auto& type_name = dtype->get_ref<const std::string&>();
    entry.type = StoredType::find(&StoredType::name, type_name);
    if (entry.type == nullptr) {
      fail("{}: the tensor \"{}\" has the type {}, which is not supported. Save it as F32.", file_,
           name, type_name);
    }

    const std::vector<std::uint64_t> sizes = parse_sizes(entry, description, "shape");
    if (sizes.size() > kMaxRank) {
      fail("{}: the tensor \"{}\" has {} axes; the limit is {}.", file_, name, sizes.size(),
           kMaxRank);
    }
    for (const std::uint64_t size : sizes) entry.shape.push_back(static_cast<std::int64_t>(size));
    if (!detail::is_valid_shape(entry.shape)) damaged(entry, "has a shape that overflows");

    const std::vector<std::uint64_t> offsets = parse_sizes(entry, description, "data_offsets");
    if (offsets.size() != 2 || offsets[0] > offsets[1]) damaged(entry, "has no valid data_offsets");
    entry.begin = offsets[0];
    entry.end = offsets[1];
    const std::uint64_t bytes = entry.shape.product() * entry.type->size;
    if (entry.end - entry.begin != bytes) {
      damaged(entry, fmt::format("has {} bytes, but {} {} needs {}", entry.end - entry.begin,
                                 type_name, entry.shape, bytes));
    }
    return entry;
  }

  std::vector<std::uint64_t> parse_sizes(const Entry& entry, const Json& description,
                                         const char* key) const {
    const auto list = description.find(key);
    if (list == description.end() || !list->is_array() ||
        !std::all_of(list->begin(), list->end(), std::mem_fn(&Json::is_number_unsigned))) {
      damaged(entry, fmt::format("has no valid {}", key));
    }
    return list->get<std::vector<std::uint64_t>>();
  }

  [[noreturn]] void damaged(const Entry& entry, std::string_view cause) const {
    fail("{}: the header is damaged: the tensor \"{}\" {}.", file_, entry.name, cause);
  }

  detail::BinaryFile& in_;
  std::string file_;
  std::uint64_t unread_;
};

using NamedTensors = std::vector<std::pair<std::string, Tensor>>;

std::string make_header(const NamedTensors& tensors, const std::string& file) {
  Json header;
  header[std::string(kMetadataKey)] = {{"format", "pt"}};
  std::uint64_t position = 0;
  for (const auto& [name, tensor] : tensors) {
    if (name == kMetadataKey) fail("{}: the format reserves the name \"{}\".", file, name);
    if (!tensor.defined()) fail("{}: cannot save \"{}\": the tensor is undefined.", file, name);
    const std::uint64_t begin = position;
    position += tensor.numel() * size_of(tensor.dtype());
    header[name] = {
        {"dtype", StoredType::of(tensor.dtype()).name},
        {"shape", std::vector(tensor.shape().begin(), tensor.shape().end())},
        {"data_offsets", {begin, position}},
    };
  }
  std::string text;
  try {
    text = header.dump();
  } catch (const Json::type_error&) {
    fail("{}: the name of a tensor is not valid UTF-8.", file);
  }
  text.resize(detail::round_up(std::ssize(text), sizeof(std::int64_t)), ' ');
  if (text.size() > kMaxHeaderBytes) {
    fail("{}: the header would have {} bytes; the limit is {}.", file, text.size(),
         kMaxHeaderBytes);
  }
  return text;
}

/// Hands `write` the pieces of the file in turn.
void write_file(const TensorMap& tensors, const std::string& file,
                const std::function<void(std::string_view)>& write) {
  // Widest type first, so that every tensor is aligned for a reader that maps the file.
  NamedTensors ordered(tensors.begin(), tensors.end());
  std::ranges::stable_sort(ordered, std::greater(),
                           [](const auto& named) { return size_of(named.second.dtype()); });
  const std::string header = make_header(ordered, file);

  write(detail::little_endian(header.size(), kLengthBytes));
  write(header);
  for (const auto& [name, tensor] : ordered) write(detail::StoredBytes(tensor, name).view());
}

}  // namespace

TensorMap detail::read_safetensors(BinaryFile& file) { return Reader(file).read(); }

void detail::save_safetensors(const TensorMap& tensors, const fs::path& path) {
  Replacement file(path);
  write_file(tensors, path.string(), [&](std::string_view piece) { file.write(piece); });
  file.commit();
}

std::vector<std::byte> tensors_to_bytes(const TensorMap& tensors) {
  std::vector<std::byte> bytes;
  write_file(tensors, detail::kNameOfMemory, [&](std::string_view piece) {
    const std::span<const std::byte> more = std::as_bytes(std::span(piece));
    bytes.insert(bytes.end(), more.begin(), more.end());
  });
  return bytes;
}

TensorMap detail::load_safetensors(const fs::path& path) {
  BinaryFile file(path);
  return read_safetensors(file);
}

}  // namespace reprise
