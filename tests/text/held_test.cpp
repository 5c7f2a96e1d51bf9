// Photos, boxes and text in memory. Sounds and pairs are tested beside their models.
#include "tests/text/held.hpp"

#include "tests/api/tiny_detector.hpp"
#include "tests/data/image_files.hpp"

namespace regio::test {
namespace {

OnnxBuilder photo_classifier(int64_t side) {
  OnnxBuilder model;
  return model.input("x", {-1, 3, side, side})
      .weight("filters", noise({4, 3, 1, 1}, 1))
      .weight("head", noise({4, 2}, 2))
      .weight("bias", noise({2}, 3))
      .node("Conv", "x filters", "mixed")
      .node("Relu", "mixed", "active")
      .node("GlobalAveragePool", "active", "mean")
      .node("Flatten", "mean", "features")
      .node("Gemm", "features head bias", "y")
      .output("y", {-1, 2});
}

/// Photos of noise, each as a PNG file and as an example.
class Album {
 public:
  static constexpr int kWidth = 64;
  static constexpr int kHeight = 32;

  /// The rows of the example have gaps between them.
  Example& add(const std::string& name, int channels = 3) {
    const int64_t used_bytes = int64_t{kWidth} * channels;
    const int64_t row_bytes = used_bytes + 5;
    std::vector<uint8_t>& bytes = buffers_.emplace_back(kHeight * row_bytes);
    std::ranges::generate(bytes, [&] { return static_cast<uint8_t>(random_()); });
    std::vector<uint8_t> dense;
    for (auto row = bytes.begin(); row != bytes.end(); row += row_bytes)
      dense.insert(dense.end(), row, row + used_bytes);
    const int colour = channels == 1 ? PNG_COLOR_TYPE_GRAY : channels == 3 ? PNG_COLOR_TYPE_RGB : PNG_COLOR_TYPE_RGBA;
    folder.write(name, png_of(dense, kWidth, kHeight, colour));
    return examples.emplace_back(Example{.pixels = regio::Pixels{bytes, kHeight, kWidth, channels, row_bytes}});
  }

  /// Four of each of three classes, in "photos".
  void add_classes() {
    for (const std::string name : {"ant", "bee", "cow"}) {
      for (const int k : {0, 1, 2, 3})
        add("photos/" + name + "/" + std::to_string(k) + ".png", k == 0 ? 1 : k == 1 ? 4 : 3).fields["label"] = name;
    }
  }

  /// With a background, a box that is given twice, and a class that the detector lacks, in "data.yaml".
  void add_boxes() {
    add("images/0.png").boxes = {{"fox", {8, 4, 40, 20}}, {"cat", {0, 0, 16, 32}}, {"fox", {8, 4, 40, 20}}};
    add("images/1.png");
    add("images/2.png").boxes = {{"dog", {32, 16, 64, 32}}};
    add("images/3.png").boxes = {{"cat", {32, 16, 64, 32}}};
    folder.write("labels/0.txt", "2 0.375 0.375 0.5 0.5\n0 0.125 0.5 0.25 1\n");
    folder.write("labels/2.txt", "1 0.75 0.75 0.5 0.5\n");
    folder.write("labels/3.txt", "0 0.75 0.75 0.5 0.5\n");
    folder.write("data.yaml", "train: images\nnames: [cat, dog, fox]\n");
  }

  Folder folder;
  std::vector<Example> examples;

 private:
  std::vector<std::vector<uint8_t>> buffers_;
  std::minstd_rand random_;
};

/// A fit with a validation split must end alike for both.
void check_fit_like_files(const std::vector<Example>& examples, const std::string& path, const Model& model,
                          ExampleOptions options = {}) {
  const TrainOptions training{
      .batch_size = 2, .steps = 3, .validation_split = 0.34, .memory_budget_bytes = int64_t{16} << 30};
  suit_training(options, training);
  const auto held = open_examples(source_of(examples), model, options);
  const auto files = open_examples(path, model, options);
  Trainer from_memory(model, training, *held);
  Trainer from_files(model, training, *files);
  const FitResult got = from_memory.fit(*held);
  const FitResult wanted = from_files.fit(*files);
  CHECK(got.after.value().examples > 0);
  CHECK(got.after->loss == wanted.after.value().loss);
  CHECK(distance(from_memory, from_files) == 0);
}

TEST_CASE("pixels give what class folders do", "[held]") {
  Album album;
  album.add_classes();
  const Model model = photo_classifier(12).model();
  ExampleOptions options;
  options.images.flip = options.images.crop = GENERATE(false, true);
  check_like_files(album.examples, album.folder / "photos", model, options);
  check_fit_like_files(album.examples, album.folder / "photos", model, options);
}

TEST_CASE("classes in memory are sorted by name, and numbers stay what they are", "[held]") {
  Album album;
  const auto open = [&](const std::vector<std::string>& labels) {
    album.examples.clear();
    for (const std::string& label : labels) album.add("a.png").fields = {{"Kind", label}, {"id", "x"}};
    return open_examples(source_of(album.examples), photo_classifier(4).model(),
                         {{.label = "kind", .ignored = {"id"}}});
  };
  const auto named = open({"dog", "7", "cat"});
  CHECK(named->class_names() == std::vector<std::string>{"7", "cat", "dog"});
  CHECK(named->read_labels(Ids{0, 1, 2}).to_vector<int64_t>() == Ids{2, 0, 1});
  CHECK(named->describe(2) == "example 2");
  const auto numbered = open({"10", "2", "0"});
  CHECK(numbered->class_names().empty());
  CHECK(numbered->read_labels(Ids{0, 1, 2}).to_vector<int64_t>() == Ids{10, 2, 0});
}

TEST_CASE("boxes give what a data.yaml does", "[held]") {
  Album album;
  album.add_boxes();
  const Model model = TinyDetector().built().model();
  check_like_files(album.examples, album.folder / "data.yaml", model, {}, album.folder / "images");
  check_fit_like_files(album.examples, album.folder / "data.yaml", model);

  album.examples.resize(1);
  album.examples[0].boxes = {{"1", {8, 4, 40, 20}}};
  const auto numbered = open_examples(source_of(album.examples), model);
  CHECK(numbered->class_names() == model.class_names());
  CHECK(numbered->read_labels(Ids{0}).to_vector<float>() == std::vector<float>{1, 4, 10, 20, 18});
}

/// The tokenizer lies beside it.
Model decoder_in(const Folder& folder) {
  byte_tokenizer(folder);
  return Model::load(folder.write("model.onnx", tiny_decoder(Cache::Appended).bytes()));
}

TEST_CASE("texts and chats give what JSON Lines do", "[held]") {
  const Folder folder;
  const Model model = decoder_in(folder);
  const std::string weighted =
      R"({"messages": [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b", "weight": 0},)"
      R"( {"role": "user", "content": "c"}, {"role": "assistant", "content": "d"}]})";
  const std::vector<Example> examples{
      {.fields = {{"Text", "a\"ß\n"}}},
      {.fields = {{"prompt", "q"}, {"completion", "A"}}},
      {.fields = {{"system", "s"}}, .messages = {{"user", "<end>"}, {"assistant", "B"}}},
      {.json = weighted}};
  const std::string lines = R"({"text": "a\"ß\n"}
{"prompt": "q", "completion": "A"}
{"system": "s", "messages": [{"role": "user", "content": "<end>"}, {"role": "assistant", "content": "B"}]}
)";
  const std::string path = folder.write("rows.jsonl", lines + weighted);
  check_like_files(examples, path, model);
  check_fit_like_files(examples, path, model);

  ExampleOptions options;
  options.max_length = 3;
  check_like_files({{.fields = {{"text", "long"}, {"label", "yes"}}}, {.fields = {{"text", "b"}, {"label", "no"}}}},
                   folder.write("rows.csv", "text,label\nlong,yes\nb,no\n"), model, options);
}

TEST_CASE("a bad photo or box in memory is named with its cause", "[held]") {
  using Fault = std::pair<std::function<void(Example&)>, const char*>;
  Album album;
  const auto check_refused = [&](const Model& model, const std::vector<Fault>& faults) {
    for (const auto& [spoil, cause] : faults) {
      std::vector<Example> examples = album.examples;
      spoil(examples[2]);
      CHECK_THROWS_WITH(open_examples(source_of(examples), model), mentions("example 2") && mentions(cause));
    }
  };
  album.add_classes();
  check_refused(photo_classifier(4).model(),
                {{[](Example& e) { e = {}; }, "it is empty"},
                 {[](Example& e) { e.pixels.reset(); }, "a row of text, but the first is a photo"},
                 {[](Example& e) { e.samples.emplace(); }, "both pixels and samples"},
                 {[](Example& e) { e.pixels->channels = 2; }, "1, 3 or 4 channels"},
                 {[](Example& e) { ++e.pixels->height; }, "their buffer has"},
                 {[](Example& e) { e.fields.clear(); }, "needs a \"label\""},
                 {[](Example& e) { e.fields["label"] = ""; }, "the label is missing"},
                 {[](Example& e) { e.fields["label"] = "\xFF"; }, "UTF-8"},
                 {[](Example& e) { e.fields["weight"] = "2"; }, "\"weight\" does not apply"},
                 {[](Example& e) { e.boxes.emplace_back(); }, "no detector"}});
  for (Example& example : album.examples) example.fields["label"] = "1";
  check_refused(photo_classifier(4).model(), {{[](Example& e) { e.fields["label"] = "0.5"; }, "the label 0.5"},
                                              {[](Example& e) { e.fields["label"] = "-1"; }, "the label -1"}});

  album.examples.clear();
  album.add_boxes();
  check_refused(TinyDetector().built().model(),
                {{[](Example& e) { e.boxes[0].name = ""; }, "box 0: it has no class"},
                 {[](Example& e) {
                    e.boxes[0].edges = {32, 16, 8, 8};
                  },
                  "no area"},
                 {[](Example& e) { e.boxes[0].edges[1] = NAN; }, "no area"},
                 {[](Example& e) {
                    e.boxes[0].edges = {0.1, 0.1, 0.5, 0.5};
                  },
                  "fractions"},
                 {[](Example& e) { e.pixels->orientation = 6; }, "32 pixels wide and 64 high"},
                 {[](Example& e) { e.fields["label"] = "cat"; }, "learns from boxes"}});
  CHECK_THROWS_WITH(open_examples(source_of({album.examples[1]}), TinyDetector().built().model()), mentions("box"));
  CHECK_THROWS_WITH(open_examples(source_of({album.examples[1]}), perceptron().model(), {}, Use::Prediction),
                    mentions("\"x\""));
}

TEST_CASE("a bad row in memory is named with its cause", "[held]") {
  const Folder folder;
  const Model model = decoder_in(folder);
  const Example good{.fields = {{"text", "abc"}}};
  const std::pair<Example, const char*> faults[] = {{{.json = "{"}, "one whole JSON object"},
                                                    {{.fields = good.fields, .json = "{}"}, "one or the other"},
                                                    {{.fields = {{"words", "a"}}}, "\"words\""},
                                                    {{.fields = {{"text", std::string(101, 'a')}}}, "100 bytes"},
                                                    {{.messages = {{"user", "\xC3"}}}, "UTF-8"}};
  ExampleOptions options;
  options.max_row_bytes = 100;
  for (const auto& [bad, cause] : faults)
    CHECK_THROWS_WITH(open_examples(source_of({good, bad}), model, options), mentions("example 1") && mentions(cause));
  CHECK_THROWS_WITH(open_examples(source_of({}), model), mentions("no examples"));
  CHECK_THROWS_WITH(open_examples(source_of({good}), perceptron().model()), mentions("takes no tokens"));
  CHECK_THROWS_WITH(open_examples(source_of({good}), model, {{.split = "val"}}), mentions("no split"));
  CHECK_THROWS_AS(open_examples(source_of({good}), model, {{.language = "en"}}), UnfitOption);
}

TEST_CASE("what a source throws passes through as it is", "[held]") {
  Album album;
  album.add_classes();
  const bool is_text = GENERATE(false, true);
  int asked = 0;
  const ExampleSource source = [&] {
    if (++asked == 3) throw Error(ErrorKind::Cancelled, "the camera is off");
    return is_text ? Example{.fields = {{"text", "abc"}}} : album.examples[0];
  };
  CHECK_THROWS_WITH(open_examples(source, is_text ? decoder_in(album.folder) : photo_classifier(4).model()),
                    "the camera is off");
}

TEST_CASE("photos from one buffer are each kept, and not in memory", "[held][large]") {
  constexpr int64_t kSide = 256;
  constexpr int64_t kPhotos = 200;  // 37 MiB
  std::vector<uint8_t> buffer(3 * kSide * kSide);
  int64_t given = 0;
  const ExampleSource camera = [&]() -> std::optional<Example> {
    if (given == kPhotos) return std::nullopt;
    std::ranges::fill(buffer, static_cast<uint8_t>(given++));
    return Example{.pixels = regio::Pixels{buffer, kSide, kSide, 3}, .fields = {{"label", "0"}}};
  };
  const Model model = photo_classifier(kSide).model();
  const int64_t earlier_bytes = resident_bytes();
  ExampleOptions options;
  options.images.mean = {0};
  options.images.deviation = {1};
  options.memory_budget_bytes = earlier_bytes + (16 << 20);
  const auto photos = open_examples(camera, model, options);
  CHECK(resident_bytes() < options.memory_budget_bytes);
  for (const int64_t row : {0, 51, 199})
    CHECK(photos->read(Ids{row}, std::nullopt).inputs.at("x").values<float>()[0] * 255 == Approx(row));
}

}  // namespace
}  // namespace regio::test
