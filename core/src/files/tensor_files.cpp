// Chooses a tensor file's format: by its magic bytes when loading, and by its extension when
// saving.
#include "reprise/core/tensor_files.h"

#include "files/formats.h"
#include "reprise/core/detail/safetensors.h"
#include "reprise/kernels/detail/fail.h"

namespace reprise {
namespace {

using detail::fail;

/// What people most often have in place of their weights.
const char* guess_at(std::string_view start) {
  if (start.empty()) return "It is empty.";
  if (start.starts_with(detail::kNpyMagic)) return "It is one array without a name: use load_npy.";
  if (start.starts_with("version https://git-lfs")) return "It is a pointer: run git lfs pull.";
  if (start.starts_with("\x1F\x8B")) return "It is compressed with gzip: unpack it first.";
  if (start.starts_with('<')) return "It looks like a web page: download the file again.";
  if (start.starts_with('\x80')) return "It looks like a plain pickle: save it with torch.save.";
  return "It may be cut short or damaged.";
}

TensorMap read_any_format(detail::InputFile file, const TensorFileOptions& options) {
  const std::string start = file.peek(32);
  if (detail::is_legacy_torch(start)) return detail::read_legacy_torch(file, options);
  std::optional<detail::ZipReader> archive;
  if (detail::is_zip(start)) {
    if (const auto folder = detail::torch_folder(archive.emplace(file))) {
      return detail::read_torch(*archive, *folder, options);
    }
  } else if (!detail::is_safetensors(start)) {
    fail("{}: this is not a safetensors, PyTorch or .npz file. {}", file.name(), guess_at(start));
  }
  if (options.key && !options.key->empty()) {
    fail("{}: only a PyTorch file has dicts for the key \"{}\" to choose from. Leave it out.",
         file.name(), *options.key);
  }
  return archive ? detail::read_npz(*archive)
                 : detail::read_safetensors(file, options.keep_bfloat16);
}

}  // namespace

TensorMap load_tensors(const std::filesystem::path& path, const TensorFileOptions& options) {
  if (!path.string().ends_with(".index.json"))
    return read_any_format(detail::InputFile(path), options);
  if (options.key && !options.key->empty()) {
    fail("{}: an index has no dicts for the key \"{}\" to choose from. Leave it out.",
         path.string(), *options.key);
  }
  return detail::read_shards(path, [&](const std::filesystem::path& shard) {
    return read_any_format(detail::InputFile(shard), {.keep_bfloat16 = options.keep_bfloat16});
  });
}

TensorMap tensors_from_bytes(std::span<const std::byte> bytes, const TensorFileOptions& options) {
  return read_any_format(detail::InputFile(bytes), options);
}

Metadata load_metadata(const std::filesystem::path& path) {
  detail::InputFile file(path);
  const std::string start = file.peek(32);
  if (path.string().ends_with(".index.json") || detail::is_legacy_torch(start)) return {};
  if (!detail::is_zip(start)) return detail::read_safetensors_metadata(file);
  detail::ZipReader archive(file);
  const auto entry =
      archive.entries().find(detail::torch_folder(archive).value_or("") + detail::kZipMetadata);
  if (entry == archive.entries().end()) return {};
  if (entry->second.size > detail::kMaxHeaderBytes) {
    fail("{}: the metadata has {} bytes; the limit is {}.", file.name(), entry->second.size,
         detail::kMaxHeaderBytes);
  }
  return detail::metadata_from_json(archive.read(entry->first), file.name());
}

void save_tensors(const TensorMap& tensors, const std::filesystem::path& path,
                  const Metadata& metadata) {
  const std::filesystem::path extension = path.extension();
  if (extension == ".pt" || extension == ".pth")
    return detail::write_torch(tensors, path, metadata);
  if (extension == ".npz") return detail::write_npz(tensors, path, metadata);
  if (extension == ".npy") {
    fail("{}: an .npy file holds one array. Use save_npy, or end the name in .npz.", path.string());
  }
  detail::save_safetensors(tensors, path, metadata);
}

}  // namespace reprise
