#include "reprise/core/detail/safetensors.h"

#include <fmt/format.h>
#include <gtest/gtest.h>
#include <sys/resource.h>

#include <cmath>
#include <csignal>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <iterator>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "reprise/core/creation.h"
#include "reprise/core/ops/view.h"
#include "support/assertions.h"
#include "support/device.h"
#include "support/files.h"

namespace reprise::test {
namespace {

using detail::load_safetensors;
using detail::save_safetensors;

template <class T>
std::string bytes_of(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

std::string file_with(const std::string& header, const std::string& data) {
  return bytes_of<std::uint64_t>({header.size()}) + header + data;
}

std::string entry(std::string_view name, std::string_view dtype, std::string_view shape,
                  std::string_view offsets) {
  return fmt::format(R"("{}":{{"dtype":"{}","shape":{},"data_offsets":{}}})", name, dtype, shape,
                     offsets);
}

/// While it lives, a write past `bytes` fails as it does on a full disk.
class FileSizeLimit {
 public:
  explicit FileSizeLimit(rlim_t bytes) : handler_(std::signal(SIGXFSZ, SIG_IGN)) {
    getrlimit(RLIMIT_FSIZE, &previous_);
    const rlimit limit{bytes, previous_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &limit);
  }
  FileSizeLimit(const FileSizeLimit&) = delete;
  FileSizeLimit& operator=(const FileSizeLimit&) = delete;
  ~FileSizeLimit() {
    setrlimit(RLIMIT_FSIZE, &previous_);
    std::signal(SIGXFSZ, handler_);
  }

 private:
  void (*handler_)(int);
  rlimit previous_{};
};

class SafetensorsFormat : public testing::Test {
 protected:
  TensorMap load(std::string_view bytes) const {
    return load_safetensors(folder.write("other.safetensors", bytes));
  }

  template <class T>
  Tensor load_as(std::string_view dtype, const std::vector<T>& values) const {
    const std::string data = bytes_of(values);
    const std::string header = entry("w", dtype, "[" + std::to_string(values.size()) + "]",
                                     "[0," + std::to_string(data.size()) + "]");
    return load(file_with("{" + header + "}", data)).at("w");
  }

  testing::AssertionResult refuses(const std::string& entries, std::size_t data_bytes,
                                   std::string_view cause) const {
    return throws([&] { load(file_with("{" + entries + "}", std::string(data_bytes, '\0'))); },
                  {"other.safetensors", cause});
  }

  std::ptrdiff_t file_count() const {
    return std::distance(std::filesystem::directory_iterator(folder.path()), {});
  }

  TemporaryFolder folder;
  std::filesystem::path path = folder / "model.safetensors";
};

TEST_F(SafetensorsFormat, EveryTypeShapeAndLayoutComesBack) {
  const Tensor matrix = tensor({{1.F, -0.F, 3.F}, {4.F, NAN, 6.F}}, test_device());
  const TensorMap saved = {
      {"bool", tensor({true, false, true}, test_device())},
      {"uint8", tensor<std::uint8_t>({0, 255}, test_device())},
      {"int32", tensor({-7, 7}, test_device())},
      {"int64", tensor(std::numeric_limits<std::int64_t>::max(), test_device())},
      {"empty", zeros({0, 3}, {.device = test_device()})},
      {"transposed", transpose(matrix, 0, 1)},
      {"row", matrix[1]},
      {"odd \"name\" é", matrix},
  };
  save_safetensors(saved, path);
  const TensorMap loaded = load_safetensors(path);
  ASSERT_EQ(loaded.size(), saved.size());
  for (const auto& [name, expected] : saved) {
    EXPECT_TRUE(same_bits(loaded.at(name), expected)) << name;
    EXPECT_EQ(loaded.at(name).device(), Device::cpu());
  }
}

TEST_F(SafetensorsFormat, NoTensorsMakeAValidFile) {
  save_safetensors({}, path);
  EXPECT_TRUE(load_safetensors(path).empty());
}

TEST_F(SafetensorsFormat, WritesAlignedTensorsMarkedForPyTorch) {
  save_safetensors({{"a", tensor({true})}, {"b", tensor({2.F})}}, path);
  const std::string header = R"({"__metadata__":{"format":"pt"},)"
                             R"("a":{"data_offsets":[4,5],"dtype":"BOOL","shape":[1]},)"
                             R"("b":{"data_offsets":[0,4],"dtype":"F32","shape":[1]}})";
  const std::string padding((8 - header.size() % 8) % 8, ' ');
  EXPECT_EQ(read_file(path), file_with(header + padding, bytes_of<float>({2}) + "\x01"));
}

TEST_F(SafetensorsFormat, ASaveReplacesTheFileAndLeavesNoOther) {
  save_safetensors({{"w", tensor(1.F)}}, path);
  save_safetensors({{"w", tensor(2.F)}}, path);
  EXPECT_TRUE(holds(load_safetensors(path).at("w"), {2}));
  EXPECT_EQ(file_count(), 1);
}

TEST_F(SafetensorsFormat, ASaveThatFailsMidwayLeavesTheEarlierFile) {
  save_safetensors({{"w", tensor(1.F)}}, path);
  const auto save_too_much = [&] {
    const FileSizeLimit limit(1000);
    save_safetensors({{"w", zeros({10000})}}, path);
  };
  EXPECT_TRUE(throws(save_too_much, {"model.safetensors: cannot write the file", "too large"}));
  EXPECT_TRUE(holds(load_safetensors(path).at("w"), {1}));
  EXPECT_EQ(file_count(), 1);
}

TEST_F(SafetensorsFormat, SaysWhyItCannotSave) {
  const Tensor one = tensor(1.F);
  EXPECT_TRUE(throws([&] { save_safetensors({{"w", {}}}, path); }, {"\"w\"", "undefined"}));
  EXPECT_TRUE(throws([&] { save_safetensors({{"__metadata__", one}}, path); }, {"reserves"}));
  EXPECT_TRUE(throws([&] { save_safetensors({{"\xFF", one}}, path); }, {"UTF-8"}));
  EXPECT_TRUE(throws([&] { save_safetensors({}, folder / "no/w"); }, {"no/w", "No such file"}));
  EXPECT_EQ(file_count(), 0);
}

TEST_F(SafetensorsFormat, OtherFloatsBecomeFloat32) {
  EXPECT_TRUE(same_bits(
      load_as<std::uint16_t>("F16", {0x3C00, 0xC100, 0x0001, 0x7BFF, 0x8000, 0xFC00, 0x7E00}),
      tensor({1.F, -2.5F, 0x1p-24F, 65504.F, -0.F, -INFINITY, NAN})));
  load_as<std::uint16_t>("BF16", {0x3F80, 0xC020});
  EXPECT_TRUE(same_bits(load_tensors(folder / "other.safetensors").at("w"), tensor({1.F, -2.5F})));
  EXPECT_TRUE(same_bits(load_as<double>("F64", {0.1, INFINITY}), tensor({0.1F, INFINITY})));
}

TEST_F(SafetensorsFormat, OtherIntegersAreWidened) {
  EXPECT_TRUE(same_bits(load_as<std::int8_t>("I8", {-128}), tensor({-128})));
  EXPECT_TRUE(same_bits(load_as<std::uint16_t>("U16", {65535}), tensor({65535})));
  EXPECT_TRUE(same_bits(load_as<std::uint32_t>("U32", {~0U}), tensor<std::int64_t>({~0U})));

  std::vector<std::int16_t> many(40000, 1);
  many.back() = -2;
  EXPECT_TRUE(same_bits(load_as("I16", many), tensor(many).to(DType::int32)));
}

TEST_F(SafetensorsFormat, RefusesAValueThatDoesNotFit) {
  EXPECT_TRUE(throws([&] { load_as<char>("BOOL", {2}); }, {"\"w\"", "BOOL", "out of range"}));
  EXPECT_TRUE(throws([&] { load_as<double>("F64", {1e39}); }, {"out of range for float32"}));
  EXPECT_TRUE(throws([&] { load_as<std::int64_t>("U64", {-1}); }, {"out of range for int64"}));
}

TEST_F(SafetensorsFormat, RefusesAFileCutAtAnyByte) {
  save_safetensors({{"w", ones({4})}}, path);
  const std::string whole = read_file(path);
  for (std::size_t size = 0; size < whole.size(); ++size) {
    ASSERT_TRUE(throws([&] { load(whole.substr(0, size)); }, {"cut short"})) << size;
  }
}

TEST_F(SafetensorsFormat, EveryByteBelongsToOneTensor) {
  const std::string first = entry("a", "F32", "[2]", "[0,8]");
  EXPECT_TRUE(refuses(first + "," + entry("b", "F32", "[2]", "[4,12]"), 12, "\"b\" overlaps"));
  EXPECT_TRUE(refuses(first + "," + entry("b", "F32", "[1]", "[12,16]"), 16, "\"b\" has a gap"));
  EXPECT_TRUE(refuses(first + "," + entry("a", "F32", "[2]", "[8,16]"), 16, "\"a\" has a gap"));
  EXPECT_TRUE(refuses(first, 11, "3 bytes follow the last tensor"));
}

TEST_F(SafetensorsFormat, ChecksClaimedSizesBeforeTakingMemory) {
  EXPECT_TRUE(refuses(entry("w", "U8", "[1000000000000]", "[0,1000000000000]"), 0, "cut short"));
  EXPECT_TRUE(refuses(entry("w", "F32", "[4294967296,4294967296]", "[0,0]"), 0, "overflows"));
  EXPECT_TRUE(refuses(entry("w", "F32", "[0,4294967296,4294967296]", "[0,0]"), 0, "overflows"));
  EXPECT_TRUE(refuses(entry("w", "F32", "[3]", "[0,8]"), 8, "8 bytes, but F32 [3] needs 12"));
  EXPECT_TRUE(throws([&] { load(std::string(8, '\xFF') + "{}"); }, {"cut short"}));
}

TEST_F(SafetensorsFormat, RefusesADamagedHeader) {
  EXPECT_TRUE(refuses("\"w\":", 0, "not valid JSON"));
  EXPECT_TRUE(
      refuses("\"w\":" + std::string(100000, '[') + std::string(100000, ']'), 0, "16 levels"));
  EXPECT_TRUE(refuses(entry("w", "F8_E5M2", "[1]", "[0,1]"), 1, "F8_E5M2, which is not supported"));
  EXPECT_TRUE(refuses(entry("w", "U8", "[-1]", "[0,1]"), 1, "no valid shape"));
  EXPECT_TRUE(refuses(entry("w", "U8", "[1]", "[1,0]"), 1, "no valid data_offsets"));
  EXPECT_TRUE(refuses(entry("w", "U8", "[1,1,1,1,1,1,1,1,1]", "[0,1]"), 1, "9 axes"));
}

TEST_F(SafetensorsFormat, SaysWhatElseAPathIs) {
  EXPECT_TRUE(throws([&] { load("PK\x03\x04 and the rest"); }, {"zip archive", "torch.save"}));
  EXPECT_TRUE(throws([&] { load("some other text"); }, {"not a safetensors file"}));
  EXPECT_TRUE(throws([&] { load_safetensors(path); }, {"model.safetensors", "No such file"}));
}

}  // namespace
}  // namespace reprise::test
