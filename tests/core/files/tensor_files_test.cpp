// The files under fixtures/tensor_files are PyTorch's and NumPy's own.
#include "reprise/core/detail/pickle.h"
#include "support/files.h"
#include "support/testing.h"

namespace reprise::test {
namespace {

std::filesystem::path sample(const std::string& name) {
  return fixture_path("tensor_files") / name;
}

TensorMap every_type() { return load_tensors(fixture_path("dtypes.safetensors")); }

void expect_all_of(const TensorMap& expected, const TensorMap& actual) {
  for (const auto& [name, x] : expected) EXPECT_TRUE(same_bits(actual.at(name), x)) << name;
}

class TensorFiles : public testing::Test {
 protected:
  testing::AssertionResult refuses(std::string_view bytes,
                                   std::initializer_list<std::string_view> parts) const {
    return throws([&] { load_tensors(folder.write("file", bytes)); }, parts);
  }

  /// An .npy file with that header, and 24 bytes of elements.
  Tensor load_with_header(const std::string& header) const {
    return load_npy(folder.write("x.npy", std::string("\x93NUMPY\1\0", 8) +
                                              static_cast<char>(header.size()) + '\0' + header +
                                              std::string(24, '\0')));
  }

  const TemporaryFolder folder;
};

TEST_F(TensorFiles, ReadsShardsByTheirIndex) {
  save_tensors({{"a", tensor(1.F)}, {"b", tensor(2.F)}}, folder / "1");
  save_tensors({{"c", tensor(3.F)}}, folder / "2.pt");
  const auto load = [&](const std::string& places) {
    return load_tensors(folder.write("model.index.json", R"({"weight_map": {)" + places + "}}"));
  };
  const TensorMap tensors = load(R"("a": "1", "b": "1", "c": "2.pt")");
  EXPECT_TRUE(holds(stack({tensors.at("a"), tensors.at("b"), tensors.at("c")}), {1, 2, 3}));
  EXPECT_TRUE(throws([&] { load(R"("a": "2.pt")"); }, {"2.pt lacks", "\"a\""}));
  EXPECT_TRUE(throws([&] { load(R"("a": "1")"); }, {"does not list", "\"b\""}));
  EXPECT_TRUE(throws([&] { load(R"("a": "../1")"); }, {"beside the index"}));
  EXPECT_TRUE(throws([&] { load(R"("a": "3")"); }, {"No such file"}));
}

TEST_F(TensorFiles, ReadsEveryTypeAndViewOfPyTorchInBothItsFormats) {
  for (const char* name : {"tensors.pt", "legacy.pt"}) {
    SCOPED_TRACE(name);
    const TensorMap tensors = load_tensors(sample(name));
    expect_all_of(every_type(), tensors);
    EXPECT_TRUE(same_bits(tensors.at("transposed"), transpose(counting({3, 4}))));
    EXPECT_TRUE(holds(tensors.at("window"), {5, 7, 9, 11}));
    EXPECT_TRUE(holds(tensors.at("expanded"), {2, 2, 2, 2}));
    EXPECT_TRUE(holds(tensors.at("parameter"), {1, 1}));
    EXPECT_TRUE(holds(tensors.at("tagged"), {1, 1}));
  }
  EXPECT_TRUE(holds(load_tensors(sample("tensors.pt")).at("uint16"), {65535}));
}

TEST_F(TensorFiles, BytesInMemoryAreReadLikeTheirFile) {
  save_tensors(every_type(), folder / "x.npz");
  for (const auto& file : {sample("tensors.pt"), sample("legacy.pt"), folder / "x.npz",
                           fixture_path("dtypes.safetensors")}) {
    SCOPED_TRACE(file);
    const std::string contents = read_file(file);
    const std::span<const std::byte> bytes = std::as_bytes(std::span(contents));
    expect_all_of(every_type(), tensors_from_bytes(bytes));
    EXPECT_TRUE(throws([&] { tensors_from_bytes(bytes.first(bytes.size() - 1)); }, {"<memory>"}));
  }
  EXPECT_TRUE(throws([] { tensors_from_bytes({}); }, {"<memory>", "It is empty"}));
}

TEST_F(TensorFiles, BytesWrittenToMemoryAreASafetensorsFile) {
  save_tensors(every_type(), folder / "file");
  const std::string contents = read_file(folder / "file");
  EXPECT_TRUE(
      std::ranges::equal(tensors_to_bytes(every_type()), std::as_bytes(std::span(contents))));
}

TEST_F(TensorFiles, TakesTheStateDictOfALightningFileAndRunsNothing) {
  const TensorMap state = load_tensors(sample("lightning.ckpt"));
  EXPECT_EQ(state.size(), 2U);
  EXPECT_TRUE(holds(state.at("module.weight"), {0, 1, 2, 4, 5, 6}));
  EXPECT_FALSE(std::filesystem::exists("made_by_the_pickle"));
}

TEST_F(TensorFiles, AKeyChoosesAnotherPartOfAPyTorchFile) {
  const auto load = [](const char* key) { return load_tensors(sample("lightning.ckpt"), {key}); };
  EXPECT_TRUE(holds(load("optimizer_states").at("0.state.0.exp_avg"), {0.5, 0.5}));
  EXPECT_TRUE(holds(load("").at("state_dict.module.bias"), {-1, 1}));
  EXPECT_TRUE(throws([&] { load("ema"); }, {"no key \"ema\"", "epoch, state_dict"}));
  EXPECT_TRUE(throws([] { load_tensors(sample("arrays.npz"), {"ema"}); }, {"only a PyTorch file"}));
}

TEST_F(TensorFiles, NamesWhatItCannotRebuild) {
  const auto load = [](const char* key) { load_tensors(sample("refused.pt"), {key}); };
  EXPECT_TRUE(throws([&] { load("module"); }, {"refused.pt", "whole Linear", "state_dict()"}));
  EXPECT_TRUE(throws([&] { load(""); }, {"\"module\" is a whole Linear", "state_dict()"}));
  EXPECT_TRUE(throws([&] { load("sparse"); }, {"\"w\"", "_rebuild_sparse_tensor", "dense"}));
  EXPECT_TRUE(throws([&] { load("complex"); }, {"\"w\"", "ComplexFloatStorage"}));
}

TEST_F(TensorFiles, ReadsNumPyArraysInAnyOrderOfBytesAndAxes) {
  const TensorMap arrays = load_tensors(sample("arrays.npz"));
  EXPECT_TRUE(same_bits(arrays.at("float64"), counting({2, 3}) / 2));
  EXPECT_TRUE(same_bits(arrays.at("float16"), counting({2, 3})));
  EXPECT_TRUE(same_bits(arrays.at("big_endian"), counting({2, 3}).to(DType::int32)));
  EXPECT_TRUE(same_bits(arrays.at("fortran"), counting({2, 3, 2})));
  EXPECT_TRUE(same_bits(arrays.at("scalar"), tensor(true)));
  EXPECT_EQ(arrays.at("empty").shape(), Shape(0, 3));
  EXPECT_TRUE(same_bits(load_npy(sample("matrix.npy")), counting({2, 3})));
}

TEST_F(TensorFiles, WritesTheBytesThatNumPyWrites) {
  save_npy(counting({2, 3}), folder / "x.npy");
  EXPECT_EQ(read_file(folder / "x.npy"), read_file(sample("matrix.npy")));
}

TEST_F(TensorFiles, EachFormatKeepsEveryType) {
  TensorMap tensors = every_type();
  tensors["strided.\u00e9"] = transpose(counting({2, 3}));
  for (const char* name : {"w.pt", "w.pth", "w.npz", "w.safetensors"}) {
    SCOPED_TRACE(name);
    save_tensors(tensors, folder / name);
    expect_all_of(tensors, load_tensors(folder / name));
    EXPECT_TRUE(throws([&] { save_tensors({{"w", Tensor()}}, folder / name); }, {"undefined"}));
    save_tensors({}, folder / name);
    EXPECT_TRUE(load_tensors(folder / name).empty());
  }
  EXPECT_TRUE(contains(read_file(folder / "w.pt"), {"data.pkl"}));
  EXPECT_TRUE(throws([&] { save_tensors(tensors, folder / "w.npy"); }, {"save_npy"}));
}

TEST_F(TensorFiles, EachFormatKeepsMetadataApartFromTheTensors) {
  const Metadata metadata{{"classes", "caf\u00e9\n\"b\""}, {"width", "3"}};
  for (const char* name : {"w.pt", "w.npz", "w.safetensors"}) {
    save_tensors({{"w", ones({1})}}, folder / name, metadata);
    EXPECT_EQ(load_metadata(folder / name), metadata) << name;
    EXPECT_EQ(load_tensors(folder / name).size(), 1U) << name;
    save_tensors({}, folder / name);
    EXPECT_TRUE(load_metadata(folder / name).empty()) << name;
  }
  EXPECT_TRUE(load_metadata(sample("legacy.pt")).empty());
}

TEST_F(TensorFiles, AnArchiveGoesBeyondTheLimitsOfPlainZip) {
  if (test_device().is_cuda()) GTEST_SKIP() << "Files are read on the CPU.";
  TensorMap many;
  for (int i = 0; i <= 0xFFFF; ++i) many[std::to_string(i)] = tensor(i);
  save_tensors(many, folder / "many.npz");
  EXPECT_TRUE(holds(load_tensors(folder / "many.npz").at("65535"), {65535}));
}

TEST_F(TensorFiles, ASafetensorsHeaderMayBeginWithBlanks) {
  const std::string header =
      " \n"
      R"({"w":{"dtype":"U8","shape":[1],"data_offsets":[0,1]}})";
  const std::string length = static_cast<char>(header.size()) + std::string(7, '\0');
  EXPECT_TRUE(holds(load_tensors(folder.write("w", length + header + '\7')).at("w"), {7}));
}

TEST(Pickle, ReadsLongIntegersAndObjectsWithKeywords) {
  using namespace std::string_literals;
  const detail::Pickle pickle(
      "\x80\4\x8B\2\0\0\0\1\1"
      "cm\nPath\n)}\x92\x86."s,
      "pickle");
  EXPECT_EQ(pickle.root().items[0]->integer, 257);
  EXPECT_TRUE(pickle.root().items[1]->is_object("Path"));
}

TEST_F(TensorFiles, SaysWhatAFileIsInstead) {
  EXPECT_TRUE(refuses("", {"file: this is not a safetensors, PyTorch or .npz file", "empty"}));
  EXPECT_TRUE(refuses("version https://git-lfs.github.com/spec/v1\n", {"git lfs pull"}));
  EXPECT_TRUE(refuses("<!DOCTYPE html>", {"web page"}));
  EXPECT_TRUE(refuses(read_file(sample("matrix.npy")), {"load_npy"}));
  EXPECT_TRUE(throws([] { load_npy(sample("arrays.npz")); }, {"load_tensors"}));
}

TEST_F(TensorFiles, ChecksAnArraysHeaderBeforeTakingMemory) {
  const auto load = [&](const std::string& type, const std::string& shape) {
    return load_with_header("{'descr': " + type + ", 'fortran_order': False, 'shape': " + shape);
  };
  EXPECT_EQ(load("'<f4'", "(2L, 3L)}").shape(), Shape(2, 3));
  EXPECT_TRUE(throws([&] { load("'<f4'", "(1000000, 1000000)}"); }, {"cut short", "24 are there"}));
  EXPECT_TRUE(throws([&] { load("'<f4'", "(2,)}"); }, {"several arrays"}));
  EXPECT_TRUE(throws([&] { load("'<f4'", "(-2, -3)}"); }, {"no valid shape"}));
  EXPECT_TRUE(throws([&] { load("'<f4'", "(4294967296, 4294967296)}"); }, {"no valid shape"}));
  EXPECT_TRUE(throws([&] { load("'|O'", "(3,)}"); }, {"'|O'", "astype"}));
  EXPECT_TRUE(throws([&] { load("[('a', '<f4')]", "(6,)}"); }, {"named fields"}));
}

TEST_F(TensorFiles, RefusesAPickleThatHoldsItself) {
  const std::string legacy = read_file(sample("legacy.pt"));
  const std::string start = legacy.substr(0, legacy.find("uu.") + 3);
  EXPECT_TRUE(refuses(start + "\x80\x02]q\x01h\x01"
                              "a.\x80\x02].",
                      {"limits", "32 levels"}));
}

TEST_F(TensorFiles, AFileThatIsCutShortIsAnError) {
  for (const char* name : {"tensors.pt", "legacy.pt", "arrays.npz"}) {
    const std::string bytes = read_file(sample(name));
    for (std::size_t length = 40; length < bytes.size(); length += 37) {
      EXPECT_TRUE(refuses(bytes.substr(0, length), {"cut short"})) << name << ' ' << length;
    }
  }
}

TEST_F(TensorFiles, AChangedByteOfAnArchiveIsNoticedOrChangesNoValue) {
  if (test_device().is_cuda()) GTEST_SKIP() << "Files are read on the CPU.";
  for (const char* name : {"lightning.ckpt", "arrays.npz"}) {
    const std::string bytes = read_file(sample(name));
    const TensorMap expected = load_tensors(sample(name));
    for (std::size_t at = 0; at < bytes.size(); at += 3) {
      SCOPED_TRACE(testing::Message() << name << " at " << at);
      std::string changed = bytes;
      changed[at] = static_cast<char>(~changed[at]);
      try {
        expect_all_of(expected, load_tensors(folder.write(std::to_string(at) + name, changed)));
      } catch (const Error& error) {
        EXPECT_TRUE(contains(error.what(), {name}));
      }
    }
  }
}

}  // namespace
}  // namespace reprise::test
