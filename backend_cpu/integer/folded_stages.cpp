#include "backend_cpu/integer/folded_stages.hpp"

#include <cfloat>
#include <cmath>

namespace regio::cpu {
namespace {

/// Flipping the top bit turns int8 into uint8 that is 128 larger.
uint8_t flip_of(DType type) { return type == DType::Int8 ? 0x80 : 0; }

bool is_affine(Op op) { return op == Op::Add || op == Op::Sub || op == Op::Mul || op == Op::Div; }

const float* floats_at(std::byte* const* buffers, const Strided& operand, const Point& point) {
  return reinterpret_cast<const float*>(buffers[operand.buffer]) + offset_of(operand, point);
}

void clamp_range(Requantization& pass, float low, float high) {
  pass.low = std::fmin(std::fmax(pass.low, low), high);
  pass.high = std::fmin(std::fmax(pass.high, low), high);
}

}  // namespace

FoldedStages::FoldedStages(const Shape& sizes, const Strided& layout, LoopSet rows, const Kernels& kernels)
    : kernels_(&kernels),
      layout_(&layout),
      column_loop_(static_cast<int>(sizes.size()) - 1),
      columns_(sizes.back()),
      rows_(rows) {}

void FoldedStages::take(Chain& chain, const Setting& setting) {
  is_from_bytes_ = is_byte(chain.type());
  if (is_from_bytes_) {
    flip_ = flip_of(chain.type());
    table_ = take_table(chain, setting);
    // The bytes reach the table unchanged.
    if (!table_.empty()) codes_ = {0, -static_cast<float>(flip_), static_cast<float>(UINT8_MAX - flip_)};
    if (!table_.empty() || !chain.take_widening()) return;
  }
  take_affine(chain);
  if (is_from_bytes_) take_addend(chain, setting);
  take_clamp(chain);
  take_divisions(chain);
  take_quantization(chain, setting);
  if (quantizes()) table_ = take_table(chain, setting);
  fold_constants(setting);
}

bool FoldedStages::lies_as_results(const Strided& operand) const {
  return std::equal(operand.strides.begin(), operand.strides.end(), layout_->strides.begin());
}

/// The floats that a line loads, if they are one for all rows, and one for all columns or side by side.
const Strided* FoldedStages::column_operand(const Chain& chain, int line) const {
  const Strided* operand = chain.loaded(line);
  if (operand == nullptr || (loops_moving(*operand) & rows_) != 0) return nullptr;
  return operand->strides.back() == 0 || operand->strides.back() == 1 ? operand : nullptr;
}

void FoldedStages::take_affine(Chain& chain) {
  for (; chain.next() != nullptr && is_affine(chain.next()->op); chain.advance()) {
    const Strided* operand = column_operand(chain, chain.next()->operands.front());
    if (operand == nullptr) return;
    stages_.push_back({chain.next()->op, operand});
  }
}

/// An addition of other bytes that constants have dequantised, as in a residual connection.
void FoldedStages::take_addend(Chain& chain, const Setting& setting) {
  if (!chain.next_is(Op::Add)) return;
  const TileProgram& program = chain.program();
  const int term = chain.next()->operands.front();
  int source = term;
  while (!program.code[source].arguments.empty()) source = program.code[source].arguments.front();
  const DType type = program.code[source].type;
  Chain other(program, source);
  const Strided* bytes = other.loaded(source, type);
  if (!is_byte(type) || !lies_as_results(*bytes) || !other.take_widening()) return;

  Addend addend{bytes, flip_of(type), 1, -static_cast<float>(flip_of(type))};
  for (; other.line() != term; other.advance()) {
    if (!other.next_is(Op::Sub) && !other.next_is(Op::Mul)) return;
    const std::optional<float> number = constant_of(program, other.next()->operands.front(), setting);
    if (!number) return;
    if (other.next_is(Op::Mul)) addend.scale *= *number;
    addend.bias = other.next_is(Op::Mul) ? addend.bias * *number : addend.bias - *number;
  }
  addend_ = addend;
  stages_.push_back({Op::Add});
  chain.advance();
}

void FoldedStages::take_clamp(Chain& chain) {
  Folded stage{Op::Relu};
  if (chain.next_is(Op::Clamp)) {
    stage = {Op::Clamp, chain.number(chain.next()->operands[0]), chain.number(chain.next()->operands[1])};
    if (stage.operand == nullptr || stage.high == nullptr) return;
  }
  if (!chain.next_is(stage.op)) return;
  stages_.push_back(stage);
  chain.advance();
}

/// Only a division of all columns by one number can move ahead of a clamp or of an addend.
void FoldedStages::take_divisions(Chain& chain) {
  for (; chain.next_is(Op::Div); chain.advance()) {
    const Strided* divisor = chain.number(chain.next()->operands.front());
    if (divisor == nullptr) return;
    stages_.push_back({Op::Div, divisor});
  }
}

/// The pass clamps before it rounds, which is the same only for whole numbers.
void FoldedStages::take_quantization(Chain& chain, const Setting& setting) {
  if (chain.next() == nullptr || !chain.next()->quantizes()) return;
  std::vector<float> numbers;
  for (const int line : chain.next()->operands) {
    const std::optional<float> number = constant_of(chain.program(), line, setting);
    if (!number || *number != std::round(*number) || std::abs(*number) > UINT8_MAX) return;
    numbers.push_back(*number);
  }
  const Codes codes{numbers[0], numbers[1], numbers[2]};
  const float least = -static_cast<float>(flip_of(chain.program().code[chain.next()->lines.back()].type));
  const bool fits_type = least <= codes.low && codes.low <= codes.high && codes.high <= least + UINT8_MAX;
  if (!fits_type) return;
  codes_ = codes;
  chain.advance();
}

/// Folding distributes each factor over a sum, which holds for finite numbers only: (x + b) / 0 is infinite, where
/// x / 0 + b / 0 may be NaN. This bounds the value after each stage. It looks at all columns, so that the answer does
/// not depend on how threads share them.
bool FoldedStages::is_safe_to_fold(std::byte* const* buffers, Point corner) const {
  corner[column_loop_] = 0;
  double bound = is_from_bytes_ ? kCodeCount : 0x1p31;
  // The zero point of bytes becomes a bias, which must cancel to well within a code.
  const double most = is_from_bytes_ ? 0x1p20 : FLT_MAX;
  for (const Folded& stage : stages_) {
    if (!is_affine(stage.op)) continue;
    if (stage.operand == nullptr) {
      bound += std::abs(addend_.value().scale) * kCodeCount + std::abs(addend_.value().bias);
    } else {
      const Rows numbers{floats_at(buffers, *stage.operand, corner), 0, 1};
      const auto extreme = [&](Combine combine) -> double {
        if (stage.operand->strides.back() == 0) return *numbers.data;
        float lanes[kLineFloats];
        row_kernel_for(*kernels_, combine, 1)(lanes, &numbers, 1, columns_);
        return lanes[0];
      };
      const double low = extreme(Combine::Min);
      const double high = extreme(Combine::Max);
      if (!std::isfinite(low) || !std::isfinite(high)) return false;
      const double largest = std::max(-low, high);
      const double smallest = std::max({low, -high, 0.0});
      bound = stage.op == Op::Mul ? bound * largest : stage.op == Op::Div ? bound / smallest : bound + largest;
    }
    if (!(bound < most)) return false;
  }
  return true;
}

void FoldedStages::fold_constants(const Setting& setting) {
  std::vector<Tensor> constants;
  std::vector<std::byte*> buffers(setting.plan.buffers.size());
  for (const Folded& stage : stages_) {
    for (const Strided* operand : {stage.operand, stage.high}) {
      if (operand == nullptr) continue;
      const Buffer& buffer = setting.plan.buffers[operand->buffer];
      if (buffer.storage != Storage::Constant || (loops_moving(*operand) & ~loop_bit(column_loop_)) != 0) return;
      buffers[operand->buffer] = constants.emplace_back(setting.weights.borrow(*buffer.weight)).data();
    }
  }
  const FlushDenormals as_when_steps_run;
  if (!is_safe_to_fold(buffers.data(), {})) return;
  constant_terms_.resize(2 * (columns_ + kColumnMargin));
  constant_pass_ =
      folded(buffers.data(), {}, columns_, constant_terms_.data(), &constant_terms_[columns_ + kColumnMargin]);
}

bool FoldedStages::fold(const Context& context, const Span& span, Folding& folding) const {
  if (constant_pass_) {
    folding.first_column = 0;
    folding.pass = *constant_pass_;
    folding.pass.scales = constant_terms_.data();
    folding.pass.biases = &constant_terms_[columns_ + kColumnMargin];
  } else {
    if (!is_safe_to_fold(context.buffers, span.begin)) return false;
    folding.first_column = span.begin[column_loop_];
    folding.pass = folded(context.buffers, span.begin, span.length(column_loop_), folding.scales, folding.biases);
  }
  folding.pass.table = table_.empty() ? nullptr : table_.data();
  return true;
}

Requantization FoldedStages::folded(std::byte* const* buffers, const Point& corner, int64_t columns, float* scales,
                                    float* biases) const {
  Requantization pass{.scales = scales, .biases = biases, .low = -HUGE_VALF, .high = HUGE_VALF};
  pass.bytes.flip = flip_;
  const auto apply = [&](Op op, float* terms, const float* numbers, int64_t step) {
    float spread[kLineFloats];
    std::ranges::fill(spread, *numbers);
    const Rows operands[] = {{terms, 0, 1}, {step == 0 ? spread : numbers, 0, step}};
    kernels_->map[static_cast<int>(op)](terms, 0, operands, 1, columns);
  };
  const auto start_of = [&](const Strided* operand) { return floats_at(buffers, *operand, corner); };
  std::fill_n(scales, round_up(columns, kByteLanes), 1.0F);
  std::fill_n(biases, round_up(columns, kByteLanes), 0.0F - flip_);
  for (const auto& [op, operand, high] : stages_) {
    if (op == Op::Relu) {
      clamp_range(pass, 0, HUGE_VALF);
    } else if (op == Op::Clamp) {
      clamp_range(pass, *start_of(operand), *start_of(high));
    } else if (operand == nullptr) {
      apply(Op::Add, biases, &addend_.value().bias, 0);
      pass.addend.flip = addend_.value().flip;
      pass.addend_scale = addend_.value().scale;
    } else {
      const float* numbers = start_of(operand);
      apply(op, biases, numbers, operand->strides.back());
      if (op == Op::Mul || op == Op::Div) apply(op, scales, numbers, operand->strides.back());
      if (op != Op::Div) continue;
      // Before the clamp and the addend, these are infinite or 0, and stay so.
      for (float* each : {&pass.low, &pass.high, &pass.addend_scale}) *each /= *numbers;
      if (*numbers < 0) std::swap(pass.low, pass.high);
    }
  }
  if (!codes_) return pass;
  clamp_range(pass, codes_->low - codes_->zero_point, codes_->high - codes_->zero_point);
  pass.high = std::nearbyint(pass.high);
  pass.lowest_number = static_cast<int16_t>(std::nearbyint(pass.low));
  pass.lowest_code = static_cast<uint8_t>(pass.lowest_number + static_cast<int>(codes_->zero_point));
  return pass;
}

ByteRows FoldedStages::rows_of(const Context& context, const Strided& operand, const Span& block,
                               int64_t size_bytes) const {
  auto* start = reinterpret_cast<uint8_t*>(context.buffers[operand.buffer]);
  return {start + offset_of(operand, block.begin) * size_bytes, rows_ == 0 ? 0 : operand.strides[last_loop_of(rows_)]};
}

Requantization FoldedStages::pass_over(const Context& context, const Span& block, const Folding& folding) const {
  const int64_t skipped = block.begin[column_loop_] - folding.first_column;
  Requantization pass = folding.pass;
  pass.rows = block.points(rows_);
  pass.columns = block.length(column_loop_);
  pass.scales += skipped;
  pass.biases += skipped;
  if (addend_) pass.addend.rows = rows_of(context, *addend_->bytes, block);
  return pass;
}

}  // namespace regio::cpu
