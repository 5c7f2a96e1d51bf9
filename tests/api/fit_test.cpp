// The fit loop: data checks, validation, the prefix cache, checkpoints and the memory budget.
#include <unistd.h>

#include <cmath>
#include <fstream>

#include "tests/api/models.hpp"
#include "tests/support/catch.hpp"

using namespace regio;
using namespace regio::test;

namespace {

/// Counts the examples that are read, and can shift them by an amount that follows from the augmentation seed.
class WatchedDataset : public TensorDataset {
 public:
  explicit WatchedDataset(Batch examples, bool shifts = false) : TensorDataset(std::move(examples)), shifts_(shifts) {}

  bool augments() const override { return shifts_; }
  Batch read(std::span<const int64_t> rows, std::optional<uint64_t> augmentation) override {
    reads += std::ssize(rows);
    Batch batch = TensorDataset::read(rows, augmentation);
    if (!shifts_ || !augmentation) return batch;
    for (float& value : batch.inputs.at("x").values<float>()) value += static_cast<float>(*augmentation % 100) / 1000;
    return batch;
  }

  int64_t reads = 0;

 private:
  bool shifts_;
};

struct FitLog {
  std::vector<double> losses;
  std::vector<double> validation_losses;
  std::string sentences;

  FitCallbacks callbacks() {
    const auto remember = [this](const std::string& sentence) { sentences += sentence + "\n"; };
    return {[this](const StepReport& report) { losses.push_back(report.loss); },
            [this](int64_t, const Evaluation& result) { validation_losses.push_back(result.loss); }, remember,
            remember};
  }
};

}  // namespace

TEST_CASE("Default options learn, and evaluation counts each class", "[api][fit]") {
  TensorDataset data(separable_examples(300, 4), {"a", "b", "c", "d"});
  TensorDataset held_out(separable_examples(100, 4, 2), {"a", "b", "c", "d"});
  Trainer trainer(perceptron().model(), {}, data);
  const FitResult result = trainer.fit(data, &held_out);
  REQUIRE((result.before && result.after));
  CHECK(result.after->loss < result.before->loss - 0.05);
  int64_t labelled = 0;
  int64_t correct = 0;
  for (const ClassResult& one : result.after->classes) {
    labelled += one.labelled;
    correct += one.correct;
  }
  CHECK(labelled == 100);
  CHECK(result.after->accuracy == correct / 100.0);
  CHECK(result.after->classes.at(3).name == "d");
}

TEST_CASE("Bad examples and options are refused before the first step", "[api][fit]") {
  const auto fit = [](const Batch& batch, const TrainOptions& options = {}) {
    TensorDataset data(batch);
    Trainer(perceptron().model(), options).fit(data, nullptr, {.on_step = [](const StepReport&) {
                                                 FAIL("it trained");
                                               }});
  };
  const auto with_label = [](double label) {
    Batch batch = separable_examples(40);
    batch.labels = batch.labels.cast(DType::Float64);
    batch.labels.values<double>()[37] = label;
    return batch;
  };
  CHECK_THROWS_WITH(fit(with_label(3)), mentions("row 37: label 3 "));
  CHECK_THROWS_WITH(fit(with_label(-7)), mentions("row 37: label -7 "));
  CHECK_THROWS_WITH(fit(with_label(0.5)), mentions("row 37: label 0.5 "));
  Batch batch = separable_examples(40);
  CHECK_THROWS_WITH(fit({batch.inputs, batch.labels.rows(0, 39)}), mentions("39"));
  CHECK_THROWS_WITH(fit({batch.inputs, noise({40, 2}, 1)}), mentions("[16, 2]"));
  CHECK_THROWS_WITH(fit(separable_examples(0)), mentions("no examples"));
  CHECK_THROWS_WITH(fit(batch, {.learning_rate = NAN}), mentions("learning rate"));
  CHECK_THROWS_WITH(fit(batch, {.batch_size = 0}), mentions("batch size"));
  CHECK_THROWS_WITH(fit(batch, {.validation_split = 1}), mentions("leaves none"));
  CHECK_THROWS_WITH(fit(batch, {.loss = {.class_weights = {1, 2}}}), mentions("2 class weights"));
  CHECK_THROWS_WITH(fit({batch.inputs, Tensor::of({40}, std::vector<int64_t>(40, -100))}), mentions("ignored"));
  batch.inputs["x"].values<float>()[33 * 6 + 5] = INFINITY;
  CHECK_THROWS_WITH(fit(batch), mentions("row 33: input \"x\""));
}

TEST_CASE("Balanced classes weigh as the inverse of their share", "[api][fit]") {
  TensorDataset data({{{"x", noise({6, 6}, 1)}}, Tensor::of<int64_t>({6}, {0, 0, 0, 1, 1, 2})});
  Trainer balanced(perceptron().model(), {.loss = {.balance_classes = true}, .steps = 3});
  Trainer weighted(perceptron().model(), {.loss = {.class_weights = {2.0 / 3, 1, 2}}, .steps = 3});
  balanced.fit(data);
  weighted.fit(data);
  CHECK(distance(balanced, weighted) == 0);
}

TEST_CASE("A run that gets worse stops early, keeps its best weights and warns", "[api][fit]") {
  TensorDataset data(separable_examples(64));
  Batch contrary = separable_examples(32, 3, 2);
  for (int64_t& label : contrary.labels.values<int64_t>()) label = (label + 1) % 3;
  TensorDataset held_out(contrary);
  TrainOptions options = plain_sgd(1);
  options.epochs = 20;
  options.patience = 2;
  Trainer trainer(perceptron().model(), options);
  FitLog log;
  const FitResult result = trainer.fit(data, &held_out, log.callbacks());
  CHECK(result.end == FitEnd::StoppedEarly);
  CHECK(result.steps == 12);
  CHECK(result.kept_step == 4);
  CHECK(trainer.evaluate(held_out).loss == log.validation_losses.at(1));
  CHECK(result.after.value().loss == log.validation_losses.at(1));
  CHECK_THAT(log.sentences, mentions("validates worse"));
}

TEST_CASE("A run that diverges says so and keeps its last good checkpoint", "[api][fit]") {
  const Folder folder;
  TensorDataset data({separable_examples(16).inputs, noise({16, 3}, 1)});
  TrainOptions options = plain_sgd(1e6);
  options.steps = 50;
  options.checkpoint_directory = folder / "checkpoint";
  Trainer trainer(perceptron().model(), options);
  FitLog log;
  CHECK_THROWS_WITH(trainer.fit(data, nullptr, log.callbacks()), mentions("diverged"));
  CHECK_THAT(log.sentences, mentions("was skipped"));
  Trainer resumed(perceptron().model(), options);
  CHECK(resumed.load_checkpoint(folder / "checkpoint"));
  CHECK(distance(resumed, trainer) == 0);
}

TEST_CASE("A frozen prefix is computed once for each example, unless examples are augmented", "[api][fit]") {
  const bool augmented = GENERATE(false, true);
  const Model model = convolutional(8, 4).model();
  TrainOptions options{.batch_size = 4, .epochs = 5, .train = {.last_layers = GENERATE(1, 2)}, .validation_split = 0.2};
  WatchedDataset data(image_examples(28, 8), augmented);
  Trainer cached(model, options);
  const FitResult result = cached.fit(data);
  CHECK((data.reads < 4 * 28) == !augmented);  // to split them, to check them and to cache them

  options.cache_frozen_prefix = false;
  Trainer plain(model, options);
  CHECK(plain.fit(data).after.value().loss == Approx(result.after.value().loss).epsilon(1e-5));
  CHECK(distance(cached, plain) < 1e-5);
}

TEST_CASE("A run that is stopped and resumed ends in the same file", "[api][checkpoint]") {
  const Folder folder;
  const Model model = convolutional(8, 4).model();
  const bool head_only = GENERATE(false, true);
  WatchedDataset data(image_examples(30, 8), !head_only);
  TrainOptions options{
      .learning_rate = 0.1, .batch_size = 4, .epochs = 4, .train = {.head = head_only}, .validation_split = 0.25};
  Trainer calm(model, options);
  const FitResult wanted = calm.fit(data);
  calm.save_model(folder / "calm.onnx");

  Trainer paused(model, options);
  while (fit_for(paused, data, 5).end == FitEnd::Cancelled) continue;
  CHECK(distance(paused, calm) == 0);

  options.checkpoint_directory = folder / "checkpoint";
  for (int runs = 1;; ++runs) {
    Trainer trainer(model, options);
    const FitResult result = fit_for(trainer, data, runs % 4 + 1);
    if (result.end == FitEnd::Cancelled) continue;
    CHECK(runs > 5);
    CHECK(result.kept_step == wanted.kept_step);
    CHECK(result.before.value().loss == wanted.before.value().loss);
    CHECK(result.after.value().loss == wanted.after.value().loss);
    trainer.save_model(folder / "rough.onnx");
    break;
  }
  CHECK(contents_of(folder / "rough.onnx") == contents_of(folder / "calm.onnx"));
}

TEST_CASE("A memory budget cuts the batch and keeps the gradient, or says what it would take", "[api][budget]") {
  const Model model = convolutional(128, 32).model();  // about 5 MiB of activations for each example
  TensorDataset data(image_examples(14, 128));
  TrainOptions options = plain_sgd();
  options.batch_size = 12;
  options.steps = 2;
  Trainer unbounded(model, options);
  unbounded.fit(data);

  options.memory_budget_bytes = 1 << 20;
  CHECK_THROWS_WITH(Trainer(model, options).fit(data), mentions("the least that would do is"));
  const Inspection least = inspect(model, options, {&data});
  CHECK(least.train_blockers.size() == 1);
  CHECK(least.micro_batch == 1);

  options.memory_budget_bytes = least.peak_bytes + (16 << 20);
  Trainer bounded(model, options);
  FitLog log;
  bounded.fit(data, nullptr, log.callbacks());
  CHECK_THAT(log.sentences, mentions("memory budget"));
  CHECK(distance(bounded, unbounded) < 1e-5);
}

TEST_CASE("Without a budget, a batch of large activations is cut, to the same gradient", "[api][budget][large]") {
  const Model model = convolutional(128, 32).model();
  const Batch examples = image_examples(14, 128);
  TensorDataset data(examples);
  TrainOptions options = plain_sgd();
  options.batch_size = 14;
  CHECK(inspect(model, options, {&data}).micro_batch == 5);
  Trainer cut(model, options);
  cut.step(examples);

  // A step of SGD is the mean of those for the batch's halves, which are not cut.
  options.batch_size = 7;
  CHECK(inspect(model, options, {&data}).micro_batch == 7);
  Tensor mean(DType::Float32, {cut.flat_size()});
  for (const int64_t first : {0, 7}) {
    Trainer half(model, options);
    half.step({{{"x", examples.inputs.at("x").rows(first, first + 7)}}, examples.labels.rows(first, first + 7)});
    const Tensor weights = half.flat_weights();
    for (int64_t k = 0; k < mean.size(); ++k) mean.values<float>()[k] += weights.values<float>()[k] / 2;
  }
  CHECK(distance(cut.flat_weights(), mean) < 1e-5);
}

TEST_CASE("An ample budget changes no plan, and so no bit", "[api][budget][large]") {
  constexpr int64_t kAmple = int64_t{1} << 40;
  const Model model = convolutional(32, 64).model();  // Winograd's algorithm serves its second layer
  const Batch examples = image_examples(5, 32);
  TensorDataset data(examples);
  const auto commands = [&](int64_t budget) {
    std::string all;
    for (const CommandProfile& command : Runner(model, {.memory_budget_bytes = budget}).profile(examples.inputs, 1))
      all += command.summary;
    return all;
  };
  CHECK(commands(kAmple) == commands(0));
  CHECK(evaluate(model, data, {.memory_budget_bytes = kAmple}).loss == evaluate(model, data).loss);

  TrainOptions options{.batch_size = 3, .epochs = 2};
  Trainer unbounded(model, options);
  options.memory_budget_bytes = kAmple;
  Trainer bounded(model, options);
  unbounded.fit(data);
  bounded.fit(data);
  CHECK(distance(bounded, unbounded) == 0);
}

TEST_CASE("Memory that an app takes after making its trainer leads to a leaner step", "[api][budget][large]") {
  const Model model = convolutional(128, 32).model();
  TensorDataset data(image_examples(8, 128));
  TrainOptions options = plain_sgd();
  options.steps = 1;
  options.memory_budget_bytes = 1;
  options.memory_budget_bytes = inspect(model, options, {&data}).peak_bytes + (100 << 20);
  Trainer trainer(model, options);
  const Tensor taken = noise({97 << 18}, 1);
  FitLog log;
  CHECK(trainer.fit(data, nullptr, log.callbacks()).steps == 1);
  CHECK_THAT(log.sentences, mentions("memory budget is tight"));
}

TEST_CASE("A batch is not cut where the model reads across its examples", "[api][budget][large]") {
  const std::string across = GENERATE("nothing", "ReduceMean", "Softmax", "ReduceMax", "a reversal", "a lookup");
  CAPTURE(across);
  OnnxBuilder builder;
  builder.input("x", {-1, 16384, 4}).output("y", {-1, 16384, 32}).weight("w", noise({4, 32}, 1));
  builder.node("MatMul", "x w", "h").named("across");
  if (across == "a reversal") {
    builder.weight("back", Tensor::of<int64_t>({1}, {-1})).weight("start", Tensor::of<int64_t>({1}, {INT64_MIN}));
    builder.weight("first", Tensor::of<int64_t>({1}, {0})).node("Slice", "h back start first back", "other");
  } else if (across == "a lookup") {
    builder.weight("first", Tensor::of<int64_t>({1}, {0})).node("Gather", "h first", "other");
  } else if (across == "Softmax" || across == "nothing") {
    builder.node("Softmax", "h", "other", {{"axis", {across == "Softmax" ? 0 : 1}}});
  } else {
    builder.weight("first", Tensor::of<int64_t>({1}, {0})).node(across, "h first", "other");
  }
  const Model model = builder.node("Sub", "h other", "y").model();
  TensorDataset data({{{"x", noise({8, 16384, 4}, 2)}}, noise({8, 16384, 32}, 3)});
  TrainOptions options{.batch_size = 8};
  CHECK(inspect(model, options, {&data}).micro_batch == (across == "nothing" ? 4 : across == "ReduceMax" ? 1 : 8));
  if (across != "ReduceMean" && across != "Softmax") return;

  options.memory_budget_bytes = 1;
  const Inspection least = inspect(model, options, {&data});
  CHECK(least.micro_batch == 8);
  CHECK_THAT(least.train_blockers.at(0), mentions("\"across\"") && mentions("mixes their examples"));
  CHECK(evaluate(model, data, {.batch_size = 8, .memory_budget_bytes = int64_t{1} << 40}).loss ==
        evaluate(model, data, {.batch_size = 8}).loss);
}

TEST_CASE("Under the least budget, training recomputes and spills, resumes and ends as without",
          "[api][budget][large]") {
  const Folder folder;
  OnnxBuilder builder;
  builder.input("h0", {-1, 512, 256}).output("h8", {-1, 512, 256});
  for (int k = 0; k < 8; ++k) {
    const auto name = [k](char stem, int shift = 0) { return stem + std::to_string(k + shift); };
    builder.weight(name('w'), noise({256, 256}, k, 0.1)).node("MatMul", name('h') + " " + name('w'), name('p'));
    builder.node("Tanh", name('p'), name('h', 1));
  }
  const Model model = builder.model();
  TensorDataset data({{{"h0", noise({2, 512, 256}, 1)}}, noise({2, 512, 256}, 2)});
  TrainOptions options{.batch_size = 2, .steps = 3, .threads = 1};
  Trainer unbounded(model, options);
  unbounded.fit(data);

  options.checkpoint_directory = folder / "checkpoint";
  options.memory_budget_bytes = 1;
  options.memory_budget_bytes = inspect(model, options, {&data}).peak_bytes + (2 << 20);
  {
    Trainer stopped(model, options);
    CHECK(fit_for(stopped, data, 2).steps == 2);
  }
  Trainer resumed(model, options);
  resumed.fit(data);
  CHECK(distance(resumed, unbounded) < 1e-4 / 4);  // a quarter of one step
}

#ifdef __linux__
TEST_CASE("Under a budget, frozen weights that exceed it pass through memory", "[api][budget][large]") {
  const Folder folder;
  constexpr int kLayers = 32;  // of 1 MiB each
  {
    OnnxBuilder builder;
    builder.input("h0", {-1, 512}).output("h" + std::to_string(kLayers), {-1, 512});
    for (int k = 0; k < kLayers; ++k) {
      const auto name = [k](char stem, int shift = 0) { return stem + std::to_string(k + shift); };
      builder.weight(name('w'), noise({512, 512}, k, 0.07)).node("MatMul", name('h') + " " + name('w'), name('h', 1));
    }
    std::ofstream(folder / "model.onnx") << builder.bytes();  // most of its weights are unaligned
  }
  const Model model = Model::load(folder / "model.onnx", {.scratch_directory = folder / ""});
  TensorDataset data({{{"h0", noise({4, 512}, 1)}}, separable_examples(4).labels});
  TrainOptions options{.steps = 2, .lora = {.rank = 1}, .memory_budget_bytes = 1, .threads = 1};
  options.memory_budget_bytes = inspect(model, options, {&data}).peak_bytes + (8 << 20);

  const auto file_bytes = [] {
    int64_t pages[3] = {};
    std::ifstream("/proc/self/statm") >> pages[0] >> pages[1] >> pages[2];
    return pages[2] * sysconf(_SC_PAGESIZE);
  };
  const int64_t before = file_bytes();
  int64_t most = 0;
  Trainer(model, options).fit(data, nullptr, {.cancelled = [&] {
                                most = std::max(most, file_bytes());
                                return false;
                              }});
  CHECK(most - before > 1 << 20);
  CHECK(most - before < (kLayers << 20) / 2);
}
#endif
