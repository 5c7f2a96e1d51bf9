#include "core/ir/plan.hpp"

#include <algorithm>

#include "core/arithmetic.hpp"
#include "core/text.hpp"

namespace regio {
namespace {

using OperandVisitor = std::function<void(const Strided&, const Shape&, bool)>;

void visit_operands(const TileProgram& program, const OperandVisitor& visit) {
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

void visit_operands(const RasterStep& raster, const OperandVisitor& visit) {
  for (const Region& region : raster.regions) {
    visit(region.source, region.sizes, false);
    for (const Indirection& indirection : region.indirections) visit(indirection.table, region.sizes, false);
    if (region.tested) visit(*region.tested, region.sizes, false);
    visit(region.target, region.sizes, true);
  }
}

void visit_operands(const ReduceStep& reduce, const OperandVisitor& visit) {
  for (const Strided& factor : reduce.factors) visit(factor, reduce.sizes, false);
  for (const Strided& zero_point : reduce.zero_points) visit(zero_point, reduce.sizes, false);
  visit(reduce.target, reduce.sizes, true);
  if (reduce.winner) visit(*reduce.winner, reduce.sizes, true);
  if (reduce.epilogue) visit_operands(*reduce.epilogue, visit);
}

void visit_operands(const HostStep& host, const OperandVisitor& visit) {
  for (const auto& [buffer, shape] : host.inputs) visit({buffer, 0, {1}}, {element_count(shape)}, false);
  for (const auto& [buffer, shape] : host.outputs) visit({buffer, 0, {1}}, {element_count(shape)}, true);
}

void visit_operands(const BandStep& bands, const OperandVisitor& visit) {
  for (const Step& each : bands.steps) for_each_operand(each, visit);
}

void visit_operands(const ScanStep& scan, const OperandVisitor& visit) {
  const auto visit_all = [&](BufferId buffer, int64_t size, bool writes) { visit({buffer, 0, {1}}, {size}, writes); };
  for (const ScanStep::State& state : scan.states) {
    visit_all(state.initial, state.size, false);
    visit_all(state.current, state.size, true);
    visit_all(state.last, state.size, true);
  }
  for (const ScanStep::Stack& stack : scan.stacks)
    visit_all(stack.whole, scan.length * stack.entry_size, stack.is_output);
  for (const Step& each : scan.steps) for_each_operand(each, visit);
}

int64_t raster_flops(const RasterStep& raster) {
  int64_t flops = 0;
  for (const Region& region : raster.regions) {
    if (region.combine != Combine::Assign) flops += element_count(region.sizes);
  }
  return flops;
}

int64_t total_flops(const std::vector<Step>& steps) {
  int64_t flops = 0;
  for (const Step& step : steps) flops += flops_of(step);
  return flops;
}

std::string reduce_summary(const ReduceStep& reduce) {
  const std::span<const int64_t> sizes = reduce.sizes;
  return text("{} {} over {}{}", reduce.factors.size() == 2 ? "contract" : name_of(reduce.combine),
              box_text(sizes.first(reduce.target_loops)), box_text(sizes.subspan(reduce.target_loops)),
              reduce.epilogue ? " +" + functions_text(*reduce.epilogue) : "");
}

std::string steps_summary(const std::vector<Step>& steps) {
  std::string result;
  for (const Step& step : steps) result += text(" ({})", describe(step));
  return result;
}

}  // namespace

void for_each_operand(const Step& step, const OperandVisitor& visit) {
  std::visit([&](const auto& body) { visit_operands(body, visit); }, step.body);
  if (step.live) visit({step.live.bounds, 0, Strides(kMaxLoops)}, {2}, false);
}

int64_t points_of(const Strided& operand, const Shape& sizes) {
  int64_t points = 1;
  for (size_t loop = 0; loop < sizes.size(); ++loop) points *= operand.strides[loop] != 0 ? sizes[loop] : 1;
  return points;
}

int64_t worker_band_bytes(const Plan& plan) {
  int64_t most_bytes = 0;
  for (const Step& step : plan.steps) {
    const auto* bands = std::get_if<BandStep>(&step.body);
    if (bands == nullptr || bands->is_huge) continue;
    int64_t size_bytes = 0;
    for (const BufferId id : bands->locals) size_bytes += band_bytes(plan.buffers[id], bands->count);
    most_bytes = std::max(most_bytes, size_bytes);
  }
  return most_bytes;
}

int64_t band_bytes(const Buffer& buffer, int64_t count) {
  return round_up(buffer.size / count * element_bytes(buffer.type), kBufferAlignmentBytes);
}

std::optional<Region> plain_copy_of(const TileProgram& program) {
  const std::vector<Instruction>& code = program.code;
  const bool is_cast = code.size() == 3 && code[1].kind == Instruction::Kind::Apply && code[1].op == Op::Cast;
  if (!is_cast || code[0].type != code[1].type) return std::nullopt;
  Region region{program.sizes, program.operands[code[0].operand], program.operands[code[2].operand]};
  region.expected.strides.resize(region.sizes.size());
  return region;
}

bool shares_tiles(Op op, DType operand, DType result) {
  // Floats hold bytes exactly, and also what these functions make of them, which is then wrapped around.
  constexpr Op kExactOnBytes[] = {Op::Cast, Op::Neg, Op::Abs,   Op::Sign, Op::Relu,      Op::Add,    Op::Sub,  Op::Mul,
                                  Op::Max,  Op::Min, Op::Equal, Op::Less, Op::LessEqual, Op::Select, Op::Clamp};
  // Bools are 0 and 1 in a tile, which these functions keep, and arithmetic would not.
  constexpr Op kLogical[] = {Op::Cast, Op::Not, Op::And, Op::Or, Op::Xor, Op::Select};
  const auto is_among = [&](std::span<const Op> ops) { return std::ranges::count(ops, op) > 0; };

  if (op == Op::Cast && result == DType::Float32) return true;  // loading converts any type
  if (kMixedPart.is_built && result == DType::BFloat16) return op == Op::Cast && operand == DType::Float32;
  if (is_byte(operand)) return is_among(kExactOnBytes) && (is_byte(result) || result == DType::Bool);
  if (operand == DType::Float32) return result == DType::Float32 || result == DType::Bool || is_byte(result);
  if (operand == DType::Bool) return is_byte(result) || (result == DType::Bool && is_among(kLogical));
  return false;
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
  return match(
      step.body, [](const RasterStep& raster) { return raster_flops(raster); },
      [](const TileProgram& tiles) { return tile_flops(tiles); },
      [](const ReduceStep& reduce) { return flops_of(reduce); }, [](const HostStep&) { return int64_t{0}; },
      [](const BandStep& bands) { return total_flops(bands.steps); },
      [](const ScanStep& scan) { return scan.length * total_flops(scan.steps); });
}

int64_t flops_of(const Plan& plan) { return plan.spared_flops + total_flops(plan.steps); }

int64_t traffic_bytes(const Plan& plan, const Step& step) {
  std::map<BufferId, int64_t> touched;
  for_each_operand(step, [&](const Strided& operand, const Shape& sizes, bool) {
    touched[operand.buffer] += points_of(operand, sizes);
  });
  int64_t total_bytes = 0;
  for (const auto& [id, points] : touched) {
    total_bytes += std::min(points, plan.buffers[id].size) * element_bytes(plan.buffers[id].type);
  }
  return total_bytes;
}

std::string describe(const Step& step) {
  return match(
      step.body,
      [](const RasterStep& raster) {
        return text("raster of {} from {}", raster.regions.size(), box_text(raster.regions.front().sizes));
      },
      [](const TileProgram& tiles) { return "map " + box_text(tiles.sizes) + functions_text(tiles); },
      [](const ReduceStep& reduce) { return reduce_summary(reduce); },
      [](const HostStep& host) { return "host " + host.name; },
      [](const BandStep& bands) { return text("{} bands of{}", bands.count, steps_summary(bands.steps)); },
      [](const ScanStep& scan) { return text("{} turns of{}", scan.length, steps_summary(scan.steps)); });
}

}  // namespace regio
