// Tensor files among other programs: PyTorch's, and a process that dies while it saves.
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "support/files.h"
#include "support/testing.h"

namespace reprise::test {
namespace {

TEST(Safetensors, WrittenByPyTorchAreRead) {
  const TensorMap file = load_tensors(fixture_path("dtypes.safetensors"));
  for (const char* name : {"float16", "bfloat16", "float32", "float64"}) {
    EXPECT_TRUE(same_bits(file.at(name), floats({0, -1.5, 0x1p-20, 1024, kInf, kNan}, {2, 3})))
        << name;
  }
  EXPECT_TRUE(same_bits(file.at("bool"), tensor({true, false, true})));
  EXPECT_TRUE(same_bits(file.at("uint8"), tensor<std::uint8_t>({0, 255})));
  EXPECT_TRUE(same_bits(file.at("int32"), tensor({INT32_MIN, 7})));
  EXPECT_TRUE(same_bits(file.at("int64"), int64s({(1LL << 53) + 1}, {})));
  EXPECT_EQ(file.at("empty").shape(), Shape(0, 3));
}

TEST(Safetensors, SurviveASaveThatIsKilledMidway) {
  const TemporaryFolder folder;
  const std::filesystem::path path = folder / "model.safetensors";
  save_tensors({{"w", tensor({1.f})}}, path);

  const TensorMap larger{{"w", zeros({4096})}};
  const pid_t child = fork();
  ASSERT_GE(child, 0);
  if (child == 0) {
    // The system kills a process that writes past its limit.
    const rlimit no_core_file{0, 0};
    const rlimit file_size{1000, 1000};
    setrlimit(RLIMIT_CORE, &no_core_file);
    setrlimit(RLIMIT_FSIZE, &file_size);
    std::signal(SIGXFSZ, SIG_DFL);
    save_tensors(larger, path);
    _exit(0);
  }
  int status = 0;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_TRUE(WIFSIGNALED(status) && WTERMSIG(status) == SIGXFSZ) << status;
  EXPECT_TRUE(holds(load_tensors(path).at("w"), {1}));
}

}  // namespace
}  // namespace reprise::test
