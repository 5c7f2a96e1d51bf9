#include "tools/libregio/session/plan_memory.hpp"

#include <algorithm>
#include <set>

#include "core/arithmetic.hpp"
#include "core/convert.hpp"
#include "core/ir/row_lookup.hpp"
#include "core/os/pages.hpp"
#include "core/parts.hpp"
#include "core/text.hpp"
#include "schema/onnx/onnx_source.hpp"
#include "schema/tensor_stream.hpp"

namespace regio {
namespace {

/// The widest panel of any instruction set.
constexpr int64_t kPanelColumns = 64;
constexpr int64_t kHeapBytesPerOperand = 1536;

/// The blocks of the model's files that reading some tensors may make resident.
class MappedPages {
 public:
  /// Unless `by_address`, each mapping is taken to start a block.
  MappedPages(const OnnxSource& source, bool by_address) : source_(&source), by_address_(by_address) {}

  void add(const Tensor& tensor) {
    const std::string_view mapping = source_->mapping_of(bytes_of(tensor));
    if (mapping.empty()) return;
    const auto start = reinterpret_cast<uintptr_t>(mapping.data());
    const int64_t size = std::ssize(mapping);
    // A small file counts whole, so that the figure does not depend on where it was mapped.
    const int64_t lead = by_address_ && size > kBlockBytes ? static_cast<int64_t>(start % kBlockBytes) : 0;
    const int64_t first = bytes_of(tensor).data() - mapping.data();
    for (int64_t block = first - (first + lead) % kBlockBytes; block < first + tensor.size_bytes();
         block += kBlockBytes) {
      const int64_t begin = std::max<int64_t>(block, 0);
      if (begins_.insert(start + begin).second) size_bytes_ += std::min(block + kBlockBytes, size) - begin;
    }
  }
  int64_t size_bytes() const { return size_bytes_; }

 private:
  const OnnxSource* source_;
  bool by_address_;
  std::set<uintptr_t> begins_;
  int64_t size_bytes_ = 0;
};

/// Of the constant as the second factor of this step, once packed; 0 if it is not that, or is read where it lies.
int64_t packed_bytes_in(const Step& step, const Strided& operand, const Buffer& constant) {
  const auto* reduce = std::get_if<ReduceStep>(&step.body);
  if (reduce == nullptr || reduce->factors.size() != 2 || operand.buffer != reduce->factors[1].buffer) return 0;
  const Encoding* encoding = constant.encoding();
  if (encoding != nullptr && is_four_bit(encoding->codes.dtype())) return 0;
  const int64_t size_bytes =
      encoding != nullptr ? encoding->codes.size_bytes() : constant.size * element_bytes(constant.type);
  const int64_t columns = reduce->target_loops > 0 ? std::max<int64_t>(reduce->sizes[reduce->target_loops - 1], 1) : 1;
  return columns < kPanelColumns ? size_bytes : size_bytes / columns * round_up(columns, kPanelColumns);
}

}  // namespace

std::map<const Variable*, int64_t> looked_up_bytes(const Plan& plan) {
  const int64_t page_bytes = mapping_alignment_bytes();
  std::map<const Variable*, int64_t> tables;
  std::set<const Variable*> others;
  for (const Step& step : std::span(plan.steps).first(std::min(plan.first_update, plan.steps.size()))) {
    const auto* raster = std::get_if<RasterStep>(&step.body);
    const Region* lookup = raster != nullptr ? row_lookup_of(*raster, plan) : nullptr;
    if (lookup != nullptr && lookup->source.strides.back() == 1) {
      const Buffer& table = plan.buffers[lookup->source.buffer];
      const int64_t points = element_count(lookup->sizes);
      tables[table.variable.get()] += points * element_bytes(table.type) + points / lookup->sizes.back() * page_bytes;
      continue;
    }
    for_each_operand(step, [&](const Strided& operand, const Shape&, bool) {
      others.insert(plan.buffers[operand.buffer].variable.get());
    });
  }
  std::erase_if(tables, [&](const auto& table) { return others.contains(table.first); });
  return tables;
}

PlanMemory memory_of(const Executable& executable, bool prepared, const WeightStore& weights,
                     const OnnxSource& source) {
  prepared |= !kCountsPart.is_built && !kInspectPart.is_built;
  const Plan& plan = executable.plan();
  PlanMemory memory{.arena_bytes = plan.arena_bytes, .worker_bytes = worker_band_bytes(plan)};
  for (const auto& [type, shape] : executable.output_kinds())
    memory.output_bytes += element_count(shape) * element_bytes(type);
  for (const Buffer& buffer : plan.buffers) {
    if (buffer.variable) memory.variables.insert(buffer.variable.get());
    if (buffer.storage == Storage::Input) memory.input_bytes += buffer.size * element_bytes(buffer.type);
  }

  MappedPages all(source, prepared);
  MappedPages together = all;
  for (size_t number = 0; number < plan.steps.size(); ++number) {
    const Step& step = plan.steps[number];
    int64_t row_bytes = 0;
    if (number <= plan.first_update) together = MappedPages(source, prepared);
    for_each_operand(step, [&](const Strided& operand, const Shape&, bool) {
      memory.heap_bytes += kHeapBytesPerOperand;
      const Buffer& buffer = plan.buffers[operand.buffer];
      if (buffer.storage != Storage::Constant || !buffer.weight) return;
      const int64_t packed_bytes = prepared ? 0 : packed_bytes_in(step, operand, buffer);
      if (packed_bytes > 0 && weights.affords(packed_bytes)) {
        // Forward and backward each pack a weight their own way, and so does each precision.
        const auto precision = static_cast<int>(std::get<ReduceStep>(step.body).precision);
        memory.copy_bytes[text("{} by {} in {}", buffer.weight->key, operand.strides.back(), precision)] = packed_bytes;
      } else if (!buffer.weight->derive || buffer.encoding() != nullptr) {
        for (const Tensor& tensor : buffer.weight->sources) {
          all.add(tensor);
          together.add(tensor);
          row_bytes += 2 * kBlockBytes;
        }
      } else if (!prepared) {
        memory.copy_bytes[buffer.weight->key] = buffer.size * element_bytes(buffer.type);
      }
    });
    const bool reads_by_rows = weights.is_low_memory() && paged_lookup_of(plan, number) != nullptr;
    memory.mapped_at_once_bytes =
        std::max(memory.mapped_at_once_bytes,
                 reads_by_rows ? std::min(row_bytes, together.size_bytes()) : together.size_bytes());
  }
  memory.mapped_bytes = all.size_bytes();
  return memory;
}

}  // namespace regio
