// Reads and writes safetensors. Such a file is the length of a header in 8 bytes, that header in
// JSON, and the tensors' bytes, little-endian and without gaps.
#include "reprise/core/detail/safetensors.h"

#include <algorithm>
#include <cstdint>
#include <functional>
#include <nlohmann/json.hpp>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "files/formats.h"
#include "files/zip.h"
#include "reprise/core/detail/bounded_json.h"
#include "reprise/core/detail/input_file.h"
#include "reprise/core/detail/output_files.h"
#include "reprise/core/detail/stored_type.h"
#include "reprise/kernels/detail/fail.h"
#include "tensor/extent.h"

namespace reprise {
namespace {

namespace fs = std::filesystem;
using detail::fail;
using detail::kMaxHeaderBytes;
using detail::StoredType;
using Json = nlohmann::json;

constexpr std::string_view kMetadataKey = "__metadata__";
constexpr std::uint64_t kLengthBytes = 8;
constexpr std::string_view kBlanks = " \t\r\n";

/// Entries that are not texts are passed over, as is the format's own "format".
Metadata texts_in(const Json& object) {
  Metadata metadata;
  if (!object.is_object()) return metadata;
  for (const auto& [key, value] : object.items()) {
    if (value.is_string() && key != "format") metadata[key] = value.get<std::string>();
  }
  return metadata;
}

std::string dump(const Json& json, const std::string& file) {
  try {
    return json.dump();
  } catch (const Json::type_error&) {
    fail("{}: the name of a tensor, or its metadata, is not valid UTF-8.", file);
  }
}

void check_length(std::uint64_t bytes, const std::string& file) {
  if (bytes <= kMaxHeaderBytes) return;
  fail("{}: the header would have {} bytes; the limit is {}.", file, bytes, kMaxHeaderBytes);
}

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
  explicit Reader(detail::InputFile& in) : in_(in), file_(in.name()), unread_(in.size()) {}

  TensorMap read(bool keeps_bfloat16) {
    TensorMap tensors;
    for (const Entry& entry : read_entries()) {
      tensors[entry.name] = entry.type->keeping_bfloat16(keeps_bfloat16)
                                .read([&](std::span<char> bytes) { in_.read(bytes); }, entry.shape,
                                      fmt::format("{}: the tensor \"{}\"", file_, entry.name));
    }
    return tensors;
  }

  Metadata read_metadata() {
    const Json header = read_header();
    const auto found = header.find(kMetadataKey);
    return found == header.end() ? Metadata() : texts_in(*found);
  }

 private:
  Json read_header() {
    const std::string start = in_.peek(kLengthBytes + 1);
    if (!detail::is_safetensors(start)) {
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
    Json header = detail::BoundedJson<Json>::parse(text, file_ + ": the header is damaged");
    if (!header.is_object()) fail("{}: the header is damaged: it is not a JSON object.", file_);
    return header;
  }

  /// The entries in the order of their bytes, which are known to be there.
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

  detail::InputFile& in_;
  std::string file_;
  std::uint64_t unread_;
};

using NamedTensors = std::vector<std::pair<std::string, Tensor>>;

std::string make_header(const NamedTensors& tensors, Metadata metadata, const std::string& file) {
  metadata.emplace("format", "pt");  // Hugging Face's libraries ask for it.
  Json header;
  header[std::string(kMetadataKey)] = metadata;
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
  std::string text = dump(header, file);
  text.resize(detail::round_up(std::ssize(text), sizeof(std::int64_t)), ' ');
  check_length(text.size(), file);
  return text;
}

/// Hands `write` the pieces of the file in turn.
void write_file(const TensorMap& tensors, const Metadata& metadata, const std::string& file,
                const std::function<void(std::string_view)>& write) {
  // Widest type first, so that every tensor is aligned for a reader that maps the file.
  NamedTensors ordered(tensors.begin(), tensors.end());
  std::ranges::stable_sort(ordered, std::greater(),
                           [](const auto& named) { return size_of(named.second.dtype()); });
  const std::string header = make_header(ordered, metadata, file);

  write(detail::little_endian(header.size(), kLengthBytes));
  write(header);
  for (const auto& [name, tensor] : ordered) write(detail::StoredBytes(tensor, name).view());
}

}  // namespace

std::string detail::metadata_to_json(const Metadata& metadata, const std::string& file) {
  std::string text = dump(metadata, file);
  check_length(text.size(), file);
  return text;
}

Metadata detail::metadata_from_json(const std::string& text, const std::string& file) {
  return texts_in(BoundedJson<Json>::parse(text, file + ": the metadata is damaged"));
}

bool detail::is_safetensors(std::string_view start) {
  if (start.size() <= kLengthBytes) return false;
  // Text may have a blank there too, but never the zeros of a length.
  return start[kLengthBytes] == '{' ||
         (kBlanks.find(start[kLengthBytes]) != std::string_view::npos &&
          start[kLengthBytes - 1] == '\0');
}

TensorMap detail::read_safetensors(InputFile& file, bool keeps_bfloat16) {
  return Reader(file).read(keeps_bfloat16);
}

Metadata detail::read_safetensors_metadata(InputFile& file) { return Reader(file).read_metadata(); }

void detail::save_safetensors(const TensorMap& tensors, const fs::path& path,
                              const Metadata& metadata) {
  Replacement file(path);
  write_file(tensors, metadata, path.string(), [&](std::string_view piece) { file.write(piece); });
  file.commit();
}

std::vector<std::byte> tensors_to_bytes(const TensorMap& tensors) {
  std::vector<std::byte> bytes;
  write_file(tensors, {}, detail::kNameOfMemory, [&](std::string_view piece) {
    const std::span<const std::byte> more = std::as_bytes(std::span(piece));
    bytes.insert(bytes.end(), more.begin(), more.end());
  });
  return bytes;
}

TensorMap detail::load_safetensors(const fs::path& path) {
  InputFile file(path);
  return read_safetensors(file, /*keeps_bfloat16=*/true);
}

}  // namespace reprise
