// The memory budget bounds the peak of a whole process, so it is tested on the program.
#include <random>

#include "core/os/memory.hpp"
#include "tests/cli/workplace.hpp"
#include "tests/data/image_files.hpp"
#include "tests/text/fixtures.hpp"
#include "tools/libregio/data/npy.hpp"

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
  trim_heap();  // a child's peak starts from what this process holds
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

/// The least budget that is named for the command, which must serve all of it.
int64_t served_least(const Workplace& place, const std::string& command) {
  CAPTURE(command);
  const Outcome refusal = run_within(place, command, 1);
  const int64_t least = least_named(refusal);
  const Outcome outcome = run_within(place, command, least);
  CAPTURE(least, outcome.errors);
  CHECK(outcome.status == 0);
  CHECK(std::max(refusal.peak_bytes, outcome.peak_bytes) <= least << 20);
  return least;
}

/// The same, less the least for a tiny job.
int64_t added_mebibytes(const Workplace& place, const std::string& command) {
  const Workplace tiny;
  return served_least(place, command) -
         least_named(run_within(tiny, "finetune m.onnx --data data.npz --out t.onnx", 1));
}

std::string many(const std::string& text, int64_t count) {
  std::string all;
  for (int64_t k = 0; k < count; ++k) all += text;
  return all;
}

/// Two classes from the flattened input.
void write_linear(const Workplace& place, Shape shape) {
  const int64_t features = element_count(shape);
  shape.insert(shape.begin(), -1);
  OnnxBuilder builder;
  builder.input("x", shape).output("y", {-1, 2}).weight("w", noise({features, 2}, 1, 0.01F));
  place.write("m.onnx", builder.node("Flatten", "x", "h").node("MatMul", "h w", "y").bytes());
}

/// It tells each token from the one before.
void write_language_model(const Workplace& place, int64_t scores) {
  byte_tokenizer(place);
  OnnxBuilder builder;
  builder.input("input_ids", {-1, -1}, DType::Int64).output("logits", {-1, -1, scores});
  builder.weight("table", noise({scores, 16}, 1)).weight("head", noise({16, scores}, 2, 0.1F));
  place.write("m.onnx", builder.node("Gather", "table input_ids", "e").node("MatMul", "e head", "logits").bytes());
}

TEST_CASE("The least budget for an encoder covers its decoder", "[cli][budget][large]") {
  const Workplace place;
  byte_tokenizer(place, "");
  OnnxBuilder encoder;
  encoder.input("input_ids", {-1, -1}, DType::Int64).output("last_hidden_state", {-1, -1, 4});
  encoder.weight("table", noise({kVocabulary, 4}, 1)).node("Gather", "table input_ids", "last_hidden_state");
  place.write("pair/encoder_model.onnx", encoder.bytes());
  OnnxBuilder decoder;  // all its scores are 0, so it ends at once; a long answer would need 32 MiB
  decoder.input("input_ids", {-1, -1}, DType::Int64).input("encoder_hidden_states", {-1, -1, 4});
  decoder.output("logits", {-1, -1, 2})
      .weight("words", noise({2, 4}, 2))
      .weight("none", Tensor(DType::Float32, {4, 2}));
  decoder.node("Gather", "words input_ids", "e")
      .node("ReduceMean", "encoder_hidden_states", "all", {{"keepdims", {0}}});
  decoder.node("Add", "e all", "h").node("Transpose", "h", "t", {{"perm", {0, 2, 1}}}).node("MatMul", "h t", "pairs");
  decoder.node("Softmax", "pairs", "shares", {{"axis", {1}}}).node("MatMul", "shares h", "mixed");
  place.write("pair/decoder_model.onnx", decoder.node("MatMul", "mixed none", "logits").bytes());
  const std::string command = "generate pair --prompt ab --max-tokens 3000";
  CHECK_THAT(place.finish(place.start(command)).errors, mentions("decoder_start_token_id"));
  place.write("pair/generation_config.json", R"({"decoder_start_token_id": 1, "eos_token_id": 0})");
  const int64_t least = least_named(run_within(place, command, 1));
  const Outcome outcome = run_within(place, command, least);
  CAPTURE(outcome.errors);
  CHECK(outcome.status == 0);
  CHECK(outcome.peak_bytes <= least << 20);
}

const std::string kTrain = "finetune m.onnx --steps 2 --batch 2 --out t.onnx --data ";

TEST_CASE("A loss that mixes examples is cut to meet a budget, with the same result", "[cli][budget][large]") {
  const Workplace place;
  std::string command = "finetune m.onnx --steps 2 --batch 32 --lr 0.1 --optimizer sgd --precision float32 --log log";
  if (GENERATE(false, true)) {
    byte_tokenizer(place);
    OnnxBuilder encoder;
    encoder.input("input_ids", {-1, -1}, DType::Int64).input("attention_mask", {-1, -1}, DType::Int64);
    encoder.output("last_hidden_state", {-1, -1, 4}).weight("table", noise({kVocabulary, 4}, 1));
    encoder.weight("up", noise({4, 512}, 2)).weight("down", noise({512, 4}, 3, 0.1F));
    encoder.node("Gather", "table input_ids", "e").node("MatMul", "e up", "wide").node("Softmax", "wide", "h");
    place.write("m.onnx", encoder.node("MatMul", "h down", "last_hidden_state").bytes());
    std::string rows = "anchor,positive\n";
    for (int row = 0; row < 32; ++row) rows += std::to_string(row) + "," + many(std::to_string(row + 10), 140) + "\n";
    place.write("pairs.csv", rows);
    command += " --data pairs.csv";
  } else {
    place.write("m.onnx", convolutional(64, 16).bytes());
    data::write_npz(place / "data.npz", {{"x", image_examples(32, 64).inputs.at("x")}, {"labels", noise({32, 32}, 2)}});
    OnnxBuilder loss;  // how far the products of all pairs of examples are from their labels
    loss.input("y", {-1, 3}).input("labels", {-1, 32}).output("loss", {}).node("Transpose", "y", "t");
    loss.node("MatMul", "y t", "products").node("Sub", "products labels", "e").node("Mul", "e e", "squares");
    place.write("loss.onnx", loss.node("ReduceMean", "squares", "loss", {{"keepdims", {0}}}).bytes());
    command += " --data data.npz --loss loss.onnx";
  }
  command += " --out t.onnx";
  const auto last_step = [&] {
    const std::string log = contents_of(place / "log");
    std::filesystem::remove(place / "log");
    return Json::parse(log.substr(log.rfind("{\"step\":2,\"epoch\"")));
  };
  const int64_t least = least_named(run_within(place, command, 1));
  const Outcome cut = run_within(place, command, least + 1);
  REQUIRE_THAT(cut.errors, mentions("at a time"));
  CHECK(cut.peak_bytes <= (least + 1) << 20);
  const Json found = last_step();
  place.succeed(command);
  const Json whole = last_step();
  for (const char* figure : {"loss", "grad_norm"})
    CHECK(found[figure].get<double>() == Approx(whole[figure].get<double>()).epsilon(1e-4));
}

TEST_CASE("A large photo takes no more memory than its small copy", "[cli][budget][large]") {
  constexpr int kSide = 2400;  // 16 MiB of pixels
  const Workplace place;
  write_linear(place, {3, 16, 16});
  const auto pixels = [] { return Pixels(size_t{3} * kSide * kSide, 90); };
  place.write("photos/a/plain.jpg", jpeg_of(pixels(), kSide));
  place.write("photos/a/progressive.jpg", jpeg_of(pixels(), kSide, JCS_RGB, "", true));
  place.write("photos/b/plain.png", png_of(pixels(), kSide, kSide));
  place.write("photos/b/interlaced.png", png_of(pixels(), kSide, kSide, PNG_COLOR_TYPE_RGB, 8, true));
  CHECK(added_mebibytes(place, kTrain + "photos") < 8);
}

TEST_CASE("Of a long recording, only the steps that the model takes are read", "[cli][budget][large]") {
  const Workplace place;
  write_linear(place, {128, 6});
  const bool is_table = GENERATE(false, true);
  for (const std::string name : {"days/a/0", "days/b/0"}) {
    if (is_table) {
      place.write(name + ".csv", "a,b,c,d,e,f\n" + many("1,2,3,4,5,6\n", 200'000));
    } else {
      place.write(name + ".npy", data::npy_header(DType::Float32, {1 << 20, 6}) + std::string(24 << 20, '\0'));
    }
  }
  CHECK(added_mebibytes(place, kTrain + "days") < 6);
}

TEST_CASE("Arrays and tables stay on disk", "[cli][budget][large]") {
  const Workplace place;
  write_linear(place, {256});
  data::write_npz(place / "rows.npz",
                  {{"x", noise({16'000, 256}, 1)}, {"labels", separable_examples(16'000, 2).labels}});
  const std::string cells = many("1,", 256);
  place.write("rows.csv", many(cells + "yes\n" + cells + "no\n", 2000));
  for (const char* file : {"rows.npz", "rows.csv"}) CHECK(added_mebibytes(place, kTrain + file) < 6);
}

TEST_CASE("Inputs that would pass the budget are refused before they are read", "[cli][budget][large]") {
  const Workplace place;
  data::write_npz(place / "in.npz", {{"x", Tensor(DType::Float32, {6 << 20, 2})}});
  const Outcome outcome = run_within(place, "run m.onnx --inputs in.npz --out y.npz", 40);
  CHECK_THAT(outcome.errors, mentions("reading alone needs") && mentions("--memory-budget"));
  CHECK(outcome.peak_bytes <= 40 << 20);
}

TEST_CASE("A loop that is run while planning keeps to the budget", "[cli][budget][large]") {
  using namespace proto;
  const Workplace place;
  constexpr int kBool = 9;
  const Extents shape{2000, 2000};
  const Bytes body = node("Mul", {"s", "half"}, {"o"}) + node("ReduceMax", {"o"}, {"top"}) +
                     node("Greater", {"top", "half"}, {"d"}) + input("i", {}, kInt64) + input("c", {}, kBool) +
                     input("s", shape) + output("d", {1, 1}, kBool) + output("o", shape);
  place.write("m.onnx", model(node("Loop", {"", "go", "x"}, {"y"}, attribute("body", 5, nested(6, body))) +
                              weight("half", {}, {0.5}) + initializer("go", kBool, {}, nested(9, raw<uint8_t>({1}))) +
                              input("x", shape) + output("y", shape)));
  data::write_npz(place / "in.npz", {{"x", noise({2000, 2000}, 1, 100)}});
  const std::string command = "run m.onnx --inputs in.npz --out y.npz";
  const Outcome outcome = run_within(place, command, 40);
  CHECK_THAT(outcome.errors, mentions("planning alone needs"));
  CHECK(outcome.peak_bytes <= 40 << 20);
  served_least(place, command);
}

TEST_CASE("The least budget covers the probe of a model's output", "[cli][budget][large]") {
  const Workplace place;
  // The probe runs the softmax for two examples, in several copies; a step takes one example.
  OnnxBuilder builder;
  builder.input("x", {-1, 4000, 2}).output("y", {-1, 4000, 500}).weight("w", noise({2, 500}, 1));
  place.write("m.onnx", builder.node("MatMul", "x w", "p").node("Softmax", "p", "y").bytes());
  data::write_npz(place / "data.npz", {{"x", noise({2, 4000, 2}, 1)}, {"labels", Tensor(DType::Int64, {2, 4000})}});
  served_least(place, kTrain + "data.npz");
  served_least(place, "eval m.onnx --data data.npz");
}

#ifdef REGIO_SOUND
std::string silent_wave(uint32_t rate, uint32_t samples) {
  using proto::raw;
  return "RIFF" + raw<uint32_t>({36 + 2 * samples}) + "WAVEfmt " +
         raw<uint32_t>({16, 0x10001, rate, 2 * rate, 0x100002}) + "data" + raw<uint32_t>({2 * samples}) +
         std::string(size_t{2} * samples, '\0');
}

TEST_CASE("The least budget covers the longest sound", "[cli][budget][large]") {
  const Workplace place;
  OnnxBuilder builder;
  builder.input("x", {-1, 1, -1}).output("y", {-1, 2}).weight("w", noise({32, 1, 9}, 1));
  builder.weight("head", noise({32, 2}, 2)).node("Conv", "x w", "c").node("Relu", "c", "r");
  builder.node("GlobalAveragePool", "r", "m").node("Flatten", "m", "h").node("MatMul", "h head", "y");
  place.write("m.onnx", builder.bytes());
  for (int number = 0; number < 6; ++number) {
    place.write(std::string("clips/") + "ab"[number % 2] + "/" + std::to_string(number) + ".wav",
                silent_wave(48'000, number == 5 ? 400'000 : 3000));
  }
  for (const char* command : {"finetune m.onnx --epochs 1 --batch 2 --out t.onnx --data clips",
                              "eval m.onnx --data clips", "predict m.onnx clips --batch 1"})
    served_least(place, std::string(command) + " --sample-rate 16000");
}
#endif

TEST_CASE("A book in one row takes a few times its size", "[cli][budget][large]") {
  const Workplace place;
  write_language_model(place, kVocabulary);
  if (GENERATE(false, true)) byte_tokenizer(place, kTurns, R"("pre_tokenizer": {"type": "Whitespace"},)");
  place.write("book.jsonl", R"({"text": ")" + many("The tide came in. ", 60'000) + "\"}\n");  // 1 MiB
  CHECK(added_mebibytes(place, kTrain + "book.jsonl") < 14);
}

TEST_CASE("The least budget covers the longest answer, though its row is not the longest", "[cli][budget][large]") {
  const Workplace place;
  write_language_model(place, 40'000);
  const auto chat = [](int64_t asked, int64_t answered) {
    return Json{{"prompt", many("q", asked)}, {"completion", many("a", answered)}}.dump() + "\n";
  };
  place.write("chats.jsonl", chat(110, 1) + chat(1, 70));
  served_least(place, "finetune m.onnx --data chats.jsonl --lora 2 --batch 1 --epochs 1 --save-adapter a.safetensors");
  served_least(place, "eval m.onnx --data chats.jsonl --batch 1");
}

TEST_CASE("The least budget of generate covers its last token", "[cli][budget][large]") {
  const Workplace place;
  write_language_model(place, 40'000);
  const std::string command = "generate m.onnx --raw --prompt Hello --temperature 1 --top-p 0.9 --max-tokens 60";
  served_least(place, command);
  place.write("m.onnx", tiny_decoder(GENERATE(Cache::Appended, Cache::Buffer)).bytes());
  served_least(place, command);
}

TEST_CASE("The least budget covers every way of saving", "[cli][budget][large]") {
  constexpr int64_t kWidth = 1024;
  const Workplace place;
  const DType stored = GENERATE(DType::Float32, DType::Float16, DType::Int8);
  OnnxBuilder builder;
  builder.input("h0", {-1, kWidth}).output("h4", {-1, kWidth}).weight("scale", Tensor::of<float>({}, {1e-2F}));
  for (int layer = 0; layer < 4; ++layer) {
    const std::string at = std::to_string(layer);
    std::string weight = "layer" + at + ".weight";
    builder.weight(weight, noise({kWidth, kWidth}, layer, stored == DType::Int8 ? 4 : 0.03F).cast(stored));
    if (stored == DType::Int8) builder.node("DequantizeLinear", weight + " scale", "w" + at);
    if (stored == DType::Float16) builder.node("Cast", weight, "w" + at, {{"to", {1}}});
    if (stored != DType::Float32) weight = "w" + at;
    builder.named("/layer" + at + "/MatMul")
        .node("MatMul", ("h" + at).append(" ").append(weight), "h" + std::to_string(layer + 1));
  }
  place.write("m.onnx", std::exchange(builder, {}).bytes());
  data::write_npz(place / "data.npz", {{"h0", noise({4, kWidth}, 1)}, {"labels", noise({4, kWidth}, 2)}});
  const std::string train = "finetune m.onnx --data data.npz --steps 2 ";
  for (const char* saving :
       {"--out t.onnx", "--out t.onnx --requantise", "--save-adapter a.safetensors --checkpoint saved",
        "--save-adapter peft/ --adapter-format peft"})
    served_least(place, train + "--lora 2 " + saving);
  if (stored != DType::Int8)
    served_least(place, train + "--out t.onnx --save-adapter b.safetensors --checkpoint saved");
}

TEST_CASE("The least budget covers the solve, the trial steps and the record", "[cli][budget][large]") {
  constexpr int64_t kWidth = 1024;
  constexpr int64_t kClasses = 100;
  const Workplace place;
  OnnxBuilder builder = OnnxBuilder().input("x", {-1, 2}).output("h5", {-1, 2});
  for (int layer = 0; layer < 5; ++layer) {
    const std::string at = std::to_string(layer);
    const std::string input = layer == 0 ? "x w" : "h" + at + " w";
    builder.weight("w" + at, noise({layer == 0 ? 2 : kWidth, layer == 4 ? 2 : kWidth}, layer, 0.03F));
    builder.node("MatMul", input + at, "h" + std::to_string(layer + 1));
  }
  place.write("m.onnx", builder.bytes());
  std::string table = "a,b,label\n";
  for (int64_t row = 0; row < 10 * kClasses; ++row)
    table += std::to_string(row % 37 - 18) + "e-1," + std::to_string(row % 41 - 20) + "e-1,c" +
             std::to_string(row % kClasses) + "\n";
  place.write("data.csv", table);
  place.write("more.csv", "a,b,label\n1,2,new\n1,3,new\n");
  served_least(place, "finetune m.onnx --data data.csv --steps 1 --batch 500 --out t.onnx --checkpoint saved");
  served_least(place, "finetune t.onnx --data more.csv --out u.onnx");
}

TEST_CASE("Under any budget, every run and thread count gives the same bytes", "[cli][budget][large]") {
  const Workplace place;
  place.write("m.onnx", convolutional(64, 16).bytes());
  data::write_npz(place / "data.npz", {{"x", noise({8, 2, 64, 64}, 1)}, {"labels", separable_examples(8).labels}});
  const std::string command = "finetune m.onnx --data data.npz --steps 2 --out t.onnx --threads ";
  const auto tuned = [&](int threads, int64_t budget) {
    const Outcome outcome = run_within(place, command + std::to_string(threads), budget);
    CHECK((outcome.status == 0 && outcome.peak_bytes <= budget << 20));
    return contents_of(place / "t.onnx");
  };
  std::set<std::string> results;
  const int64_t least = least_named(run_within(place, command + "7", 1));
  for (int64_t budget = least; budget < least + 30; budget += 3) {
    CAPTURE(budget);
    const std::string bytes = tuned(1, budget);
    CHECK((tuned(2, budget) == bytes && tuned(7, budget) == bytes));
    results.insert(bytes);
  }
  CHECK(results.size() > 1);  // these budgets do lead to different choices
  const std::string ample = tuned(2, 1000);
  place.succeed(command + "2");
  CHECK((contents_of(place / "t.onnx") == ample));
}

}  // namespace
}  // namespace regio::test
#endif
