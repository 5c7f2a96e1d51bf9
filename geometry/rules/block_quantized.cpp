// ONNX Runtime's operators on weights of a few bits, which are quantised in blocks.
#include "geometry/rules/block_quantized.hpp"

#include <bit>

#include "core/convert.hpp"
#include "geometry/builder/stored.hpp"
#include "geometry/rules/quantized.hpp"

namespace regio::rules {
namespace {

std::optional<NamedConstant> stored_tensor_of(Value value) {
  const Builder& builder = value.builder();
  return stored_behind(
      builder.program(), [&](ValueId each) { return builder.command_behind(each); }, value.id());
}

int64_t checked_bits(const Rule& r) {
  const int64_t bits = r.int_attr("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8)
    fail(ErrorKind::Unsupported, "bits = {} is not supported, only 2, 4 and 8", bits);
  return bits;
}

int64_t checked_block_size(const Rule& r, std::optional<int64_t> fallback = {}) {
  const int64_t size = r.int_attr("block_size", fallback);
  if (size < 16 || !std::has_single_bit(static_cast<uint64_t>(size)))
    fail("block_size = {} must be a power of two, and 16 at least", size);
  return size;
}

/// An operand that the file may give flat or in `shape`.
Value in_shape(Value operand, const Shape& shape, const char* name) {
  if (operand.size() != element_count(shape))
    fail("{} must have the elements of shape {}, but has shape {}", name, to_string(shape), to_string(operand.shape()));
  return reshape(operand, shape);
}

/// The codes in each byte, lowest bits first, side by side along the last axis.
Value unpacked(Value bytes, int64_t bits) {
  if (bytes.dtype() != DType::UInt8) fail("packed codes must be uint8, but are {}", to_string(bytes.dtype()));
  if (bits == 8) return bytes;
  const Shape shape = with_entry(bytes.shape(), bytes.rank() - 1, checked_mul(bytes.extent(-1), 8 / bits));
  const std::optional<NamedConstant> stored = bits == 4 ? stored_tensor_of(bytes) : std::nullopt;
  if (stored && stored->tensor.dtype() == DType::UInt8)
    return bytes.builder().constant(reinterpreted(stored->tensor, DType::UInt4, shape), stored->name);
  const Value shifts = iota(bytes.builder(), 8 / bits, DType::UInt8) * static_cast<double>(bits);
  const Value shifted = apply(Op::ShiftRight, {unsqueeze(bytes, bytes.rank()), shifts});
  return reshape(apply(Op::And, {shifted, static_cast<double>((1 << bits) - 1)}), shape);
}

/// Those of packed codes: floats, or packed as the codes are, each row in whole bytes; by default the middle code.
Value packed_zero_points(const Rule& r, size_t number, const Shape& blocks, int64_t bits) {
  if (!r.has_input(number)) return r.builder().scalar(1 << (bits - 1), DType::UInt8);
  if (is_float(r.input(number).dtype())) return in_shape(r.input(number), blocks, "zero_points");
  const Shape bytes = with_entry(blocks, std::ssize(blocks) - 1, ceil_div(blocks.back(), 8 / bits));
  return unpacked(in_shape(r.input(number), bytes, "zero_points"), bits);
}

Value dequantize_blocks(const BlockQuantized& parts) {
  if (const Value constant = encoded_blocks(parts)) return constant;
  const auto for_each_code = [&](Value blocks) {
    if (!blocks || blocks.rank() == 0) return blocks;
    const Value unpadded = slice(blocks, -1, 0, parts.scales.extent(-1));
    return repeated_over_blocks(unpadded, parts.axis, parts.block_size, parts.codes.extent(parts.axis));
  };
  return dequantize(parts.codes, for_each_code(parts.zero_points), for_each_code(parts.scales), parts.scales.dtype());
}

Outputs matmul_nbits_rule(Rule& r) {
  constexpr int64_t kRoundsToInt8 = 4;
  const Value a = r.float_input(0, 1);
  const int64_t depth = r.int_attr("K");
  const int64_t columns = r.int_attr("N");
  const int64_t bits = checked_bits(r);
  const int64_t block_size = checked_block_size(r);
  if (a.extent(-1) != depth)
    fail("K = {} must be the last extent of A, whose shape is {}", depth, to_string(a.shape()));
  if (r.has_input(4)) fail(ErrorKind::Unsupported, "g_idx is not supported; quantise without reordering the inputs");

  const Shape blocks{columns, ceil_div(depth, block_size)};
  const Value bytes = in_shape(r.integer_input(1), {columns, checked_mul(blocks[1], block_size / 8 * bits)}, "B");
  const Value w = dequantize_blocks(
      {unpacked(bytes, bits), in_shape(r.float_input(2), blocks, "scales"), packed_zero_points(r, 3, blocks, bits), 1,
       block_size, r.int_attr("accuracy_level", 0) == kRoundsToInt8 && r.context().rounds_activations});
  const Indices rows = indices(part(a.shape(), 0, a.rank() - 1));
  const Index n = index(columns);
  const Index k = index(depth);
  const Value y = contract(join(rows, {n}), {k}, a(join(rows, {k})), w({n, k}));
  return r.has_input(5) ? y + r.shaped_input(5, {columns}) : y;
}

Outputs gather_block_quantized_rule(Rule& r) {
  const Value data = r.integer_input(0, 1);
  const int64_t bits = checked_bits(r);
  const bool is_packed = stated_integer_type(r, 0) == DType::UInt8;
  BlockQuantized table{.codes = is_packed ? unpacked(data, bits) : data,
                       .axis = normalized_axis(r.int_attr("quantize_axis", 1), data.rank()),
                       .block_size = checked_block_size(r, 128)};
  const Shape blocks =
      with_entry(table.codes.shape(), table.axis, ceil_div(table.codes.extent(table.axis), table.block_size));
  table.scales = in_shape(r.float_input(2), blocks, "scales");
  if (is_packed) {
    table.zero_points = packed_zero_points(r, 3, blocks, bits);
  } else if (r.has_input(3)) {
    table.zero_points = r.shaped_input(3, blocks);
  }
  return gather(dequantize_blocks(table), r.integer_input(1), r.int_attr("gather_axis", 0));
}

}  // namespace

Value encoded_blocks(const BlockQuantized& parts) {
  const std::optional<NamedConstant> codes = stored_tensor_of(parts.codes);
  const std::optional<NamedConstant> scales = stored_tensor_of(parts.scales);
  const std::optional<NamedConstant> zero_points =
      parts.zero_points ? stored_tensor_of(parts.zero_points) : NamedConstant{};
  if (!codes || !scales || !zero_points || parts.codes.size() <= 1) return {};
  if (!is_code_type(codes->tensor.dtype()) || !is_parameter_type(scales->tensor.dtype()) ||
      !is_parameter_type(zero_points->tensor.dtype()))
    return {};

  Encoding encoding{codes->tensor, scales->tensor, zero_points->tensor};
  encoding.may_round_activations = parts.may_round_activations;
  const int64_t extent = parts.codes.extent(parts.axis);
  const int64_t inner = element_count(part(parts.codes.shape(), parts.axis + 1, parts.codes.rank()));
  if (parts.axis + 1 == parts.codes.rank()) {
    encoding.columns = extent;
    encoding.block_columns = std::min(parts.block_size, extent);
  } else {
    // The axes up to the quantised one count as rows, so no block may span two of their entries.
    const bool has_ragged_blocks = extent % parts.block_size != 0 && extent * inner != parts.codes.size();
    const bool has_padding = zero_points->tensor.size() > scales->tensor.size();
    if (has_ragged_blocks || has_padding) return {};
    encoding.columns = inner;
    encoding.block_rows = parts.block_size;
  }
  return parts.codes.builder().encoded(std::move(encoding), codes->name);
}

Value repeated_over_blocks(Value blocks, int64_t axis, int64_t block_size, int64_t extent) {
  const Indices i = indices(blocks.shape());
  const Value repeated = raster(with_entry(i, axis, merge({i[axis], index(std::min(block_size, extent))})), blocks(i));
  return slice(repeated, axis, 0, extent);
}

DType stated_integer_type(const Rule& r, size_t number) {
  const std::optional<NamedConstant> stored =
      r.slot(number).stated_type ? std::nullopt : stored_tensor_of(r.input(number));
  return stored && is_four_bit(stored->tensor.dtype()) ? stored->tensor.dtype() : r.input(number).dtype();
}

RuleRows block_quantized_rules() {
  using enum Gradient;
  static constexpr RuleInfo kRows[] = {
      {"com.microsoft.GatherBlockQuantized", 1, "t.SZ", StraightThrough, gather_block_quantized_rule,
       "bits block_size gather_axis quantize_axis"},
      {"com.microsoft.MatMulNBits", 1, "xwSZ!b MatMul", StraightThrough, matmul_nbits_rule,
       "K N accuracy_level bits block_size weight_prepacked=0",
       "No g_idx. With 4 bits, accuracy_level 4 rounds A to 8 bits in groups of 32."},
  };
  return built_rows<kRows>();
}

}  // namespace regio::rules
