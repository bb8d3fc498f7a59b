#include <gtest/gtest.h>

#include "cuda/runtime/driver_report.h"
#include "support/assertions.h"

namespace reprise::test {
namespace {

using detail::cuda::DriverReport;
using detail::cuda::interpret;

std::string why_none(const DriverReport& report) {
  EXPECT_EQ(interpret(report).device_count, 0);
  return interpret(report).why_none;
}

TEST(Availability, TellsAMissingDriverFromAnOldOne) {
  EXPECT_TRUE(contains(why_none({cudaErrorInsufficientDriver}), {"no NVIDIA driver", "install"}));
  EXPECT_TRUE(contains(why_none({cudaErrorInsufficientDriver, 11080}), {"CUDA 11.8", "update"}));
}

TEST(Availability, BlamesTheEnvironmentVariableOnlyIfItIsSet) {
  EXPECT_TRUE(contains(why_none({cudaErrorNoDevice}), {"found no GPU", "nvidia-smi"}));
  EXPECT_TRUE(contains(why_none({.status = cudaErrorNoDevice, .visible_devices = "-1"}),
                       {"CUDA_VISIBLE_DEVICES=\"-1\"", "unset"}));
}

TEST(Availability, PassesOnAnyOtherFailure) {
  EXPECT_TRUE(contains(why_none({.status = cudaErrorUnknown, .architectures = {86}}),
                       {"did not start", cudaGetErrorString(cudaErrorUnknown)}));
}

TEST(Availability, StopsAtAGpuThatIsTooOld) {
  EXPECT_TRUE(contains(why_none({.architectures = {61, 86}}), {"sm_61", "sm_75"}));
  EXPECT_EQ(interpret({.architectures = {75, 90, 70, 86}}).device_count, 2);
}

}  // namespace
}  // namespace reprise::test
