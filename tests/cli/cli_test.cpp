// Drives the program as a user does.
#include <cmath>

#include "tests/cli/workplace.hpp"
#include "tests/text/fixtures.hpp"

namespace regio::test {
namespace {

using Floats = std::vector<float>;

std::vector<Json> json_lines(const std::string& text) {
  std::vector<Json> records;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) records.push_back(Json::parse(line));
  return records;
}

TEST_CASE("Help and wrong usage have their own exit status", "[cli]") {
  const Workplace place;
  CHECK_THAT(place.succeed("--help"), mentions("finetune") && mentions("demo"));
  CHECK_THAT(place.succeed("finetune --help"), mentions("--memory-budget"));
  CHECK_THAT(place.succeed("--version"), mentions("regio "));
  place.refuse(2, "", "command");
  place.refuse(2, "train", "train");
  place.refuse(2, "run m.onnx --inputs in.npz", "--out");
  place.refuse(2, "finetune m.onnx --data data.npz", "--out");
  for (const std::string flags :
       {"--batch 0", "--lr nan", "--optimizer lion", "--memory-budget 64MiBs", "--epochs 1 --steps 1", "--threads -1",
        "--std 0", "--image-size 1.5", "--checkpoint-every 5", "--limit depth=3", "--fast"}) {
    place.refuse(2, "finetune m.onnx --data data.npz --out t.onnx " + flags, flags.substr(0, flags.find(' ')));
  }
  place.refuse(2, "finetune m.onnx --data data.npz --out t --log ./t", "two results");
}

TEST_CASE("run, grad and bench compute", "[cli]") {
  const Workplace place;
  place.succeed("run m.onnx --inputs in.npz --out y.npz --threads 2");
  CHECK(data::read_arrays(place / "y.npz").at("y").to_vector<float>() == Floats{1, 2, 3, 4, 2, 4, 6, 8});

  data::write_npz(place / "dy.npz", {{"y", Tensor::of<float>({4, 2}, {1, 0, 0, 0, 0, 0, 0, 1})}});
  place.succeed("grad m.onnx --inputs in.npz --output-grads dy.npz --train ^w --out g.npz");
  const Tensors gradients = data::read_arrays(place / "g.npz");
  CHECK(gradients.size() == 2);
  CHECK(gradients.at("x").to_vector<float>() == Floats{1, 3, 0, 0, 0, 0, 2, 4});
  CHECK(gradients.at("w").to_vector<float>() == Floats{1, 0, 0, 2});

  const Json timing = place.json("bench m.onnx --inputs in.npz --seconds 0 --profile");
  CHECK(timing["median_ms"] >= timing["min_ms"]);
  CHECK(timing["runs"] == 3);
  CHECK_THAT(timing["profile"].dump(), mentions("Gemm") && mentions("gflops") && mentions("runner"));
}

TEST_CASE("Training is in mixed precision unless the flag says otherwise", "[cli]") {
  const Workplace place;
  CHECK(place.json("inspect m.onnx")["recipe"]["training"]["precision"] == "mixed");
  CHECK(place.json("inspect m.onnx --precision float32")["recipe"]["training"]["precision"] == "float32");
  CHECK(place.json("eval m.onnx --data data.npz --precision mixed")["examples"] == 4);
  place.refuse(2, "run m.onnx --inputs in.npz --out y.npz --precision half", "float32|mixed, not half");
}

TEST_CASE("A loss goes by its name or its alias, in any case and with dashes or underscores", "[cli]") {
  const Workplace place;
  place.write("t.csv", "a,b,label\n1,0,1\n");  // the scores are 1 and 2
  const auto loss = [&](const std::string& name) {
    return place.json("eval m.onnx --data t.csv --loss " + name)["loss"].get<double>();
  };
  const auto softplus = [](double x) { return std::log1p(std::exp(x)); };
  for (const char* name : {"ce", "Cross-Entropy", "cross_entropy"}) CHECK(std::abs(loss(name) - softplus(-1)) < 1e-5);
  for (const char* name : {"BCE", "binary-cross_entropy"})
    CHECK(std::abs(loss(name) - (softplus(1) + softplus(-2)) / 2) < 1e-5);
  place.refuse(2, "eval m.onnx --data t.csv --loss hinge", "--loss needs cross-entropy|mse|");
  place.refuse(2, "finetune m.onnx --data t.csv --out t.onnx --optimizer ce", "--optimizer needs adamw|sgd");
}

TEST_CASE("Errors name the flag that mends them", "[cli]") {
  const Workplace place;
  place.refuse(1, "finetune m.onnx --data data.npz --out t.onnx --momentum 0.5", "choose SGD with --optimizer");
  place.refuse(1, "run m.onnx --inputs in.npz --out y.npz --limit tensor-bytes=15", "raise --limit tensor-bytes=");
}

TEST_CASE("The command says flags where the readers of data and text say options", "[cli]") {
  using namespace proto;
  const Workplace place;
  const std::string table = place.write("t.csv", "a,b,c\n1,2,0\n");
  CHECK_THROWS_WITH(data::open_dataset(table, Model::load(place / "m.onnx")),
                    mentions("labels with data::Options::label") && !mentions(" --"));
  place.refuse(1, "eval m.onnx --data t.csv", "labels with --label");
  place.refuse(1, "predict m.onnx t.csv", ". --ignore leaves");
  place.write("t.jsonl", R"({"text": "ab"})");
  place.refuse(1, "eval m.onnx --data t.jsonl", "its folder with --tokenizer");

  place.write("i.onnx", model(node("Flatten", {"x"}, {"y"}) + input("x", {-1, 1, 2, 2}) + output("y", {-1, 4})));
  place.write("photos/broken.jpg", "\xFF\xD8\xFF");
  const Outcome photos = place.finish(place.start("predict i.onnx photos"));
  CHECK_THAT(photos.errors, mentions("--mean and --std should match") && !mentions("::"));
}

TEST_CASE("--encoding gives classes their right names", "[cli]") {
  const Workplace place;
  place.write("t.csv", "a,b,label\n1,0,\xEA\xEE\xF2\n0,1,\xEF\xB8\xF1\n");
  const std::string command = "finetune m.onnx --data t.csv --steps 1 --out t.onnx";
  place.refuse(1, command, "line 2 is not text in UTF-8");
  place.refuse(1, command + " --encoding russian", "is unknown. --encoding takes");
  place.succeed(command + " --encoding windows-1251");
  CHECK(Model::load(place / "t.onnx").class_names() == std::vector<std::string>{"кот", "пёс"});
}

TEST_CASE("Arrays are read along their batch axes, and a fixed batch predicts any number of rows", "[cli]") {
  const Workplace place;
  using namespace proto;
  // y = gain * the second state, in batches of three.
  const Bytes second = initializer("one", kInt64, {}, nested(9, raw<int64_t>({1})));
  place.write("s.onnx", model(input("x", {3, 2}) + input("state", {2, 3, 2}) + input("gain", {}) + output("y", {3, 2}) +
                              second + node("Gather", {"state", "one"}, {"s"}) + node("Mul", {"s", "gain"}, {"y"})));
  const Tensor state = Tensor::of<float>({2, 4, 2}, {0, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 1, 0, 1, 1, 0});
  data::write_npz(place / "s.npz", {{"x", Tensor(DType::Float32, {4, 2})},
                                    {"state", state},
                                    {"gain", Tensor::of<float>({}, {-1})},
                                    {"labels", Tensor::of<int64_t>({4}, {1, 0, 0, 0})}});
  Json values;
  for (const Json& line : json_lines(place.succeed("predict s.onnx s.npz --json"))) values.push_back(line["values"]);
  CHECK(values == Json::parse("[[-1, 0], [0, -1], [0, -1], [-1, 0]]"));
  CHECK(place.json("eval s.onnx --data s.npz")["accuracy"] == 0.75);
}

TEST_CASE("Bad input is refused before any output", "[cli]") {
  const Workplace place;
  const std::string finetune = "finetune m.onnx --log log --curve c.svg --data ";
  place.refuse(1, "run absent.onnx --out y.npz", "absent.onnx");
  place.refuse(1, "run m.onnx --out y.npz", "\"x\"");
  place.refuse(1, "run m.onnx --inputs in.npz --out in.npz", "it is the input");
  place.refuse(1, "run m.onnx --inputs in.npz --out y.npz --limit tensor-bytes=15", "limit of 15");
  place.refuse(1, finetune + "in.npz --out t.onnx", "labels");
  place.refuse(1, finetune + "data.npz --out absent/t.onnx", "absent/t.onnx");
  place.refuse(1, finetune + "data.npz --out m.onnx", "input model");
  place.refuse(1, finetune + "data.npz --out m.data", "input model");
  place.write("bad.csv", "a,b,label\n1,2,0\n1,2,7\n");
  place.refuse(1, finetune + "bad.csv --out t.onnx", "line 3 of bad.csv");
}

TEST_CASE("A full disk leaves the earlier result", "[cli]") {
  const Workplace place;
  place.write("y.npz", "earlier");
  const std::set<std::string> before = place.names();
  const Outcome outcome = place.finish(place.start("run m.onnx --inputs in.npz --out y.npz", 100));
  CHECK(outcome.status == 1);
  CHECK_THAT(outcome.errors, mentions("cannot write y.npz"));
  CHECK(contents_of(place / "y.npz") == "earlier");
  CHECK(place.names() == before);
}

TEST_CASE("finetune learns, logs and draws, and eval agrees", "[cli]") {
  const Workplace place;
  const auto softplus = [](double x) { return std::log1p(std::exp(x)); };
  const double first_loss = (softplus(1) + softplus(-1) + softplus(2) + softplus(-2)) / 4;
  const Json before = place.json("eval m.onnx --data data.npz");
  CHECK(before["loss"].get<double>() == Approx(first_loss));
  CHECK(before["accuracy"] == 0.5);
  CHECK(before["classes"][1]["predicted"] == 4);

  place.write("log", "of an earlier run\n");
  const Json result = place.json(
      "finetune m.onnx --data data.npz --val data.npz --optimizer sgd --lr 0.5 --schedule constant "
      "--batch 4 --steps 20 --log log --curve c.svg --out t.onnx");
  std::filesystem::remove(place / "m.data");
  const Json after = place.json("eval t.onnx --data data.npz");
  CHECK(after["accuracy"] == 1);
  CHECK(after["loss"].get<double>() == Approx(result["after"]["loss"].get<double>()));
  CHECK_THAT(place.succeed("eval t.onnx --data data.npz"), mentions("accuracy 1.0000") && mentions("precision"));

  std::vector<Json> steps = json_lines(contents_of(place / "log"));
  CHECK(steps[0]["val_accuracy"] == 0.5);
  std::erase_if(steps, [](const Json& record) { return !record.contains("step_ms"); });
  REQUIRE(steps.size() == 20);
  CHECK(steps[0]["loss"].get<double>() == Approx(first_loss));
  CHECK(steps[19]["lr"] == 0.5);
  CHECK_THAT(contents_of(place / "c.svg"), mentions("<polyline") && mentions("validation") && !mentions("nan"));
}

TEST_CASE("Named classes reach predict, and stay plain text", "[cli]") {
  const Workplace place;
  place.write("pets.csv", "a,b,kind\n1,0,cat\n0,1,\x1b[31mdog\n-1,-1,\"<fish>\"\"\"\n");
  place.succeed("finetune m.onnx --data pets.csv --lr 0.1 --steps 100 --out t.onnx");
  place.write("new.csv", "b,a\n0,2\n2,0\n");
  CHECK_THAT(place.succeed("predict t.onnx new.csv"),
             mentions("line 2 of new.csv\tcat\t") && mentions("\t\\x1b[31mdog\t") && !mentions("\x1b"));
  const std::vector<Json> found = json_lines(place.succeed("predict t.onnx pets.csv --top 9 --json"));
  double total = 0;
  for (const Json& one : found.at(2)["classes"]) total += one["probability"].get<double>();
  CHECK(total == Approx(1));
  CHECK(found[2]["classes"][0]["name"] == "<fish>\"");
}

TEST_CASE("Arguments, folders and class names need not be ASCII, and lines end in one byte", "[cli]") {
  const Workplace place;
  using namespace proto;
  place.write("модель.onnx", model(node("MatMul", {"x", "wé"}, {"y"}) + weight("wé", {2, 2}, {0, 0, 0, 0}) +
                                   input("x", {-1, 2}) + output("y", {-1, 2})));
  std::filesystem::create_directory(place / "出力");
  for (const auto& [name, row] : {std::pair("Käfer", "1,0"), std::pair("猫🐈", "0,1")}) {
    place.write(std::string("données/") + name + "/α.csv", std::string("a,b\n") + row + "\n");
  }
  place.write("données.csv", "a,b,вид\n1,0,Käfer\n0,1,猫🐈\n");
  place.succeed(
      "finetune модель.onnx --data données.csv --label вид --train wé --lr 0.1 --steps 20 --scratch 出力 "
      "--checkpoint 出力/точка --log 出力/日誌 --out 出力/ü.onnx");
  CHECK_THAT(contents_of(place / "出力/日誌"), mentions("\n") && !mentions("\r"));
  CHECK_THAT(place.succeed("predict 出力/ü.onnx données.csv"),
             mentions("line 3 of données.csv\t猫🐈\t") && mentions("\n") && !mentions("\r"));

  const Bytes over_steps = attribute("axes", 7, number(8, 1)) + attribute("keepdims", 2, number(3, 0));
  place.write("mean.onnx", model(node("ReduceMean", {"x"}, {"m"}, over_steps) + node("MatMul", {"m", "w"}, {"y"}) +
                                 weight("w", {2, 2}, {1, 0, 0, 1}) + input("x", {-1, -1, 2}) + output("y", {-1, 2})));
  place.succeed("finetune mean.onnx --data données --steps 1 --lr 0 --out 出力/ü.onnx");
  CHECK(place.json("predict 出力/ü.onnx données/猫🐈/α.csv")["classes"][0]["name"] == "猫🐈");
  place.refuse(1, "run 不在.onnx --out y.npz", "不在.onnx");
}

TEST_CASE("Under Wine, the losses are the native ones", "[.wine]") {
  REQUIRE(windows_program() != nullptr);
  const std::string flags = GENERATE("", " --lora 2", " --optimizer sgd --train-mode --threads 3");
  Workplace place;
  place.is_native = true;
  place.succeed("demo");
  const auto losses = [&] {
    place.succeed(
        "finetune regio-demo/fashion.onnx --data regio-demo/rotated-train.npz --steps 30 --log log "
        "--precision float32 --out t.onnx" +
        flags);
    std::vector<double> all;
    for (const Json& record : json_lines(contents_of(place / "log"))) all.push_back(record.at("loss"));
    return all;
  };
  const std::vector<double> native = losses();
  place.is_native = false;
  REQUIRE(native.size() == 30);
  CHECK(native.back() < native.front());
  CHECK_THAT(losses(), Catch::Matchers::Approx(native).epsilon(1e-5));
}

TEST_CASE("A model's names stay plain text in every report", "[cli]") {
  const Workplace place;
  using namespace proto;
  const std::string odd = "\x1b]0;\"\\<script>\xff\r";
  const std::string graph = weight("w" + odd, {2, 2}, {1, 2, 3, 4}) + input("x" + odd, {-1, 2}) + output(odd, {-1, 2});
  place.write("odd.onnx", model(graph + node("MatMul", {"x" + odd, "w" + odd}, {odd}, nested(3, "n" + odd))));
  place.write("bad.onnx", model(graph + node("Op" + odd, {"x" + odd}, {odd})));
  const auto is_plain = [](const std::string& text) {
    return std::all_of(text.begin(), text.end(),
                       [](char byte) { return byte == '\n' || (byte >= ' ' && byte <= '~'); });
  };
  for (const std::string command :
       {"inspect odd.onnx --lowered", "inspect bad.onnx", "bench odd.onnx --inputs in.npz --seconds 0 --profile"}) {
    const std::string report = place.succeed(command);
    CHECK_THAT(report, mentions("\\x1b]0;\"\\<script>\\xff\\x0d"));
    CHECK(is_plain(report));
    CHECK(is_plain(place.succeed(command + " --json")));
  }
  CHECK(place.json("inspect odd.onnx")["outputs"][0]["name"] == "\x1b]0;\"\\<script>\uFFFD\r");
  place.refuse(1, "run bad.onnx --inputs in.npz --out y.npz", "Op\\x1b]0;");
  place.write("broken.onnx", model(graph + node("Op\nregio: done", {"x" + odd}, {odd})));
  place.refuse(1, "run broken.onnx --inputs in.npz --out y.npz", "Op\\x0aregio: done");
  place.write("broken.onnx", model(graph + node("Op\n  indented", {"x" + odd}, {odd})));
  place.refuse(1, "run broken.onnx --inputs in.npz --out y.npz", "Op\\x0a  indented");
  CHECK(is_plain(place.finish(place.start("finetune odd.onnx --data data.npz --head 3 --out t.onnx")).errors));
  place.succeed("finetune odd.onnx --data data.npz --steps 2 --curve c.svg --out t.onnx");
  CHECK_THAT(contents_of(place / "c.svg"), !mentions("<script>"));
}

TEST_CASE("--limit reaches the limits of models and of data", "[cli]") {
  const Workplace place;
  place.write("a.csv", "a,b,label\n1,2,0\n3,4,1\n5,6,0\n7,8,1\n");
  const std::pair<std::string, int> limits[] = {{"rank", 2}, {"tensor-bytes", 32}, {"row-bytes", 9}};
  for (const auto& [name, least] : limits) {
    const std::string command = "predict m.onnx a.csv --limit " + name + "=";
    place.succeed(command + std::to_string(least));
    place.refuse(1, command + std::to_string(least - 1), "limit of " + std::to_string(least - 1));
  }
}

TEST_CASE("An adapter gives the same results beside its base and merged", "[cli]") {
  const Workplace place;
  place.succeed("finetune m.onnx --data data.npz --lora 1 --lr 0.1 --steps 20 --save-adapter a.safetensors");
  place.succeed("merge m.onnx --adapter a.safetensors --out merged.onnx");
  const auto loss = [&](const std::string& model) {
    return place.json("eval --data data.npz " + model)["loss"].get<double>();
  };
  CHECK(loss("merged.onnx") == Approx(loss("m.onnx --adapter a.safetensors")).epsilon(1e-4));
  CHECK(loss("merged.onnx") < loss("m.onnx") / 2);
}

TEST_CASE("inspect shows what trains and lists what blocks", "[cli]") {
  const Workplace place;
  const Json found = place.json("inspect m.onnx --data data.npz --batch 4 --train ^b$ --lowered");
  CHECK(found["inputs"][0]["shape"] == Json{4, 2});
  CHECK(found["trained_parameters"] == 2);
  CHECK(found["peak_bytes"] > 1 << 20);
  CHECK_THAT(found["lowered"].get<std::string>(), mentions("Gemm"));
  CHECK_THAT(place.succeed("inspect m.onnx"), mentions("6 numbers train") && mentions("peak_bytes"));

  using namespace proto;
  place.write("odd.onnx",
              model(node("Foo", {"x"}, {"a"}) + node("Bar", {"a"}, {"y"}) + input("x", {1}) + output("y", {1})));
  CHECK_THAT(place.succeed("inspect odd.onnx"), mentions("cannot run") && mentions("Foo") && mentions("Bar"));
}

TEST_CASE("Ctrl-C saves, and the resumed run ends as an unbroken one", "[cli]") {
  const Workplace place;
  const std::string job = "finetune m.onnx --data data.npz --batch 2 --steps 2000 --threads 1 ";
  const std::string resumable = job + "--checkpoint c --checkpoint-every 1000 --out rough.onnx";
  place.succeed(job + "--out calm.onnx --log calm.log");

  const Outcome stopped = place.interrupt(resumable, SIGINT);
  CHECK(stopped.status == interrupted_status());
  CHECK_THAT(stopped.errors, mentions("resumes from c"));
  CHECK_FALSE(place.names().contains("rough.onnx"));
  place.write("rough.log", contents_of(place / "calm.log"));  // as if a killed run had got further than its checkpoint
  place.succeed(resumable + " --log rough.log");
  CHECK(contents_of(place / "rough.onnx") == contents_of(place / "calm.onnx"));
  const std::vector<Json> records = json_lines(contents_of(place / "rough.log"));
  REQUIRE(records.size() == 2000);
  CHECK(records[0] == json_lines(contents_of(place / "calm.log"))[0]);

  if (windows_program() != nullptr) {
    CHECK(place.interrupt(job + "--out t.onnx", SIGINT).status == interrupted_status());
  } else {
    CHECK(place.interrupt(job + "--out t.onnx", SIGTERM).status == -SIGTERM);
  }
  CHECK_FALSE(place.names().contains("t.onnx"));
  place.succeed("eval t.interrupted.onnx --data data.npz");
}

TEST_CASE("A run that goes on from an interrupted one saves beside it", "[cli]") {
  const Workplace place;
  const std::string job = " --data data.npz --steps 1000000 --schedule constant --lr 0.01 --threads 1 ";
  place.interrupt("finetune m.onnx" + job + "--out t.onnx --save-adapter a.safetensors", SIGINT);
  const std::string first =
      contents_of(place / "t.interrupted.onnx") + contents_of(place / "a.interrupted.safetensors");
  place.interrupt("finetune t.interrupted.onnx" + job + "--out t.onnx", SIGINT);
  place.interrupt("finetune m.onnx --adapter a.interrupted.safetensors" + job + "--save-adapter a.safetensors", SIGINT);
  CHECK(contents_of(place / "t.interrupted.onnx") + contents_of(place / "a.interrupted.safetensors") == first);
  const auto loss_of = [&](const std::string& model) { return place.json("eval --data data.npz " + model)["loss"]; };
  CHECK(loss_of("t.interrupted-2.onnx") != loss_of("t.interrupted.onnx"));
  CHECK(loss_of("m.onnx --adapter a.interrupted-2.safetensors") !=
        loss_of("m.onnx --adapter a.interrupted.safetensors"));
}

TEST_CASE("A result is never an input", "[cli]") {
  const Workplace place;
  place.write("tables/a/0.csv", "1,0\n");
  place.write("tables/b/0.csv", "0,1\n");
  place.write("words/tokenizer_config.json", "{}");
  place.write("c/checkpoint.safetensors", contents_of(place / "data.npz"));
  const std::string job = "finetune m.onnx --steps 1 --data tables ";
  place.refuse(1, job + "--out t.onnx --log tables/b/../a/0.csv", "it is the input");
  place.refuse(1, job + "--out t.onnx --tokenizer words --curve words/tokenizer_config.json", "it is the input");
  place.refuse(1, job + "--out t.onnx --val c/checkpoint.safetensors --checkpoint c", "it is the input");
  place.refuse(1, job + "--out t.onnx --checkpoint tables/c/", "would be a class of tables");
  place.refuse(1, job + "--lora 1 --adapter-format peft --save-adapter in.npz", "is a folder");
  place.refuse(2, job + "--out c/checkpoint.safetensors --checkpoint c", "named for two results");
  for (int run = 0; run < 2; ++run) place.succeed(job + "--out tables/t.onnx");
}

TEST_CASE("tokenize takes --threads, as every command does", "[cli]") {
  const Workplace place;
  byte_tokenizer(place);
  place.write("t.jsonl", R"({"text": "ab"})");
  CHECK(place.succeed("tokenize . --data t.jsonl --threads 1") == "{\"ids\":[97,98]}\n");
}

TEST_CASE("A running job locks its checkpoint folder, and after kill -9 it resumes exactly", "[cli]") {
  const Workplace place;
  const std::string job = "finetune m.onnx --data data.npz --batch 2 --steps 1000 --threads 1 ";
  const std::string resumable = job + "--checkpoint c --checkpoint-every 10 --out rough.onnx";
  place.succeed(job + "--out calm.onnx");

  const Outcome killed = place.interrupt(resumable, SIGKILL, [&] {
    for (int tries = 0; !std::filesystem::exists(place / "c/checkpoint.safetensors") && tries < 60'000; ++tries) {
      usleep(1000);
    }
    place.refuse(1, resumable, "locked by another run");
  });
  CHECK(killed.status == -SIGKILL);
  CHECK_FALSE(place.names().contains("rough.onnx"));
  CHECK_THAT(place.finish(place.start(resumable)).errors, mentions("Resumed from the checkpoint"));
  CHECK(contents_of(place / "rough.onnx") == contents_of(place / "calm.onnx"));
  CHECK(std::distance(std::filesystem::directory_iterator(place / "c"), {}) == 1);
}

TEST_CASE("The demo gains 30 points on held-out images", "[cli][demo][large]") {
  const Workplace place;
  CHECK_THAT(place.succeed("demo"), mentions("accuracy after") && mentions("regio finetune regio-demo/fashion.onnx"));
  const auto accuracy = [&](const std::string& model) {
    return place.json("eval --data regio-demo/rotated-test.npz regio-demo/" + model)["accuracy"].get<double>();
  };
  CHECK(accuracy("fashion-tuned.onnx") > accuracy("fashion.onnx") + 0.3);
}

TEST_CASE("inspect lists the operators of the graph, its subgraphs and its functions", "[cli]") {
  using namespace proto;
  const Workplace place;
  const auto branch = [](const Bytes& name, const Bytes& op) {
    return attribute(name, 5, nested(6, node(op, {"v"}, {name}) + output(name, {-1, 2})));
  };
  const Bytes twice = nested(1, "Twice") + nested(10, "app") + nested(4, "v") + nested(5, "out") +
                      node("Add", {"v", "v"}, {"out"}, "", 7);
  const Bytes graph = node("Twice", {"x"}, {"v"}, nested(7, "app")) +
                      node("If", {"c"}, {"y"}, branch("then_branch", "Tanh") + branch("else_branch", "Abs")) +
                      input("x", {-1, 2}) + input("c", {}, 9) + output("y", {-1, 2});
  place.write("app.onnx", model(graph, nested(25, twice)));
  CHECK(place.succeed("inspect app.onnx --operators") == "Abs,Add,If,Tanh\n");
  CHECK(place.json("inspect m.onnx --operators")["operators"] == Json::array({"Gemm"}));
}

TEST_CASE("A file of functions defines an operator", "[cli]") {
  using namespace proto;
  const Workplace place;
  const Bytes twice = nested(1, "Twice") + nested(10, "app") + nested(4, "v") + nested(5, "out") +
                      node("Add", {"v", "v"}, {"out"}, "", 7);
  place.write("ops.onnx", model("", nested(25, twice)));
  place.write("app.onnx",
              model(node("Twice", {"x"}, {"y"}, nested(7, "app")) + input("x", {-1, 2}) + output("y", {-1, 2})));
  place.refuse(1, "run app.onnx --inputs in.npz --out y.npz", "Twice");
  place.refuse(1, "run app.onnx --functions ops.onnx --inputs in.npz --out ops.onnx", "it is the input");
  place.succeed("run --functions ops.onnx app.onnx --inputs in.npz --out y.npz");
  CHECK(data::read_arrays(place / "y.npz").at("y").to_vector<float>() == Floats{2, 0, 0, 2, 4, 0, 0, 4});
}

TEST_CASE("Recordings of differing lengths train, and are predicted without padding", "[cli]") {
  using namespace proto;
  const Workplace place;
  const Bytes over_steps = attribute("axes", 7, number(8, 1)) + attribute("keepdims", 2, number(3, 0));
  place.write("mean.onnx", model(node("ReduceMean", {"x"}, {"m"}, over_steps) + node("MatMul", {"m", "w"}, {"y"}) +
                                 weight("w", {2, 2}, {1, 0, 0, 1}) + input("x", {-1, -1, 2}) + output("y", {-1, 2})));
  place.write("moves/left/0.csv", "a,b\n1,0\n");
  place.write("moves/right/0.csv", "a,b\n0,1\n0,1\n0,1\n");
  place.succeed("finetune mean.onnx --data moves --steps 1 --lr 0 --out t.onnx");
  const std::vector<Json> predictions = json_lines(place.succeed("predict t.onnx moves moves/right/0.csv --json"));
  REQUIRE(predictions.size() == 3);
  for (size_t k = 0; k < 3; ++k) {
    CHECK(predictions[k]["classes"][0]["name"] == (k == 0 ? "left" : "right"));
    CHECK(predictions[k]["classes"][0]["probability"].get<double>() == Approx(1 / (1 + std::exp(-1.0))));
  }
}

}  // namespace
}  // namespace regio::test
