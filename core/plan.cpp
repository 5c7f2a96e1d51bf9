#include "core/plan.hpp"

#include <algorithm>

#include "core/arithmetic.hpp"
#include "core/text.hpp"

namespace regio {
namespace {

using OperandVisitor = std::function<void(const Strided&, const Shape&, bool)>;

void visit_tile_operands(const TileProgram& program, const OperandVisitor& visit) {
  for (const Instruction& line : program.code) {
    if (line.operand >= 0) visit(program.operands[line.operand], program.sizes, line.kind == Instruction::Kind::Store);
  }
}

int64_t tile_flops(const TileProgram& program) {
  return element_count(program.sizes) * std::ranges::count_if(program.code, [](const Instruction& line) {
           return line.kind == Instruction::Kind::ReduceRow || (line.kind == Instruction::Kind::Apply && !line.per_row);
         });
}

std::string box_text(std::span<const int64_t> sizes) {
  std::string result;
  for (const int64_t size : sizes) result += text("{}{}", result.empty() ? "" : "x", size);
  return result.empty() ? "1" : result;
}

std::string functions_text(const TileProgram& program) {
  std::string result;
  for (const Instruction& line : program.code) {
    if (line.kind == Instruction::Kind::Apply) result += text(" {}", name_of(line.op));
    if (line.kind == Instruction::Kind::ReduceRow) result += text(" row_{}", name_of(line.combine));
  }
  return result.empty() ? " copy" : result;
}

}  // namespace

void for_each_operand(const Step& step, const OperandVisitor& visit) {
  if (const auto* raster = std::get_if<RasterStep>(&step.body)) {
    for (const Region& region : raster->regions) {
      visit(region.source, region.sizes, false);
      for (const Indirection& indirection : region.indirections) visit(indirection.table, region.sizes, false);
      if (region.tested) visit(*region.tested, region.sizes, false);
      visit(region.target, region.sizes, true);
    }
  } else if (const auto* program = std::get_if<TileProgram>(&step.body)) {
    visit_tile_operands(*program, visit);
  } else if (const auto* reduce = std::get_if<ReduceStep>(&step.body)) {
    for (const Strided& factor : reduce->factors) visit(factor, reduce->sizes, false);
    visit(reduce->target, reduce->sizes, true);
    if (reduce->winner) visit(*reduce->winner, reduce->sizes, true);
    if (reduce->epilogue) visit_tile_operands(*reduce->epilogue, visit);
  } else if (const auto* bands = std::get_if<BandStep>(&step.body)) {
    for (const Step& each : bands->steps) for_each_operand(each, visit);
  } else {
    const auto& host = std::get<HostStep>(step.body);
    for (const auto& [buffer, shape] : host.inputs) visit({buffer, 0, {1}}, {element_count(shape)}, false);
    for (const auto& [buffer, shape] : host.outputs) visit({buffer, 0, {1}}, {element_count(shape)}, true);
  }
}

int bands_at_once(const BandStep& step, int threads) {
  return step.count >= 4 * threads || step.count % threads == 0 ? threads : 1;
}

int64_t band_bytes(const Buffer& buffer, int64_t count) {
  return round_up(buffer.size / count * element_bytes(buffer.type), 64);
}

bool shares_tiles(Op op, DType operand, DType result) {
  // Loading converts any type to float32. Bools are 0 and 1 there, which arithmetic would not keep.
  if (op == Op::Cast && result == DType::Float32) return true;
  const bool logical = op == Op::Cast || op == Op::Not || op == Op::Select || (op >= Op::And && op <= Op::Xor);
  return operand == DType::Float32 ? result == DType::Float32 || result == DType::Bool
                                   : logical && operand == DType::Bool && result == DType::Bool;
}

int64_t flops_of(const ReduceStep& step) {
  int64_t flops = step.epilogue ? tile_flops(*step.epilogue) : 0;
  for (const Box& cell : step.cells) {
    auto points = static_cast<int64_t>(step.factors.size());
    for (size_t loop = 0; loop < cell.end.size(); ++loop) points *= cell.end[loop] - cell.begin[loop];
    flops += points;
  }
  return flops;
}

int64_t flops_of(const Step& step) {
  if (const auto* program = std::get_if<TileProgram>(&step.body)) return tile_flops(*program);
  if (const auto* reduce = std::get_if<ReduceStep>(&step.body)) return flops_of(*reduce);
  int64_t flops = 0;
  if (const auto* raster = std::get_if<RasterStep>(&step.body)) {
    for (const Region& region : raster->regions) {
      if (region.combine != Combine::Assign) flops += element_count(region.sizes);
    }
  } else if (const auto* bands = std::get_if<BandStep>(&step.body)) {
    for (const Step& each : bands->steps) flops += flops_of(each);
  }
  return flops;
}

int64_t traffic_bytes(const Plan& plan, const Step& step) {
  std::map<BufferId, int64_t> touched;
  for_each_operand(step, [&](const Strided& operand, const Shape& sizes, bool) {
    int64_t points = 1;
    for (size_t loop = 0; loop < sizes.size(); ++loop) points *= operand.strides[loop] != 0 ? sizes[loop] : 1;
    touched[operand.buffer] += points;
  });
  int64_t total_bytes = 0;
  for (const auto& [id, points] : touched) {
    total_bytes += std::min(points, plan.buffers[id].size) * element_bytes(plan.buffers[id].type);
  }
  return total_bytes;
}

std::string describe(const Step& step) {
  if (const auto* raster = std::get_if<RasterStep>(&step.body)) {
    return text("raster of {} from {}", raster->regions.size(), box_text(raster->regions.front().sizes));
  }
  if (const auto* program = std::get_if<TileProgram>(&step.body)) {
    return "map " + box_text(program->sizes) + functions_text(*program);
  }
  if (const auto* reduce = std::get_if<ReduceStep>(&step.body)) {
    const std::span<const int64_t> sizes = reduce->sizes;
    return text("{} {} over {}{}", reduce->factors.size() == 2 ? "contract" : name_of(reduce->combine),
                box_text(sizes.first(reduce->target_loops)), box_text(sizes.subspan(reduce->target_loops)),
                reduce->epilogue ? " +" + functions_text(*reduce->epilogue) : "");
  }
  if (const auto* bands = std::get_if<BandStep>(&step.body)) {
    std::string result = text("{} bands of", bands->count);
    for (const Step& each : bands->steps) result += text(" ({})", describe(each));
    return result;
  }
  return "host " + std::get<HostStep>(step.body).name;
}

}  // namespace regio
