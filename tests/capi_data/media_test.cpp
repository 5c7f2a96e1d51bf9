// Photos, boxes and sounds, from files and from memory.
#include <cmath>
#include <cstring>

#include "tests/api/tiny_detector.hpp"
#include "tests/capi_data/job.hpp"
#include "tests/data/image_files.hpp"

namespace regio::test {
namespace {

/// Scores the mean of each channel.
OnnxBuilder mean_of_channels(const Shape& input, const std::string& name) {
  OnnxBuilder network;
  return network.input(name, input)
      .output("y", {-1, 3})
      .weight("w", noise({3, input[1]}, 1))
      .weight("b", noise({3}, 2))
      .node("Abs", name, "level")
      .node("GlobalAveragePool", "level", "mean")
      .node("Flatten", "mean", "features")
      .node("Gemm", "features w b", "y", {{"transB", {1}}});
}

/// Four blue and four red photos, in memory and as files.
struct Photos : Job {
  static constexpr int kCount = 8;
  static constexpr int kWidth = 64;
  static constexpr int kHeight = 48;

  Photos() {
    load(mean_of_channels({-1, 3, 8, 8}, "image"));
    for (int row = 0; row < kCount; ++row) {
      const bool is_red = row >= kCount / 2;
      for (int at = 0; at < 3 * kWidth * kHeight; ++at)
        bytes[row].push_back(at % 3 == (is_red ? 0 : 2) ? 200 + row : 110 + at % 7);
      pixels[row] = {sizeof(regio_pixels), bytes[row].data(), bytes[row].size(), kHeight, kWidth};
      pixels[row].channels = 3;
      labels[row] = {"label", is_red ? "red" : "blue"};
      examples.push_back(
          {.struct_size = sizeof(regio_example), .pixels = &pixels[row], .fields = &labels[row], .field_count = 1});
      files.push_back(folder.write(std::string("photos/") + labels[row].value + "/" + std::to_string(row) + ".png",
                                   png_of(bytes[row], kWidth, kHeight)));
    }
  }

  std::string refusal_of_examples(regio_status expected = REGIO_INVALID) {
    regio_dataset other{};
    regio_dataset* data = &other;
    const regio_status status =
        regio_dataset_from_examples(examples.data(), examples.size(), model, &how, &data, &error);
    CHECK(data == nullptr);
    return refusal(status, expected);
  }

  regio_image* image_of(int row) {
    const auto* recipe = made(regio_image_recipe_free, regio_image_recipe_create, model, nullptr);
    return made(regio_image_free, regio_image_create, recipe, &pixels[row]);
  }

  std::vector<uint8_t> bytes[kCount];
  regio_pixels pixels[kCount];
  regio_entry labels[kCount];
  std::vector<regio_example> examples;
  Words files;
};

TEST_CASE_METHOD(Photos, "photos from a folder, from memory and from a callback train as in C++") {
  const regio_entry flip{"flip", "true"};
  how.settings = &flip;
  how.setting_count = 1;
  options.steps = 10;
  const Model base = Model::load(file);
  ExampleOptions flipped;
  flipped.images.flip = true;
  const auto same = open_examples(folder / "photos", base, flipped);
  Trainer twin(base, {.steps = 10}, *same);
  twin.fit(*same);

  // Through one struct, as an app that holds one photo at a time.
  struct Source {
    const std::vector<regio_example>& all;
    size_t row = 0;
    regio_example held{};
  } source{examples};
  const regio_example_callback next = [](void* user, const regio_example** example, regio_error*) {
    Source& from = *static_cast<Source*>(user);
    if (from.row < from.all.size()) *example = &(from.held = from.all[from.row++]);
    return REGIO_OK;
  };
  const int way = GENERATE(0, 1, 2);
  const regio_dataset* data = way == 0 ? open(folder / "photos")
                              : way == 1
                                  ? open(examples)
                                  : made(regio_dataset_free, regio_dataset_from_callback, next, &source, model, &how);
  CHECK(data->size == kCount);
  CHECK(data->augments == 1);
  CHECK(classes_of(data) == Words{"blue", "red"});
  CHECK(tune(data).steps == 10);
  CHECK(measure(data).loss == evaluate(twin.model(), *same).loss);

  const char* description = nullptr;
  succeeds(regio_dataset_describe(data, 5, &description, &error));
  CHECK_THAT(description, mentions(way == 0 ? "5.png" : "example 5"));
  how = {.struct_size = sizeof how, .use = REGIO_USE_PREDICTION};
  CHECK(predict(open(files[5])) == Words{"red"});
  examples[0].field_count = 0;
  CHECK(predict(open(std::vector{examples[0], examples[7]})) == Words{"blue", "red"});
}

TEST_CASE_METHOD(Photos, "validation data is prepared like the training data, or refused") {
  const regio_entry mean{"mean", "0.1,0.2,0.3"};
  how.settings = &mean;
  how.setting_count = 1;
  const regio_dataset* data = open(examples);
  how = {.struct_size = sizeof how, .use = REGIO_USE_EVALUATION};
  regio_trainer* trainer = made(regio_trainer_free, regio_trainer_create_for, model, &options, data);
  CHECK_THAT(refusal(regio_trainer_fit_dataset(trainer, data, open(folder / "photos"), &error)), mentions("mean"));
  regio_evaluation result{sizeof result};
  CHECK_THAT(refusal(regio_trainer_evaluate_dataset(trainer, open(folder / "photos"), &result, &error)),
             mentions("mean"));
  how.like = data;
  CHECK(tune(data, open(folder / "photos")).after->accuracy == 1);
}

TEST_CASE_METHOD(Photos, "images are predicted as their files are") {
  const std::vector<const regio_image*> images{image_of(0), image_of(7)};
  regio_predictor* predictor = new_predictor();
  succeeds(regio_predictor_predict_images(predictor, images.data(), 2, 2, &error));
  const regio_prediction& found = *regio_predictor_result(predictor, 1);
  REQUIRE(found.class_count == 2);
  CHECK((found.boxes == nullptr && found.text == nullptr));
  const Model same = Model::load(file);
  Prediction wanted;
  Predictor(same).predict_each(*open_examples(files[7], same, {}, Use::Prediction),
                               [&](int64_t, Prediction one) { wanted = std::move(one); });
  CHECK(found.classes[0].index == wanted.classes.at(0).index);
  CHECK(found.classes[0].probability == Approx(wanted.classes[0].probability));
  succeeds(regio_predictor_predict_images(predictor, nullptr, 0, 1, &error));
  CHECK(regio_predictor_result(predictor, 0) == nullptr);

  const auto refusal_of = [&](std::vector<const regio_image*> given) {
    return refusal(regio_predictor_predict_images(predictor, given.data(), given.size(), 1, &error));
  };
  CHECK(refusal_of({images[0], nullptr}) == "an image is NULL");
  CHECK(refusal(regio_predictor_predict_images(predictor, nullptr, 1, 1, &error)) == "images is NULL");
  load(TinyDetector().built());
  CHECK_THAT(refusal_of({images[0], image_of(0)}), mentions("recipes that differ"));
  predictor = new_predictor();
  CHECK_THAT(refusal_of({images[0]}), mentions("the model is a detector"));
}

TEST_CASE_METHOD(Photos, "a wrong example is named") {
  const auto refusal_after = [&](const std::function<void(regio_example&)>& spoil) {
    const regio_example whole = examples[3];
    spoil(examples[3]);
    std::string message = refusal_of_examples();
    CHECK_THAT(message, mentions("example 3"));
    examples[3] = whole;
    return message;
  };
  regio_pixels cut = pixels[3];
  --cut.size;
  const regio_entry twice[] = {labels[0], labels[7]};
  const regio_entry without_value{"label", nullptr};
  const regio_labelled_box box{"cat", {1, 1, 9, 9}};
  CHECK_THAT(refusal_after([&](auto& one) { one.pixels = &cut; }), mentions("need 9216 bytes"));
  CHECK_THAT(refusal_after([](auto& one) { one.pixels = nullptr; }), mentions("but the first is a photo"));
  CHECK_THAT(refusal_after([](auto& one) { one.struct_size += 8; }), mentions("another struct_size"));
  CHECK_THAT(refusal_after([](auto& one) { one.field_count = 0; }), mentions("needs a \"label\""));
  CHECK_THAT(refusal_after([](auto& one) { one.fields = nullptr; }), mentions("fields is NULL"));
  CHECK_THAT(refusal_after([&](auto& one) { one.fields = &without_value; }), mentions("value of a field is NULL"));
  CHECK_THAT(refusal_after([&](auto& one) { one.fields = twice, one.field_count = 2; }), mentions("given twice"));
  CHECK_THAT(refusal_after([&](auto& one) { one.boxes = &box, one.box_count = 1; }), mentions("no detector"));
  CHECK_THAT(refusal_after([](auto& one) { one.sample_count = 4; }), mentions("samples is NULL"));
  examples[0].struct_size = 0;
  CHECK_THAT(refusal_of_examples(), mentions("struct_size is 0"));
  examples.clear();
  CHECK_THAT(refusal_of_examples(), mentions("no examples"));
}

TEST_CASE_METHOD(Photos, "wrong arguments and settings are named, and callbacks can end the opening") {
  regio_dataset* data = nullptr;
  const char* description = nullptr;
  const std::string photos = folder / "photos";
  CHECK(refusal(regio_dataset_open(nullptr, model, nullptr, &data, &error)) == "path is NULL");
  CHECK(refusal(regio_dataset_open(photos.c_str(), nullptr, nullptr, &data, &error)) == "model is NULL");
  CHECK_THAT(refusal(regio_dataset_open(photos.c_str(), model, nullptr, nullptr, &error)), mentions("is NULL"));
  CHECK_THAT(refusal(regio_dataset_open((folder / "no.csv").c_str(), model, nullptr, &data, &error), REGIO_IO),
             mentions("no.csv"));
  CHECK(refusal(regio_dataset_from_examples(nullptr, 1, model, nullptr, &data, &error)) == "examples is NULL");
  CHECK(refusal(regio_dataset_from_callback(nullptr, nullptr, model, nullptr, &data, &error)) == "next is NULL");
  const regio_example_callback fails = [](void*, const regio_example**, regio_error* to) {
    return std::strcpy(to->message, "the card is gone"), REGIO_IO;
  };
  CHECK(refusal(regio_dataset_from_callback(fails, nullptr, model, nullptr, &data, &error), REGIO_IO) ==
        "reading example 0 failed: the card is gone");
  regio_dataset_free(nullptr);

  const regio_dataset own{sizeof own};
  CHECK_THAT(refusal(regio_dataset_describe(&own, 0, &description, &error)), mentions("that regio has opened"));
  CHECK_THAT(refusal(regio_dataset_describe(open(examples), GENERATE(-1, 8), &description, &error)),
             mentions("no row"));
  CHECK(refusal(regio_dataset_describe(open(examples), 0, nullptr, &error)) == "description is NULL");

  regio_entry setting{"flips", "true"};
  how = {.struct_size = sizeof how, .settings = &setting, .setting_count = 1};
  CHECK_THAT(refusal_of_examples(), mentions("no option \"flips\"") && mentions("\"flip\""));
  setting = {"flip", "yes"};
  CHECK_THAT(refusal_of_examples(), mentions("flip needs true or false"));
  how = {.struct_size = sizeof how, .use = 3};
  CHECK_THAT(refusal_of_examples(), mentions("use has the unknown value 3"));

  int64_t read = 0;
  how = {.struct_size = sizeof how, .user = &read};
  how.on_progress = [](void* user, int64_t done, int64_t) { *static_cast<int64_t*>(user) = done; };
  how.cancelled = [](void* user) { return *static_cast<int64_t*>(user) >= 2 ? 1 : 0; };
  refusal_of_examples(REGIO_CANCELLED);
  CHECK(read == 2);
  read = 0;
  refusal(regio_dataset_open(photos.c_str(), model, &how, &data, &error), REGIO_CANCELLED);
  CHECK(data == nullptr);
}

TEST_CASE_METHOD(Photos, "a detector takes and gives boxes in the photo's own pixels") {
  int finds = -1;
  succeeds(regio_model_finds_boxes(model, &finds, &error));
  CHECK(finds == 0);
  // Each of the four coarse anchors finds a square of 16 that is centred on it: a cat and a dog.
  TinyDetector detector(0);
  detector.bin_logits = {50, 50, 0, 0};
  detector.class_logits = {-20, 0};
  load(detector.built());
  succeeds(regio_model_finds_boxes(model, &finds, &error));
  CHECK(finds == 1);
  CHECK(refusal(regio_model_finds_boxes(model, nullptr, &error)) == "finds is NULL");

  // The photo is halved and lies 4 below the top, so the first square, from 0 to 16, ends at 32 and 24.
  const regio_image* image = image_of(0);
  regio_predictor* predictor = new_predictor();
  succeeds(regio_predictor_predict_images(predictor, &image, 1, 0, &error));
  const regio_prediction& found = *regio_predictor_result(predictor, 0);
  REQUIRE(found.box_count == 8);
  const regio_box& first = found.boxes[0];
  CHECK(std::string(first.name) == "cat");
  CHECK(first.probability == Approx(0.5));
  CHECK(distance(Tensor::of<double>({4}, {first.edges[0], first.edges[1], first.edges[2], first.edges[3]}),
                 Tensor::of<double>({4}, {0, 0, 32, 24})) < 1e-3);

  regio_labelled_box box{"cat", {0, 0, 32, 24}};
  examples = {{.struct_size = sizeof(regio_example), .pixels = &pixels[0], .boxes = &box, .box_count = 1}};
  how.use = REGIO_USE_EVALUATION;
  const regio_evaluation& result = measure(open(examples));
  CHECK(result.map50 == 1);
  CHECK(result.class_ap50[0] == 1);
  CHECK(std::isnan(result.wer));
  box.edges[2] = 0;
  CHECK_THAT(refusal_of_examples(), mentions("no area"));
  box.name = nullptr;
  CHECK_THAT(refusal_of_examples(), mentions("the name of a box is NULL"));

  const std::string drawn = folder / "drawn.png";
  succeeds(regio_draw_boxes(files[0].c_str(), &first, 1, drawn.c_str(), &error));
  data::draw_boxes(files[0], {{{0, "cat", first.probability}, std::to_array(first.edges)}}, folder / "same.png");
  data::draw_boxes(files[0], {}, folder / "bare.png");
  CHECK(contents_of(drawn) == contents_of(folder / "same.png"));
  CHECK(contents_of(drawn) != contents_of(folder / "bare.png"));
  CHECK(refusal(regio_draw_boxes(files[0].c_str(), nullptr, 1, drawn.c_str(), &error)) == "boxes is NULL");
  CHECK_THAT(refusal(regio_draw_boxes(file.c_str(), &first, 1, drawn.c_str(), &error)), mentions("model.onnx"));
}

#ifdef REGIO_SOUND
TEST_CASE_METHOD(Job, "sounds in memory are mixed to one channel, and classified") {
  load(mean_of_channels({-1, 1, 400}, "sound"));
  const std::vector<float> quiet(400, 0.25F);
  const std::vector<float> loud(400, 0.75F);
  std::vector<float> stereo(800, 0.5F);
  for (size_t at = 0; at < stereo.size(); at += 2) stereo[at] = 1;
  const regio_entry labels[] = {{"label", "quiet"}, {"label", "loud"}};
  const auto sound = [](const std::vector<float>& samples, const regio_entry& label) {
    return regio_example{.struct_size = sizeof(regio_example),
                         .samples = samples.data(),
                         .sample_count = samples.size(),
                         .sample_rate = 8000,
                         .channels = std::ssize(samples) / 800 * 2,
                         .fields = &label,
                         .field_count = 1};
  };
  const regio_dataset* data = open(std::vector{sound(quiet, labels[0]), sound(loud, labels[1])});
  options.steps = 100;
  options.learning_rate = 0.1;
  tune(data);
  CHECK(predict(data) == Words{"quiet", "loud"});
  CHECK(measure(open(std::vector{sound(quiet, labels[0]), sound(stereo, labels[1])})).loss == measure(data).loss);

  regio_example wrong = sound(quiet, labels[0]);
  regio_dataset* none = nullptr;
  wrong.channels = 3;
  CHECK_THAT(refusal(regio_dataset_from_examples(&wrong, 1, model, nullptr, &none, &error)), mentions("channels"));
  wrong.channels = 1;
  wrong.sample_rate = 0;
  CHECK_THAT(refusal(regio_dataset_from_examples(&wrong, 1, model, nullptr, &none, &error)), mentions("example 0"));
}
#endif

}  // namespace
}  // namespace regio::test
