// The formats behind load_tensors and save_tensors.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "files/zip.h"
#include "reprise/core/detail/input_file.h"
#include "reprise/core/tensor_files.h"

namespace reprise::detail {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

/// The entry of an archive that holds its metadata, as a JSON object.
inline constexpr const char* kZipMetadata = "reprise_metadata.json";
/// The size limit of a safetensors header or of metadata. Parsed JSON takes many times the memory
/// of its text.
inline constexpr std::uint64_t kMaxHeaderBytes = std::uint64_t{16} << 20;

std::string metadata_to_json(const Metadata& metadata, const std::string& file);
Metadata metadata_from_json(const std::string& text, const std::string& file);

bool is_safetensors(std::string_view start);
TensorMap read_safetensors(InputFile& file, bool keeps_bfloat16);
Metadata read_safetensors_metadata(InputFile& file);
/// The tensors of all the files that an index lists.
TensorMap read_shards(const std::filesystem::path& path,
                      const std::function<TensorMap(const std::filesystem::path&)>& read_shard);

TensorMap read_npz(ZipReader& archive);
void write_npz(const TensorMap& tensors, const std::filesystem::path& path,
               const Metadata& metadata);

/// The folder, with its slash, in which an archive of torch.save's keeps its entries.
std::optional<std::string> torch_folder(const ZipReader& archive);
TensorMap read_torch(ZipReader& archive, const std::string& folder,
                     const TensorFileOptions& options);
/// What torch.save wrote before PyTorch 1.6, and many published weights still are.
bool is_legacy_torch(std::string_view start);
TensorMap read_legacy_torch(InputFile& file, const TensorFileOptions& options);
void write_torch(const TensorMap& tensors, const std::filesystem::path& path,
                 const Metadata& metadata);

}  // namespace reprise::detail
