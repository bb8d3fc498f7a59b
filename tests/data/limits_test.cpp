// Files that claim far more than they hold. Each is read in a child process whose memory and
// processor time are capped, so a reader that believed the claim would fail the test.
#include <fmt/format.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>
#include <zlib.h>

#include <cstdio>

#include "data/datasets/pickle_writer.h"
#include "data/images/image_writer.h"
#include "reprise/data/data.h"
#include "runoff/support/config_file.h"
#include "support/files.h"
#include "support/process_memory.h"
#include "support/testing.h"
#include "trajectory/support/recording.h"

namespace reprise::test {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;
using Parts = std::initializer_list<std::string_view>;

constexpr rlim_t kMoreBytes = rlim_t{256} << 20;
constexpr rlim_t kSeconds = kIsSanitized ? 60 : 10;

bool cap(int resource, rlim_t most) {
  const rlimit limit{most, most};
  return setrlimit(resource, &limit) == 0;
}

/// Whether `check` is true in a child process under the caps.
testing::AssertionResult under_caps(const std::function<testing::AssertionResult()>& check) {
  set_num_threads(1);  // The child has no others.
  const pid_t child = fork();
  if (child == 0) {
    const bool is_capped =
        cap(RLIMIT_CPU, kSeconds) && cap(RLIMIT_CORE, 0) &&
        (kIsSanitized || cap(RLIMIT_AS, process_memory().mapped_bytes + kMoreBytes));
    try {
      const testing::AssertionResult result = check();
      if (!result) fmt::print(stderr, "{}\n", result.message());
      _exit(is_capped && result ? 0 : 1);
    } catch (...) {
      _exit(2);
    }
  }
  int status = 0;
  if (child > 0 && waitpid(child, &status, 0) == child && status == 0) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "the child ended with the wait status " << status;
}

testing::AssertionResult refuses(const std::function<void()>& read, Parts parts) {
  return under_caps([&] { return throws(read, parts); });
}

std::string times(std::size_t count, std::string_view text) {
  std::string all;
  while (count-- > 0) all += text;
  return all;
}

std::string little_endian(std::uint64_t value, int bytes) {
  return pickle::bytes_of<std::uint64_t>({value}).substr(0, bytes);
}

/// An archive of one entry, which says that it is deflated and unpacks to `size` bytes.
std::string zip(const std::string& name, const std::string& deflated, std::uint64_t size) {
  const std::string zip64 = little_endian(1, 2) + little_endian(8, 2) + little_endian(size, 8);
  const std::string common = times(4, "\0"s) + little_endian(8, 2) + times(8, "\0"s) +
                             little_endian(deflated.size(), 4) + "\xFF\xFF\xFF\xFF" +
                             little_endian(name.size(), 2) + little_endian(zip64.size(), 2);
  const std::string entry = "PK\3\4" + common + name + zip64 + deflated;
  const std::string directory = "PK\1\2\0\0"s + common + times(14, "\0"s) + name + zip64;
  return entry + directory + "PK\5\6\0\0\0\0\1\0\1\0"s + little_endian(directory.size(), 4) +
         little_endian(entry.size(), 4) + "\0\0"s;
}

/// As PyTorch wrote it before 1.6, with the storage "0" of one float.
std::string torch_file(const std::string& value) {
  const std::string sample = read_file(fixture_path("tensor_files/legacy.pt"));
  return sample.substr(0, sample.find("uu.") + 3) + pickle::file(value) +
         pickle::file(
             pickle::tuple(value.find("storage") == std::string::npos ? "" : pickle::text("0"))) +
         little_endian(1, 8) + little_endian(0, 4);
}

/// A vector that repeats the one float.
std::string expanded_tensor(int length) {
  using namespace pickle;
  const std::string storage =
      tuple(text("storage") + "ctorch\nFloatStorage\n" + text("0") + text("cpu") + integer(1));
  return call("torch._utils", "_rebuild_tensor_v2",
              storage + "Q" + integer(0) + tuple(integer(length)) + tuple(integer(0)));
}

/// Thirty levels of pairs, each of which holds the level below twice.
std::string billion_times(const std::string& value) { return value + times(30, "q\1h\1\x86"); }

class Limits : public testing::Test {
 protected:
  template <class Read>
  testing::AssertionResult refuses_file(Read read, const std::string& name, std::string_view bytes,
                                        Parts parts) const {
    const fs::path file = folder_.write(name, bytes);
    return refuses([&] { read(file); }, parts);
  }

  testing::AssertionResult refuses_weights(std::string_view bytes, Parts parts) const {
    return refuses_file([](const fs::path& file) { load_tensors(file); }, "weights", bytes, parts);
  }

  TemporaryFolder folder_;
};

TEST_F(Limits, TheCapOnMemoryHolds) {
  if (kIsSanitized) GTEST_SKIP() << "There is none under a sanitizer.";
  EXPECT_TRUE(under_caps([] {
    try {
      return testing::AssertionFailure() << std::string(2 * kMoreBytes, 'x').size() << " bytes fit";
    } catch (const std::bad_alloc&) {
      return testing::AssertionSuccess();
    }
  }));
}

TEST_F(Limits, OfATable) {
  const auto read = [](const fs::path& file) {
    for (data::CsvReader csv(file, {.separator = ','}); csv.next();) {
    }
  };
  EXPECT_TRUE(refuses_file(read, "a.csv", std::string(15 << 20, ',') + "1",
                           {"a.csv:1:", "limit of 1048576 fields"}));
  EXPECT_TRUE(refuses_file(read, "a.csv", "x,y\n1,2\n\"" + std::string(17 << 20, '\n'),
                           {"a.csv:3:", "limit of 16 MiB"}));
}

TEST_F(Limits, OfDailySeries) {
  const auto read = [](const fs::path& file) { data::read_site_csvs(file); };
  const auto two_days = [](int columns, const char* last) {
    std::string header = "date";
    for (int i = 0; i < columns; ++i) header += fmt::format(",c{}", i);
    return fmt::format("{0}\n2001-01-01{1}\n{2}{1}\n", header, times(columns, ",1"), last);
  };
  EXPECT_TRUE(refuses_file(read, "a.csv", two_days(1, "9001-01-02"),
                           {"a.csv:2:", "9001-01-02", "a.csv:3", "65536 days", "mistyped"}));
  EXPECT_TRUE(refuses_file(read, "a.csv", two_days(4000, "2101-01-01"), {"16777216 values"}));
  EXPECT_TRUE(refuses_file(read, "a.csv", two_days(200'000, "2001-01-02"), {"4096 columns"}));
}

TEST_F(Limits, OfGraphs) {
  folder_.write("T_graph_labels.txt", "1\n");
  folder_.write("T_graph_indicator.txt", "1\n1\n");
  EXPECT_TRUE(refuses_file(data::read_tu_dataset, "T_A.txt", "1, 4000000000\n", {"no node"}));
  folder_.write("T_node_labels.txt", "0\n4000000000\n");
  EXPECT_TRUE(refuses_file(data::read_tu_dataset, "T_A.txt", "1, 2\n", {"one-hot", "65536"}));

  const auto read = [](const fs::path& file) { data::read_node_dataset(file); };
  for (const char* part : {"x", "y", "tx", "ty", "allx", "ally"}) {
    folder_.write("ind.toy."s + part, pickle::file(pickle::array<int>({1, 1}, {1})));
  }
  EXPECT_TRUE(refuses_file(read, "ind.toy.test.index", "4000000000\n", {"from 1 to 1048577"}));
  EXPECT_TRUE(refuses_file(read, "ind.toy.allx", pickle::file(pickle::csr(0, 1 << 30, {0}, {}, {})),
                           {"1 to 16777216 columns"}));
}

TEST_F(Limits, OfImages) {
  const auto read = [](const fs::path& file) { data::read_images(file); };
  const std::string name = "train-images-idx3-ubyte";
  const std::string header = "\0\0\x08\x03"s + times(3, big_endian(3000));
  folder_.write("train-labels-idx1-ubyte", "");
  EXPECT_TRUE(refuses_file(read, name, header, {"cut short", "[3000, 3000, 3000]"}));
  gzFile packed = gzopen((folder_ / name).c_str(), "wb0");  // Level 0 leaves it as long as it is.
  const std::string long_enough = header + std::string(std::size_t{27} << 20, '\0');
  gzfwrite(long_enough.data(), 1, long_enough.size(), packed);
  gzclose(packed);
  EXPECT_TRUE(refuses([&] { read(folder_ / name); }, {"limit is 17179869184 bytes"}));
  EXPECT_TRUE(refuses_file(read, "leaf.json", std::string(1 << 20, '['), {"more than 64 deep"}));

  const auto decode = [](const fs::path& file) { data::ImageSet({file}, tensor({0})).pixels(0); };
  EXPECT_TRUE(refuses_file(decode, "a.png", png_of({16384, 16384, 3, "x"}),
                           {"claims 16384 x 16384 pixels"}));
  const std::string png = png_of({1, 1, 1, "x"});
  EXPECT_TRUE(refuses_file(decode, "a.png",
                           png.substr(0, png.find("IDAT") - 4) + big_endian(1 << 30) + "tEXt",
                           {"cut short"}));
}

TEST_F(Limits, OfSafetensorsAndArrays) {
  const auto with_header = [](const std::string& json) {
    return little_endian(json.size(), 8) + json;
  };
  EXPECT_TRUE(refuses_weights(little_endian(1ULL << 40, 8) + "{}", {"cut short"}));
  EXPECT_TRUE(refuses_weights(
      with_header(R"({"w":{"dtype":"U8","shape":[4000000000],"data_offsets":[0,4000000000]}})"),
      {"cut short", "4000000000 bytes"}));
  EXPECT_TRUE(refuses_weights(with_header(R"({"w":)" + std::string(15 << 20, '[')), {"16 levels"}));
  EXPECT_TRUE(refuses_weights(with_header(R"({"w":[)" + times(5 << 10, times(1 << 10, "0,"))),
                              {"limit of 4194304 values"}));

  const std::string header = "{'descr':'<f4','fortran_order':False,'shape':(4000000000,)}";
  EXPECT_TRUE(refuses_file(load_npy, "a.npy",
                           "\x93NUMPY\1\0"s + little_endian(header.size(), 2) + header,
                           {"cut short", "16000000000 bytes"}));
}

TEST_F(Limits, ATensorLoadsInLittleMoreThanItsOwnMemory) {
  constexpr std::int64_t kRows = 40 << 10;  // 160 MiB, of the 256 that the child may take.
  const fs::path pt = folder_ / "x.pt", npz = folder_ / "x.npz";
  for (const fs::path& file : {pt, npz}) save_tensors({{"x", empty({kRows, 1024})}}, file);
  const std::string header =
      fmt::format("{{'descr':'<f8','fortran_order':True,'shape':({},1024)}}", kRows);
  const std::string start = "\x93NUMPY\1\0"s + little_endian(header.size(), 2) + header;
  const fs::path npy = folder_.write("x.npy", start);
  fs::resize_file(npy, start.size() + kRows * 1024 * sizeof(double));
  empty_cache(Device::cpu());
  for (const fs::path& file : {pt, npz, npy}) {
    EXPECT_TRUE(under_caps([&] {
      const Tensor x = file == npy ? load_npy(file) : load_tensors(file).at("x");
      return testing::AssertionResult(x.size(0) == kRows);
    })) << file;
  }
}

TEST_F(Limits, OfArchives) {
  const std::string megabyte(1 << 20, '\xFF');
  EXPECT_TRUE(refuses_weights(zip("a.npy", "abc", 1 << 30), {"claims 1073741824 bytes"}));
  EXPECT_TRUE(refuses_weights(zip("a.npy", megabyte, 1 << 30), {"cannot be decompressed"}));
  EXPECT_TRUE(refuses_weights(zip("a.npy", times(17, megabyte), (1ULL << 34) + 1),
                              {"limit is 17179869184"}));
  EXPECT_TRUE(refuses_weights(zip("a/data.pkl", megabyte, 1 << 30), {"limit is 67108864"}));
}

TEST_F(Limits, OfPickles) {
  EXPECT_TRUE(refuses_weights(torch_file("\x8E" + little_endian(1ULL << 40, 8)), {"cut short"}));
  EXPECT_TRUE(refuses_weights(torch_file(std::string(20 << 20, '(')), {"8388608 values"}));
  EXPECT_TRUE(refuses_weights(torch_file("N" + std::string(100'000, '\x85')), {"32 levels"}));
  EXPECT_TRUE(refuses_weights(torch_file(billion_times("N")), {"holds no tensor"}));
  EXPECT_TRUE(
      refuses_weights(torch_file(billion_times(expanded_tensor(1))), {"more tensors than"}));
  EXPECT_TRUE(refuses_weights(torch_file(expanded_tensor(1 << 30)), {"expands", "67108864"}));
  EXPECT_EQ(load_tensors(folder_.write("a.pt", torch_file(expanded_tensor(512)))).at("").numel(),
            512);
}

TEST_F(Limits, OfProfiles) {
  const auto read = [](const fs::path& file) { load_profile(file); };
  EXPECT_TRUE(refuses_file(read, "a.json", R"({"traceEvents":)" + std::string(1 << 20, '['),
                           {"a.json", "16 levels"}));
  // Either would take minutes if each item made the parser go through the earlier ones.
  std::string keys;
  for (int i = 0; i < 100'000; ++i) keys += fmt::format("\"{}\":0,", i);
  EXPECT_TRUE(refuses_file(read, "a.json",
                           "{" + keys + R"("ops":[)" + times(100'000, "{},") + "0]}",
                           {"no \"format_version\""}));
}

TEST_F(Limits, OfYaml) {
  const auto refuses_yaml = [&](const std::string& text, std::string_view cause) {
    return refuses_file(examples::runoff::read_settings, "run.yml", text, {"run.yml", cause});
  };
  EXPECT_TRUE(refuses_yaml(fmt::format("a: &a [{}]\nb: &b [{}]\nc: [{}]", times(1000, "x,"),
                                       times(1000, "*a,"), times(1000, "*b,")),
                           "limit of 32 MiB"));
  EXPECT_TRUE(refuses_yaml(
      fmt::format("a: &a {}\nb: [{}]", std::string(100'000, 'x'), times(10'000, "*a,")),
      "aliases"));
  EXPECT_TRUE(refuses_yaml("a: " + std::string(10'000, '['), "limit of 64 levels"));
  EXPECT_TRUE(refuses_yaml(times(100'000, "# More.\n"), "limit of 256 KiB"));
  EXPECT_TRUE(refuses_yaml(",rain,flow\n0,1,2\n", "not YAML"));  // yaml-cpp alone never ends.
}

TEST_F(Limits, OfAScene) {
  std::string text = "TIMESTAMP,TRACK_ID,OBJECT_TYPE,X,Y\n";
  for (int i = 0; i < 100'000; ++i) text += fmt::format("0,{},OTHERS,0,0\n", i);
  EXPECT_TRUE(refuses_file([](const fs::path& file) { examples::trajectory::read_recording(file); },
                           "a.csv", text, {"2000 tracks"}));
}

}  // namespace
}  // namespace reprise::test
