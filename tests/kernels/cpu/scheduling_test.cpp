// CPU quotas and the scheduler's counters, read from a made-up /proc and /sys.
#include <sched.h>
#include <unistd.h>

#include <limits>

#include "reprise/kernels/detail/scheduling.h"
#include "support/files.h"
#include "support/testing.h"

namespace reprise::test {
namespace {

class Cgroup : public testing::Test {
 protected:
  void set_v1_quota(const std::string& group, const char* quota) const {
    root.write("sys/fs/cgroup/cpu,cpuacct" + group + "/cpu.cfs_quota_us", quota);
    root.write("sys/fs/cgroup/cpu,cpuacct" + group + "/cpu.cfs_period_us", "100000");
  }
  void mount_v1(const std::string& top) const {
    root.write("proc/self/mountinfo",
               "30 25 0:26 / /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n31 25 0:27 " +
                   top +
                   " /sys/fs/cgroup/cpu,cpuacct rw shared:9 - cgroup cgroup rw,cpu,cpuacct\n");
  }
  int cores() const { return detail::system::cores_in_cgroup_quota(root.path()); }

  TemporaryFolder root;
};

TEST_F(Cgroup, TheTightestQuotaAboveANestedVersion1GroupCounts) {
  root.write("proc/self/cgroup", "5:cpuset:/\n4:cpu,cpuacct:/slurm/job/step\n");
  mount_v1("/");
  set_v1_quota("", "-1");
  EXPECT_EQ(cores(), std::numeric_limits<int>::max());
  set_v1_quota("/slurm/job", "350000");
  set_v1_quota("/slurm/job/step", "800000");
  EXPECT_EQ(cores(), 3);
}

TEST_F(Cgroup, AContainerSeesItsGroupsUnderOtherPaths) {
  root.write("proc/self/cgroup", "4:cpu,cpuacct:/docker/abc/worker\n");
  mount_v1("/docker/abc");
  set_v1_quota("", "800000");
  set_v1_quota("/worker", "200000");
  EXPECT_EQ(cores(), 2);
}

TEST_F(Cgroup, ThrottlingIsTheMostOfAnyGroupAboveInEitherVersion) {
  root.write("proc/self/cgroup", "4:cpu,cpuacct:/job\n0::/a\n");
  mount_v1("/");
  root.write("sys/fs/cgroup/cpu,cpuacct/cpu.stat", "nr_throttled 9\nthrottled_time 3000000000\n");
  root.write("sys/fs/cgroup/cpu,cpuacct/job/cpu.stat", "throttled_time 1000000000\n");
  EXPECT_DOUBLE_EQ(detail::system::read_scheduling(root.path()).throttled, 3);
  root.write("proc/self/mountinfo", "30 25 0:26 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw\n");
  root.write("sys/fs/cgroup/a/cpu.stat", "usage_usec 7\nthrottled_usec 2500000\n");
  EXPECT_DOUBLE_EQ(detail::system::read_scheduling(root.path()).throttled, 2.5);
}

TEST_F(Cgroup, OnlyTheCoresThatTheProcessMayUseAreCounted) {
  const std::string ticks = " 100 20 30 5000 400 4 6 50 0 0\n";
  root.write("proc/stat", "cpu " + ticks + "cpu" + std::to_string(sched_getcpu()) + ticks +
                              "cpu1023" + ticks + "intr 1 2 3\n");
  root.write("proc/self/task/7/schedstat", "2000000000 500000000 12\n");
  root.write("proc/self/status", "VmRSS:\t  900 kB\nVmSwap:\t  2048 kB\n");
  const auto found = detail::system::read_scheduling(root.path());
  const auto ticks_a_second = static_cast<double>(sysconf(_SC_CLK_TCK));
  EXPECT_DOUBLE_EQ(found.busy, 160 / ticks_a_second);
  EXPECT_DOUBLE_EQ(found.stolen, 50 / ticks_a_second);
  EXPECT_DOUBLE_EQ(found.threads.at("7").running, 2);
  EXPECT_DOUBLE_EQ(found.threads.at("7").waiting, 0.5);
  EXPECT_EQ(found.swapped_bytes, 2 << 20);
}

TEST_F(Cgroup, Version2IsReadLikewise) {
  root.write("proc/self/cgroup", "0::/a/b\n");
  root.write("proc/self/mountinfo", "30 25 0:26 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw\n");
  root.write("sys/fs/cgroup/a/b/cpu.max", "max 100000");
  root.write("sys/fs/cgroup/a/cpu.max", "50000 100000");
  EXPECT_EQ(cores(), 1);
}

}  // namespace
}  // namespace reprise::test
