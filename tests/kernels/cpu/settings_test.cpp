// Choosing a device, and saying what is in use.
#include "support/testing.h"

namespace reprise::test {
namespace {

TEST(Device, IsParsedFromItsName) {
  EXPECT_EQ(Device::parse("cpu"), Device::cpu());
  EXPECT_EQ(Device::parse("auto"), Device::best());
  EXPECT_EQ(Device::best().is_cuda(), cuda_device_count() > 0);
  for (const char* name : {"gpu", "", "cuda:", "cuda:1x"}) {
    EXPECT_TRUE(throws([&] { Device::parse(name); }, {"unknown device", name, "cuda:N"}));
  }
}

TEST(Device, ThatIsNotThereIsAnErrorWithItsCause) {
  const int absent = cuda_device_count();
  const std::string cause = absent == 0 ? machine(Device::cpu()).why_no_gpu : "numbered 0 to";
  ASSERT_FALSE(cause.empty());
  EXPECT_TRUE(throws([&] { Device::cuda(absent); }, {"cannot use cuda:", cause}));
}

TEST(Banner, SuggestsABuildWithCudaOnlyWhereThereIsAGpu) {
#ifdef REPRISE_WITH_CUDA
  const bool would_help = false;
#else
  const bool would_help = machine(Device::cpu()).has_gpu;
#endif
  EXPECT_EQ(static_cast<bool>(contains(banner(Device::cpu()), {"REPRISE_CUDA=ON"})), would_help);
}

TEST(Banner, SaysWhatIsReallyInUse) {
  const InstructionSet set = supported_instruction_sets().back();
  set_instruction_set(set);
  set_num_threads(3);
  set_precision(Precision::tf32);
  const std::string line = banner(Device::cpu());
  EXPECT_TRUE(contains(line, {"cpu: ", to_string(set), "3 threads",
                              "fp32 (this device has no tf32)", " build", "no GPU used: "}));
  EXPECT_EQ(line.find('\n'), std::string::npos);
}

TEST(Settings, RefuseWhatTheMachineCannotDo) {
  EXPECT_TRUE(throws([] { set_num_threads(0); }, {"set_num_threads: 0", "from 1"}));
  const bool is_arm = supported_instruction_sets().front() == InstructionSet::neon;
  const InstructionSet foreign = is_arm ? InstructionSet::avx2 : InstructionSet::neon;
  EXPECT_TRUE(throws([&] { set_instruction_set(foreign); }, {to_string(foreign), "it offers"}));
}

}  // namespace
}  // namespace reprise::test
