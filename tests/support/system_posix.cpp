#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>

#include "system.hpp"

namespace regio::test {

int64_t resident_bytes() {
  prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);  // or the system fills pages up to huge ones when it pleases
  int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * sysconf(_SC_PAGESIZE);
}

int open_descriptor(const std::string& path) { return open(path.c_str(), O_RDONLY); }

void close_descriptor(int descriptor) { close(descriptor); }

void* allocate_aligned(size_t size_bytes, size_t alignment) {
  void* block = nullptr;
  return posix_memalign(&block, alignment, size_bytes) == 0 ? block : nullptr;
}

void free_aligned(void* block) { std::free(block); }

}  // namespace regio::test
