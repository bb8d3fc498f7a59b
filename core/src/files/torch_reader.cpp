// Reads PyTorch checkpoints. torch.save writes a pickle in which each tensor is a call of a
// `_rebuild` function on a storage, an offset, a shape and strides. The storages' bytes lie outside
// the pickle, under keys: in the entries of a zip archive or, in the legacy format, after the
// pickle. The calls are only read.
#include <fmt/ranges.h>

#include <functional>
#include <map>
#include <memory>
#include <unordered_set>
#include <utility>
#include <vector>

#include "files/formats.h"
#include "reprise/core/detail/op_support.h"
#include "reprise/core/detail/pickle.h"
#include "reprise/core/detail/stored_type.h"
#include "tensor/extent.h"

namespace reprise::detail {
namespace {

using Kind = PickleValue::Kind;
using Values = std::span<const PickleValue* const>;

constexpr std::string_view kPickleName = "data.pkl";
/// The ten bytes of the number with which a legacy file begins.
constexpr std::string_view kLegacyMagic = "\x6C\xFC\x9C\x46\xF9\x20\x6A\xA8\x50\x19";
constexpr std::uint64_t kMostPickleBytes = std::uint64_t{64} << 20;
// A pickle may hold a container inside itself, or many times over.
constexpr int kMostDepth = 32;
constexpr std::size_t kMostNameBytes = 1024;
constexpr std::size_t kMostTensors = std::size_t{1} << 18;
/// Strides of 0 let a few bytes stand for any number of elements, which the first copy then needs.
constexpr std::int64_t kMostRepeatedElements = std::int64_t{1} << 26;

/// A storage is ("storage", its class, its key, its device, its length).
Values storage_fields(const Pickle& pickle, const PickleValue& storage) {
  const Values fields = pickle.sequence(
      storage.kind == Kind::persistent ? storage.arguments : nullptr, 5, "a tensor's storage");
  if (!fields[2]->is_text()) pickle.fail("a tensor's storage is damaged.");
  return fields;
}

/// Finds the tensors in a parsed pickle.
class TensorFinder {
 public:
  using ReadStorage = std::function<ByteStream(const std::string& key)>;

  TensorFinder(const Pickle& pickle, std::string file, ReadStorage read_storage)
      : pickle_(pickle), file_(std::move(file)), read_storage_(std::move(read_storage)) {}

  TensorMap collect(const TensorFileOptions& options) {
    keeps_bfloat16_ = options.keep_bfloat16;
    const PickleValue& chosen = choose(options);
    if (chosen.kind == Kind::object && !chosen.is_dict() && !is_tensor(chosen)) {
      pickle_.fail(
          "the file holds a whole {} object, which only its own code can rebuild. Save "
          "its state_dict() instead.",
          chosen.text);
    }
    visit(chosen, "", 0);
    if (tensors_.empty() && !chosen.items.empty()) {
      pickle_.fail("the file holds no tensor in its dicts and lists. Save a state_dict().");
    }
    return std::move(tensors_);
  }

 private:
  static bool is_tensor(const PickleValue& value) {
    return value.kind == Kind::object && value.text.starts_with("_rebuild");
  }

  const PickleValue& choose(const TensorFileOptions& options) const {
    const PickleValue& root = pickle_.root();
    if (!options.key) {
      for (const char* key : {"state_dict", "model_state_dict", "model"}) {
        if (const PickleValue* found = root.find(key); found && found->is_dict()) return *found;
      }
      return root;
    }
    if (options.key->empty()) return root;
    if (const PickleValue* found = root.find(*options.key)) return *found;
    std::vector<std::string_view> keys;
    for (std::size_t i = 0; root.is_dict() && i < root.items.size(); i += 2) {
      keys.push_back(root.items[i]->text);
    }
    pickle_.fail("there is no key \"{}\", only [{}].", *options.key, fmt::join(keys, ", "));
  }

  void visit(const PickleValue& value, const std::string& name, int depth) {
    if (++visits_ > Pickle::kMaxValues || depth > kMostDepth || name.size() > kMostNameBytes ||
        tensors_.size() > kMostTensors) {
      pickle_.fail("the file is beyond the limits of {} tensors, {} levels and names of {} bytes.",
                   kMostTensors, kMostDepth, kMostNameBytes);
    }
    if (without_tensors_.contains(&value)) return;
    const std::size_t found_before = tensors_.size();
    const auto enter = [&](const PickleValue& item, std::string_view key) {
      visit(item, fmt::format("{}{}{}", name, name.empty() ? "" : ".", key), depth + 1);
    };
    if (is_tensor(value)) {
      if (!tensors_.emplace(name, rebuild(value, name)).second) {
        pickle_.fail("two tensors are named \"{}\".", name);
      }
      if (tensors_.size() > pickle_.size_in_bytes()) {
        pickle_.fail("the file names more tensors than its pickle has bytes.");
      }
    } else if (value.is_dict()) {
      for (std::size_t i = 0; i + 1 < value.items.size(); i += 2) {
        const PickleValue& key = *value.items[i];
        enter(*value.items[i + 1],
              key.is_text() ? std::string(key.text) : std::to_string(key.integer));
      }
    } else if (value.kind == Kind::sequence) {
      for (std::size_t i = 0; i < value.items.size(); ++i)
        enter(*value.items[i], std::to_string(i));
    } else if (value.kind == Kind::object && holds_module(value)) {
      pickle_.fail(
          "\"{}\" is a whole {} object, whose weights only its own code can rebuild. Save its "
          "state_dict() instead, or choose another entry with the option key.",
          name, value.text);
    }
    if (tensors_.size() == found_before && !value.items.empty()) without_tensors_.insert(&value);
  }

  /// Whether an nn.Module is pickled at any depth of the value.
  bool holds_module(const PickleValue& value) {
    for (std::vector<const PickleValue*> pending{&value}; !pending.empty();) {
      const PickleValue* next = pending.back();
      pending.pop_back();
      if (next == nullptr || !without_modules_.insert(next).second) continue;
      if (next->find("_parameters") != nullptr) return true;
      pending.insert(pending.end(), next->items.begin(), next->items.end());
      pending.insert(pending.end(), {next->arguments, next->state});
    }
    return false;
  }

  Tensor rebuild(const PickleValue& value, const std::string& name) {
    const std::string what = fmt::format("the tensor \"{}\"", name);
    const PickleValue* call = &value;
    if (call->text.starts_with("_rebuild_parameter")) {
      call = pickle_.sequence(call->arguments, 1, what)[0];
    }
    std::string_view function = call->text;
    const PickleValue* argument_list = call->arguments;
    if (function == "_rebuild_from_type_v2") {  // A subclass, or a tensor with attributes.
      const Values wrapped = pickle_.sequence(argument_list, 3, what);
      function = wrapped[0]->text;
      argument_list = wrapped[2];
    }
    const bool names_dtype = function == "_rebuild_tensor_v3";
    if (!names_dtype && function != "_rebuild_tensor_v2" && function != "_rebuild_tensor") {
      pickle_.fail("{} is not a plain one, but is made by {}. Save it dense and not quantised.",
                   what, function);
    }
    const Values arguments = pickle_.sequence(argument_list, names_dtype ? 7 : 4, what);
    if (const std::size_t flags = names_dtype ? 7 : 6;
        arguments.size() > flags && !arguments[flags]->items.empty()) {
      pickle_.fail("{} is a negated or conjugated view. Save a clone() of it.", what);
    }

    const Values fields = storage_fields(pickle_, *arguments[0]);
    const std::string_view type_name = names_dtype ? arguments[6]->text : fields[1]->text;
    const StoredType* type = StoredType::find(
        names_dtype ? &StoredType::torch_dtype : &StoredType::torch_storage, type_name);
    if (type == nullptr) {
      pickle_.fail("{} has the type {}, which is not supported. Save it as float32.", what,
                   type_name);
    }
    type = &type->keeping_bfloat16(keeps_bfloat16_);
    const Shape shape = dims_in(arguments[2], what);
    const Strides strides = dims_in(arguments[3], what);
    const std::int64_t offset = arguments[1]->kind == Kind::integer ? arguments[1]->integer : -1;
    const std::optional<std::int64_t> extent = extent_of(shape, strides);
    if (!extent || offset < 0) pickle_.fail("{} is missing or damaged.", what);
    if (*extent == 0) return allocate("load", shape, type->loaded_as, Device::cpu());
    const Tensor& elements =
        storage(std::string(fields[2]->text), *type, in_memory_order(shape, strides), what);
    if (offset > elements.numel() - *extent) {
      pickle_.fail("{} is damaged: {} with strides {} from element {} on does not fit in {}.", what,
                   shape, strides, offset, elements.numel());
    }
    if (shape.product() - *extent > kMostRepeatedElements) {
      pickle_.fail("{} expands {} elements to {}; the limit is {} more. Save it unexpanded.", what,
                   *extent, shape, kMostRepeatedElements);
    }
    return restride(elements, shape, strides, offset);
  }

  Dims dims_in(const PickleValue* list, const std::string& what) const {
    const Values items = pickle_.sequence(list, 0, what);
    if (items.size() > kMaxRank) {
      pickle_.fail("{} has {} axes; the limit is {}.", what, items.size(), kMaxRank);
    }
    Dims dims;
    for (const PickleValue* item : items) {
      dims.push_back(item->kind == Kind::integer ? item->integer : -1);
    }
    return dims;
  }

  static Shape in_memory_order(const Shape& shape, const Strides& strides) {
    Shape ordered = shape;
    if (strides.size() > 1 && strides[0] < strides[strides.size() - 1])
      std::ranges::reverse(ordered);
    return ordered;
  }

  /// Each storage is read once, so that views and tied weights share memory as they did in PyTorch.
  /// If `shape` covers the storage, it tells the checks of the values where the rows and columns
  /// are.
  const Tensor& storage(const std::string& key, const StoredType& type, const Shape& shape,
                        const std::string& what) {
    Tensor& elements = storages_[{key, type.name}];
    if (!elements.defined()) {
      const ByteStream bytes = read_storage_(key);
      if (bytes.size % type.size != 0) pickle_.fail("the storage of {} is damaged.", what);
      const Shape flat{bytes.size / type.size};
      elements =
          type.read(bytes.read, shape.product() == flat[0] ? shape : flat, file_ + ": " + what);
    }
    return elements;
  }

  const Pickle& pickle_;
  std::string file_;
  ReadStorage read_storage_;
  std::map<std::pair<std::string, std::string_view>, Tensor> storages_;
  TensorMap tensors_;
  std::unordered_set<const PickleValue*> without_tensors_;  // Containers, each searched once.
  std::unordered_set<const PickleValue*> without_modules_;  // Values, each searched once.
  std::size_t visits_ = 0;
  bool keeps_bfloat16_ = false;
};

/// Parses the pickle at the file's position, and moves past it. Only parsing shows where a pickle
/// ends, so it takes more and more of the file, and never much of the tensors that follow.
std::unique_ptr<Pickle> next_pickle(InputFile& file) {
  const std::uint64_t most = std::min(kMostPickleBytes, file.size() - file.position());
  for (std::uint64_t bytes = 1 << 16;; bytes *= 4) {
    try {
      auto pickle = std::make_unique<Pickle>(file.peek(bytes), file.name());
      file.skip(pickle->size_in_bytes());
      return pickle;
    } catch (const Error&) {
      if (bytes >= most) throw;
    }
  }
}

}  // namespace

std::optional<std::string> torch_folder(const ZipReader& archive) {
  for (const auto& [name, entry] : archive.entries()) {
    std::string folder = name.substr(0, name.find('/') + 1);
    if (name.substr(folder.size()) == kPickleName) return folder;
  }
  return std::nullopt;
}

TensorMap read_torch(ZipReader& archive, const std::string& folder,
                     const TensorFileOptions& options) {
  const std::string order = folder + "byteorder";
  if (const auto entry = archive.entries().find(order);
      entry != archive.entries().end() &&
      (entry->second.size > kMostNameBytes || archive.read(order) != "little")) {
    fail("{}: the file is from a big-endian machine. Load and save it with PyTorch here.",
         archive.file_name());
  }
  const std::string pickle_name = folder + std::string(kPickleName);
  if (const std::uint64_t bytes = archive.entries().at(pickle_name).size;
      bytes > kMostPickleBytes) {
    fail("{}: its pickle has {} bytes; the limit is {}. Save the state_dict() alone.",
         archive.file_name(), bytes, kMostPickleBytes);
  }
  const Pickle pickle(archive.read(pickle_name), archive.file_name());
  const auto read_storage = [&](const std::string& key) {
    return archive.open(fmt::format("{}data/{}", folder, key));
  };
  return TensorFinder(pickle, archive.file_name(), read_storage).collect(options);
}

bool is_legacy_torch(std::string_view start) {
  return start.starts_with('\x80') && start.find(kLegacyMagic) != std::string_view::npos;
}

// Five pickles: the magic number, a version, facts about the machine, the object, and the keys of
// its storages. Then each storage, as its length in eight bytes and its little-endian elements.
TensorMap read_legacy_torch(InputFile& file, const TensorFileOptions& options) {
  constexpr int kPicklesBeforeObject = 3;
  for (int i = 0; i < kPicklesBeforeObject; ++i) next_pickle(file);
  const auto object = next_pickle(file), key_list = next_pickle(file);
  const Pickle &pickle = *object, &keys = *key_list;

  std::map<std::string_view, std::string_view> class_of;
  for (const PickleValue& value : pickle.values()) {
    if (value.kind != Kind::persistent || value.arguments->items.empty() ||
        value.arguments->items[0]->text != "storage") {
      continue;
    }
    const Values fields = storage_fields(pickle, value);
    class_of[fields[2]->text] = fields[1]->text;
  }
  std::map<std::string, std::pair<std::uint64_t, std::uint64_t>, std::less<>> place_of;
  for (const PickleValue* key : keys.sequence(&keys.root(), 0, "the list of storages")) {
    const StoredType* type = StoredType::find(&StoredType::torch_storage, class_of[key->text]);
    if (type == nullptr) {
      pickle.fail("a storage has the type \"{}\", which is not supported.", class_of[key->text]);
    }
    const std::uint64_t length =
        std::min<std::uint64_t>(little_endian(file.read(8)), kMostElements);
    place_of[std::string(key->text)] = {file.position(), length * type->size};
    file.skip(length * type->size);
  }
  const auto read_storage = [&](const std::string& key) {
    const auto found = place_of.find(key);
    if (found == place_of.end()) pickle.fail("the storage \"{}\" is missing.", key);
    file.seek(found->second.first);
    return ByteStream{[&file](std::span<char> bytes) { file.read(bytes); }, found->second.second};
  };
  return TensorFinder(pickle, file.name(), read_storage).collect(options);
}

}  // namespace reprise::detail
