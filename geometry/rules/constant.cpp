// Tensors that come from attributes and shapes, and changes of type.
#include <algorithm>
#include <cmath>

#include "geometry/rules/common.hpp"

namespace regio::rules {
namespace {

Outputs constant_rule(Rule& r) {
  Builder& builder = r.builder();
  if (r.has_attr("value_int")) return builder.constant(Tensor::of<int64_t>({}, {r.int_attr("value_int")}));
  if (r.has_attr("value_ints")) return integer_list(builder, r.ints_attr("value_ints"));
  if (r.has_attr("value_float")) return builder.scalar(r.float_attr("value_float"));
  if (r.has_attr("value_floats")) {
    const std::vector<double> list = r.floats_attr("value_floats");
    return builder.constant(Tensor::of({std::ssize(list)}, list).cast(DType::Float32));
  }
  if (r.has_attr("value_string") || r.has_attr("value_strings")) {
    fail(ErrorKind::Unsupported, "strings are not supported");
  }
  return builder.constant(r.tensor_attr(r.has_attr("sparse_value") ? "sparse_value" : "value"));
}

Outputs constant_of_shape_rule(Rule& r) {
  const Shape shape = r.integers(0);
  element_count(shape);
  const Tensor value = r.has_attr("value") ? r.tensor_attr("value") : Tensor(DType::Float32, {});
  require_count("value", value.size(), 1);
  const Value element = r.builder().constant(value.reshaped({}).cast(computed_type(value.dtype())));
  return Slot(expand(element, shape), value.dtype());
}

Outputs shape_rule(Rule& r) {
  const Shape shape = r.input(0).shape();
  const int64_t rank = std::ssize(shape);
  const auto bound = [&](int64_t axis) { return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank); };
  const int64_t start = bound(r.int_attr("start", 0));
  return integer_list(r.builder(), part(shape, start, std::max(start, bound(r.int_attr("end", rank)))));
}

Outputs size_rule(Rule& r) { return r.builder().constant(Tensor::of<int64_t>({}, {r.input(0).size()})); }

Outputs range_rule(Rule& r) {
  const Value start = r.scalar_input(0);
  const Value delta = r.scalar_input(2);
  if (r.number(2) == 0) fail("delta must not be 0");
  int64_t count = 0;
  if (is_float(start.dtype())) {
    const double steps = std::ceil((r.number(1) - r.number(0)) / r.number(2));
    if (!(steps < 0x1p62)) fail(ErrorKind::Limit, "a range of {} entries is too large", steps);
    count = static_cast<int64_t>(std::max(steps, 0.0));
  } else {
    const int64_t distance = checked_add(r.integer(1), checked_mul(r.integer(0), -1));
    count = r.integer(2) == -1 ? checked_mul(distance, -1) : ceil_div(distance, r.integer(2));
  }
  return start + iota(r.builder(), std::max<int64_t>(count, 0), start.dtype()) * delta;
}

Outputs eye_like_rule(Rule& r) {
  const Shape shape = r.input(0, 2, 2).shape();
  const int64_t k = std::clamp(r.int_attr("k", 0), -shape[0], shape[1]);
  const Value diagonal = coordinate(r.builder(), shape, 1) - coordinate(r.builder(), shape, 0);
  return converted(equal(diagonal, static_cast<double>(k)), r.type_attr("dtype", r.stated_type(0)));
}

Slot cast_slot(const Slot& from, DType type) {
  return converted(from.real && is_float(type) ? from.real : from.value, type);
}

Outputs cast_rule(Rule& r) {
  const DType type = r.type_attr("to");
  return type == r.stated_type(0) ? r.slot(0) : cast_slot(r.slot(0), type);
}

Outputs cast_like_rule(Rule& r) {
  const DType type = r.stated_type(1);
  return type == r.stated_type(0) ? r.slot(0) : cast_slot(r.slot(0), type);
}

Outputs bit_cast_rule(Rule& r) {
  const DType from = r.stated_type(0);
  const DType to = r.type_attr("to");
  if (from == to) return r.slot(0);
  if (element_bytes(from) != element_bytes(to)) fail("{} and {} differ in width", to_string(from), to_string(to));
  const auto copy_bits = [](std::span<const Tensor> in, std::span<Tensor> out) {
    std::copy_n(in[0].data(), in[0].size_bytes(), out[0].data());
  };
  const DType written = to == DType::Bool ? DType::UInt8 : to;
  return Slot(cast(host("bit cast", {cast(r.input(0), from)}, {{written, r.input(0).shape()}}, copy_bits)[0], to), to);
}

}  // namespace

RuleRows constant_rules() {
  using enum Gradient;
  static constexpr RuleInfo kRows[] = {
      {"BitCast", 26, 1, Discrete, bit_cast_rule, "to", "Host step."},
      {"Cast", 1, "i", Yes, cast_rule, "round_mode saturate to", "The gradient passes between float types."},
      {"CastLike", 15, "i?", Yes, cast_like_rule, "round_mode saturate", "The gradient passes between float types."},
      {"Constant", 1, 0, Constant, constant_rule,
       "sparse_value value value_float value_floats value_int value_ints value_string value_strings"},
      {"ConstantOfShape", 9, 1, Constant, constant_of_shape_rule, "value"},
      {"EyeLike", 9, "?", Constant, eye_like_rule, "dtype k"},
      {"Range", 11, "!!!", Yes, range_rule, "stash_type", "The shape depends on data."},
      {"Shape", 1, "?", Constant, shape_rule, "end start"},
      {"Size", 1, "?", Constant, size_rule},
  };
  return built_rows<kRows>();
}

}  // namespace regio::rules
