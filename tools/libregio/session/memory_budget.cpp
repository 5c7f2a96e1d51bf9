#include "tools/libregio/session/memory_budget.hpp"

#include <algorithm>
#include <set>

#include "core/arithmetic.hpp"
#include "core/ir/row_lookup.hpp"
#include "core/text.hpp"
#include "schema/onnx/onnx_source.hpp"
#include "schema/tensor_stream.hpp"

namespace regio {
namespace {

/// Touching a page may map the whole aligned block of this size around it, but no more.
constexpr uintptr_t kBlockBytes = 2 << 20;
/// What reading through a file holds of it: a piece may lie in two blocks.
constexpr int64_t kStreamingBytes = 2 * kBlockBytes;
/// What the first runs read of the library's code, beyond what compiling has: one instruction set's kernels, and
/// saving.
constexpr int64_t kRunCodeBytes = 1 << 20;
/// What the deepest kernel touches of a worker's stack.
constexpr int64_t kStackBytes = 64 << 10;

/// The memory that a plan's constants take once it runs, beyond what they hold already.
struct ConstantBytes {
  int64_t in_all = 0;
  /// If the files are released between steps, as they can be until the first variable is written.
  int64_t at_once = 0;
};

/// The blocks of the model's files that reading some tensors may make resident.
class MappedPages {
 public:
  explicit MappedPages(const OnnxSource& source) : source_(&source) {}

  void add(const Tensor& tensor) {
    const std::string_view mapping = source_->mapping_of(bytes_of(tensor));
    if (mapping.empty()) return;
    const auto start = reinterpret_cast<uintptr_t>(mapping.data());
    const auto first = reinterpret_cast<uintptr_t>(tensor.data());
    for (uintptr_t block = first / kBlockBytes * kBlockBytes; block < first + tensor.size_bytes();
         block += kBlockBytes) {
      // A small file counts whole, so that the figure does not depend on where it was mapped.
      const bool is_small = mapping.size() <= kBlockBytes;
      const uintptr_t begin = is_small ? start : std::max(block, start);
      const uintptr_t end = is_small ? start + mapping.size() : std::min(block + kBlockBytes, start + mapping.size());
      if (begins_.insert(begin).second) size_bytes_ += static_cast<int64_t>(end - begin);
    }
  }
  int64_t size_bytes() const { return size_bytes_; }

 private:
  const OnnxSource* source_;
  std::set<uintptr_t> begins_;
  int64_t size_bytes_ = 0;
};

/// The tensors that runs read for a constant, unless they read a copy.
std::span<const Tensor> read_in_place(const Buffer& constant) {
  if (!constant.weight || (constant.weight->derive && constant.encoding() == nullptr)) return {};
  return constant.weight->sources;
}

int64_t packed_bytes(const Buffer& constant) {
  const Encoding* encoding = constant.encoding();
  return encoding != nullptr ? encoding->codes.size_bytes() : constant.size * element_bytes(constant.type);
}

ConstantBytes constant_bytes(const Plan& plan, const OnnxSource& source, bool prepared) {
  ConstantBytes result;
  MappedPages all(source);
  MappedPages together(source);
  for (size_t number = 0; number < plan.steps.size(); ++number) {
    const auto* reduce = std::get_if<ReduceStep>(&plan.steps[number].body);
    const bool will_pack = !prepared && reduce != nullptr && reduce->factors.size() == 2;
    const bool reads_by_rows = prepared && paged_lookup_of(plan, number) != nullptr;
    int64_t row_bytes = 0;
    if (number <= plan.first_update) together = MappedPages(source);
    for_each_operand(plan.steps[number], [&](const Strided& operand, const Shape&, bool) {
      const Buffer& buffer = plan.buffers[operand.buffer];
      if (buffer.storage != Storage::Constant) return;
      if (will_pack && operand.buffer == reduce->factors[1].buffer) {
        result.in_all += packed_bytes(buffer);  // forward and backward each pack a weight their own way
        return;
      }
      for (const Tensor& tensor : read_in_place(buffer)) {
        all.add(tensor);
        together.add(tensor);
        row_bytes += kStreamingBytes;
      }
    });
    result.at_once =
        std::max(result.at_once, reads_by_rows ? std::min(row_bytes, together.size_bytes()) : together.size_bytes());
  }
  result.in_all += all.size_bytes();
  return result;
}

int64_t file_bytes_of(const OnnxSource& source) {
  size_t size_bytes = source.model().bytes().size();
  for (const auto& [location, file] : source.data_files()) size_bytes += file.bytes().size();
  return static_cast<int64_t>(size_bytes);
}

/// The arena and the outputs.
int64_t working_bytes(const Executable& executable) {
  int64_t size_bytes = executable.plan().arena_bytes;
  for (const auto& [type, shape] : executable.output_kinds()) size_bytes += element_count(shape) * element_bytes(type);
  return size_bytes;
}

std::set<const Variable*> variables_of(const Plan& plan) {
  std::set<const Variable*> variables;
  for (const Buffer& buffer : plan.buffers) {
    if (buffer.variable) variables.insert(buffer.variable.get());
  }
  return variables;
}

}  // namespace

std::string mebibytes(int64_t size_bytes) { return text("{} MiB", ceil_div(size_bytes, int64_t{1} << 20)); }

std::string MemoryForecast::shortfall(int64_t budget_bytes, const char* option) const {
  return text("the memory budget of {} cannot be met: the least that would do is {}. Raise {}", mebibytes(budget_bytes),
              mebibytes(least_bytes + kRunToRunBytes), option);
}

void MemoryLedger::start_compiling() {
  before_compiling_ = process_residency();
  earlier_peak_bytes_ = peak_resident_bytes();
}

void MemoryLedger::end_compiling(const OnnxSource& source) {
  const int64_t peak = peak_resident_bytes();
  const int64_t most = peak > earlier_peak_bytes_ ? peak : process_residency().total_bytes;
  // Code that was read stays, and forecasts see it.
  source.release_all();
  const int64_t new_code = process_residency().file_bytes.value_or(0) - before_compiling_.file_bytes.value_or(0);
  compiling_bytes_ = std::max(compiling_bytes_, most - before_compiling_.total_bytes - new_code);
}

MemoryForecast MemoryLedger::forecast(const std::vector<const Executable*>& plans, bool prepared,
                                      const Backend& backend, const OnnxSource& source, const Spill& spill,
                                      const MemoryReserve& reserve) {
  // What the process holds at all times.
  const Residency process = process_residency();
  const int64_t code = process.file_bytes.value_or(0);
  if (!all_code_bytes_) all_code_bytes_ = code + kRunCodeBytes;
  const int64_t unread_code = std::max<int64_t>(*all_code_bytes_ - code, 0);
  int64_t held = process.total_bytes - spill.resident_bytes() + unread_code + backend.threads() * kStackBytes;

  // What it adds between runs. A plan that was dropped, or that another shape needs, is compiled then.
  const int64_t streaming = std::min(file_bytes_of(source), kStreamingBytes);
  const int64_t saving = reserve.between_runs_bytes + streaming;
  MemoryForecast need{.least_bytes = std::max(compiling_bytes_, saving + spill.size_bytes()),
                      .unspilled_bytes = std::max(compiling_bytes_, saving),
                      .code_bytes = code + unread_code};
  need.roomy_bytes = need.unspilled_bytes;

  // What it adds in the run of each plan.
  std::set<const Variable*> counted;
  for (const Executable* executable : plans) {
    int64_t spillable = 0;
    for (const Variable* variable : variables_of(executable->plan())) {
      if (spill.allows(variable)) {
        spillable += variable->size_bytes();
      } else if (!variable->is_allocated() && counted.insert(variable).second) {
        held += variable->size_bytes();
      }
    }
    const int64_t working = working_bytes(*executable) + backend.scratch_bytes() + reserve.beside_runs_bytes;
    const ConstantBytes constants = constant_bytes(executable->plan(), source, prepared);
    need.least_bytes = std::max(need.least_bytes, working + constants.at_once + spillable);
    need.unspilled_bytes = std::max(need.unspilled_bytes, working + constants.at_once);
    need.roomy_bytes = std::max(need.roomy_bytes, working + constants.in_all);
    need.arena_bytes = std::max(need.arena_bytes, executable->plan().arena_bytes);
  }
  need.least_bytes += held;
  need.unspilled_bytes += held + spill.size_bytes();
  need.roomy_bytes += held + spill.size_bytes();
  return need;
}

}  // namespace regio
