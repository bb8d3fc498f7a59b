#include <gtest/gtest.h>

#include <cstdlib>
#include <iostream>
#include <string_view>

#include "reprise/core/machine.h"
#include "reprise/core/random.h"
#include "reprise/kernels/settings.h"
#include "support/device.h"

namespace reprise::test {
namespace {

constexpr int kSkipped = 77;  // CTest's SKIP_RETURN_CODE.

/// Gives every test the same seed and the settings with which the process began, so that none
/// depends on those before it and none need tidy up.
class FreshStart : public testing::EmptyTestEventListener {
  void OnTestStart(const testing::TestInfo& /*test*/) override {
    manual_seed(0);
    set_num_threads(threads_);
    set_instruction_set(instruction_set_);
    set_precision(precision_);
    set_deterministic(deterministic_);
  }

  int threads_ = num_threads();
  InstructionSet instruction_set_ = instruction_set();
  Precision precision_ = precision();
  bool deterministic_ = deterministic();
};

bool lacks_the_gpu_asked_for() {
  const char* name = std::getenv("REPRISE_TEST_DEVICE");
  return name != nullptr && std::string_view(name).starts_with("cuda") && !is_emulated() &&
         cuda_device_count() == 0;
}

int run(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  // A GPU kernel that fails must fail its test, and not be quietly replaced.
  setenv("REPRISE_CUDA_STRICT", "1", /*overwrite=*/0);
  if (lacks_the_gpu_asked_for()) {
    std::cout << "Skipped: " << machine(Device::cpu()).why_no_gpu << '\n';
    return kSkipped;
  }
  if (!GTEST_FLAG_GET(list_tests)) std::cout << banner(test_device()) << '\n';
  if (std::getenv("REPRISE_TEST_DETERMINISTIC") != nullptr) set_deterministic(true);
  testing::UnitTest::GetInstance()->listeners().Append(new FreshStart);
  return RUN_ALL_TESTS();
}

}  // namespace
}  // namespace reprise::test

int main(int argc, char** argv) { return reprise::test::run(argc, argv); }
