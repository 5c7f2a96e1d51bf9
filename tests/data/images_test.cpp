#include <zlib.h>

#include "examples.hpp"
#include "image_files.hpp"
#include "regio/regio.h"
#include "tools/libregio/data/exif.hpp"
#include "tools/libregio/images/image_recipe.hpp"

namespace regio::test {
namespace {

/// Six flat colours in two rows of three.
constexpr uint8_t kPatches[6][3] = {{250, 10, 10},  {10, 250, 10}, {10, 10, 250},
                                    {200, 200, 20}, {20, 20, 20},  {240, 240, 240}};

/// `order` lists the patches row by row.
Pixels patchwork(const std::vector<int>& order, int columns, int side) {
  Pixels pixels;
  for (int y = 0; y < 6 / columns * side; ++y) {
    for (int x = 0; x < columns * side; ++x) {
      const uint8_t* colour = kPatches[order[y / side * columns + x / side]];
      pixels.insert(pixels.end(), colour, colour + 3);
    }
  }
  return pixels;
}

std::string exif_with(char orientation, bool big_endian) {
  const std::string little = std::string("II*\0\x08\0\0\0\1\0\x12\1\3\0\1\0\0\0", 18) + orientation + '\0';
  const std::string big = std::string("MM\0*\0\0\0\x08\0\1\1\x12\0\3\0\0\0\1\0", 19) + orientation;
  return std::string("Exif\0\0", 6) + (big_endian ? big : little) + std::string(6, '\0');
}

/// The pixels that a model with the input uint8 [N, height, width, 3] gets.
Pixels decoded(const std::string& file, int64_t height, int64_t width, const data::Options& options = {}) {
  const Folder folder;
  const Model model = model_with(proto::input("x", {-1, height, width, 3}, proto::kUInt8));
  return read_all(*data::open_unlabelled(folder.write("a.jpg", file), model, options))
      .inputs.at("x")
      .to_vector<uint8_t>();
}

double mean_difference(const Pixels& a, const Pixels& b) {
  REQUIRE(a.size() == b.size());
  double sum = 0;
  for (size_t k = 0; k < a.size(); ++k) sum += std::abs(a[k] - b[k]);
  return sum / static_cast<double>(a.size());
}

TEST_CASE("Large progressive and interlaced files, which wait on disk, give the pixels of plain ones", "[images]") {
  constexpr int kWidth = 1003;
  constexpr int kHeight = 757;
  Pixels pixels(size_t{3} * kWidth * kHeight);
  for (size_t k = 0; k < pixels.size(); ++k) pixels[k] = k * k / 4099;
  const auto read = [](const std::string& file) { return decoded(file, kHeight, kWidth); };
  CHECK((read(jpeg_of(pixels, kWidth, JCS_RGB, "", true)) == read(jpeg_of(pixels, kWidth))));
  CHECK((read(png_of(pixels, kWidth, kHeight, PNG_COLOR_TYPE_RGB, 8, true)) == read(png_of(pixels, kWidth, kHeight))));
}

TEST_CASE("Each of the eight orientations comes out upright", "[images]") {
  const std::vector<int> stored[] = {{0, 1, 2, 3, 4, 5}, {2, 1, 0, 5, 4, 3}, {5, 4, 3, 2, 1, 0}, {3, 4, 5, 0, 1, 2},
                                     {0, 3, 1, 4, 2, 5}, {2, 5, 1, 4, 0, 3}, {5, 2, 4, 1, 3, 0}, {3, 0, 4, 1, 5, 2}};
  const Pixels upright = decoded(jpeg_of(patchwork(stored[0], 3, 16), 48), 32, 41);
  for (char code = 1; code <= 8; ++code) {
    const int columns = code <= 4 ? 3 : 2;
    for (const bool big_endian : {false, true}) {
      CAPTURE(static_cast<int>(code), big_endian);
      const std::string file =
          jpeg_of(patchwork(stored[code - 1], columns, 16), 16 * columns, JCS_RGB, exif_with(code, big_endian));
      CHECK(mean_difference(decoded(file, 32, 41), upright) < 0.3);
    }
  }
}

TEST_CASE("The orientation is found among other tags, and EXIF data that is cut short leaves a photo as it is",
          "[images]") {
  const std::string other("\x0F\1\2\0\4\0\0\0abc\0", 12);
  const std::string block = std::string("II*\0\x0A\0\0\0..\2\0", 12) + other + exif_with(6, false).substr(16, 10);
  CHECK(data::exif_orientation(block) == 6);
  for (size_t length = 0; length < block.size(); ++length) CHECK(data::exif_orientation(block.substr(0, length)) == 1);
  CHECK(data::exif_orientation(exif_with(9, true).substr(6)) == 1);
  CHECK(data::exif_orientation(std::string("MM\0*\xFF\xFF\xFF\xFF", 8)) == 1);
}

/// With an EXIF chunk before the one called `next`.
std::string with_exif(std::string png, char orientation, const char* next) {
  const auto big_endian = [](uLong number) { return proto::raw<uint32_t>({__builtin_bswap32(number)}); };
  const std::string body = "eXIf" + exif_with(orientation, true).substr(6);
  const std::string chunk = big_endian(body.size() - 4) + body +
                            big_endian(crc32_z(0, reinterpret_cast<const Bytef*>(body.data()), body.size()));
  return png.insert(png.find(next) - 4, chunk);
}

TEST_CASE("A PNG is turned by EXIF data before or after its pixels", "[images]") {
  for (const char* next : {"IDAT", "IEND"}) {
    CHECK(decoded(with_exif(png_of({1, 2}, 2, 1, PNG_COLOR_TYPE_GRAY), 3, next), 1, 2) == Pixels{2, 2, 2, 1, 1, 1});
  }
}

/// The C API's way from pixels to a model's input.
struct FromPixels {
  FromPixels(const std::string& onnx, const regio_image_options* options) {
    regio_model* model = nullptr;
    REQUIRE(regio_model_load_buffer(onnx.data(), onnx.size(), nullptr, &model, &error) == REGIO_OK);
    regio_image_recipe_create(model, options, &recipe, &error);
    regio_model_free(model);
  }
  ~FromPixels() { regio_image_recipe_free(recipe); }

  /// Empty after a failure.
  Numbers input_of(const regio_pixels& pixels, uint64_t seed = 0) {
    regio_image* image = nullptr;
    if (regio_image_create(recipe, &pixels, &image, &error) != REGIO_OK) return {};
    regio_tensor input = *regio_image_recipe_input(recipe);
    const Tensor filled(static_cast<DType>(input.type), Shape(input.shape, input.shape + input.rank));
    input.data = filled.data();
    REQUIRE(regio_image_fill(image, seed, &input, &error) == REGIO_OK);
    regio_image_free(image);
    return numbers_of(filled);
  }

  regio_image_recipe* recipe = nullptr;
  regio_error error;
};

TEST_CASE("The C API makes of RGBA pixels what a PNG file of them gives, by the recorded recipe", "[images]") {
  constexpr int kWidth = 53;
  constexpr int kHeight = 37;
  Pixels rgba(4 * kWidth * kHeight);
  for (size_t k = 0; k < rgba.size(); ++k) rgba[k] = k * k % 251;
  const std::string port = GENERATE(proto::input("x", {-1, 3, -1, -1}), proto::input("x", {1, 1, 8, 8}),
                                    proto::input("x", {-1, 60, 70, 3}, proto::kUInt8));
  const std::string resize = GENERATE("cover", "stretch", "64");
  const int orientation = GENERATE(1, 6);
  const std::string onnx = proto::model(port, proto::entry(14, "regio.image.size", "12,10") +
                                                  proto::entry(14, "regio.image.resize", resize) +
                                                  proto::entry(14, "regio.image.mean", "0.25"));
  const Folder folder;
  const std::string file = with_exif(png_of(rgba, kWidth, kHeight, PNG_COLOR_TYPE_RGBA), orientation, "IDAT");
  const Model model = Model::from_bytes(std::as_bytes(std::span(onnx)));
  const auto examples = data::open_unlabelled(folder.write("a.png", file), model,
                                              {.images = {.flip = true, .crop = resize != "stretch"}});
  regio_image_options options;
  regio_image_options_init(&options, sizeof options);
  options.flip = 1;
  options.crop = resize != "stretch";
  FromPixels app(onnx, &options);
  const regio_pixels pixels{sizeof pixels, rgba.data(), rgba.size(), kHeight, kWidth, 0, 0, orientation};
  CHECK(app.input_of(pixels) == numbers_of(read_all(*examples).inputs.at("x")));
  for (uint64_t seed = 0; seed < 3; ++seed) {
    CHECK(app.input_of(pixels, example_seed(seed, 0)) == numbers_of(read_all(*examples, seed).inputs.at("x")));
  }
  size_t count = 0;
  const regio_entry* entries = regio_image_recipe_entries(app.recipe, &count);
  Metadata recorded;
  for (const regio_entry& entry : std::span(entries, count)) recorded[entry.key] = entry.value;
  CHECK(recorded == examples->metadata());
}

TEST_CASE("The C API takes padded rows and premultiplied colours, and refuses pixels that do not fit", "[images]") {
  const std::string onnx = proto::model(proto::input("x", {-1, 2, 1, 3}, proto::kUInt8));
  FromPixels app(onnx, nullptr);
  const Pixels rgba{10, 20, 30, 255, 9, 9, 100, 50, 0, 100};
  CHECK(app.input_of({sizeof(regio_pixels), rgba.data(), 10, 2, 1, 6, 1}) == Numbers{10, 20, 30, 255, 205, 155});
  const auto refusal = [&](size_t size, int64_t height, int64_t width, int64_t row_bytes) {
    CHECK(app.input_of({sizeof(regio_pixels), rgba.data(), size, height, width, row_bytes}).empty());
    return std::string(app.error.message);
  };
  CHECK_THAT(refusal(9, 2, 1, 6), mentions("need 10 bytes, but their buffer has 9"));
  CHECK_THAT(refusal(10, 2, 1, 3), mentions("3 bytes apart"));
  CHECK_THAT(refusal(10, 0, 1, 0), mentions("0 high"));
  CHECK_THAT(refusal(10, INT64_MAX, 1, 0), mentions("cannot be"));

  regio_image_options options;
  regio_image_options_init(&options, sizeof options);
  options.height = options.width = 5;
  CHECK_THAT(FromPixels(onnx, &options).error.message, mentions("fixes the image size at 2x1"));
}

TEST_CASE("The centre is where torchvision's CenterCrop has it", "[images]") {
  const uint8_t round_half_to_even[] = {0, 0, 1, 2, 2, 2, 3, 4};
  for (int margin = 0; margin < 8; ++margin) {
    Pixels ramp(1 + margin);
    std::iota(ramp.begin(), ramp.end(), 0);
    CAPTURE(margin);
    CHECK(decoded(png_of(ramp, 1 + margin, 1, PNG_COLOR_TYPE_GRAY), 1, 1)[0] == round_half_to_even[margin]);
    CHECK(decoded(png_of(ramp, 1, 1 + margin, PNG_COLOR_TYPE_GRAY), 1, 1, {.images = {.crop = true}})[0] ==
          round_half_to_even[margin]);
  }

  // Checkpoints know their images by the pixels of the centre rounded down: here 1, 1, 1.
  const Folder folder;
  folder.write("a/a.png", png_of({0, 1, 2, 3}, 4, 1, PNG_COLOR_TYPE_GRAY));
  const auto examples = data::open_dataset(folder.path(), model_with(proto::input("x", {-1, 1, 1, 1})));
  CHECK_THAT(examples->fingerprint().value_or(""), mentions("pixels 909fb2f2 "));
}

TEST_CASE("Every kind of JPEG and PNG gives its colours", "[images]") {
  const Pixels patches = patchwork({0, 1, 2, 3, 4, 5}, 3, 64);
  const Pixels small = decoded(png_of(patches, 192, 128), 8, 12);
  CHECK(decoded(png_of(patches, 192, 128, PNG_COLOR_TYPE_RGB, 8, true), 128, 192) == patches);
  CHECK(mean_difference(decoded(jpeg_of(patches, 192), 8, 12), small) < 2);
  CHECK(mean_difference(decoded(jpeg_of(patches, 192, JCS_RGB, "", true), 8, 12), small) < 2);
  CHECK(decoded(jpeg_of({77}, 1, JCS_GRAYSCALE), 1, 1) == Pixels{77, 77, 77});
  CHECK(decoded(jpeg_of({255, 102, 0, 200}, 1, JCS_CMYK), 1, 1) == Pixels{200, 80, 0});
  CHECK(decoded(png_of({1, 0}, 2, 1, PNG_COLOR_TYPE_PALETTE), 1, 2) == Pixels{40, 50, 60, 1, 2, 3});
  CHECK(decoded(png_of({100, 100}, 1, 1, PNG_COLOR_TYPE_GRAY, 16), 1, 1) == Pixels{100, 100, 100});
  CHECK(decoded(png_of({0x80}, 2, 1, PNG_COLOR_TYPE_GRAY, 1), 1, 2) == Pixels{255, 255, 255, 0, 0, 0});
  CHECK(decoded(png_of({9, 9, 9, 0, 0, 0, 255, 51}, 2, 1, PNG_COLOR_TYPE_RGBA), 1, 2) ==
        Pixels{255, 255, 255, 204, 204, 255});
}

TEST_CASE("Shrinking averages, and the centre is cut out unless the image is stretched", "[images]") {
  Pixels stripes(81 * 81);
  for (size_t k = 0; k < stripes.size(); ++k) stripes[k] = k % 3 == 1 ? 240 : 0;
  CHECK(mean_difference(decoded(png_of(stripes, 81, 81, PNG_COLOR_TYPE_GRAY), 3, 3), Pixels(27, 80)) < 1);
  const std::string wide = png_of({0, 90, 0}, 3, 1, PNG_COLOR_TYPE_GRAY);
  CHECK(decoded(wide, 1, 1) == Pixels(3, 90));
  CHECK(decoded(wide, 1, 1, {.images = {.stretch = true}}) == Pixels(3, 39));  // weights 2/7, 3/7, 2/7
}

TEST_CASE("An image of 16 bits keeps them", "[images]") {
  const Folder folder;
  const auto input_of = [&](const Pixels& bytes, int colour, int64_t channels) {
    const Model model = model_with(proto::input("x", {-1, channels, 1, 1}));
    const std::string file = folder.write("a.png", png_of(bytes, 1, 1, colour, 16));
    const data::Options options{.images = {.mean = {0}, .deviation = {1.0 / 65535}}};
    return numbers_of(read_all(*data::open_unlabelled(file, model, options)).inputs.at("x"));
  };
  CHECK(input_of({30, 220}, PNG_COLOR_TYPE_GRAY, 1) == Numbers{7900});
  CHECK(input_of({0, 1, 1, 0, 255, 254}, PNG_COLOR_TYPE_RGB, 3) == Numbers{1, 256, 65534});
  CHECK(input_of({0, 0, 0, 3}, PNG_COLOR_TYPE_GRAY_ALPHA, 1) == Numbers{65532});
}

/// A model of open sizes in `folder`.
Model photo_model(const Folder& folder, const std::string& more = "") {
  return Model::load(folder.write("model.onnx", proto::model(proto::input("x", {-1, 3, -1, -1}), more)));
}

/// What the data records of its preparation, as "mean|resize|size|std|".
std::string preparation_for(const Model& model, const ImageOptions& options = {}) {
  const Folder folder;
  const std::string file = folder.write("a.png", png_of({7}, 1, 1, PNG_COLOR_TYPE_GRAY));
  std::string all;
  for (const auto& entry : data::open_unlabelled(file, model, {.images = options})->metadata())
    all += entry.second + "|";
  return all;
}

std::string preparation_by(const std::string& processor, const ImageOptions& options = {}) {
  const Folder folder;
  folder.write("preprocessor_config.json", R"({"image_mean": 0.25, "image_std": 2, )" + processor + "}");
  return preparation_for(photo_model(folder), options);
}

TEST_CASE("An image processor's sizes are read as its kind reads them", "[images][folder]") {
  const auto [processor, expected] = GENERATE(table<std::string, std::string>({
      {R"("size": 8)", "stretch|8,8"},
      {R"("size": {"height": 6, "width": 8}, "resample": 3)", "stretch bicubic|6,8"},
      {R"("size": 9, "crop_size": 8)", "9 floor|8,8"},
      {R"("image_processor_type": "DeiTImageProcessor", "size": 9, "crop_size": 8)", "9,9 bicubic floor|8,8"},
      {R"("feature_extractor_type": "ConvNextFeatureExtractor", "size": 224)", "256 bicubic floor|224,224"},
      {R"("image_processor_type": "ConvNextImageProcessorFast", "size": 384)", "stretch bicubic|384,384"},
      {R"("image_processor_type": "CLIPImageProcessor", "size": {"shortest_edge": 224})", "224 bicubic floor|224,224"},
      {R"("size": 1, "do_resize": false, "crop_size": 8, "do_center_crop": false)", "none floor|1,1"},
  }));
  CHECK(preparation_by(processor) == "0.25,0.25,0.25|" + expected + "|2,2,2|");
}

TEST_CASE("A processor's scale goes into the mean and the deviation, and flags win", "[images][folder]") {
  CHECK_THAT(preparation_by(R"("do_normalize": false)"), mentions("0,0,0|") && mentions("|1,1,1|"));
  CHECK_THAT(preparation_by(R"("feature_extractor_type": "MobileViTFeatureExtractor", "size": 288,
                               "do_flip_channels": true)"),
             mentions("0,0,0|288 bicubic floor bgr|256,256|"));
  CHECK_THAT(preparation_by(R"("rescale_factor": 0.00784313725490196)"), mentions("0.125,") && mentions("|1,1,1|"));
  CHECK(preparation_by(R"("size": 9, "crop_size": 8)", {.size = {16}, .mean = {1}}) == "1,1,1|18 floor|16,16|2,2,2|");
}

TEST_CASE("A step that regio lacks is refused by name, unless flags say what to do", "[images][folder]") {
  CHECK_THROWS_WITH(preparation_by(R"("do_pad": true, "do_thumbnail": false)"), mentions("with do_pad, which"));
  CHECK_THROWS_WITH(preparation_by(R"("size": {"shortest_edge": 8, "longest_edge": 9})"), mentions("longest_edge"));
  CHECK_THROWS_WITH(preparation_by(R"("image_processor_type": "OwnProcessor")"), mentions("OwnProcessor"));
  CHECK_THROWS_WITH(preparation_by(R"("resample": 5)"), mentions("resample 5"));
  CHECK_THROWS_WITH(preparation_by(R"("size": 2, "do_resize": false)"), mentions("without resizing"));
  CHECK(preparation_by(R"("do_pad": true, "size": 4)", {.stretch = true}) == "0.25,0.25,0.25|stretch|4,4|2,2,2|");
}

TEST_CASE("timm and Ultralytics tell their preparation, and a tuned file's record wins whole", "[images][folder]") {
  const Folder folder;
  const std::string exported = proto::entry(14, "imgsz", "[32, 32]");
  CHECK(preparation_for(photo_model(folder, exported + proto::entry(14, "task", "classify"))) ==
        "0,0,0|cover|32,32|1,1,1|");
  CHECK(preparation_for(photo_model(folder, exported + proto::entry(14, "task", "detect"))) ==
        "0,0,0|letterbox|32,32|1,1,1|");
  folder.write("config.json", R"({"pretrained_cfg": {"input_size": [3, 224, 224], "crop_pct": 0.95,
      "interpolation": "bicubic", "mean": [0, 0, 1], "std": [1, 2, 3], "first_conv": "conv1"}})");
  CHECK(preparation_for(photo_model(folder)) == "0,0,1|235 bicubic|224,224|1,2,3|");
  CHECK_THAT(preparation_for(photo_model(folder, proto::entry(14, "regio.image.size", "8,8"))),
             mentions("0.406|cover|8,8|"));
}

TEST_CASE("Each filter gives Pillow's pixels, and Transformers' centre rounds down", "[images][folder]") {
  const auto reds_by = [](const std::string& resize, const Pixels& row, int64_t width) {
    const Folder folder;
    const Model model =
        model_with(proto::input("x", {-1, 1, width, 3}, proto::kUInt8), {{"regio.image.resize", resize}});
    const std::string file = folder.write("a.png", png_of(row, static_cast<int>(row.size()), 1, PNG_COLOR_TYPE_GRAY));
    const Pixels all = read_all(*data::open_unlabelled(file, model, {})).inputs.at("x").to_vector<uint8_t>();
    Pixels reds;
    for (size_t k = 0; k < all.size(); k += 3) reds.push_back(all[k]);
    return reds;
  };
  const Pixels row{0, 0, 255, 255, 40, 200, 10};
  CHECK(reds_by("stretch bicubic", row, 3) == Pixels{52, 197, 92});
  CHECK(reds_by("stretch bicubic", row, 9) == Pixels{0, 0, 110, 255, 255, 67, 132, 150, 1});
  CHECK(reds_by("stretch lanczos", row, 3) == Pixels{54, 203, 85});
  CHECK(reds_by("stretch nearest", row, 3) == Pixels{0, 255, 200});
  CHECK(reds_by("cut floor", {0, 1, 2, 3}, 1) == Pixels{1});
}

TEST_CASE("The demo's model gets an image's pixels from 0 to 255, as it learnt them", "[images]") {
  const Folder folder;
  const std::string file = folder.write("a.png", png_of(Pixels(28 * 28, 200), 28, 28, PNG_COLOR_TYPE_GRAY));
  const Batch batch = read_all(*data::open_unlabelled(file, Model::load(DEMO_MODEL), {}));
  CHECK(numbers_of(batch.inputs.at("image")).front() == Approx(200));
}

TEST_CASE("A bad image says what it is", "[images]") {
  const Pixels patches = patchwork({0, 1, 2, 3, 4, 5}, 3, 16);
  for (const std::string& whole : {jpeg_of(patches, 48), png_of(patches, 48, 32)}) {
    CHECK_THROWS_WITH(decoded(whole.substr(0, whole.size() - 30), 4, 4), mentions("truncated"));
    CHECK_NOTHROW(decoded(whole, 4, 4, {.max_pixels = 48 * 32}));
    CHECK_THROWS_WITH(decoded(whole, 4, 4, {.max_pixels = 48 * 32 - 1}), mentions("limit"));
  }
  CHECK_THROWS_WITH(decoded("....ftypheic....", 4, 4), mentions("HEIC") && mentions("Convert"));
  CHECK_THROWS_WITH(decoded("", 4, 4), mentions("empty"));
}

TEST_CASE("The fixed limits on images admit their value and refuse the next", "[images]") {
  const std::string dot = png_of({7}, 1, 1, PNG_COLOR_TYPE_GRAY);
  CHECK(decoded(dot, 1, 16384).back() == 7);
  CHECK_THROWS_WITH(decoded(dot, 1, 16385), mentions("1 to 16384"));

  std::vector<jpeg_scan_info> scans{{1, {0}, 0, 0, 0, 0}};
  for (int k = 0; k < 200; ++k) {  // four bits of each of 50 coefficients
    scans.push_back({1, {0}, 1 + k / 4, 1 + k / 4, k % 4 == 0 ? 0 : 4 - k % 4, 3 - k % 4});
  }
  CHECK_THROWS_WITH(decoded(jpeg_of(Pixels(64, 7), 8, JCS_GRAYSCALE, "", true, scans), 1, 1), mentions("many scans"));
  scans.pop_back();
  CHECK(decoded(jpeg_of(Pixels(64, 7), 8, JCS_GRAYSCALE, "", true, scans), 1, 1) == Pixels(3, 7));

  const Folder folder;
  const auto open = [&] { return data::open_unlabelled(folder.path(), model_with(proto::input("x", {-1, 1, 1, 1}))); };
  std::string nested;
  for (int depth = 0; depth < 16; ++depth) nested += "a/";
  folder.write(nested + "dot.png", dot);
  CHECK(open()->size() == 1);
  folder.write(nested + "a/dot.png", dot);
  CHECK_THROWS_WITH(open(), mentions("more than 16 folders deep"));
}

TEST_CASE("A folder gives sorted classes, and records its preparation", "[images]") {
  const Folder folder;
  const auto grey = [](uint8_t level) { return png_of({level}, 1, 1, PNG_COLOR_TYPE_GRAY); };
  folder.write("dog/b.PNG", grey(255));
  folder.write("dog/a.jpg", grey(51));
  folder.write("cat/more/no-extension", grey(0));
  for (const char* clutter :
       {"cat/._a.jpg", "cat/Thumbs.db", "__MACOSX/cat/a.jpg", ".git/a.png", "cat/notes.txt", "README"}) {
    folder.write(clutter, "clutter");
  }
  const std::string port = proto::input("x", {-1, 3, -1, -1});
  std::string notes;
  data::Options options{.images = {.size = {1, 2}, .mean = {0, 0.2, 1}, .deviation = {0.5}}};
  options.on_note = [&](const std::string& note) { notes += note; };
  const auto open = [&] { return data::open_dataset(folder.path(), model_with(port), options); };

  const auto examples = open();
  const Batch batch = read_all(*examples);
  CHECK(examples->class_names() == Words{"cat", "dog"});
  CHECK(numbers_of(batch.labels) == Numbers{0, 1, 1});
  CHECK(batch.inputs.at("x").rows(1, 2).to_vector<float>() == std::vector{0.4F, 0.4F, 0.0F, 0.0F, -1.6F, -1.6F});
  CHECK_THAT(notes, mentions("notes.txt"));
  const auto again = data::open_unlabelled(folder.path(), model_with(port, examples->metadata()));
  CHECK(numbers_of(read_all(*again).inputs.at("x")) == numbers_of(batch.inputs.at("x")));

  folder.write("dog/a.jpg", grey(52));
  CHECK(open()->fingerprint() != examples->fingerprint());
  folder.write("dog/broken.jpg", "\xFF\xD8\xFF");
  folder.write("dog/phone.HEIC", "....ftypheic....");
  CHECK_THROWS_WITH(open(), mentions("2 of 5") && mentions("broken.jpg") && mentions("HEIC format"));
  options.skip_unreadable = true;
  CHECK(open()->size() == 3);
  CHECK(data::open_unlabelled(folder / "dog/broken.jpg", model_with(port), options)->size() == 0);
  CHECK_THAT(notes, mentions("Skipped 2 of 5"));
  std::filesystem::create_directory(to_path(folder / "bird"));
  CHECK_THROWS_WITH(open(), mentions("\"bird\""));
  if (!kIsPosix) return;
  std::filesystem::create_directory_symlink(folder / "bird", folder / "bird/loop");
  CHECK_THROWS_WITH(open(), mentions("link"));
}

TEST_CASE("Flips and crops follow from the seed, and only in training", "[images]") {
  const Folder folder;
  folder.write("a/a.png", png_of({1, 2, 3, 4, 5, 6}, 6, 1, PNG_COLOR_TYPE_GRAY));
  const Model model = model_with(proto::input("x", {-1, 1, 1, 2}, proto::kUInt8));
  const auto examples = data::open_dataset(folder.path(), model, {.images = {.flip = true, .crop = true}});
  const auto cut = [&](std::optional<uint64_t> seed) { return numbers_of(read_all(*examples, seed).inputs.at("x")); };
  CHECK(examples->augments());
  CHECK(cut(std::nullopt) == Numbers{3, 4});
  std::set<Numbers> seen;
  for (uint64_t seed = 0; seed < 60; ++seed) CHECK(*seen.insert(cut(seed)).first == cut(seed));
  CHECK(seen == std::set<Numbers>{{2, 3}, {3, 2}, {3, 4}, {4, 3}, {4, 5}, {5, 4}});
}

}  // namespace
}  // namespace regio::test
