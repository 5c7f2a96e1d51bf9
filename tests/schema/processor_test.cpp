#ifdef __linux__
#include "core/os/linux/linux.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/folder.hpp"

namespace regio::test {
namespace {

const std::vector<int> kEightCores = {0, 1, 2, 3, 4, 5, 6, 7};

TEST_CASE("The default thread count leaves out little cores", "[processor]") {
  const Folder root;
  CHECK(available_processors(kEightCores, root.path()) == 8);
  const int capacities[] = {280, 280, 280, 280, 855, 855, 855, 1024};
  for (const int core : kEightCores) {
    root.write("sys/devices/system/cpu/cpu" + std::to_string(core) + "/cpu_capacity", std::to_string(capacities[core]));
  }
  CHECK(available_processors(kEightCores, root.path()) == 4);
  CHECK(available_processors({0, 1, 2}, root.path()) == 3);
}

TEST_CASE("The default thread count keeps within the tightest CPU quota", "[processor]") {
  const Folder root;
  const auto count = [&] { return available_processors(kEightCores, root.path()); };
  SECTION("control groups of version 2") {
    root.write("proc/self/cgroup", "0::/apps/ours\n");
    root.write("sys/fs/cgroup/apps/ours/cpu.max", "max 100000\n");
    CHECK(count() == 8);
    root.write("sys/fs/cgroup/apps/cpu.max", "350000 100000\n");
    CHECK(count() == 3);
    root.write("sys/fs/cgroup/cpu.max", "50000 100000\n");
    CHECK(count() == 1);
  }
  SECTION("version 1, in a container that sees its own group as the root") {
    root.write("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/ours\n");
    root.write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "50000\n");
    root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
    CHECK(count() == 8);
    root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "100000\n");
    CHECK(count() == 2);
  }
}

}  // namespace
}  // namespace regio::test
#endif
