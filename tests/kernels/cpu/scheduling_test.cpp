// CPU quotas, read from a made-up /proc and /sys.
#include <limits>

#include "reprise/kernels/detail/system.h"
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

TEST_F(Cgroup, Version2IsReadLikewise) {
  root.write("proc/self/cgroup", "0::/a/b\n");
  root.write("proc/self/mountinfo", "30 25 0:26 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw\n");
  root.write("sys/fs/cgroup/a/b/cpu.max", "max 100000");
  root.write("sys/fs/cgroup/a/cpu.max", "50000 100000");
  EXPECT_EQ(cores(), 1);
}

}  // namespace
}  // namespace reprise::test
