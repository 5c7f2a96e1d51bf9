#include "backend_cpu/integer/requantizer.hpp"

#include <bit>
#include <cmath>
#include <cstring>

namespace regio::cpu {
namespace {

/// Whether every line is a load, one of `count` functions, or the store that ends the program.
bool has_only_functions(const TileProgram& program, int64_t count) {
  const int64_t loads = std::ranges::count(program.code, Instruction::Kind::Load, &Instruction::kind);
  return loads + count + 1 == std::ssize(program.code);
}

/// A result that waits in the target's memory is lost at the first store, which may take that memory over.
bool is_read_after_a_store(const TileProgram& program, int line) {
  bool stored = false;
  for (const Instruction& each : program.code) {
    if (stored && std::ranges::count(each.arguments, line) > 0) return true;
    stored |= each.kind == Instruction::Kind::Store;
  }
  return false;
}

void clamp_range(Requantization& pass, float low, float high) {
  pass.low = std::fmin(std::fmax(pass.low, low), high);
  pass.high = std::fmin(std::fmax(pass.high, low), high);
}

}  // namespace

Requantizer::Requantizer(const ReduceStep& step, const Setting& setting, LoopSet rows)
    : step_(step),
      kernels_(setting.kernels),
      rows_(rows),
      gives_integers_(setting.plan.buffers[step.target.buffer].type == DType::Int32),
      result_(step.target.buffer),
      with_rest_(step) {
  if (step.epilogue && !step.target_escapes) match(*step.epilogue, setting);
  if (with_rest_.epilogue) rest_.emplace(with_rest_, setting, std::nullopt);
}

/// The floats that a line loads, if they do not vary along the loops of `fixed`.
const Strided* Requantizer::loaded(const TileProgram& program, int line, LoopSet fixed) const {
  const Instruction& load = program.code[line];
  if (load.kind != Instruction::Kind::Load || load.type != DType::Float32) return nullptr;
  const Strided& operand = program.operands[load.operand];
  const bool varies = (loops_moving(operand) & fixed) != 0;
  const int64_t column_stride = operand.strides[step_.target_loops - 1];
  const bool is_contiguous = column_stride == 0 || column_stride == 1;
  return varies || !is_contiguous || operand.buffer == step_.target.buffer ? nullptr : &operand;
}

std::optional<Requantizer::Stage> Requantizer::stage_of(const TileProgram& program, int line, int input) const {
  const Instruction& function = program.code[line];
  if (function.kind != Instruction::Kind::Apply || function.type != DType::Float32) return std::nullopt;
  const Op op = function.op;
  const std::vector<int>& arguments = function.arguments;
  const bool commutes = op == Op::Add || op == Op::Mul;
  if (arguments.front() != input && !commutes) return std::nullopt;
  if (op == Op::Cast || op == Op::Relu) return Stage{op};

  constexpr LoopSet kEveryLoop = ~LoopSet{0};
  if (op == Op::Clamp) {
    const Stage stage{op, loaded(program, arguments[1], kEveryLoop), loaded(program, arguments[2], kEveryLoop)};
    return stage.operand != nullptr && stage.high != nullptr ? std::optional(stage) : std::nullopt;
  }
  // A clamp comes last in the pass. Only a division of all columns by one number can move ahead of it.
  const bool is_affine = commutes || op == Op::Sub || op == Op::Div;
  if (!is_affine || (clamps_ && op != Op::Div)) return std::nullopt;
  const int other = arguments[arguments.front() == input ? 1 : 0];
  const Strided* operand = loaded(program, other, clamps_ ? kEveryLoop : rows_);
  return operand != nullptr ? std::optional(Stage{op, operand}) : std::nullopt;
}

/// The pass clamps before it rounds, which is the same only for whole numbers.
std::optional<Requantizer::Codes> Requantizer::codes_of(const TileProgram& program, const Rounding& rounding,
                                                        const Setting& setting) const {
  std::vector<float> numbers;
  for (const int line : {rounding.zero_point, rounding.low, rounding.high}) {
    const Strided* operand = loaded(program, line, ~LoopSet{0});
    if (operand == nullptr || setting.plan.buffers[operand->buffer].storage != Storage::Constant) return std::nullopt;
    const Tensor constant = setting.weights.borrow(*setting.plan.buffers[operand->buffer].weight);
    const float number = constant.values<const float>()[operand->offset];
    if (number != std::round(number) || std::abs(number) > UINT8_MAX) return std::nullopt;
    numbers.push_back(number);
  }
  const float least = program.code[rounding.cast].type == DType::Int8 ? INT8_MIN : 0;
  const Codes codes{numbers[0], numbers[1], numbers[2]};
  const bool fits_type = least <= codes.low && codes.low <= codes.high && codes.high <= least + UINT8_MAX;
  return fits_type ? std::optional(codes) : std::nullopt;
}

void Requantizer::match(const TileProgram& program, const Setting& setting) {
  const auto loads_sums = [&](const Instruction& line) {
    return line.kind == Instruction::Kind::Load && program.operands[line.operand].buffer == step_.target.buffer;
  };
  const auto first = static_cast<int>(std::ranges::find_if(program.code, loads_sums) - program.code.begin());
  int last = first;
  int next = sole_reader(program, last);
  for (; next != kNoLine && !is_read_after_a_store(program, next); next = sole_reader(program, last)) {
    const std::optional<Stage> stage = stage_of(program, next, last);
    if (!stage) break;
    stages_.push_back(*stage);
    clamps_ |= stage->op == Op::Relu || stage->op == Op::Clamp;
    last = next;
  }
  constexpr int64_t kRoundingLines = 4;
  const std::optional<Rounding> rounding = rounding_from(program, next);
  const std::optional<Codes> codes = rounding ? codes_of(program, *rounding, setting) : std::nullopt;
  if (rounding && codes) {
    // Bytes that the rest of the program only widens again are handed to it as floats.
    const int reader = sole_reader(program, rounding->cast);
    const bool is_widened = reader != kNoLine && program.code[reader].type == DType::Float32;
    gives_bytes_ = has_only_functions(program, std::ssize(stages_) + kRoundingLines);
    if (gives_bytes_ || (is_widened && !is_read_after_a_store(program, reader))) {
      codes_ = codes;
      last = reader;
    }
  }
  if (gives_bytes_ || has_only_functions(program, std::ssize(stages_))) {
    result_ = program.operands[program.code.back().operand].buffer;
    with_rest_.epilogue.reset();
  } else if (last != first) {
    keep_rest(program, first, last);
  }
}

/// Line `last` now finds its result in the target, which line `first` loads.
void Requantizer::keep_rest(const TileProgram& program, int first, int last) {
  TileProgram rest = program;
  const Instruction copy{.kind = Instruction::Kind::Apply, .op = Op::Cast, .arguments = {first}};
  rest.code[last] = is_stored(program, last) ? copy : program.code[first];
  with_rest_.epilogue = without_unused_lines(rest);
}

Requantization Requantizer::prepare(const Context& context, const Span& span, float* scales, float* biases) const {
  const int column_loop = step_.target_loops - 1;
  const int64_t columns = span.length(column_loop);
  Requantization pass{.scales = scales, .biases = biases, .low = -HUGE_VALF, .high = HUGE_VALF};
  std::fill_n(scales, columns, 1.0F);
  std::memset(biases, 0, columns * sizeof(float));
  const auto start_of = [&](const Strided& operand) {
    return context.floats(operand.buffer) + offset_of(operand, span.begin);
  };
  bool is_clamped = false;
  for (const auto& [op, operand, high] : stages_) {
    is_clamped |= op == Op::Relu || op == Op::Clamp;
    if (op == Op::Relu) clamp_range(pass, 0, HUGE_VALF);
    if (op == Op::Clamp) clamp_range(pass, *start_of(*operand), *start_of(*high));
    if (arity(op) != 2) continue;
    const float* numbers = start_of(*operand);
    float spread[kByteLanes];
    std::ranges::fill(spread, *numbers);
    const Rows other = operand->strides[column_loop] == 0 ? Rows{spread, 0, 0} : Rows{numbers, 0, 1};
    const auto apply_to = [&, function = kernels_.map[static_cast<int>(op)]](float* terms) {
      const Rows operands[] = {{terms, 0, 1}, other};
      function(terms, 0, operands, 1, columns);
    };
    apply_to(biases);
    if (op == Op::Mul || op == Op::Div) apply_to(scales);
    if (!is_clamped) continue;
    pass.low /= *numbers;
    pass.high /= *numbers;
    if (*numbers < 0) std::swap(pass.low, pass.high);
  }
  if (codes_) {
    clamp_range(pass, codes_->low - codes_->zero_point, codes_->high - codes_->zero_point);
    pass.low = std::nearbyint(pass.low);
    pass.high = std::nearbyint(pass.high);
    pass.rounds = true;
    pass.zero_point = codes_->zero_point;
  }
  return pass;
}

void Requantizer::finish(const Context& context, const Span& span, Requantization pass, int thread) const {
  const int64_t element_size_bytes = gives_bytes_ ? 1 : 4;
  std::byte* result = context.buffers[result_] + offset_of(step_.target, span.begin) * element_size_bytes;
  pass.result = result;
  pass.result_stride = rows_ == 0 ? 0 : step_.target.strides[last_loop_of(rows_)];
  if (gives_integers_) {
    for (int64_t row = 0; row < pass.rows; ++row, result += pass.result_stride * element_size_bytes)
      std::memcpy(result, pass.sums + row * pass.sums_stride, pass.columns * element_size_bytes);
    return;
  }
  (gives_bytes_ ? kernels_.bytes->to_bytes : kernels_.bytes->to_floats)(pass);
  if (rest_) rest_->run(context, span, thread);
}

}  // namespace regio::cpu
