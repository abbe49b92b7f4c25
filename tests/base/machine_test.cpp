#include "base/machine.h"

#include <gtest/gtest.h>

#include "base/sizes.h"
#include "support/temporary_folder.h"

namespace sluice {
namespace {

class Machine : public ::testing::Test {
 protected:
  Machine() { root.write("proc/meminfo", "MemTotal: 16777216 kB\nMemFree: 1024 kB\nMemAvailable:    8388608 kB\n"); }

  void write_bytes(const std::string& file, uint64_t bytes) { root.write(file, std::to_string(bytes) + "\n"); }

  testing::TemporaryFolder root;
};

TEST_F(Machine, WithNoLimitAllAvailableMemoryCounts) {
  root.write("proc/self/cgroup", "0::/user\n");
  root.write("sys/fs/cgroup/user/memory.max", "max\n");
  EXPECT_EQ(available_memory_bytes(root.path()), 8 * gib);
}

TEST_F(Machine, ContainersPageCacheCountsAsFree) {
  root.write("proc/self/cgroup", "0::/\n");
  write_bytes("sys/fs/cgroup/memory.max", 2 * gib);
  write_bytes("sys/fs/cgroup/memory.current", 2 * gib);
  root.write("sys/fs/cgroup/memory.stat", "anon 5\ninactive_file 1073741824\nactive_file 536870912\n");
  EXPECT_EQ(available_memory_bytes(root.path()), 1536 * mib);
}

TEST_F(Machine, TightestLimitAboveTheProcessHolds) {
  root.write("proc/self/cgroup", "5:cpu,cpuacct:/x\n4:memory:/outer/inner\n");
  write_bytes("sys/fs/cgroup/memory/outer/inner/memory.limit_in_bytes", 4 * gib);
  write_bytes("sys/fs/cgroup/memory/outer/memory.limit_in_bytes", 1 * gib);
  write_bytes("sys/fs/cgroup/memory/outer/memory.usage_in_bytes", 300 * mib);
  root.write("sys/fs/cgroup/memory/outer/memory.stat", "inactive_file 1\ntotal_inactive_file 104857600\n");
  EXPECT_EQ(available_memory_bytes(root.path()), 824 * mib);
}

TEST_F(Machine, QuotaLimitsTheCores) {
  root.write("proc/self/cgroup", "0::/\n");
  root.write("sys/fs/cgroup/cpu.max", "150000 100000\n");
  EXPECT_EQ(usable_cores(root.path()), 1);
}

TEST_F(Machine, ThreadsOfOneCoreCountOnce) {
  for (int cpu = 0; cpu < 512; ++cpu) {
    root.write("sys/devices/system/cpu/cpu" + std::to_string(cpu) + "/topology/thread_siblings_list", "0-511\n");
  }
  EXPECT_EQ(usable_cores(root.path()), 1);
}

}  // namespace
}  // namespace sluice
