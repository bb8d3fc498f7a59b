// A checkpoint is a safetensors file. The tensors of the part NAME are named NAME/..., and the
// tensor "reprise.checkpoint" holds the format's version and a CRC-32 of all the others.
#include "reprise/nn/checkpoint.h"

#include <zlib.h>

#include <algorithm>
#include <utility>

#include "reprise/core/creation.h"
#include "reprise/core/detail/access.h"
#include "reprise/core/detail/safetensors.h"
#include "reprise/core/ops/copy.h"
#include "reprise/kernels/detail/fail.h"
#include "state/snapshots.h"

namespace reprise::nn {
namespace {

using detail::fail;
using detail::kCheckpointHeader;
using detail::Restore;

// Version 1 has no types of numbers, rates from `set_lr` or marks of what is frozen.
constexpr std::int64_t kVersion = 2;
constexpr char kSeparator = '/';
constexpr const char* kValue = "value";  // The one tensor of a part that needs no more.
constexpr const char* kType = "type";
constexpr const char* kFrozen = "reprise.frozen";

std::int64_t checksum_of(const TensorMap& tensors) {
  uLong crc = 0;
  const auto add = [&](std::span<const std::byte> bytes) {
    if (!bytes.empty())
      crc = crc32_z(crc, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
  };
  for (const auto& [name, x] : tensors) {
    if (!x.defined()) fail("Checkpoint: \"{}\" is undefined, and cannot be saved.", name);
    const std::string label = fmt::format("{} {} {}", name, x.dtype(), x.shape());
    add(std::as_bytes(std::span(label)));
    const Tensor host = contiguous(x.detach().to(Device::cpu()));
    detail::with_element_type(host.dtype(),
                              [&]<class T>(T) { add(std::as_bytes(host.span<const T>())); });
  }
  return static_cast<std::int64_t>(crc);
}

/// The tensors of each part, once the file has proved whole.
std::map<std::string, TensorMap> read_parts(const std::filesystem::path& path) {
  TensorMap tensors = detail::load_safetensors(path);
  const auto entry = tensors.extract(kCheckpointHeader);
  if (entry.empty() || entry.mapped().numel() == 0 || entry.mapped().dtype() != DType::int64) {
    fail("{}: this is not a checkpoint. To load weights alone, use nn::load.", path.string());
  }
  const auto header = entry.mapped().to_vector<std::int64_t>();
  if (header[0] < 1 || header[0] > kVersion) {
    fail(
        "{}: the checkpoint has format version {}, but this release reads up to version {}. Use a "
        "newer "
        "one.",
        path.string(), header[0], kVersion);
  }
  if (header.back() != checksum_of(tensors)) {
    fail("{}: the checkpoint is damaged: it does not match its checksum. Use an earlier copy.",
         path.string());
  }
  std::map<std::string, TensorMap> parts;
  for (auto& [name, x] : tensors) {
    const std::size_t end = name.find(kSeparator);
    TensorMap& part = parts[name.substr(0, end)];
    if (end != std::string::npos) part[name.substr(end + 1)] = std::move(x);
  }
  return parts;
}

TensorMap as_part(detail::NumberType type, std::span<const std::byte> bytes) {
  const std::span values(reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size());
  return {{kValue, tensor(values)}, {kType, tensor(type)}};
}

std::string name_of(std::span<const std::uint8_t> type) {
  if (type.size() != std::tuple_size_v<detail::NumberType>) return "another type";
  if (type[0] == 'b') return "bool";
  if (type[0] == 'c') return "char";
  return fmt::format("{}{}",
                     type[0] == 'f'   ? "float"
                     : type[0] == 'i' ? "int"
                                      : "uint",
                     8 * type[1]);
}

/// The part without its type, once that has proved to be `type`.
TensorMap of_type(detail::NumberType type, TensorMap saved) {
  if (const auto entry = saved.extract(kType)) {
    const std::string was = name_of(entry.mapped().to_vector<std::uint8_t>());
    if (was != name_of(type)) {
      fail("it was saved as {}, and is now {}. Load it as {}, then convert it", was, name_of(type),
           was);
    }
  }
  return saved;
}

/// The part's one tensor, if its length passes `is_right`.
template <class T, class Predicate>
std::vector<T> values_in(const TensorMap& saved, const Predicate& is_right) {
  const auto found = saved.find(kValue);
  if (saved.size() != 1 || found == saved.end() || found->second.dtype() != dtype_of<T> ||
      !is_right(static_cast<std::size_t>(found->second.numel()))) {
    fail("it was saved from a value of another type");
  }
  return found->second.to_vector<T>();
}

template <class T>
std::vector<T> values_in(const TensorMap& saved, std::size_t count) {
  return values_in<T>(saved, [count](std::size_t length) { return length == count; });
}

void copy_bytes(const std::vector<std::uint8_t>& from, std::span<std::byte> to) {
  std::ranges::copy(std::as_bytes(std::span(from)), to.begin());
}

/// The model's parameters by name, so that the order of a model's fields does not matter.
std::map<std::string, Parameter*> parameters_of(ConstModelRef model) {
  struct Finder final : FieldVisitor {
    void on_parameter(Parameter& parameter) override { found[path()] = &parameter; }
    std::map<std::string, Parameter*> found;
  } finder;
  model.accept(finder);
  return std::move(finder.found);
}

TensorMap snapshot_with_frozen(ConstModelRef model) {
  std::vector<std::uint8_t> frozen;
  for (const auto& [name, parameter] : parameters_of(model)) frozen.push_back(parameter->frozen());
  TensorMap state = detail::snapshot(model);
  state[kFrozen] = tensor(frozen);
  return state;
}

Restore prepare_with_frozen(ModelRef model, TensorMap saved) {
  const auto entry = saved.extract(kFrozen);
  Restore restore = detail::prepare_restore(model, std::move(saved));
  if (entry.empty()) return restore;
  const auto frozen = entry.mapped().to_vector<std::uint8_t>();
  const auto parameters = parameters_of(model);
  if (frozen.size() != parameters.size()) {
    fail("it had {} parameters, and now has {}", frozen.size(), parameters.size());
  }
  return [restore, frozen, parameters] {
    restore();
    auto mark = frozen.begin();
    for (const auto& [name, parameter] : parameters) parameter->set_frozen(*mark++ != 0);
  };
}

/// Each line of `text` as an item of a list, under the name of its part.
std::string listed(const std::string& part, std::string_view text) {
  std::string list;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    list += fmt::format("\n  {}: {}", part, line);
    text.remove_prefix(std::min(line.size() + 1, text.size()));
  }
  return list;
}

}  // namespace

Checkpoint::Checkpoint() { add_generator("reprise.generator", default_generator); }

void Checkpoint::add_part(const std::string& name, Part part) {
  if (name.empty() || name.find(kSeparator) != std::string::npos || name == kCheckpointHeader) {
    fail("Checkpoint: \"{}\" cannot name a part. Choose a word without a slash.", name);
  }
  if (!parts_.emplace(name, std::move(part)).second) {
    fail("Checkpoint: two parts are named \"{}\". Rename one.", name);
  }
}

Checkpoint& Checkpoint::add_model(const std::string& name, ModelRef model) {
  add_part(name,
           {[model] { return snapshot_with_frozen(model); },
            [model](TensorMap saved) { return prepare_with_frozen(model, std::move(saved)); }});
  return *this;
}

Checkpoint& Checkpoint::add(const std::string& name, Optimizer& optimizer) {
  using detail::OptimizerAccess;
  add_part(name, {[&optimizer] { return OptimizerAccess::snapshot(optimizer); },
                  [&optimizer](TensorMap saved) {
                    return OptimizerAccess::prepare_restore(optimizer, std::move(saved));
                  }});
  return *this;
}

Checkpoint& Checkpoint::add(const std::string& name, Generator& generator) {
  add_generator(name, [&generator]() -> Generator& { return generator; });
  return *this;
}

Checkpoint& Checkpoint::add(const std::string& name, TensorMap& tensors) {
  add_part(name, {[&tensors] { return tensors; },
                  [&tensors](TensorMap saved) -> Restore {
                    return [&tensors, saved = std::move(saved)]() mutable { tensors.swap(saved); };
                  }});
  return *this;
}

void Checkpoint::add_generator(const std::string& name,
                               const std::function<Generator&()>& generator) {
  const auto get = [generator] {
    const Generator::State state = generator().state();
    return TensorMap{{kValue, tensor({state.seed, state.draws})}};
  };
  const auto prepare = [generator](const TensorMap& saved) -> Restore {
    const auto values = values_in<std::int64_t>(saved, std::size_t{2});
    const Generator::State state{static_cast<std::uint64_t>(values[0]),
                                 static_cast<std::uint64_t>(values[1])};
    return [generator, state] { generator().set_state(state); };
  };
  add_part(name, {get, prepare});
}

void Checkpoint::add_position(const std::string& name, const std::function<Position()>& get,
                              const std::function<void(const Position&)>& seek) {
  const auto prepare = [get, seek](const TensorMap& saved) -> Restore {
    // A file may lack the seed, which was then 0.
    auto values =
        values_in<std::int64_t>(saved, [](std::size_t count) { return count == 3 || count == 4; });
    values.resize(std::tuple_size_v<Position>);
    if (values[2] != get()[2]) {
      fail(
          "an epoch had {} batches, and now has {}. Use the same data, batch size and number of "
          "ranks",
          values[2], get()[2]);
    }
    return [seek, values] { seek({values[0], values[1], values[2], values[3]}); };
  };
  add_part(name, {[get] { return TensorMap{{kValue, tensor(get())}}; }, prepare});
}

void Checkpoint::add_number(const std::string& name, detail::NumberType type,
                            std::span<std::byte> bytes) {
  const auto prepare = [type, bytes](const TensorMap& saved) -> Restore {
    return [bytes, values = values_in<std::uint8_t>(of_type(type, saved), bytes.size())] {
      copy_bytes(values, bytes);
    };
  };
  add_part(name, {[type, bytes] { return as_part(type, bytes); }, prepare});
}

void Checkpoint::add_list(const std::string& name, detail::NumberType type,
                          const std::function<std::span<const std::byte>()>& get,
                          const std::function<std::span<std::byte>(std::size_t)>& resize) {
  const auto prepare = [type, resize](const TensorMap& saved) -> Restore {
    const std::size_t item_bytes = type[1];
    const auto is_whole = [&](std::size_t bytes) { return bytes % item_bytes == 0; };
    return [item_bytes, resize, values = values_in<std::uint8_t>(of_type(type, saved), is_whole)] {
      copy_bytes(values, resize(values.size() / item_bytes));
    };
  };
  add_part(name, {[type, get] { return as_part(type, get()); }, prepare});
}

void Checkpoint::save(const std::filesystem::path& path) const {
  detail::refuse_in_compiled_step("Checkpoint::save");
  TensorMap tensors;
  for (const auto& [name, part] : parts_) {
    const TensorMap saved = part.save();
    if (saved.empty()) tensors[name] = zeros({0});  // To show that the part was there.
    for (const auto& [key, x] : saved) tensors[fmt::format("{}{}{}", name, kSeparator, key)] = x;
  }
  const std::int64_t checksum = checksum_of(tensors);
  tensors[kCheckpointHeader] = tensor({kVersion, checksum});
  detail::save_safetensors(tensors, path);
}

void Checkpoint::load(const std::filesystem::path& path) {
  detail::refuse_in_compiled_step("Checkpoint::load");
  std::map<std::string, TensorMap> saved = read_parts(path);
  std::vector<Restore> changes;
  std::string problems;
  for (const auto& [name, part] : parts_) {
    const auto entry = saved.extract(name);
    try {
      if (entry.empty()) fail("it is not in the file");
      changes.push_back(part.prepare(std::move(entry.mapped())));
    } catch (const OutOfMemory&) {
      throw;
    } catch (const Error& error) {
      problems += listed(name, error.what());
    }
  }
  for (const auto& [name, unused] : saved) problems += listed(name, "it is only in the file");
  if (!problems.empty()) {
    fail("{} is the checkpoint of another run, so nothing was loaded:{}", path.string(), problems);
  }
  for (const Restore& change : changes) change();
}

}  // namespace reprise::nn
