#include <cmath>

#include "tests/api/models.hpp"
#include "tests/support/catch.hpp"

namespace regio::test {
namespace {

/// y = op(x).
OnnxBuilder lone_node(const std::string& op, const Shape& shape) {
  return OnnxBuilder().input("x", shape).output("y", shape).node(op, "x", "y");
}

Prediction prediction_for(const OnnxBuilder& model, const Shape& shape, const std::vector<float>& x, int64_t top = 0) {
  return Predictor(model.model()).predict({{"x", Tensor::of(shape, x)}}, top).at(0);
}

std::string ranking_of(const Prediction& prediction) {
  std::string ranking;
  for (const ClassProbability& one : prediction.classes) ranking += std::to_string(one.index) + ":" + one.name + " ";
  return ranking;
}

/// Row k holds `lengths[k]` copies of k + 1. It records the size of each batch.
class UnevenRows : public Dataset {
 public:
  int64_t size() const override { return std::ssize(lengths); }
  int64_t length(int64_t row) const override { return lengths[row]; }
  std::string describe(int64_t row) const override { return "clip " + std::to_string(row); }
  Batch read(std::span<const int64_t> rows, std::optional<uint64_t> /*augmentation*/) override {
    batches.push_back(std::ssize(rows));
    int64_t width = 0;
    for (const int64_t row : rows) width = std::max(width, lengths[row]);
    std::vector<float> x;
    for (const int64_t row : rows) {
      x.resize(x.size() + lengths[row], row == broken_row ? NAN : row + 1.0F);
      x.resize(x.size() + width - lengths[row]);
    }
    return {{{"x", Tensor::of({std::ssize(rows), width}, x)}}};
  }

  Shape lengths{2, 2, 2, 3, 2, 2};
  Shape batches;
  int64_t broken_row = -1;
};

TEST_CASE("Logits become ranked probabilities, and probabilities stay", "[api][predictor]") {
  const std::vector<float> logits{std::log(2.0F), std::log(5.0F), 0, std::log(2.0F)};
  const Tensor identity = Tensor::of<float>({4, 4}, {1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1});
  OnnxBuilder model = OnnxBuilder().input("x", {-1, 4}).output("y", {-1, 4}).weight("head", identity);
  model.node("MatMul", "x head", "logits").node(GENERATE("Identity", "Softmax"), "logits", "y");
  const Prediction all = prediction_for(model, {1, 4}, logits);
  REQUIRE(ranking_of(all) == "1:1 0:0 3:3 2:2 ");
  CHECK(all.classes[0].probability == Approx(0.5));
  CHECK(all.classes[3].probability == Approx(0.1));
  CHECK(all.values.size() == 0);

  model.metadata("regio.classes", R"({"0": "ant", "1": "bee", "2": "cat", "3": "dog"})");
  CHECK(ranking_of(prediction_for(model, {1, 4}, logits, 2)) == "1:bee 0:ant ");
  CHECK(prediction_for(model, {1, 4}, logits, 9).classes.size() == 4);
}

TEST_CASE("An infinite logit is a certain class", "[api][predictor]") {
  const OnnxBuilder model = lone_node("Identity", {-1, 2}).metadata("regio.classes", R"({"0": "0", "1": "1"})");
  const Prediction found = prediction_for(model, {1, 2}, {0, INFINITY});
  REQUIRE(ranking_of(found) == "1:1 0:0 ");
  CHECK(found.classes[0].probability == 1);
}

TEST_CASE("A lone score is a value, unless it is a probability or has class names", "[api][predictor]") {
  const Shape shape = GENERATE(Shape{1}, Shape{1, 1}, Shape{1, 1, 1});
  const Prediction number = prediction_for(lone_node("Neg", shape), shape, {2.5});
  CHECK(number.classes.empty());
  CHECK(distance(number.values, Tensor::of<float>({1}, {-2.5})) == 0);

  for (const OnnxBuilder& model : {lone_node("Sigmoid", shape),
                                   lone_node("Identity", shape).metadata("regio.classes", R"({"0": "0", "1": "1"})")}) {
    const Prediction binary = prediction_for(model, shape, {std::log(3.0F)});
    CHECK(ranking_of(binary) == "1:1 0:0 ");
    CHECK(binary.classes[0].probability == Approx(0.75));
  }
}

TEST_CASE("A model without a head gives values in their shape", "[api][predictor]") {
  const Prediction found = prediction_for(lone_node("Neg", {-1, 2, 3}), {1, 2, 3}, {1, 2, 3, 4, 5, 6});
  CHECK(distance(found.values, Tensor::of<float>({2, 3}, {-1, -2, -3, -4, -5, -6})) == 0);
}

TEST_CASE("A file with a fixed batch size predicts any number of examples", "[api][predictor]") {
  const int64_t count = GENERATE(0, 1, 4, 9);
  const Tensors inputs{{"any name", noise({count, 6}, 1, 3)}};
  const std::vector<Prediction> open = Predictor(perceptron().model()).predict(inputs);
  const std::vector<Prediction> fixed = Predictor(perceptron(4).model()).predict(inputs);
  REQUIRE(std::ssize(open) == count);
  REQUIRE(std::ssize(fixed) == count);
  for (int64_t row = 0; row < count; ++row) {
    CHECK(ranking_of(fixed[row]) == ranking_of(open[row]));
    CHECK(fixed[row].classes[0].probability == Approx(open[row].classes[0].probability));
  }
}

TEST_CASE("Dropout is off in a prediction", "[api][predictor]") {
  OnnxBuilder model;
  model.input("x", {-1, 1}).output("y", {-1, 1}).weight("ratio", Tensor::of<float>({}, {0.5}));
  model.weight("training", Tensor::of<bool>({}, {true})).node("Dropout", "x ratio training", "y");
  CHECK(Runner(model.model()).run({{"x", Tensor::of<float>({1, 1}, {3})}}).at("y").to_vector<float>()[0] != 3);
  CHECK(prediction_for(model, {1, 1}, {3}).values.to_vector<float>()[0] == 3);
}

TEST_CASE("A dataset is predicted in order, in batches of one length", "[api][predictor]") {
  OnnxBuilder model;
  model.input("x", {-1, -1}).output("y", {-1, 1}).weight("axes", Tensor::of<int64_t>({1}, {1}));
  Predictor predictor(model.node("ReduceSum", "x axes", "y").model());
  UnevenRows data;
  std::vector<float> sums;
  const auto keep = [&](int64_t row, const Prediction& found) {
    CHECK(row == std::ssize(sums));
    sums.push_back(found.values.to_vector<float>().at(0));
  };
  predictor.predict_each(data, keep, 0, 2);
  CHECK(sums == std::vector<float>{2, 4, 6, 12, 10, 12});
  CHECK(data.batches == Shape{2, 2, 1, 1});

  sums.clear();
  data.broken_row = 5;
  CHECK_THROWS_WITH(predictor.predict_each(data, keep), mentions("NaN for clip 5"));
  CHECK_THROWS_WITH(predictor.predict_each(data, keep, 0, 0), mentions("batch size is 0"));
}

TEST_CASE("A prediction refuses what it cannot read, and can be cancelled", "[api][predictor]") {
  OnnxBuilder sum;
  Predictor predictor(sum.input("a", {2, 3}).input("b", {2, 3}).output("y", {2, 3}).node("Add", "a b", "y").model());
  const Tensors inputs{{"a", noise({2, 3}, 1)}, {"b", noise({2, 3}, 2)}};
  CHECK_THROWS_WITH(predictor.predict({{"a", noise({2, 3}, 1)}, {"b", noise({5, 3}, 2)}}), mentions("5 examples"));
  CHECK_THROWS_WITH(predictor.predict(inputs, -1), mentions("top is -1"));
  CHECK_THROWS_WITH(predictor.predict(inputs, 0, [] { return true; }), mentions("cancelled"));
  CHECK(predictor.predict(inputs).size() == 2);

  OnnxBuilder total;
  total.input("x", {-1, 3}).output("y", {1, 1}).node("ReduceSum", "x", "y");
  CHECK_THROWS_WITH(Predictor(total.model()).predict({{"x", noise({2, 3}, 1)}}), mentions("counts the 2 examples"));
}

}  // namespace
}  // namespace regio::test
