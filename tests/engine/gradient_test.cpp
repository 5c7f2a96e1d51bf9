// The mechanisms that every gradient rests on.
#include <algorithm>
#include <cmath>

#include "tests/engine/trial.hpp"
#include "tests/support/catch.hpp"

namespace regio::test {
namespace {

Tensor floats(const Shape& shape, const std::vector<float>& values) { return Tensor::of<float>(shape, values); }

/// The gradients of the inputs when that of `y` is all ones.
std::vector<Numbers> plain_gradients(Trial& t, Value y) {
  return t.run(t.gradients_of(y, full(t.builder, y.shape(), 1)));
}

TEST_CASE("overlapping regions add their gradients", "[gradient][region]") {
  Trial t;
  const Value x = t.input({5});
  const Indices i = indices({3, 3});
  CHECK(plain_gradients(t, raster(i, x({i[0] + i[1]})))[0] == Numbers{1, 2, 3, 2, 1});
  CHECK(t.fault_in(apply(Op::Tanh, i, {x({i[0] + i[1]})})) == kNoFault);
  CHECK(t.fault_in(apply(Op::Mul, i, {x({i[0] + i[1]}), x({4 - 2 * i[1]})})) == kNoFault);
  CHECK(t.fault_in(contract({i[0]}, {i[1]}, x({i[0] + i[1]}), x({i[1] + 1}))) == kNoFault);
}

TEST_CASE("what an assignment overwrites gets no gradient", "[gradient][region]") {
  Trial t;
  const Value base = t.input({4});
  const Index i = index(2);
  const Value y = assemble({4}, {whole(base), {t.input({2})({i}), {i + 1}}});
  CHECK(plain_gradients(t, y) == std::vector<Numbers>{{1, 0, 0, 1}, {1, 1}});
}

TEST_CASE("any primitive may take an offset from an index tensor", "[gradient][region]") {
  Trial t;
  const Value x = t.input({4, 5});
  const Value rows = t.input(Tensor::of<int64_t>({3}, {3, -1, 0}));
  const Indices i = indices({3, 5, 6});
  const Element picked = x({0, i[1]}).indexed(0, rows({i[0]}));
  CHECK(plain_gradients(t, sum(raster({i[0], i[1]}, picked), {1}, false) * 1.0)[0] ==
        Numbers{1, 1, 1, 1, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 2, 2, 2, 2, 2});
  CHECK(t.fault_in(apply(Op::Exp, {i[0], i[1]}, {picked})) == kNoFault);
  CHECK(t.fault_in(apply(Op::Mul, {i[0], i[1]}, {picked, x({1, i[1]})})) == kNoFault);
  CHECK(t.fault_in(contract({i[0], i[2]}, {i[1]}, picked, t.input({5, 6})({i[1], i[2]}))) == kNoFault);
  const Piece added = Piece{t.input({3, 5})({i[0], i[1]}), {0, i[1]}, Combine::Sum}.indexed(0, rows({i[0]}));
  CHECK(t.fault_in(assemble({4, 5}, {whole(x), added})) == kNoFault);
}

TEST_CASE("broadcast operands sum their gradients by access", "[gradient][broadcast]") {
  const std::pair<Shape, Shape> shapes[] = {{{3, 1}, {1, 3}}, {{}, {5, 9}}, {{2, 19}, {19}}, {{2, 1, 4, 1}, {5, 1, 3}}};
  for (const Op op : {Op::Add, Op::Sub, Op::Mul, Op::Div, Op::Max, Op::Min, Op::Pow}) {
    for (const auto& [a, b] : shapes) {
      Trial t;
      const Value x = t.input(a, 0.5, 2);
      CHECK(t.fault_in(apply(op, {x, t.input(b, 0.5, 2)})) == kNoFault);
    }
  }
  Trial t;
  const Value column = t.input(floats({3, 1}, {1, 2, 3}));
  const Value row = t.input(floats({1, 3}, {2, 2, 5}));
  CHECK(plain_gradients(t, column * row) == std::vector<Numbers>{{9, 9, 9}, {6, 6, 6}});
  CHECK(plain_gradients(t, maximum(column, row)) == std::vector<Numbers>{{0, 1, 2}, {1.5, 1.5, 3}});
}

TEST_CASE("mul flattens at every split point and builds only the gradients asked for", "[gradient][mul]") {
  const Shape x_shape{2, 3, 4};
  for (int64_t x_split = 0; x_split <= 3; ++x_split) {
    const int64_t inner = element_count({x_shape.begin() + x_split, x_shape.end()});
    const Shape rows[] = {{inner}, {inner / std::min<int64_t>(inner, 2), std::min<int64_t>(inner, 2)}};
    for (Shape y_shape : rows) {
      const int64_t y_split = std::ssize(y_shape);
      y_shape.insert(y_shape.end(), {5, 2});
      Trial t;
      const Value x = t.input(x_shape);
      const Value y = t.input(y_shape);
      const Value product = mul(x, y, x_split, y_split);
      const std::vector<Numbers> both =
          t.run({product, matmul(reshape(x, {24 / inner, inner}), reshape(y, {inner, 10}))});
      for (size_t i = 0; i < both[0].size(); ++i) CHECK(both[0][i] == Approx(both[1][i]).margin(1e-5));
      CHECK(t.fault_in(product) == kNoFault);
    }
  }
  Trial t;
  const Value x = t.input({2, 3, 4});
  const Value product = mul(x, t.input({12, 5}), 1, 1);
  const Value dy = t.input(product.shape());
  const size_t before = t.builder.program().commands.size();
  gradients({{product, dy}}, {x});
  CHECK(t.builder.program().commands.size() == before + 1);
  CHECK_THROWS_WITH(mul(x, x, 1, 1), mentions("12 columns"));
}

TEST_CASE("a pool's gradient is one region for each kernel offset", "[gradient][pool]") {
  for (const Combine combine : {Combine::Max, Combine::Sum}) {
    Trial t;
    const Value y = pooling(combine, t.input({2, 19, 7, 8}), {{3, 2, 1, 1}, {3, 2, 1, 1}});
    const Program backward = extract(t.builder, t.gradients_of(y, t.weight(y.shape())));
    const auto* raster = backward.commands.back().as<Raster>();
    REQUIRE(raster != nullptr);
    CHECK(raster->copies.size() == 9);
    CHECK(raster->copies.back().condition.has_value() == (combine == Combine::Max));
    CHECK(t.fault_in(y) == kNoFault);
  }
  Trial t;
  const Value tied = t.input(floats({1, 1, 5}, {7, 7, 7, 1, 7}));
  CHECK(plain_gradients(t, pooling(Combine::Max, tied, {{3, 1, 1, 1}}))[0] == Numbers{2, 1, 1, 0, 1});
}

TEST_CASE("NaN wins a max pool in every kernel", "[pool]") {
  for (const int64_t channels : {1, 20}) {
    Trial t;
    const Tensor x = t.random_tensor({1, channels, 3});
    for (int64_t c = 0; c < channels; ++c) x.values<float>()[3 * c + 1] = NAN;
    const Value y = pooling(Combine::Max, t.input(x), {{3}});
    CHECK(std::ranges::all_of(t.run({y})[0], [](double each) { return std::isnan(each); }));
    const Numbers dx = plain_gradients(t, y)[0];
    CHECK(Numbers(dx.end() - 3, dx.end()) == Numbers{0, 1, 0});
  }
}

TEST_CASE("reductions take several and negative axes", "[gradient][reduce]") {
  for (const Combine combine : {Combine::Sum, Combine::Max, Combine::Min, Combine::Product}) {
    for (const Axes& axes : {Axes{-1}, Axes{0, 2}, Axes{-3, -2}, Axes{0, 1, 2}}) {
      for (const bool keep : {false, true}) {
        Trial t;
        CHECK(t.fault_in(reduce(combine, t.input({2, 3, 18}, 0.8, 1.2), axes, keep)) == kNoFault);
      }
    }
  }
  Trial t;
  const Value x = t.input(floats({3, 3}, {2, 3, 3, 2, 0, 4, 0, 5, 0}));
  CHECK(sum(x, {-1}, true).shape() == Shape{3, 1});
  CHECK(plain_gradients(t, reduce(Combine::Product, x, {1}, false))[0] == Numbers{9, 6, 6, 0, 8, 0, 0, 0, 0});
  CHECK(plain_gradients(t, reduce(Combine::Max, x, {1}, false))[0] == Numbers{0, 0.5, 0.5, 0, 0, 1, 0, 1, 0});
}

TEST_CASE("every place without a gradient is listed", "[gradient]") {
  Trial t;
  const Value w = t.builder.variable(std::make_shared<Variable>(t.random_tensor({4}), DType::Float32), "w");
  const Value v = t.builder.variable(std::make_shared<Variable>(t.random_tensor({4}), DType::Float32), "v");
  t.builder.set_origin("sorter");
  const Value sorted = host("sorting", {w}, {{DType::Float32, {4}}}, [](auto, auto) {}).front();
  t.builder.set_origin("rounder");
  const Value y = sorted + apply(Op::Floor, {v});
  CHECK(gradient_blockers({y}, {w, v}).size() == 1);
  CHECK_THROWS_WITH(gradients({{y, y}}, {w, v}), mentions("sorter: sorting has no gradient"));
  CHECK_THROWS_WITH(gradients({{y, y}}, {v}), mentions("rounder"));
  CHECK(gradient_blockers({y}, {sorted}).empty());
}

TEST_CASE("a weight that only chooses gets zeros, and blocks no other", "[gradient]") {
  Trial t;
  const auto weight = [&](const char* name, const Tensor& contents) {
    return t.builder.variable(std::make_shared<Variable>(contents, DType::Float32), name);
  };
  const Value chooser = weight("chooser", floats({3}, {1, -1, 2}));
  const Value w = weight("w", floats({3}, {4, 5, 6}));
  const Value y = select(less(0, chooser), w, 0);
  const Values slopes = gradients({{y, y}}, {chooser, w});
  CHECK(t.builder.evaluate(slopes[0]).to_vector<double>() == std::vector<double>{0, 0, 0});
  CHECK(t.builder.evaluate(slopes[1]).to_vector<double>() == std::vector<double>{4, 0, 6});
}

}  // namespace
}  // namespace regio::test
