#ifdef __linux__
#include "core/os/linux/linux.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/folder.hpp"

namespace regio::test {
namespace {

const std::vector<int> kEightCores = {0, 1, 2, 3, 4, 5, 6, 7};

TEST_CASE("The default thread count leaves out little cores, and takes middle ones", "[processor]") {
  const auto [phone, capacities, wanted] = GENERATE(table<std::string, std::vector<int>, int>({
      {"Pixel 4", {261, 261, 261, 261, 871, 871, 871, 1024}, 4},
      {"Pixel 6", {160, 160, 160, 160, 498, 498, 1024, 1024}, 4},
      {"Pixel 9a", {191, 191, 191, 191, 741, 741, 741, 1024}, 4},
      {"Dimensity 700", {382, 382, 382, 382, 382, 382, 1024, 1024}, 2},
      {"Snapdragon 8 Gen 3", {325, 325, 870, 870, 870, 820, 820, 1024}, 6},
      {"Dimensity 9300", {560, 560, 560, 560, 900, 900, 900, 1024}, 8},
  }));
  CAPTURE(phone);
  const Folder root;
  CHECK(available_processors(kEightCores, root.path()) == 8);
  for (const int core : kEightCores) {
    root.write("sys/devices/system/cpu/cpu" + std::to_string(core) + "/cpu_capacity", std::to_string(capacities[core]));
  }
  CHECK(available_processors(kEightCores, root.path()) == wanted);
  CHECK(available_processors({0, 1}, root.path()) == 2);  // an app in the background has no others
}

TEST_CASE("The sizes of the caches are those of the first core, or unknown", "[processor]") {
  const Folder root;
  root.write("sys/devices/system/cpu/cpu1/cache/index2/size", "4096K\n");
  CHECK(cache_sizes(root.path()).second_bytes == 0);
  root.write("sys/devices/system/cpu/cpu0/cache/index0/size", "48K\n");
  root.write("sys/devices/system/cpu/cpu0/cache/index1/size", "32K\n");
  root.write("sys/devices/system/cpu/cpu0/cache/index2/size", "1280K\n");
  CHECK(cache_sizes(root.path()).first_bytes == 48 << 10);
  CHECK(cache_sizes(root.path()).second_bytes == 1280 << 10);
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
