// Files of tensors, checkpoints and profiles.
#include <map>

#include "fuzz/target.h"
#include "reprise/core/core.h"
#include "reprise/core/detail/safetensors.h"
#include "reprise/nn/nn.h"
#include "support/files.h"

namespace reprise::fuzz {
namespace {

namespace fs = std::filesystem;
using Seeds = std::vector<Contents>;

std::string fixture(const char* name) { return test::read_file(test::fixture_path(name)); }

auto fixture_seed(const char* name) {
  return [name] { return Seeds{{fixture(name)}}; };
}

/// It reads the ends of each tensor too, which shows a view that lies outside its memory.
void read_tensors(const fs::path& file) {
  for (const auto& [name, x] : load_tensors(file)) {
    if (x.numel() == 0) continue;
    Tensor last = x;
    while (last.rank() > 0) last = last[last.size(0) - 1];
    last.to_vector<double>();
  }
  load_metadata(file);
}

/// An entry whose checksum is 0 is not checked, so changes to it reach the parsers behind the zip.
Seeds archive_seeds() {
  constexpr std::string_view kDirectoryHeader = "PK\1\2";
  constexpr std::size_t kChecksumAt = 16, kChecksumBytes = 4;
  Seeds seeds;
  for (const char* name :
       {"tensor_files/tensors.pt", "tensor_files/lightning.ckpt", "tensor_files/arrays.npz"}) {
    std::string bytes = fixture(name);
    for (auto at = bytes.find(kDirectoryHeader); at != std::string::npos;
         at = bytes.find(kDirectoryHeader, at + 1)) {
      bytes.replace(at + kChecksumAt, kChecksumBytes, kChecksumBytes, '\0');
    }
    seeds.push_back({bytes});
  }
  return seeds;
}

Seeds shard_seeds() {
  const std::vector<std::byte> shard = tensors_to_bytes({{"a", ones({2})}});
  return {{R"({"metadata": {"total_size": 8}, "weight_map": {"a": "1"}})",
           std::string(reinterpret_cast<const char*>(shard.data()), shard.size())}};
}

struct Training {
  Training() { checkpoint.add_model("model", model).add("adam", adam).add("losses", losses); }

  nn::Linear model{4, 2};
  nn::Adam adam{model, {.lr = 0.1}};
  std::vector<float> losses;
  nn::Checkpoint checkpoint;
};

/// Saves the file's parts again, which mends its checksum, and restores a run from that.
void read_checkpoint(const fs::path& file) {
  std::map<std::string, TensorMap> parts;
  for (const auto& [name, x] : detail::load_safetensors(file)) {
    const std::size_t slash = name.find('/');
    if (name.starts_with("reprise.") || slash == std::string::npos) continue;
    parts[name.substr(0, slash)][name.substr(slash + 1)] = x;
  }
  nn::Checkpoint mended;
  for (auto& [name, part] : parts) mended.add(name, part);
  mended.save(file);
  Training().checkpoint.load(file);
}

/// Dense, pruned and sparse.
Seeds checkpoint_seeds() {
  const test::TemporaryFolder folder;
  Training run;
  Seeds seeds;
  const auto step_and_save = [&] {
    const Tensor loss = sum(run.model(ones({1, 4})));
    run.adam.update(backward(loss));
    run.losses.push_back(loss.item());
    run.checkpoint.save(folder / "seed");
    seeds.push_back({test::read_file(folder / "seed")});
  };
  step_and_save();
  nn::prune(run.model, 0.5);
  step_and_save();
  nn::to_sparse(run.model, {.always = true});
  step_and_save();
  return seeds;
}

/// With all that reprise-doctor does to one.
void read_profile(const fs::path& file) {
  const Profile profile = load_profile(file);
  profile.table();
  to_string(diagnose(profile));
}

/// With two rows in each list, so that changes fall on different keys.
Seeds profile_seeds() {
  Seeds seeds;
  for (const char* name : {"profiles/slow_loader.json", "profiles/sparse_too_dense.json"}) {
    Profile profile = load_profile(test::fixture_path(name));
    profile.ops.resize(2);
    profile.step_samples.resize(2);
    profile.curves = {{.name = "loss", .points = {{1, 0.5}}}};
    seeds.push_back({to_json(profile)});
  }
  return seeds;
}

}  // namespace

std::vector<Target> tensor_targets() {
  return {
      {"safetensors", {"weights"}, read_tensors, fixture_seed("dtypes.safetensors")},
      {"pickle", {"weights"}, read_tensors, fixture_seed("tensor_files/legacy.pt")},
      {"zip", {"weights"}, read_tensors, archive_seeds},
      {"shards", {"model.index.json", "1"}, read_tensors, shard_seeds},
      {"npy", {"array"}, load_npy, fixture_seed("tensor_files/matrix.npy")},
      {"checkpoint", {"checkpoint"}, read_checkpoint, checkpoint_seeds},
      {"profile", {"profile"}, read_profile, profile_seeds},
  };
}

}  // namespace reprise::fuzz
