#include <cmath>
#include <numeric>

#include "tests/text/held.hpp"

namespace regio::test {
namespace {

constexpr int64_t kEmbeddingWidth = 6;
using Vector = std::vector<double>;
using Rows = std::vector<std::vector<std::string>>;

/// With `sees_padding`, each token also gets the mean of all, padding included.
OnnxBuilder byte_encoder(int64_t batch = -1, bool sees_padding = false) {
  OnnxBuilder model;
  model.input("input_ids", {batch, -1}, DType::Int64)
      .input("attention_mask", {batch, -1}, DType::Int64)
      .output("last_hidden_state", {batch, -1, kEmbeddingWidth})
      .weight("words", noise({kVocabulary, kEmbeddingWidth}, 1))
      .weight("mixer", noise({kEmbeddingWidth, kEmbeddingWidth}, 2))
      .node("Gather", "words input_ids", "embedded")
      .node("MatMul", "embedded mixer", "mixed");
  if (!sees_padding) return model.node("Tanh", "mixed", "last_hidden_state");
  return model.node("Transpose", "mixed", "turned", {{"perm", {0, 2, 1}}})
      .node("GlobalAveragePool", "turned", "mean")
      .node("Transpose", "mean", "context", {{"perm", {0, 2, 1}}})
      .node("Add", "mixed context", "last_hidden_state");
}

double cosine(const Vector& a, const Vector& b) { return std::inner_product(a.begin(), a.end(), b.begin(), 0.0); }

/// The mean over the tokens at unit length, from a plain run of one text.
Vector embedding_of(const Model& model, const std::string& text) {
  const Shape shape{1, std::ssize(text)};
  const Tensors inputs{{"input_ids", Tensor::of(shape, ids_of(text))},
                       {"attention_mask", Tensor::of(shape, Ids(text.size(), 1))}};
  const Vector states = Runner(model, {.threads = 1}).run(inputs).at("last_hidden_state").to_vector<double>();
  Vector sum(kEmbeddingWidth);
  for (size_t at = 0; at < states.size(); ++at) sum[at % sum.size()] += states[at];
  const double length = std::sqrt(cosine(sum, sum));
  for (double& value : sum) value /= length;
  return sum;
}

/// With a repeated anchor, a repeated positive, an anchor that is a negative, and rows without negatives.
const Rows kRows{{"ab", "a long positive text"}, {"cd", "dc", "xyz"}, {"ab", "another one"}, {"e", "dc", "ab"},
                 {"fgh", "hgf hgf", "qrstu"},    {"zz", "top"}};

bool is_answer(const std::string& anchor, const std::string& text) {
  return std::ranges::any_of(kRows, [&](const auto& row) { return row[0] == anchor && row[1] == text; });
}

Evaluation expected_of(const Model& model) {
  std::vector<std::pair<std::string, Vector>> candidates;
  for (const auto& row : kRows) {
    for (size_t view = 1; view < row.size(); ++view) candidates.emplace_back(row[view], embedding_of(model, row[view]));
  }
  double loss = 0;
  double found = 0;
  for (const auto& row : kRows) {
    const Vector anchor = embedding_of(model, row[0]);
    const double own = std::exp(20 * cosine(anchor, embedding_of(model, row[1])));
    double others = 0;
    std::pair<double, bool> nearest{-2, false};
    for (const auto& [text, embedding] : candidates) {
      if (text == row[0]) continue;
      if (!is_answer(row[0], text)) others += std::exp(20 * cosine(anchor, embedding));
      nearest = std::max(nearest, {cosine(anchor, embedding), is_answer(row[0], text)});
    }
    loss -= std::log(own / (own + others));
    found += nearest.second ? 1 : 0;
  }
  return {.loss = loss / std::ssize(kRows), .recall = found / std::ssize(kRows)};
}

std::unique_ptr<Dataset> pairs_in(const Folder& folder, const Model& model, const std::string& name,
                                  const std::string& content) {
  return language::open_dataset(folder.write(name, content), model, byte_tokenizer(folder, ""));
}

std::unique_ptr<Dataset> usual_pairs(const Folder& folder, const Model& model) {
  std::string lines = "\xEF\xBB\xBFQuery;Passage;Negative 1\r\n";
  for (const auto& row : kRows) lines += row[0] + ";\"" + row[1] + "\";" + (row.size() > 2 ? row[2] : "") + "\r\n";
  return pairs_in(folder, model, "pairs.csv", lines);
}

Vector predicted(const Folder& folder, const Model& model, const std::string& row) {
  const auto data = language::open_unlabelled(folder.write("texts.jsonl", row), model, byte_tokenizer(folder, ""));
  Vector values;
  Predictor(model).predict_each(*data,
                                [&](int64_t, const Prediction& one) { values = one.values.to_vector<double>(); });
  return values;
}

TEST_CASE("pairs have the loss and the recall of their texts alone, and no false negatives", "[pairs]") {
  const Folder folder;
  const bool sees_padding = GENERATE(false, true);
  const Evaluation expected = expected_of(byte_encoder(-1, sees_padding).model());
  const Model model = byte_encoder(GENERATE(-1, 4), sees_padding).model();
  const auto data = usual_pairs(folder, model);
  const Evaluation found = evaluate(model, *data);
  CHECK(found.loss == Approx(expected.loss).epsilon(1e-5));
  CHECK(found.recall == expected.recall);
  CHECK(evaluate(model, *data, {.batch_size = 1}).recall == expected.recall);

  // A fixed batch size, and lengths that cannot be padded, take two passes.
  TrainOptions options = plain_sgd(1e-4);
  options.steps = 1;
  Trainer trainer(model, options, data.get());
  StepReport step;
  trainer.fit(*data, nullptr, {.on_step = [&](const StepReport& report) { step = report; }});
  CHECK(trainer.weight_names() == std::vector<std::string>{"mixer"});
  CHECK(step.loss == Approx(expected.loss).epsilon(1e-5));
  const Tensor change = noise({kEmbeddingWidth, kEmbeddingWidth}, 2);
  for (size_t at = 0; at < 3; ++at) {
    const auto loss_at = [&](float shift) {
      Trainer moved(byte_encoder(-1, sees_padding).model(), options);
      const Tensor mixer = change.clone();
      mixer.values<float>()[at] += shift;
      moved.set_weight("mixer", mixer);
      return expected_of(moved.model()).loss;
    };
    const double gradient = (change.values<float>()[at] - trainer.weight("mixer").values<float>()[at]) / 1e-4;
    CHECK(gradient == Approx((loss_at(2e-3F) - loss_at(-2e-3F)) / 4e-3).margin(5e-3));
  }
}

TEST_CASE("a tuned encoder keeps its outputs, finds its pairs and resumes", "[pairs]") {
  const Folder folder;
  const Model model = byte_encoder().model();
  const auto data = usual_pairs(folder, model);
  TrainOptions options{.learning_rate = 0.05, .batch_size = 4, .steps = 60, .train = {.pattern = "words|mixer"}};
  Trainer whole(model, options, data.get());
  whole.fit(*data);
  whole.save_model(folder / "tuned.onnx");
  const Model tuned = Model::load(folder / "tuned.onnx");
  CHECK(tuned.outputs().size() == 1);
  CHECK(tuned.metadata().at("regio.pooling") == "mean");
  CHECK(evaluate(model, *data).recall < 1);
  CHECK(evaluate(tuned, *data).recall == 1);
  CHECK(cosine(predicted(folder, tuned, R"({"text": "ab"})"), embedding_of(tuned, "ab")) == Approx(1));

  options.checkpoint_directory = folder / "run";
  {
    Trainer stopped(model, options, data.get());
    fit_for(stopped, *data, 7);
  }
  Trainer resumed(model, options, data.get());
  resumed.fit(*data);
  CHECK(distance(resumed, whole) == 0);
}

TEST_CASE("queries and documents get the folder's prompts", "[pairs]") {
  const Folder folder;
  folder.write("model.onnx", byte_encoder().bytes());
  folder.write("sentence_bert_config.json", R"({"max_seq_length": 5, "do_lower_case": true})");
  folder.write("config_sentence_transformers.json", R"({"prompts": {"query": "q:", "passage": "p:"}})");
  const Model model = Model::load(folder.path());
  CHECK(cosine(predicted(folder, model, R"({"query": "ABCD"})"), embedding_of(model, "q:abc")) == Approx(1));
  CHECK(cosine(predicted(folder, model, R"({"document": "a"})"), embedding_of(model, "p:a")) == Approx(1));
  CHECK(cosine(predicted(folder, model, R"({"text": "a"})"), embedding_of(model, "a")) == Approx(1));

  const auto data = pairs_in(folder, model, "pairs.jsonl", R"({"query": "a", "pos": ["b", "a"], "neg": ["c", "d"]})");
  REQUIRE(data->size() == 2);
  REQUIRE(data->views() == 4);
  const Batch batch = data->read_unpadded(Ids{1}, {});
  CHECK(batch.inputs.at("input_ids").to_vector<int64_t>() == ids_of("q:a"));
  CHECK(batch.inputs.at("view3/input_ids").to_vector<int64_t>() == ids_of("p:d"));
  CHECK(batch.labels.values<int64_t>()[0] == batch.labels.values<int64_t>()[1]);

  folder.write("config_sentence_transformers.json", R"({"truncate_dim": 2})");
  CHECK_THROWS_WITH(predicted(folder, Model::load(folder.path()), R"({"text": "a"})"), mentions("truncate_dim"));
}

TEST_CASE("a label may be called positive", "[pairs]") {
  const Folder folder;
  language::TextOptions options;
  options.label = "positive";
  const std::string path = folder.write("rows.csv", "sentence1,sentence2,positive\na,b,yes\nc,d,no\n");
  const auto data = language::open_dataset(path, byte_encoder().model(), byte_tokenizer(folder, ""), options);
  CHECK(data->class_names() == std::vector<std::string>{"no", "yes"});
}

TEST_CASE("bad pairs are named by their line", "[pairs]") {
  const Folder folder;
  const Model model = byte_encoder().model();
  const std::string first = "{\"anchor\": \"a\", \"positive\": \"b\"}\n";
  const std::pair<const char*, const char*> cases[] = {
      {R"({"anchor": "c"})", "it has no \"positive\""},
      {R"({"anchor": " ", "positive": "d"})", "\"anchor\" is empty"},
      {R"({"anchor": "c", "positive": 7})", "\"positive\" must be a string"},
      {R"({"anchor": "c", "positive": "d", "negative": "d"})", "one text is both"},
      {R"({"anchor": "c", "positive": "d", "label": 0})", "it has \"label\""},
      {R"({"anchor": "c", "positive": "d", "score": 0.1})", "it has \"score\""}};
  for (const auto& [row, complaint] : cases) {
    CHECK_THROWS_WITH(pairs_in(folder, model, "pairs.jsonl", first + row),
                      mentions(std::string("pairs.jsonl: line 2: ") + complaint));
  }
  CHECK_THROWS_WITH(pairs_in(folder, model, "pairs.jsonl", first + first), mentions("nothing to tell apart"));
  const auto data = pairs_in(folder, model, "pairs.jsonl", first + R"({"anchor": "c", "positive": "d"})");
  CHECK_THROWS_WITH(Trainer(model, {.batch_size = 1}, data.get()), mentions("at least 2"));
  CHECK_THROWS_WITH(evaluate(model, *data, {.loss = {.kind = Loss::L1}}), mentions("contrastive loss alone"));
}

TEST_CASE("pairs in memory give what a table does", "[pairs][held]") {
  const Folder folder;
  const Model model = byte_encoder().model();
  std::vector<Example> examples;
  for (const auto& row : kRows)
    examples.push_back(
        {.fields = {{"query", row[0]}, {"passage", row[1]}, {"negative", row.size() > 2 ? row[2] : ""}}});
  const auto files = usual_pairs(folder, model);
  ExampleOptions options;
  options.tokenizer = folder.path();
  const auto held = open_examples(source_of(examples), model, options);
  REQUIRE(held->size() == files->size());
  CHECK(held->views() == 3);
  CHECK(held->metadata() == files->metadata());
  check_same_batch(held->read(Ids{5, 4, 3, 2, 1, 0}, {}), files->read(Ids{5, 4, 3, 2, 1, 0}, {}));
}

}  // namespace
}  // namespace regio::test
