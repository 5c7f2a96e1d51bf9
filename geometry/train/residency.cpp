#include "geometry/train/residency.hpp"

#include <fcntl.h>
#include <sys/resource.h>

#include <algorithm>
#include <cstdlib>
#include <set>

#include "schema/descriptor.hpp"
#include "schema/onnx_source.hpp"
#include "schema/tensor_stream.hpp"

namespace regio {
namespace {

/// Touching a page may map the whole block of 2 MiB around it, at either end of a tensor.
constexpr int64_t kOverhangBytes = 4 << 20;

}  // namespace

Residency process_residency() {
  const Descriptor file(open("/proc/self/statm", O_RDONLY | O_CLOEXEC));
  char line[128] = {};
  if (file.number() >= 0 && read(file.number(), line, sizeof line - 1) > 0) {
    char* rest = line;
    int64_t fields[3];  // mapped, resident, and resident from files
    for (int64_t& field : fields) field = std::strtoll(rest, &rest, 10) * sysconf(_SC_PAGESIZE);
    return {fields[1], fields[2]};
  }
  rusage usage{};  // without /proc, the peak so far is a safe stand-in
  getrusage(RUSAGE_SELF, &usage);
#ifdef __APPLE__
  return {usage.ru_maxrss};
#else
  return {usage.ru_maxrss * 1024};
#endif
}

ConstantBytes constant_bytes(const Plan& plan, const OnnxSource& source, bool prepacked) {
  ConstantBytes result;
  std::set<BufferId> all;
  std::set<BufferId> together;
  int64_t together_bytes = 0;
  for (size_t number = 0; number < plan.steps.size(); ++number) {
    const auto* reduce = std::get_if<ReduceStep>(&plan.steps[number].body);
    const BufferId packed =
        prepacked && reduce != nullptr && reduce->factors.size() == 2 ? reduce->factors[1].buffer : -1;
    if (number <= plan.first_update) {
      together.clear();
      together_bytes = 0;
    }
    for_each_operand(plan.steps[number], [&](const Strided& operand, const Shape&, bool) {
      const Buffer& buffer = plan.buffers[operand.buffer];
      if (buffer.storage != Storage::Constant) return;
      const int64_t size_bytes = buffer.size * element_bytes(buffer.type);
      if (operand.buffer == packed && buffer.from_model) {
        result.in_all += size_bytes;  // forward and backward each pack a weight their own way
      } else if (source.maps(bytes_of(buffer.constant))) {
        if (all.insert(operand.buffer).second) result.in_all += size_bytes;
        if (together.insert(operand.buffer).second) together_bytes += size_bytes;
      }
    });
    result.at_once = std::max(result.at_once, together_bytes);
  }
  result.at_once = std::min(result.in_all, result.at_once + kOverhangBytes);
  return result;
}

}  // namespace regio
