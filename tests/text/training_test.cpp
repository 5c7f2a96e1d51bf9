#include <cmath>
#include <set>

#include "tests/text/fixtures.hpp"

namespace regio::test {
namespace {

constexpr int64_t kManyWords = 40'000;  // so that a chunk has 104 rows
constexpr int64_t kFeatures = 4;

/// Its head is its embedding, and is followed by a bias and a soft cap. Where `opaque`, the logits then pass through a
/// join that hides the head.
Model tied_model(bool opaque) {
  OnnxBuilder model;
  model.input("input_ids", {-1, -1}, DType::Int64)
      .output("logits", {-1, -1, kManyWords})
      .weight("words", noise({kManyWords, kFeatures}, 1))
      .weight("mixer", noise({kFeatures, kFeatures}, 2))
      .weight("bias", noise({kManyWords}, 3))
      .node("Gather", "words input_ids", "embedded")
      .node("MatMul", "embedded mixer", "state")
      .node("Transpose", "words", "head")
      .node("MatMul", "state head", "unbiased")
      .node("Add", "unbiased bias", "biased")
      .node("Tanh", "biased", opaque ? "capped" : "logits");
  if (!opaque) return model.model();
  return model.node("Split", "capped", "low high", {{"axis", {2}}})
      .node("Concat", "low high", "logits", {{"axis", {2}}})
      .model();
}

/// In each of two examples, every `period`th token has a label.
Batch labelled_tokens(int64_t length, int64_t period) {
  Ids ids;
  Ids labels;
  for (int64_t k = 0; k < 2 * length; ++k) {
    ids.push_back(k * 37 % 50);
    labels.push_back(k % period == 1 % period ? k * k % kManyWords : -100);
  }
  return {{{"input_ids", Tensor::of({2, length}, ids)}}, Tensor::of({2, length}, labels)};
}

TEST_CASE("the head in chunks gives the loss and the update of the whole", "[training][large]") {
  const Batch batch = labelled_tokens(55, GENERATE(1, 5));
  TrainOptions options = plain_sgd(1);
  options.threads = 1;
  options.loss.label_smoothing = 0.1;
  Trainer chunked(tied_model(false), options);
  Trainer whole(tied_model(true), options);
  const StepReport expected = whole.step(batch);
  const StepReport got = chunked.step(batch);
  CHECK(got.loss == Approx(expected.loss).epsilon(1e-5));
  CHECK(got.gradient_norm == Approx(expected.gradient_norm).epsilon(1e-4));
  CHECK(distance(chunked, whole) < 1e-5);
}

TEST_CASE("the logits of all tokens never exist", "[training]") {
  const auto cost_of = [](int64_t length, int64_t period) {
    TensorDataset data(labelled_tokens(length, period));
    return inspect(tied_model(false), plain_sgd(), {.data = &data});
  };
  const Inspection brief = cost_of(52, 1);
  const Inspection lengthy = cost_of(520, 1);
  CHECK(lengthy.peak_bytes - brief.peak_bytes < 2 * 520 * kManyWords * 4 / 10);
  CHECK(cost_of(520, 4).step_flops < lengthy.step_flops / 3);
}

TEST_CASE("accuracy counts the tokens that train", "[training]") {
  const Model model = tiny_decoder(Cache::None).model();
  const Ids ids{5, 6, 7, 8, 9, 10, 11, 12};
  const Tensors inputs = token_inputs(model, Tensor::of({2, 4}, ids), Tensor::of({2, 4}, Ids(8, 1)));
  const Tensor logits = Runner(model).run(inputs).at("logits");
  const auto best_at = [&](int64_t at) {
    const std::span<float> row = logits.values<float>().subspan(at * kVocabulary, kVocabulary);
    return std::max_element(row.begin(), row.end()) - row.begin();
  };
  const Ids labels{-100, -100, -100, best_at(3), -100, best_at(5), (best_at(6) + 1) % kVocabulary, -100};
  TensorDataset data({inputs, Tensor::of({2, 4}, labels)});
  CHECK(Trainer(model, plain_sgd()).evaluate(data).accuracy.value() == Approx(2.0 / 3));
}

/// Every other row is long. It notes the rows of each batch that training reads.
class MixedLengths : public Dataset {
 public:
  int64_t size() const override { return 17; }
  int64_t length(int64_t row) const override { return row % 2 == 0 ? 3 : 40; }

  Batch read(std::span<const int64_t> rows, std::optional<uint64_t> augmentation) override {
    if (augmentation) batches.emplace_back(rows.begin(), rows.end());
    int64_t longest = 0;
    for (const int64_t row : rows) longest = std::max(longest, length(row));
    const Shape shape{std::ssize(rows), length_bucket(longest)};
    return {{{"x", Tensor(DType::Float32, shape)}, {"mask", Tensor(DType::Float32, shape)}},
            Tensor(DType::Float32, {shape[0], 1})};
  }

  std::vector<Ids> batches;
};

TEST_CASE("batches are made of rows of like length", "[training]") {
  CHECK(Ids{length_bucket(1), length_bucket(48), length_bucket(65), length_bucket(255)} == Ids{16, 48, 96, 256});
  const Model model = OnnxBuilder()
                          .input("x", {-1, -1})
                          .input("mask", {-1, -1})
                          .output("y", {-1, 1})
                          .weight("w", noise({1}, 1))
                          .weight("first", Tensor::of<int64_t>({1}, {0}))
                          .node("Gather", "x first", "start", {{"axis", {1}}})
                          .node("Add", "start w", "y")
                          .model();
  TrainOptions options = plain_sgd();
  options.train.pattern = "w";
  options.batch_size = 4;
  options.epochs = 2;
  options.shuffle = true;
  MixedLengths data;
  Trainer(model, options).fit(data);

  REQUIRE(data.batches.size() >= 10);
  std::multiset<int64_t> seen;
  int mixed = 0;
  for (const Ids& batch : std::span(data.batches).first(10)) {
    seen.insert(batch.begin(), batch.end());
    mixed += std::any_of(batch.begin(), batch.end(), [&](int64_t row) { return (row - batch[0]) % 2 != 0; }) ? 1 : 0;
  }
  CHECK(mixed <= 2);
  for (int64_t row = 0; row < data.size(); ++row) CHECK(seen.count(row) == 2);
  CHECK(data.batches[0] != data.batches[5]);
}

}  // namespace
}  // namespace regio::test
