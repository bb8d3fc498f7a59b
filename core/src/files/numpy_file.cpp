// Reads and writes NumPy's files. An .npy file is a magic string, a version, the length of a
// header, that header as the text of a Python dict, and the elements. An .npz file is a zip archive
// of them.
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <memory>
#include <utility>

#include "files/formats.h"
#include "reprise/core/detail/op_support.h"
#include "reprise/core/detail/stored_type.h"
#include "tensor/extent.h"

namespace reprise {
namespace detail {
namespace {

constexpr std::string_view kExtension = ".npy";
constexpr std::uint64_t kNewestVersion = 3;
constexpr std::uint64_t kMostHeaderBytes = std::uint64_t{1} << 20;
constexpr std::int64_t kAlignment = 64;

class ArrayReader {
 public:
  /// The source has `size` bytes. `name` starts every error message.
  ArrayReader(ByteSource source, std::uint64_t size, std::string name)
      : source_(std::move(source)), unread_(size), name_(std::move(name)) {}

  Tensor read() {
    read_header();
    const std::string_view description = value_of("descr");
    const StoredType& type = type_in(description);
    const Shape shape = shape_in(value_of("shape"));
    if (const std::uint64_t bytes = shape.product() * type.size; bytes != unread_) {
      fail("{}: the file is {}: {} {} needs {} bytes, and {} are there.", name_,
           bytes > unread_ ? "cut short" : "damaged, or holds several arrays", type.torch_dtype,
           shape, bytes, unread_);
    }
    const auto elements = [&](std::span<char> bytes) {
      source_(bytes);
      if (description[1] != '>') return;
      for (std::size_t at = 0; at < bytes.size(); at += type.size) {
        std::ranges::reverse(bytes.subspan(at, type.size));
      }
    };
    return type.read(elements, shape, name_ + ": the array", is_true(value_of("fortran_order")));
  }

 private:
  std::string take(std::uint64_t count) {
    if (count > unread_) fail("{}: the file is cut short: it ends within its header.", name_);
    unread_ -= count;
    std::string bytes(count, '\0');
    source_(bytes);
    return bytes;
  }

  void read_header() {
    const std::string magic = take(std::min<std::uint64_t>(kNpyMagic.size(), unread_));
    if (magic != kNpyMagic) {
      fail("{}: this is not an .npy file{}.", name_,
           is_zip(magic) ? " but a zip archive, as an .npz file is. Use load_tensors" : "");
    }
    const std::uint64_t version = little_endian(take(2).substr(0, 1));
    if (version < 1 || version > kNewestVersion) {
      fail("{}: the file has .npy version {}, but this release reads 1 to {}.", name_, version,
           kNewestVersion);
    }
    const std::uint64_t length = little_endian(take(version == 1 ? 2 : 4));
    if (length > kMostHeaderBytes) {
      fail("{}: the header has {} bytes; the limit is {}.", name_, length, kMostHeaderBytes);
    }
    header_ = take(length);
    std::erase(header_, ' ');
    std::ranges::replace(header_, '"', '\'');
  }

  /// The rest of the header, starting at the value of `key`.
  std::string_view value_of(std::string_view key) const {
    const std::string label = fmt::format("'{}':", key);
    const std::size_t at = header_.find(label);
    if (at == std::string::npos) damaged(key);
    return std::string_view(header_).substr(at + label.size());
  }

  bool is_true(std::string_view text) const {
    if (!text.starts_with("True") && !text.starts_with("False")) damaged("fortran_order");
    return text.starts_with("True");
  }

  /// The element type in a text such as '<f4'.
  const StoredType& type_in(std::string_view text) const {
    if (text.starts_with('[')) {
      fail("{}: the array has named fields. Save each as an array of its own.", name_);
    }
    const std::size_t end = text.find('\'', 2);
    if (!text.starts_with('\'') || end == std::string_view::npos ||
        text.find_first_of("<>|=") != 1) {
      damaged("descr");
    }
    const StoredType* type = StoredType::find(&StoredType::numpy, text.substr(2, end - 2));
    if (type == nullptr) {
      fail(
          "{}: the array has the type {}, but only real numbers and bools are read. Convert it "
          "with astype.",
          name_, text.substr(0, end + 1));
    }
    return *type;
  }

  /// The shape in a text such as (2,3).
  Shape shape_in(std::string_view text) const {
    if (!text.starts_with('(')) damaged("shape");
    Shape shape;
    for (text.remove_prefix(1); !text.starts_with(')');) {
      std::int64_t size = 0;
      const char* first = std::to_address(text.begin());
      const auto [end, error] = std::from_chars(first, std::to_address(text.end()), size);
      if (error != std::errc()) damaged("shape");
      if (shape.size() == kMaxRank) fail("{}: the array has more than {} axes.", name_, kMaxRank);
      shape.push_back(size);
      text.remove_prefix(end - first);
      if (text.starts_with('L')) text.remove_prefix(1);  // Python 2's long integers.
      if (text.starts_with(',')) text.remove_prefix(1);
    }
    if (!is_valid_shape(shape)) damaged("shape");
    return shape;
  }

  [[noreturn]] void damaged(std::string_view key) const {
    fail("{}: the header is damaged: it has no valid {}.", name_, key);
  }

  ByteSource source_;
  std::uint64_t unread_;
  std::string name_, header_;
};

/// Everything before the elements.
std::string header_for(const Tensor& x) {
  const StoredType& type = StoredType::of(is_bf16(x) ? DType::float32 : x.dtype());
  std::string text = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                 type.size == 1 ? '|' : '<', type.numpy, fmt::join(x.shape(), ", "),
                                 x.rank() == 1 ? "," : "");
  const std::string start = std::string(kNpyMagic) + little_endian(1, 2);
  const std::int64_t before = std::ssize(start) + 2;
  text.resize(round_up(before + std::ssize(text) + 1, kAlignment) - before, ' ');
  text.back() = '\n';
  return start + little_endian(text.size(), 2) + text;
}

}  // namespace

TensorMap read_npz(ZipReader& archive) {
  TensorMap tensors;
  for (const auto& [name, entry] : archive.entries()) {
    if (name == kZipMetadata) continue;
    if (!name.ends_with(kExtension)) {
      fail(
          "{}: this zip archive is neither PyTorch's nor an .npz file: it holds \"{}\". Unpack it, "
          "and name the file of weights.",
          archive.file_name(), name);
    }
    const ByteStream bytes = archive.open(name);
    tensors[name.substr(0, name.size() - kExtension.size())] =
        ArrayReader(bytes.read, bytes.size, fmt::format("{}: {}", archive.file_name(), name))
            .read();
  }
  return tensors;
}

void write_npz(const TensorMap& tensors, const std::filesystem::path& path,
               const Metadata& metadata) {
  ZipWriter archive(path);
  for (const auto& [name, x] : tensors) {
    const StoredBytes bytes(without_bf16(x),
                            fmt::format("{}: the tensor \"{}\"", path.string(), name));
    archive.add(name + std::string(kExtension), {header_for(x), bytes.view()});
  }
  if (!metadata.empty()) archive.add(kZipMetadata, {metadata_to_json(metadata, path.string())});
  archive.commit();
}

}  // namespace detail

Tensor load_npy(const std::filesystem::path& path) {
  detail::InputFile file(path);
  const auto source = [&](std::span<char> bytes) { file.read(bytes); };
  return detail::ArrayReader(source, file.size(), file.name()).read();
}

void save_npy(const Tensor& x, const std::filesystem::path& path) {
  const detail::StoredBytes bytes(detail::without_bf16(x), path.string() + ": the tensor");
  detail::Replacement file(path);
  file.write(detail::header_for(x));
  file.write(bytes.view());
  file.commit();
}

}  // namespace reprise
