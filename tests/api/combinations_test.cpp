// A seeded sweep of loss x head x adapter x kept classes x budget x precision x cancel x second fit. However a run is
// cancelled and continued, it must end as an undisturbed one does.
#include <filesystem>
#include <random>

#include "core/os/path.hpp"
#include "tests/api/clusters.hpp"
#include "tests/support/catch.hpp"

namespace regio::test {
namespace {

#ifdef REGIO_SANITIZED
constexpr int kCombinations = 6;
#else
constexpr int kCombinations = 80;
#endif

class Combination {
 public:
  explicit Combination(uint32_t seed) : bits_(seed) {
    choose_model();
    choose_loss();
    if (pick("budget", {"none", "ample"}) == "ample") options_.memory_budget_bytes = int64_t{1} << 40;
    if (pick("length", {"default", "default", "given"}) == "given") options_.epochs = 3;
    if (pick("validation", {"none", "none", "split"}) == "split") options_.validation_split = 0.25;
    const int64_t each = std::stoi(pick("examples of a class", {"4", "14"}));
    rounds_.push_back(clusters(letters_, each, 2, 2));
    if (pick("fits", {"one", "two"}) == "two") rounds_.push_back(clusters(letters_, 16 - each, 3, 2));
    through_checkpoint_ = pick("goes on", {"in the trainer", "from a checkpoint"}) == "from a checkpoint";
    if (pick("precision", {"default", "default", "float32"}) == "float32") options_.precision = Precision::Float32;
  }

  const std::string& description() const { return description_; }

  /// The tuned file, and what each fit has reported.
  std::string outcome(bool is_disturbed) {
    TrainOptions options = options_;
    if (is_disturbed && through_checkpoint_) options.checkpoint_directory = folder_ / "checkpoint";
    std::optional<Trainer> trainer(std::in_place, model_, options, rounds_[0]);
    std::string reports;
    for (TensorDataset& data : rounds_) {
      std::filesystem::remove_all(to_path(folder_ / "checkpoint"));
      FitCallbacks callbacks{.on_step = [&](const StepReport& report) {
        reports += std::to_string(report.step) + ": " + std::to_string(report.loss) + "\n";
      }};
      int64_t polls_left = 0;  // so a cancel may come while examples are checked, within a step, or in a validation
      if (is_disturbed) callbacks.cancelled = [&] { return --polls_left < 0; };
      FitResult result{FitEnd::Cancelled};
      for (uint32_t most = 4; result.end == FitEnd::Cancelled; most += most / 2) {
        // A new process has only the checkpoint. Before that exists, it would not have the earlier fit either.
        if (std::filesystem::exists(to_path(folder_ / "checkpoint/checkpoint.safetensors")))
          trainer.emplace(model_, options, rounds_[0]);
        polls_left = bits_() % most;
        result = trainer->fit(data, nullptr, callbacks);
        cancels += result.end == FitEnd::Cancelled ? 1 : 0;
      }
      reports += "kept " + std::to_string(result.kept_step) + " of " + std::to_string(result.steps) + result.summary;
      if (result.before) reports += ", from " + std::to_string(result.before->loss);
    }
    trainer->save_model(folder_ / "tuned.onnx");
    return reports + contents_of(folder_ / "tuned.onnx");
  }

  int cancels = 0;

 private:
  std::string pick(const std::string& axis, const std::vector<std::string>& values) {
    const std::string& value = values[bits_() % values.size()];
    description_ += axis + ": " + value + "; ";
    return value;
  }

  void choose_model() {
    const std::string head = pick("head", {"replaced", "attached", "grown", "as it is"});
    const std::string adapter = pick("adapter", {"none", "none", "new", "loaded"});
    if (adapter == "new") options_.lora.rank = 2;
    if (head == "attached") model_ = cluster_model(0), scores_ = "logits";
    if (head == "replaced" || head == "attached") {
      options_.head_change = head == "attached" ? HeadChange::Attach : HeadChange::Replace;
      letters_ = "efgh";
    } else {
      options_.head_change = head == "grown" ? HeadChange::Grow : HeadChange::Auto;
      letters_ = head == "grown" ? "ae" : "ab";
      model_ = cluster_model(4);
    }
    const std::string kept = pick("absent classes", {"recorded", "without a record", "forgotten"});
    options_.keep_classes = kept != "forgotten";
    if (head == "attached" || (head == "replaced" && adapter != "loaded")) return;
    TensorDataset first = clusters("abcd", 6, 1);
    TrainOptions earlier{
        .learning_rate = 0.03, .steps = 10, .threads = 1, .record_classes = kept != "without a record"};
    earlier.lora.rank = adapter == "loaded" ? 2 : 0;
    Trainer trainer(model_, earlier, first);
    trainer.fit(first);
    model_ = trainer.model();
  }

  void choose_loss() {
    const std::string loss = pick("loss", {"implied", "bce", "balanced", "terms", "file"});
    if (loss == "bce") options_.loss.kind = Loss::BinaryCrossEntropy;
    if (loss == "balanced") options_.loss.balance_classes = true;
    if (loss == "terms") options_.loss.terms = {"labels=labels,weight=2", "labels=labels,loss=mse,weight=0.1"};
    if (loss == "file") options_.loss.file = cross_entropy_file(folder_, scores_);
  }

  std::mt19937 bits_;
  Folder folder_;
  std::string description_;
  Model model_ = cluster_model();
  std::string scores_ = "y";
  std::string letters_;
  TrainOptions options_{.checkpoint_every = 1000, .threads = 1};
  std::vector<TensorDataset> rounds_;
  bool through_checkpoint_ = false;
};

TEST_CASE("In every combination of features, a cancelled and continued run equals an undisturbed one", "[api][sweep]") {
  const int seed = GENERATE(range(0, kCombinations));
  Combination combination(seed);
  CAPTURE(seed, combination.description());
  const std::string calm = combination.outcome(false);
  const bool is_equal = combination.outcome(true) == calm;  // too long to print
  CHECK(is_equal);
  CHECK(combination.cancels > 0);
}

}  // namespace
}  // namespace regio::test
