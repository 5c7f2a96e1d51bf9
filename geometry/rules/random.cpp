// Random operators. A number is a hash of the run's key, its node and its position, so it needs no generator's state:
// a resumed run, a second plan and any thread count all give the same.
#include <bit>
#include <numbers>

#include "geometry/rules/common.hpp"

namespace regio::rules {
namespace {

/// SplitMix64's output for a counter.
uint64_t scrambled(uint64_t state, uint64_t counter) {
  uint64_t bits = state + (counter + 1) * 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

/// A number that tells this draw from every other of the run.
uint64_t next_stream(const Rule& r, double node_seed) {
  const std::string& name = r.output_name(0);
  uint64_t stream = scrambled(std::bit_cast<uint64_t>(node_seed), r.context().draws[name]++);
  for (const char letter : name) stream = scrambled(stream, static_cast<unsigned char>(letter));
  return stream;
}

/// float32 numbers between 0 and 1, which are both excluded.
Value uniform_numbers(const Rule& r, const Shape& shape, double node_seed) {
  if (element_count(shape) == 0) return full(r.builder(), shape, 0);
  const RunContext& context = r.context();
  const Value key = context.random_key ? context.random_key : r.builder().constant(RandomKey().to_tensor());
  const uint64_t stream = next_stream(r, node_seed);
  const auto per_example = static_cast<uint64_t>(ceil_div(element_count(shape), context.examples));
  const auto draw = [stream, per_example](std::span<const Tensor> in, std::span<Tensor> out) {
    const std::span<const uint64_t> words = in[0].values<const uint64_t>();
    const RandomKey run{words[0], words[1], words[2]};
    const uint64_t state = scrambled(scrambled(stream, run.seed), run.run);
    uint64_t position = run.first_example * per_example;
    for (float& number : out[0].values<float>()) {
      const auto odd = static_cast<int32_t>(scrambled(state, position++) >> 40 | 1);
      number = static_cast<float>(odd) * 0x1p-24F;
    }
  };
  return host("random numbers", {key}, {{DType::Float32, shape}}, draw)[0];
}

Value uniform_numbers(const Rule& r, const Shape& shape) { return uniform_numbers(r, shape, r.float_attr("seed", 0)); }

Value uniform_sample(const Rule& r, const Shape& shape, DType type) {
  const double low = r.float_attr("low", 0);
  return cast(uniform_numbers(r, shape), type) * (r.float_attr("high", 1) - low) + low;
}

/// The Box-Muller transform.
Value normal_sample(const Rule& r, const Shape& shape, DType type) {
  const Value radius = sqrt(-2 * log(uniform_numbers(r, shape)));
  const Value angle = 2 * std::numbers::pi * uniform_numbers(r, shape);
  return cast(radius * apply(Op::Cos, {angle}), type) * r.float_attr("scale", 1) + r.float_attr("mean", 0);
}

using Sampler = Value (*)(const Rule& r, const Shape& shape, DType type);

Slot sampled(const Rule& r, Sampler sample, const Shape& shape, DType fallback) {
  const DType type = r.type_attr("dtype", fallback);
  if (!is_float(type)) fail("dtype must be a float type, but is {}", to_string(type));
  return converted(sample(r, shape, computed_type(type)), type);
}

template <Sampler kSample>
Outputs random_rule(Rule& r) {
  return sampled(r, kSample, r.ints_attr("shape"), DType::Float32);
}

template <Sampler kSample>
Outputs random_like_rule(Rule& r) {
  return sampled(r, kSample, r.input(0).shape(), r.stated_type(0));
}

Outputs bernoulli_rule(Rule& r) {
  const Value chance = r.float_input(0);
  const Value drawn = less(cast(uniform_numbers(r, chance.shape()), chance.dtype()), chance);
  return converted(drawn, r.type_attr("dtype", r.stated_type(0)));
}

/// The greatest of the logits plus Gumbel noise is a sample of their softmax.
Outputs multinomial_rule(Rule& r) {
  const Value logits = cast(r.float_input(0, 2, 2), DType::Float32);
  const DType type = r.type_attr("dtype", DType::Int32);
  if (type != DType::Int32 && type != DType::Int64) fail("dtype must be int32 or int64, but is {}", to_string(type));
  if (logits.extent(1) == 0) fail("there are no classes to draw from");
  const Shape shape{logits.extent(0), r.int_attr("sample_size", 1), logits.extent(1)};
  const Value noisy = unsqueeze(logits, 1) - log(-log(uniform_numbers(r, shape)));
  const Indices i = indices(shape);
  return cast(extreme(Combine::Max, {i[0], i[1]}, {i[2]}, noisy(i)).winner, type);
}

bool drops_out(const Rule& r) {
  if (r.context().mode != Mode::AsExported) return r.context().mode == Mode::Train;
  return r.has_input(2) ? r.number(2) != 0 : !r.bool_attr("is_test", true);
}

Outputs dropout_rule(Rule& r) {
  const Value x = r.input(0);
  const DType mask_type = r.opset() < 10 ? x.dtype() : DType::Bool;
  double ratio = 0;
  if (drops_out(r)) ratio = r.has_input(1) ? r.number(1) : r.float_attr("ratio", 0.5);
  if (!(ratio >= 0 && ratio < 1)) fail("ratio = {} must be at least 0 and less than 1", ratio);
  if (ratio == 0) return {x, full(r.builder(), x.shape(), 1, mask_type)};
  const Value kept = less(ratio, uniform_numbers(r, x.shape(), static_cast<double>(r.int_attr("seed", 0))));
  return {select(kept, r.float_input(0) * (1 / (1 - ratio)), 0), cast(kept, mask_type)};
}

}  // namespace

RuleRows random_rules() {
  using enum Gradient;
  static constexpr RuleInfo kRows[] = {
      {"Bernoulli", 15, 1, Discrete, bernoulli_rule, "dtype seed"},
      {"Dropout", 1, "i!!", Yes, dropout_rule, "is_test ratio seed", "On or off by the mode."},
      {"Multinomial", 7, 1, Discrete, multinomial_rule, "dtype sample_size seed"},
      {"RandomNormal", 1, 0, Constant, random_rule<normal_sample>, "dtype mean scale seed shape"},
      {"RandomNormalLike", 1, "?", Constant, random_like_rule<normal_sample>, "dtype mean scale seed"},
      {"RandomUniform", 1, 0, Constant, random_rule<uniform_sample>, "dtype high low seed shape"},
      {"RandomUniformLike", 1, "?", Constant, random_like_rule<uniform_sample>, "dtype high low seed"},
  };
  return built_rows<kRows>();
}

}  // namespace regio::rules
