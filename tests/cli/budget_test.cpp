// The memory budget bounds the peak of a whole process, so it is tested on the program.
#include <random>

#include "tests/api/models.hpp"
#include "tests/cli/workplace.hpp"

#if defined(__linux__) && !defined(REGIO_SANITIZED)
namespace regio::test {
namespace {

/// Draws a model, its data and the flags of a job.
class RandomJob {
 public:
  RandomJob(const Workplace& place, uint32_t seed) : place_(place), random_(seed) {
    const int64_t examples = one_of({5, 11, 27});
    const int64_t kind = seed % 3;
    Tensor x = kind == 0 ? write_convolutions(examples) : kind == 1 ? write_layers(examples) : write_table(examples);
    data::write_npz(place / "in.npz", {{"x", x}});
    data::write_npz(place / "data.npz", {{"x", x}, {"labels", separable_examples(examples).labels}});
  }

  std::string finetune() {
    std::string command = "finetune m.onnx --data data.npz --epochs 2 --out t.onnx";
    command += one_of({" --batch 1", " --batch 4", " --batch 8"});
    command += one_of({"", " --train-head", " --lora 2", " --train-last 2", " --train-biases --train-head"});
    command += one_of({"", " --optimizer sgd"});
    command += one_of({"", " --val-split 0.3"});
    command += one_of({"", " --checkpoint saved"});
    return command + one_of({" --threads 1", " --threads 3"});
  }

  std::string inference() {
    return one_of({"run m.onnx --inputs in.npz --out y.npz", "eval m.onnx --data data.npz", "predict m.onnx in.npz"});
  }

 private:
  template <class Choice>
  Choice one_of(std::initializer_list<Choice> choices) {
    return choices.begin()[random_() % choices.size()];
  }

  Tensor write_convolutions(int64_t examples) {
    const int64_t side = one_of({48, 96});
    place_.write("m.onnx", convolutional(side, one_of({16, 48})).bytes());
    return noise({examples, 2, side, side}, 1);
  }

  Tensor write_layers(int64_t examples) {
    const int64_t width = one_of({256, 768});
    OnnxBuilder builder;
    builder.input("x", {-1, width});
    std::string last = "x";
    for (int layer = one_of({2, 5}); layer > 0; --layer) {
      const std::string name = std::to_string(layer);
      builder.weight("w" + name, noise({width, width}, layer, 0.05F));
      builder.node("Gemm", last.append(" w").append(name), "p" + name, {{"transB", {layer % 2}}});
      builder.node("Tanh", "p" + name, last = "h" + name);
    }
    write_with_head(builder, last, width);
    return noise({examples, width}, 1);
  }

  Tensor write_table(int64_t examples) {
    const int64_t words = one_of({1000, 30000});
    OnnxBuilder builder;
    builder.input("x", {-1, 40}, DType::Int64).weight("table", noise({words, 64}, 1)).weight("w", noise({64, 64}, 2));
    builder.node("Gather", "table x", "e")
        .node("MatMul", "e w", "p")
        .node("Transpose", "p", "t", {{"perm", {0, 2, 1}}});
    write_with_head(builder.node("GlobalAveragePool", "t", "m").node("Flatten", "m", "h"), "h", 64);
    Tensor ids(DType::Int64, {examples, 40});
    for (int64_t& id : ids.values<int64_t>()) id = static_cast<int64_t>(random_() % words);
    return ids;
  }

  void write_with_head(OnnxBuilder& builder, const std::string& features, int64_t width) const {
    builder.weight("head", noise({width, 3}, 9, 0.1F)).weight("bias", noise({3}, 8)).output("y", {-1, 3});
    place_.write("m.onnx", builder.node("Gemm", features + " head bias", "y").bytes());
  }

  const Workplace& place_;
  std::mt19937 random_;
};

Outcome run_within(const Workplace& place, const std::string& command, int64_t mebibytes) {
  std::filesystem::remove_all(place / "saved");
  return place.finish(place.start(command + " --memory-budget " + std::to_string(mebibytes) + "MiB"));
}

int64_t least_named(const Outcome& refusal) {
  const std::string words = "the least that would do is ";
  REQUIRE_THAT(refusal.errors, mentions(words) && mentions("--memory-budget"));
  return std::stoll(refusal.errors.substr(refusal.errors.find(words) + words.size()));
}

void check_budgets(uint32_t seed) {
  const Workplace place;
  RandomJob job(place, seed);
  for (const std::string& command : {job.finetune(), job.inference()}) {
    CAPTURE(seed, command);
    const Outcome refusal = run_within(place, command, 1);
    const int64_t least = least_named(refusal);
    CHECK(refusal.peak_bytes <= least << 20);
    CHECK(std::abs(least_named(run_within(place, command, least - 3)) - least) <= 1);
    for (const int64_t budget : {least, least + 2 + seed % 9}) {
      const Outcome outcome = run_within(place, command, budget);
      CAPTURE(least, budget, outcome.errors);
      CHECK(outcome.status == 0);
      CHECK(outcome.peak_bytes <= budget << 20);
    }
  }
}

TEST_CASE("The least budget that is named is stable and accepted, and no budget is passed", "[cli][budget][large]") {
  check_budgets(GENERATE(range(0, 9)));
}

TEST_CASE("That holds for many more jobs", "[.exhaustive]") { check_budgets(GENERATE(range(9, 90))); }

}  // namespace
}  // namespace regio::test
#endif
