// A dict of tensors as torch.save would write it, using only what torch.load allows by default.
#include "files/formats.h"
#include "reprise/core/detail/stored_type.h"
#include "reprise/kernels/detail/fail.h"

namespace reprise::detail {
namespace {

// Pieces of a pickle of protocol 2.

std::string text(std::string_view value) {
  return fmt::format("X{}{}", little_endian(value.size(), 4), value);
}
std::string integer(std::int64_t value) { return "\x8A\x08" + little_endian(value, 8); }
std::string global(std::string_view package, std::string_view name) {
  return fmt::format("c{}\n{}\n", package, name);
}
std::string tuple(const std::string& items) { return "(" + items + "t"; }
std::string call(const std::string& function, const std::string& arguments) {
  return function + tuple(arguments) + "R";
}
std::string persistent(const std::string& id) { return id + "Q"; }
std::string dict(const std::string& keys_and_values) { return "}(" + keys_and_values + "u"; }
std::string whole_pickle(const std::string& value) { return "\x80\x02" + value + "."; }
constexpr const char* kFalse = "\x89";

std::string integers(const Dims& values) {
  std::string items;
  for (const std::int64_t value : values) items += integer(value);
  return tuple(items);
}

std::string pickled(const Tensor& x, const std::string& key) {
  const std::string storage =
      persistent(tuple(text("storage") + global("torch", StoredType::of(x.dtype()).torch_storage) +
                       text(key) + text("cpu") + integer(x.numel())));
  const std::string no_hooks = call(global("collections", "OrderedDict"), "");
  return call(global("torch._utils", "_rebuild_tensor_v2"),
              storage + integer(0) + integers(x.shape()) + integers(contiguous_strides(x.shape())) +
                  kFalse + no_hooks);
}

}  // namespace

void write_torch(const TensorMap& tensors, const std::filesystem::path& path,
                 const Metadata& metadata) {
  std::string items;
  for (std::size_t key = 0; const auto& [name, x] : tensors) {
    items += text(name) + pickled(x, std::to_string(key++));
  }
  ZipWriter archive(path);
  archive.add("archive/data.pkl", {whole_pickle(dict(items))});
  archive.add("archive/byteorder", {"little"});
  for (std::size_t key = 0; const auto& [name, x] : tensors) {
    const StoredBytes bytes(x, fmt::format("{}: the tensor \"{}\"", path.string(), name));
    archive.add(fmt::format("archive/data/{}", key++), {bytes.view()});
  }
  archive.add("archive/version", {"3\n"});
  if (!metadata.empty()) {
    archive.add(fmt::format("archive/{}", kZipMetadata),
                {metadata_to_json(metadata, path.string())});
  }
  archive.commit();
}

}  // namespace reprise::detail
