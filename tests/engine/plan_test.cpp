// Passes: what a plan looks like.
#include <cmath>

#include "core/os/residency.hpp"
#include "geometry/grad/table_gradient.hpp"
#include "geometry/passes/passes.hpp"
#include "tests/engine/program_check.hpp"
#include "tests/engine/trial.hpp"
#include "tests/support/catch.hpp"

namespace regio::test {
namespace {

int64_t flops_for(const Executable& executable) {
  int64_t flops = 0;
  for (const Step& step : executable.plan().steps) flops += flops_of(step);
  return flops;
}

/// Self-attention, scaled as exporters do it. The axes are example, token, heads of queries, keys and values, and
/// feature.
Value attention(Value x) {
  const auto part = [&](int64_t k) {
    return transpose(slice(x, 2, k * x.extent(2) / 3, x.extent(2) / 3), {0, 2, 1, 3});
  };
  const Value scores = matmul(part(0) * 0.5, transpose(part(1), {0, 1, 3, 2}) * 0.25);
  return transpose(matmul(softmax(scores, -1), part(2)), {0, 2, 1, 3});
}

size_t steps_for(Trial& t, Value y) { return Executable(t.builder, {y}).plan().steps.size(); }

TEST_CASE("views, epilogues and row reductions share a step", "[passes]") {
  Trial t;
  const Value x = t.input({6, 4, 8});
  const Value heads = transpose(reshape(x, {6, 4, 2, 4}), {0, 2, 1, 3});
  CHECK(steps_for(t, slice(heads, 2, 1, 2)) == 1);
  CHECK(steps_for(t, tanh(matmul(x, transpose(t.weight({16, 8}), {1, 0})) + t.weight({16}))) == 1);
  CHECK(steps_for(t, softmax(x * 0.5, -1)) == 1);
  CHECK(steps_for(t, standardize(x, {-1}, 1e-5).value * t.weight({8})) == 1);
  CHECK(steps_for(t, x + exp(t.weight({8}))) == 1);
}

TEST_CASE("the arena of a chain does not grow with its length", "[passes]") {
  Trial t;
  Value x = t.input({16, 64});
  for (int layer = 0; layer < 20; ++layer) x = relu(matmul(x, t.weight({64, 64})));
  CHECK(Executable(t.builder, {x}).plan().arena_bytes <= int64_t{3} * 16 * 64 * 4);
}

TEST_CASE("a product does not wait for its epilogue while it holds a large factor", "[passes]") {
  Trial t;
  constexpr int64_t kWideBytes = int64_t{8} * 2048 * 4;
  const Value widen = t.weight({16, 2048});
  const Value project = t.weight({2048, 16});
  Values chunks;
  for (int chunk = 0; chunk < 6; ++chunk) chunks.push_back(matmul(tanh(matmul(t.input({8, 16}), widen)), project));
  for (Value& chunk : chunks) chunk = relu(chunk);
  CHECK(Executable(t.builder, chunks).plan().arena_bytes < 2 * kWideBytes);
}

TEST_CASE("cheap values are computed again, not kept", "[passes]") {
  Trial t;
  Value x = t.input({128, 64});
  for (int layer = 0; layer < 8; ++layer) x = apply(Op::Gelu, {matmul(x, t.input({64, 64}, -0.2, 0.2))});
  const Values all = t.gradients_of(x, x);
  const Executable lean(t.builder, all);
  CHECK(lean.plan().arena_bytes < Executable(t.builder, all, {}, {.recompute = false}).plan().arena_bytes * 3 / 4);
}

TEST_CASE("a deep network trains in the arena that it is given, with no more work than it takes", "[passes]") {
  Trial t;
  constexpr int64_t kLayers = 16;
  constexpr int64_t kStreamBytes = int64_t{32} * 80 * 4;
  const Value first = t.input({32, 80});
  const Value widen = t.weight({80, 320});
  const Value project = t.weight({320, 80});
  Value x = first;
  for (int layer = 0; layer < kLayers; ++layer) x = x + matmul(tanh(matmul(x, widen) * 0.1), project) * 0.1;
  const Program program = extract(t.builder, t.gradients_of(x, x));
  Executable whole(program, backend_with(1), {});
  const std::vector<float> expected = whole.run(t.inputs)[0].to_vector<float>();
  int64_t flops = flops_for(whole);
  for (const int64_t target_bytes : {whole.plan().arena_bytes * 3 / 4, (kLayers + 12) * kStreamBytes}) {
    Executable lean(program, backend_with(1), {.arena_target_bytes = target_bytes, .after_pass = check_program});
    CHECK(lean.plan().arena_bytes <= target_bytes);
    CHECK(flops_for(lean) > flops);
    flops = flops_for(lean);
    CHECK((lean.run(t.inputs)[0].to_vector<float>() == expected));
  }
  CHECK(2 * flops <= 3 * flops_for(whole));
}

TEST_CASE("rows that nothing reads are left out, forward and backward", "[passes]") {
  Trial t;
  Value x = t.input({2, 24, 16});
  x = x + matmul(apply(Op::Gelu, {matmul(x, t.input({16, 32}))}), t.input({32, 16}));
  const Value y = slice(standardize(x, {-1}, 1e-3).value, 1, GENERATE(0, 5), 1);
  const Values all = t.gradients_of(y, y);
  CHECK(8 * flops_for(Executable(t.builder, all)) < flops_for(Executable(t.builder, all, {}, {.narrow = false})));
  CHECK(t.fault_in(y) == kNoFault);
}

TEST_CASE("a GELU that is spelt out costs less than its parts, and has their values and gradients", "[passes]") {
  Trial t;
  const Value x = t.input({5, 40}, -4, 4);
  const bool by_tanh = GENERATE(false, true);
  const auto spelt = [&](Value linear) {
    const Value gate = by_tanh ? tanh((x + 0.044715 * (x * x * x)) * 0.7978845608) : apply(Op::Erf, {x / 1.4142135});
    return Values{linear * (gate + 1) * 0.5, (0.5 * linear) * (1 + gate), linear * (0.5 * (gate + 1))};
  };
  const Values found = spelt(x);
  const Values hidden = spelt(-(-x));
  for (size_t form = 0; form < found.size(); ++form) {
    const Values fast = t.gradients_of(found[form], found[form]);
    const Values plain = t.gradients_of(hidden[form], hidden[form]);
    CHECK(4 * flops_for(Executable(t.builder, fast)) < 3 * flops_for(Executable(t.builder, plain)));
    const Numbers differences = t.run({abs(found[form] - hidden[form]) + abs(fast[0] - plain[0])})[0];
    CHECK(std::ranges::max(differences) < 1e-5);
  }
}

TEST_CASE("a value times its sigmoid is one function, with their values and gradients", "[passes]") {
  Trial t;
  const Value x = t.input({5, 40}, -6, 6);
  const Value found = GENERATE(false, true) ? x * sigmoid(x) : sigmoid(x) * x;
  const Value hidden = -(-x) * sigmoid(x);
  CHECK(flops_for(Executable(t.builder, {found})) == x.size());
  const Value fast = t.gradients_of(found, found).front();
  const Value plain = t.gradients_of(hidden, hidden).front();
  CHECK(std::ranges::max(t.run({abs(found - hidden) + abs(fast - plain)})[0]) < 1e-5);
  CHECK(t.fault_in(fast) == kNoFault);
}

TEST_CASE("scales that cancel keep the shape that they were spread to", "[passes]") {
  Trial t;
  const Value doubled = apply(Op::Mul, {index(3)}, {t.input(Shape{})({}), t.builder.scalar(2)({})});
  CHECK((doubled * 0.5).shape() == Shape{3});
}

TEST_CASE("the gradient of a weight that many short products share is one product", "[passes]") {
  Trial t;
  const Value weight = t.input({24, 24}, -0.3, 0.3);
  Value state = t.weight({2, 24});
  for (int time = 0; time < 6; ++time) state = tanh(matmul(state, weight));
  const Executable backward(t.builder, t.gradients_of(state, state));
  const auto is_gradient = [](const Step& step) { return describe(step).starts_with("contract 24x24"); };
  CHECK(std::ranges::count_if(backward.plan().steps, is_gradient) == 1);
  CHECK(t.fault_in(state) == kNoFault);
}

TEST_CASE("a convolution's gradient keeps its channels innermost, however its input lies", "[passes]") {
  Trial t;
  // Five taps, since three are Winograd's on some processors.
  const Value y = convolution(t.input({2, 16, 9, 9}), t.weight({32, 16, 5, 5}), 1, {{5, 1, 1, 2}, {5, 1, 1, 2}});
  const Executable backward(t.builder, t.gradients_of(y, y));
  const auto is_gradient = [](const Step& step) { return describe(step).starts_with("contract 2x9x9x16"); };
  CHECK(std::ranges::any_of(backward.plan().steps, is_gradient));
}

TEST_CASE("a zero of padding times an infinity is still NaN", "[passes]") {
  Trial t;
  const Index i = index(8);
  const Value padded = raster({i}, t.input({2}).padded({i}));
  CHECK(std::isnan(t.run({padded * t.input(Tensor::of<float>({}, {INFINITY}))})[0][5]));
}

TEST_CASE("attention never holds the scores of all heads, forward or backward", "[passes]") {
  Trial t;
  const Value y = attention(t.input({4, 200, 18, 8}));
  constexpr int64_t kScoreBytes = int64_t{4} * 6 * 200 * 200 * 4;
  CHECK(Executable(t.builder, {y}).plan().arena_bytes < kScoreBytes / 4);
  CHECK(Executable(t.builder, t.gradients_of(y, y)).plan().arena_bytes < kScoreBytes / 2);

  Trial small;
  CHECK(small.fault_in(attention(small.input({2, 19, 9, 4}))) == kNoFault);
}

TEST_CASE("long attention trains in the room of a few heads, whatever its length divides by", "[passes]") {
  constexpr int64_t kHeads = 12;
  const int64_t features = GENERATE(64, 128);
  for (const int64_t tokens : {2039, 2047, 2048}) {
    Trial t;
    const auto input = [&](const Shape& shape) { return t.builder.input("", DType::Float32, shape); };
    const Value queries = input({1, tokens, kHeads, features});
    const Value keys = input({1, tokens, 4, features});
    const Value values = input(keys.shape());
    const Indices i = indices({1, 4, kHeads / 4, tokens, features});
    const auto for_each_head = [&](Value shared) {
      return raster({i[0], merge({i[1], i[2]}), i[3], i[4]}, shared({i[0], i[3], i[1], i[4]}));
    };
    const Value scores = matmul(transpose(queries, {0, 2, 1, 3}), transpose(for_each_head(keys), {0, 1, 3, 2}));
    const Value position = input({tokens});
    const Value visible = less_equal(position, reshape(position, {tokens, 1}));
    const Value y = matmul(softmax(select(visible, scores, -1e9), -1), for_each_head(values));
    const Executable backward(t.builder, gradients({{y, y}}, {queries, keys, values}));
    CAPTURE(tokens, features);
    CHECK(backward.plan().arena_bytes < 4 * tokens * (5 * tokens + 5 * kHeads * features));
  }
}

TEST_CASE("bands do not hold at once what would follow each other without them", "[passes]") {
  Trial t;
  const Value shared = tanh(t.input({64, 32, 8}));
  Values results;
  for (int k = 0; k < 4; ++k) {
    const Value wide = matmul(shared, t.weight({8, 16}));
    results.push_back(matmul(t.weight({2, 64}), reshape(wide, {64, 512})));
  }
  const auto arena_bytes = [&](int64_t band_bytes) {
    return Executable(t.builder, results, {}, {.band_bytes = band_bytes}).plan().arena_bytes;
  };
  CHECK(arena_bytes(8192) <= arena_bytes(0) * 5 / 4);
}

TEST_CASE("steps that wait between the members of a group form bands of their own", "[passes]") {
  Trial t;
  const Value wide = matmul(t.input({96, 8, 4}), t.weight({4, 16}));
  const Value first = reshape(matmul(wide, t.weight({16, 4})), {768, 4});
  const Value mixed = matmul(t.weight({768, 2}), matmul(t.weight({2, 768}), first));  // needs every band
  const Value waiting = matmul(tanh(matmul(mixed, t.weight({4, 128}))), t.weight({128, 4}));
  const Values outputs{waiting, matmul(wide, t.weight({16, 2}))};
  Executable banded(t.builder, outputs, {}, {.band_bytes = 16384});
  constexpr int64_t kWidestBytes = int64_t{768} * 128 * 4;
  CHECK(banded.plan().arena_bytes < kWidestBytes / 2);
  const Program program = extract(t.builder, outputs);
  CHECK(Expected(program, t.input_numbers()).fault_in(banded.run(t.inputs)) == kNoFault);
}

TEST_CASE("a plan whose bands would read each other is refused", "[verify]") {
  Trial t;
  Plan plan = Executable(t.builder, {attention(t.input({2, 16, 9, 4}))}, {}, {.band_bytes = 1024}).plan();
  const auto step =
      std::ranges::find_if(plan.steps, [](const Step& each) { return std::holds_alternative<BandStep>(each.body); });
  REQUIRE(step != plan.steps.end());
  Plan cramped = plan;
  cramped.buffers[std::get<BandStep>(step->body).locals.at(0)].room_bytes = 0;
  CHECK_THROWS_WITH(verify(cramped), mentions("room for a band"));
  std::ranges::reverse(std::get<BandStep>(step->body).loops.back());
  CHECK_THROWS_WITH(verify(plan), mentions("only what it wrote"));
}

TEST_CASE("updates see the old contents of every variable", "[passes]") {
  Trial t;
  const auto first = std::make_shared<Variable>(Tensor::of<float>({2}, {1, 2}), DType::Float32);
  const auto second = std::make_shared<Variable>(Tensor::of<float>({2}, {10, 20}), DType::Float32);
  const Value a = t.builder.variable(first, "a");
  const Value b = t.builder.variable(second, "b");
  const Value sum = a + b;
  Executable step(t.builder, {a * 3}, {{a, sum}, {b, a}});
  CHECK(step.run({})[0].to_vector<float>() == std::vector<float>{3, 6});
  CHECK_THROWS_WITH(step.run({}, {[] { return true; }}), mentions("cancelled"));
  step.run({});
  CHECK(first->read().to_vector<float>() == std::vector<float>{12, 24});
  CHECK(second->read().to_vector<float>() == std::vector<float>{11, 22});
}

TEST_CASE("a large variable of zeros takes memory only where it changes", "[passes][large]") {
  Trial t;
  const Shape shape{8192, 1024};
  const auto moment = Variable::zeros_like(Variable(Tensor(DType::Float32, shape), DType::Float32));
  const Value old = t.builder.variable(moment, "moment");
  const Value change = t.input(Tensor(DType::Float32, {shape[0], 1}));
  t.inputs[0].values<float>()[4000] = 3;
  Executable step(t.builder, {}, {{old, old * 0.5 + change}});
  [[maybe_unused]] const int64_t before = process_residency().total_bytes;
  step.run(t.inputs);
  step.run(t.inputs);
#ifdef __linux__  // elsewhere, reading a new page already takes it
  CHECK(process_residency().total_bytes - before < moment->size_bytes() / 4);
#endif
  const std::vector<float> contents = moment->read().to_vector<float>();
  CHECK(std::ranges::count(contents, 4.5F) == shape[1]);
  CHECK(std::ranges::count(contents, 0.0F) == (shape[0] - 1) * shape[1]);
  CHECK(contents[4000 * shape[1]] == 4.5F);
}

TEST_CASE("the gradient of a table is added to its sum row by row", "[passes]") {
  Trial t;
  const Shape shape{500, 8};
  const Value table = t.input(Tensor(DType::Float32, shape));
  const Value rows = t.input(Tensor::of<int64_t>({3}, {7, -1, 7}));
  const Indices i = indices({3, 8});
  const Value y = raster(i, table({0, i[1]}).indexed(0, rows({i[0]})));
  const auto sum = Variable::zeros_like(Variable(Tensor(DType::Float32, shape), DType::Float32));
  const Value so_far = t.builder.variable(sum, "sum");
  const Value gradient = t.gradients_of(y, full(t.builder, y.shape(), 0.5, DType::Float32)).front();
  Executable step(t.builder, {}, {{so_far, so_far + gradient}});
  CHECK(step.plan().arena_bytes < sum->size_bytes() / 10);
  step.run(t.inputs);
  step.run(t.inputs);
  std::vector<float> expected(element_count(shape));
  std::fill_n(&expected[7 * shape[1]], shape[1], 2.0F);
  std::fill_n(&expected[499 * shape[1]], shape[1], 1.0F);
  CHECK(sum->read().to_vector<float>() == expected);
  sum->clear();
  CHECK(sum->read().to_vector<float>() == std::vector<float>(expected.size()));
}

TEST_CASE("the rows of a table's gradient can be had without the table", "[passes]") {
  Trial t;
  const Value table = t.input({4000, 8});
  const Value twice = gather(table, t.input(Tensor::of<int64_t>({2, 2}, {7, 3999, 7, -1})), 0);
  const Value once = gather(table, t.input(Tensor::of<int32_t>({2}, {0, 7})), 0);
  const Value y = twice * once;
  const Value gradient = t.gradients_of(y, y).front();
  REQUIRE(is_of_few_rows(gradient));
  const Value rows = looked_up_rows(gradient);
  CHECK(rows.shape() == Shape{6, 8});
  const auto nonzero = [&](Value value) {
    Numbers all = t.run({value}).front();
    std::erase(all, 0);
    std::ranges::sort(all);
    return all;
  };
  CHECK(nonzero(rows).size() == 3 * 8);
  CHECK(nonzero(rows) == nonzero(gradient));
  CHECK(t.run({scattered_again(gradient)}) == t.run({gradient}));
  CHECK_FALSE(is_of_few_rows(t.gradients_of(sum(twice, {0, 1}, false) * table, table).front()));
}

TEST_CASE("a large gradient of a weight is computed once the activations are gone", "[passes]") {
  Trial t;
  constexpr int64_t kLayerBytes = int64_t{256} * 256 * 4;
  Values weights;
  Value x = t.input({4096, 16});
  for (int layer = 0; layer < 4; ++layer) x = tanh(matmul(x, weights.emplace_back(t.variable({16, 16}))));
  x = slice(reshape(x, {256, 256}), 0, 0, 4) + sum(reshape(x, {256, 256}), {0}, true) * 0.01;
  for (int layer = 0; layer < 6; ++layer) x = tanh(matmul(x, weights.emplace_back(t.variable({256, 256}))) * 0.1);
  Values norms(weights.size());
  const Values all = gradients({{x, x}}, weights, [&](size_t k, Value g) { norms[k] = sum(g * g, {0, 1}, true); });
  t.builder.set_phase(Phase::Update);
  const Value rate = 1 / sum(concat(norms, 0), {0}, true);
  std::vector<Assignment> updates;
  for (size_t k = 0; k < weights.size(); ++k) updates.push_back({weights[k], weights[k] - all[k] * rate});
  const Program program = extract(t.builder, {rate}, updates);
  CHECK(Expected(program, t.input_numbers()).fault_in(t.checked_run(program, backend_with(1), {})) == kNoFault);
  CHECK(Executable(program, backend_with(1), {}).plan().arena_bytes < 8 * kLayerBytes);  // of ten and more
}

TEST_CASE("a weight's gradient runs in the bands of the factors that are made for it", "[passes][large]") {
  Trial t;
  constexpr int64_t kFactorBytes = int64_t{8} * 256 * 512 * 4;
  const Value w = t.input({4, 512});
  const Value y = matmul(t.input({8, 256, 4}), w) * t.input({512});
  const Value dw = gradients({{y, t.input(y.shape())}}, {w}).front();
  Executable banded(t.builder, {dw}, {}, {.band_bytes = kFactorBytes / 8});
  CHECK(banded.plan().arena_bytes < kFactorBytes / 2);
  const Program program = extract(t.builder, {dw});
  CHECK(Expected(program, t.input_numbers()).fault_in(banded.run(t.inputs)) == kNoFault);
}

TEST_CASE("an output that renames a temporary is computed in place", "[passes]") {
  Trial t;
  const Value x = t.input({4, 6});
  const Value joined = concat({x, x * 2}, 0);
  const Values outputs{reshape(joined, {48}), reshape(joined, {2, 24}), transpose(joined, {1, 0})};
  CHECK(steps_for(t, outputs[0]) == steps_for(t, joined));
  const Program program = extract(t.builder, outputs);
  const Expected expected(program, {t.inputs[0].to_vector<double>()});
  CHECK(expected.fault_in(Executable(program, backend_with(1), {}).run(t.inputs)) == kNoFault);
}

TEST_CASE("faults of rules, data and plans are refused", "[verify]") {
  Trial t;
  const Value x = t.input({4});
  const Index i = index(4);
  CHECK_THROWS_WITH(raster({i}, x({i + 1})), mentions("out of bounds"));
  CHECK_THROWS_WITH(t.run({gather(x, t.input(Tensor::of<int64_t>({2}, {0, 77})), 0)}), mentions("index 77"));
  const Value whole_numbers = t.input(Tensor::of<int32_t>({2}, {5, 0}));
  CHECK_THROWS_WITH(t.run({whole_numbers / whole_numbers}), mentions("division by zero"));

  Plan plan = Executable(t.builder, {exp(x)}).plan();
  auto& tiles = std::get<TileProgram>(plan.steps.front().body);
  SECTION("a read past the end") {
    tiles.operands.front().offset = 1;
    CHECK_THROWS_WITH(verify(plan), mentions("inside its buffer"));
  }
  SECTION("two writers") {
    tiles.operands.back().strides = {0};
    CHECK_THROWS_WITH(verify(plan), mentions("one writer"));
  }
}

TEST_CASE("a program that a pass has broken is noticed", "[verify]") {
  Trial t;
  Program program = extract(t.builder, {-exp(t.input({4}))});
  CHECK_NOTHROW(check_program("none", program));
  SECTION("a read before its write") {
    std::swap(program.commands.front(), program.commands.back());
    CHECK_THROWS_WITH(check_program("swap", program), mentions("after pass swap") && mentions("written first"));
  }
  SECTION("a read past the end") {
    Index& coordinate = program.commands.back().as<Map>()->operands[0].at[0];
    coordinate = coordinate + 1;
    CHECK_THROWS_WITH(check_program("shift", program), mentions("out of bounds"));
  }
}

TEST_CASE("a name with a line break stays on its line of a printed program", "[passes]") {
  Trial t;
  t.builder.set_origin("node\nunary");
  const std::string lines = to_string(extract(t.builder, {exp(t.builder.input("x\nunary", DType::Float32, {2}))}));
  CHECK(std::ranges::count(lines, '\n') == 4);
}

TEST_CASE("a plan holds for all inputs and variables that take its branch", "[passes]") {
  Trial t;
  const auto threshold = std::make_shared<Variable>(Tensor::of<float>({}, {1}), DType::Float32);
  const Value x = t.input(Tensor::of<float>({2}, {1, 2}));
  t.builder.evaluate(less(t.builder.variable(threshold, "threshold"), sum(x, {0}, false)));
  const Executable plan(t.builder, {-x});
  CHECK(plan.accepts(std::vector{Tensor::of<float>({2}, {5, -3})}));
  CHECK_FALSE(plan.accepts(std::vector{Tensor::of<float>({2}, {5, -4})}));
  threshold->write(Tensor::of<float>({}, {3}));
  CHECK_FALSE(plan.accepts(t.inputs));
}

TEST_CASE("a prepared plan compiles nothing more to test its branch", "[passes]") {
  Trial t;
  const Value x = t.input(Tensor::of<float>({2}, {1, 2}));
  t.builder.evaluate(less(1.0, sum(x, {0}, false)));
  int passes = 0;
  CompileOptions options;
  options.after_pass = [&](std::string_view, const Program&) { ++passes; };
  Executable plan(t.builder, {-x}, {}, options);
  plan.prepare();
  passes = 0;
  CHECK(plan.accepts(std::vector{Tensor::of<float>({2}, {5, -3})}));
  CHECK(passes == 0);
}

TEST_CASE("a plan holds only for the contents that a shape was taken from", "[passes]") {
  Trial t;
  const Value length = t.input(Tensor::of<int64_t>({}, {2}));
  const Executable plan(t.builder, {full(t.builder, t.builder.evaluate(length + 1).to_vector<int64_t>(), 1)});
  CHECK(plan.output_kinds().front().shape == Shape{3});
  CHECK(plan.accepts(t.inputs));
  CHECK_FALSE(plan.accepts(std::vector{Tensor::of<int64_t>({}, {4})}));
}

}  // namespace
}  // namespace regio::test
