// Sharded checkpoints: a large model is published as several files, and a JSON index of which file
// has which tensor.
#include <map>
#include <nlohmann/json.hpp>

#include "files/formats.h"
#include "reprise/core/detail/bounded_json.h"
#include "reprise/kernels/detail/fail.h"

namespace reprise::detail {

TensorMap read_shards(const std::filesystem::path& path,
                      const std::function<TensorMap(const std::filesystem::path&)>& read_shard) {
  constexpr std::uint64_t kMaxIndexBytes = std::uint64_t{16} << 20;
  InputFile file(path);
  if (file.size() > kMaxIndexBytes) {
    fail("{}: the index has {} bytes; the limit is {}.", file.name(), file.size(), kMaxIndexBytes);
  }
  const auto index = BoundedJson<nlohmann::json>::parse(file.read(file.size()),
                                                        file.name() + ": the index is damaged");
  const auto places = index.find("weight_map");
  if (places == index.end() || !places->is_object()) {
    fail("{}: it has no \"weight_map\". Give the index of the shards, or a file of tensors.",
         file.name());
  }
  std::map<std::string, TensorMap> shards;
  TensorMap tensors;
  for (const auto& [name, place] : places->items()) {
    const std::filesystem::path shard_name = place.is_string() ? place.get<std::string>() : "";
    if (shard_name.empty() || shard_name != shard_name.filename()) {
      fail("{}: the shard of \"{}\" must be a file beside the index.", file.name(), name);
    }
    const auto [shard, is_new] = shards.try_emplace(shard_name.string());
    if (is_new) shard->second = read_shard(path.parent_path() / shard_name);
    if (!tensors.insert(shard->second.extract(name)).inserted) {
      fail("{}: {} lacks the tensor \"{}\". Download both again.", file.name(), shard->first, name);
    }
  }
  for (const auto& [name, rest] : shards) {
    if (rest.empty()) continue;
    fail("{}: it does not list the tensor \"{}\" of {}. Download both again.", file.name(),
         rest.begin()->first, name);
  }
  return tensors;
}

}  // namespace reprise::detail
