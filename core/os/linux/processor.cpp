#include "core/os/processor.hpp"

#include <sched.h>
#include <sys/auxv.h>

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <thread>

#include "core/os/arm_features.hpp"
#include "core/os/linux/linux.hpp"
#include "core/text.hpp"

namespace regio {
namespace {

int64_t first_number_in(const std::string& path) { return std::strtoll(read_system_file(path).c_str(), nullptr, 10); }

/// A core is little if the scheduler rates it below this share of the fastest. Phones rate their little cores at 16% to
/// 38%, and their middle ones from 49%, as on a Pixel 6.
constexpr int64_t kLittlePercent = 45;

/// Without ratings, no core is little.
int64_t count_big_cores(const std::vector<int>& cores, const std::string& root) {
  std::vector<int64_t> capacities;
  int64_t fastest = 0;
  for (const int core : cores) {
    capacities.push_back(first_number_in(text("{}/sys/devices/system/cpu/cpu{}/cpu_capacity", root, core)));
    if (capacities.back() <= 0) return std::ssize(cores);
    fastest = std::max(fastest, capacities.back());
  }
  return std::count_if(capacities.begin(), capacities.end(),
                       [&](int64_t capacity) { return 100 * capacity >= kLittlePercent * fastest; });
}

/// The whole processors that a control group may keep busy. Version 2 has "QUOTA PERIOD" in one file, version 1 two
/// files.
int64_t quota_of_group(const std::string& folder) {
  const std::string both = read_system_file(folder + "/cpu.max");
  char* rest = nullptr;
  const int64_t quota =
      both.empty() ? first_number_in(folder + "/cpu.cfs_quota_us") : std::strtoll(both.c_str(), &rest, 10);
  if (quota <= 0) return INT_MAX;
  const int64_t period =
      both.empty() ? first_number_in(folder + "/cpu.cfs_period_us") : std::strtoll(rest, nullptr, 10);
  return period > 0 ? quota / period : INT_MAX;
}

/// The tightest quota of this process's control group and those above it. Its line in `groups` has `marker` before the
/// path.
int64_t quota_under(const std::string& mount, const std::string& groups, std::string_view marker) {
  const size_t found = groups.find(marker);
  if (found == std::string::npos) return INT_MAX;
  const size_t start = found + marker.size();
  std::string group = groups.substr(start, groups.find('\n', start) - start);
  int64_t quota = quota_of_group(mount);
  for (; group.size() > 1 && group[0] == '/'; group.resize(group.rfind('/'))) {
    quota = std::min(quota, quota_of_group(mount + group));
  }
  return quota;
}

}  // namespace

int available_processors(const std::vector<int>& allowed, const std::string& root) {
  const std::string groups = "\n" + read_system_file(root + "/proc/self/cgroup");
  const std::string mount = root + "/sys/fs/cgroup";
  const int64_t quota = std::min({quota_under(mount, groups, "\n0::"), quota_under(mount + "/cpu", groups, ":cpu:"),
                                  quota_under(mount + "/cpu", groups, ":cpu,cpuacct:")});
  return static_cast<int>(std::max<int64_t>(1, std::min(count_big_cores(allowed, root), quota)));
}

int available_processors() {
  cpu_set_t affinity;
  if (sched_getaffinity(0, sizeof affinity, &affinity) != 0) {
    return std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
  }
  std::vector<int> allowed;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &affinity)) allowed.push_back(core);
  }
  return available_processors(allowed, "");
}

// Core 0 does not go offline. sysconf would describe whichever core the process started on.
CacheSizes cache_sizes(const std::string& root) {
  const auto size_bytes = [&](int index) {
    return first_number_in(text("{}/sys/devices/system/cpu/cpu0/cache/index{}/size", root, index)) << 10;
  };
  return {size_bytes(0), size_bytes(2)};  // index1 holds instructions
}

CacheSizes cache_sizes() { return cache_sizes(""); }

ArmFeatures arm_features() {
#if defined(__aarch64__)
  // HWCAP_ASIMDDP, HWCAP2_I8MM and HWCAP2_BF16, which older headers lack.
  return {(getauxval(AT_HWCAP) >> 20 & 1) != 0, (getauxval(AT_HWCAP2) >> 13 & 1) != 0,
          (getauxval(AT_HWCAP2) >> 14 & 1) != 0};
#else
  return {};
#endif
}

}  // namespace regio
