#include "examples.hpp"
#include "image_files.hpp"
#include "tools/libregio/data/image.hpp"

namespace regio::test {
namespace {

/// Its exporter's entries make it a detector, which is all that a data set asks.
Model exported_detector(Metadata metadata = {}, const proto::Extents& shape = {-1, 3, -1, -1}) {
  metadata.insert({{"task", "detect"}, {"stride", "8"}, {"imgsz", "[32, 32]"}, {"names", "{0: 'a'}"}});
  return model_with(proto::input("x", shape) + proto::output("x", shape), metadata);
}

/// 64 wide and 32 high, and black but for a white box from (8, 8) to (24, 24).
Pixels white_box_pixels() {
  Pixels pixels(size_t{3} * 64 * 32);
  for (int64_t y = 8; y < 24; ++y) std::fill_n(pixels.begin() + 3 * (64 * y + 8), 3 * 16, 255);
  return pixels;
}
std::string white_box_photo() { return png_of(white_box_pixels(), 64, 32); }

constexpr const char* kWhiteBoxLine = "1 0.25 0.5 0.25 0.5\n";
/// Halved, and below a border of 8 rows.
Numbers white_box_label() { return {1, 4, 12, 12, 20}; }

/// Returns its data.yaml.
std::string one_photo_with(const Folder& folder, const std::string& lines) {
  folder.write("images/train/a.png", white_box_photo());
  folder.write("labels/train/a.txt", lines);
  return folder.write("data.yaml", "train: images/train\nnames: [dog, cat]\n");
}

Numbers box_labels_at(const std::string& path, const data::Options& options = {}) {
  return numbers_of(read_all(*data::open_dataset(path, exported_detector(), options)).labels);
}

std::string coco_with(const std::string& annotations, const std::string& size = R"("width": 64, "height": 32)") {
  return R"({"annotations": [)" + annotations + R"(], "images": [{"id": 7, "file_name": "a.png", )" + size +
         R"(}], "categories": [{"id": 18, "name": "cat"}, {"id": 0, "name": "pets", "supercategory": "none"},
                               {"id": 3, "name": "dog", "supercategory": "pets"}]})";
}

std::string coco_annotation(const std::string& box, const std::string& more = R"("category_id": 18)") {
  return R"({"id": 41, "image_id": 7, "segmentation": {"counts": [1, 2]}, "bbox": [)" + box + "], " + more + "}";
}

TEST_CASE("A detector's photo is letterboxed on grey, with its boxes", "[boxes]") {
  const Folder folder;
  const std::string yaml = one_photo_with(folder, kWhiteBoxLine);
  folder.write("images/train/background.png", png_of(Pixels(size_t{3} * 4 * 16, 51), 4, 16));
  const auto photos = data::open_dataset(yaml, exported_detector());
  const Batch batch = read_all(*photos);
  CHECK(photos->class_names() == Words{"dog", "cat"});
  CHECK(batch.labels.shape() == Shape{2, 1, 5});
  CHECK(numbers_of(batch.labels) == Numbers{1, 4, 12, 12, 20, -1, 0, 0, 0, 0});
  const Numbers pixels = numbers_of(batch.inputs.at("x"));
  const auto level = [&](int photo, int y, int x) { return std::round(255 * pixels[(photo * 3 * 32 + y) * 32 + x]); };
  CHECK(Numbers{level(0, 7, 8), level(0, 8, 8), level(0, 16, 8), level(0, 23, 8), level(0, 24, 8)} ==
        Numbers{114, 0, 255, 0, 114});
  CHECK(Numbers{level(1, 0, 11), level(1, 0, 12), level(1, 31, 19), level(1, 31, 20)} == Numbers{114, 51, 51, 114});
  const Placement place = photos->placement(0).value_or(Placement());
  CHECK(Numbers{place.left, place.top, place.scale_x, place.scale_y} == Numbers{0, 8, 0.5, 0.5});
  CHECK(Shape{place.width, place.height} == Shape{64, 32});

  const auto unlabelled = data::open_unlabelled(folder / "images", exported_detector());
  CHECK((numbers_of(read_all(*unlabelled, 1).inputs.at("x")) == pixels));
  CHECK(box_labels_at(yaml, {.images = {.stretch = true}})[2] == 8);
  CHECK_THROWS_WITH(box_labels_at(yaml, {.images = {.resize = 40}}), mentions("needs the whole photo"));
  CHECK_THROWS_WITH(data::open_dataset(yaml, model_with(proto::input("x", {-1, 3, 8, 8}))), mentions("no detector"));
}

TEST_CASE("A detector's size follows the options, its record, its shape or its exporter", "[boxes]") {
  const Folder folder;
  const std::string yaml = one_photo_with(folder, kWhiteBoxLine);
  const Metadata record = data::open_dataset(yaml, exported_detector(), {.images = {.size = {16, 41}}})->metadata();
  CHECK(record.at("imgsz") == "[16, 48]");
  CHECK(record.at("regio.image.resize") == "letterbox");
  const auto shape_for = [&](const Model& model) {
    return read_all(*data::open_dataset(yaml, model)).inputs.at("x").shape();
  };
  CHECK(shape_for(exported_detector({{"regio.image.size", record.at("regio.image.size")}})) == Shape{1, 3, 16, 48});
  CHECK(shape_for(exported_detector({}, {1, 3, 24, 40})) == Shape{1, 3, 24, 40});
  CHECK(shape_for(exported_detector({{"imgsz", "[8, 16]"}})) == Shape{1, 3, 8, 16});
}

TEST_CASE("Flips, scaling and shifts move a box with its pixels", "[boxes]") {
  const Folder folder;
  const std::string yaml = one_photo_with(folder, std::string(kWhiteBoxLine) + "0 0.01 0.5 0.02 0.1");
  const auto photos = data::open_dataset(yaml, exported_detector(), {.images = {.size = {64}}});
  std::set<bool> sides;
  std::set<double> second_classes;
  std::set<double> heights;
  for (uint64_t seed = 0; seed < 24; ++seed) {
    const Batch batch = read_all(*photos, seed);
    const Numbers pixels = numbers_of(batch.inputs.at("x"));
    Numbers white{64, 64, 0, 0};
    for (int y = 0; y < 64; ++y) {
      for (int x = 0; x < 64; ++x) {
        if (pixels[64 * y + x] < 0.5) continue;
        white = {std::fmin(white[0], x), std::fmin(white[1], y), std::fmax(white[2], x + 1), y + 1.0};
      }
    }
    const Numbers label = numbers_of(batch.labels);
    for (size_t edge = 0; edge < 4; ++edge) CHECK(std::abs(label[1 + edge] - white[edge]) <= 0.51);
    CHECK(numbers_of(read_all(*photos, seed).labels) == label);
    sides.insert(label[1] < 32);
    second_classes.insert(label[5]);
    heights.insert(white[3] - white[1]);
  }
  CHECK(sides.size() == 2);
  CHECK(second_classes == std::set<double>{-1, 0});  // the sliver at the edge is at times out of view
  CHECK(heights.size() > 4);
  const auto plain = data::open_dataset(yaml, exported_detector(), {.images = {.augment = false}});
  CHECK_FALSE(plain->augments());
  CHECK(numbers_of(read_all(*plain, 1).labels) == numbers_of(read_all(*plain).labels));
}

TEST_CASE("Label files are read as people have them", "[boxes]") {
  const Folder folder;
  for (const char* lines : {"\uFEFF1 0.25 0.5 0.25 0.5\r\n\r\n", " 1.0\t.25  5e-1 0,25 0.5 ",
                            "1 0.25 0.5 0.25 0.5\n1 0.25 0.5 0.25 0.5", "1 0.125 0.5 0.25 0.25 0.375 0.75"}) {
    CHECK(box_labels_at(one_photo_with(folder, lines)) == white_box_label());
  }
  CHECK(box_labels_at(one_photo_with(folder, "0 0.5 0.5 1.01 1.01")) == Numbers{0, 0, 8, 32, 24});
}

TEST_CASE("A bad box is named by file and line", "[boxes]") {
  const Folder folder;
  const auto [line, complaint] = GENERATE(table<std::string, std::string>({
      {"2 0.5 0.5 0.1 0.1", "the class \"2\" is unknown"},
      {"cat 0.5 0.5 0.1 0.1", "the class \"cat\" is unknown"},
      {"0 0.95 0.5 0.3 0.1", "the box lies outside its photo: it spans 0.8 to 1.1"},
      {"0 16 16 16 16", "the box lies outside its photo: 16 looks like pixels"},
      {"0 0.5 0.5 0 0.1", "the box needs a width"},
      {"0 0.5 nan 0.1 0.1", "\"nan\" is no number"},
      {"0 0.5 0.5 0.1 0.1 0.9", "it has 6 values"},
  }));
  const std::string yaml = one_photo_with(folder, kWhiteBoxLine + line);
  CHECK_THROWS_WITH(box_labels_at(yaml), mentions("a.txt: line 2: " + complaint));
  folder.write("images/train/b.png", white_box_photo());
  folder.write("labels/train/b.txt", kWhiteBoxLine);
  CHECK(box_labels_at(yaml, {.skip_unreadable = true}) == white_box_label());
}

TEST_CASE("A data.yaml is read in each of its forms", "[boxes]") {
  const Folder folder;
  folder.write("set/train/images/a.png", white_box_photo());
  folder.write("set/train/labels/a.txt", kWhiteBoxLine);
  folder.write("set/train/labels/classes.txt", "no\n007\n");
  folder.write("set/list.txt", "./train/images/a.png\r\n\r\n");
  for (const std::string start :
       {"train: ../train/images\nnc: 2", "path: /moved/away\ntrain: [train]\nval:",
        "path: ../set\ntrain: list.txt\ndownload: |\n  exit 1", "\uFEFFtrain: train\\images"}) {
    for (const char* names : {"\nnames: [no, 007]", "\r\nnames:\r\n  1: '007'\r\n  0: no # a comment\r\n"}) {
      folder.write("set/data.yaml", start + names);
      const auto photos = data::open_dataset(folder / "set", exported_detector());
      CHECK(photos->class_names() == Words{"no", "007"});
      CHECK(numbers_of(read_all(*photos).labels) == white_box_label());
      CHECK(data::splits_of(folder / "set") == Words{"train"});
    }
  }
}

TEST_CASE("Splits are apart, and what a data.yaml lacks is named", "[boxes]") {
  const Folder folder;
  one_photo_with(folder, "0 0.5 0.5 1 1");
  folder.write("images/val/a.png", white_box_photo());
  folder.write("labels/val/a.txt", kWhiteBoxLine);
  const auto with = [&](const std::string& text, const std::string& split = "") {
    return box_labels_at(folder.write("data.yaml", text), {.split = split});
  };
  const std::string both = "train: images/train\nval: images/val\nnames: [dog, cat]\n";
  CHECK(with(both, "val") == white_box_label());
  CHECK(with(both)[0] == 0);
  CHECK_THROWS_WITH(with(both, "test"), mentions("no split \"test\""));
  CHECK_THROWS_WITH(with(both + "nc: 3"), mentions("line 4: nc is 3"));
  CHECK_THROWS_WITH(with(both + "val: x"), mentions("line 4: \"val\" is given twice"));
  CHECK_THROWS_WITH(with("train: [a\nnames: b: c"), mentions("line 2 is not YAML"));
  CHECK_THROWS_WITH(with("nc: 1\ntrain: nowhere"), mentions("line 2: there is no"));
  CHECK_THROWS_WITH(with("train: images/train\nnames: [a, a]"), mentions("two classes called \"a\""));
  folder.write("list.txt", "images/val/a.png\nimages/val/b.png\n");
  CHECK_THROWS_WITH(with("nc: 2\ntrain: list.txt"), mentions("list.txt: line 2: there is no photo"));
  folder.write("labels/val/b.txt", kWhiteBoxLine);
  CHECK_THROWS_WITH(with(both, "val"), mentions("b.txt: its photo is missing"));
  folder.write("bare/a.png", white_box_photo());
  CHECK_THROWS_WITH(with("nc: 2\ntrain: bare"), mentions("none of its photos has a label file"));
}

TEST_CASE("COCO's JSON gives the same boxes, and a bad one is named by its id", "[boxes]") {
  const Folder folder;
  folder.write("val2017/a.png", white_box_photo());
  folder.write("a.png", "of another split");
  const auto with = [&](const std::string& json) {
    return box_labels_at(folder.write("annotations/instances_val2017.json", json));
  };
  const std::string good = coco_annotation("8, 8, 16, 16");
  const std::string crowd = coco_annotation("0, 0, 9, 9", R"("category_id": 3, "iscrowd": 1)");
  CHECK(with(coco_with(good + "," + crowd)) == white_box_label());
  CHECK(data::open_dataset(folder.path(), exported_detector())->class_names() == Words{"dog", "cat"});
  CHECK(with(coco_with(coco_annotation("16, 16, 32, 32"), R"("width": 128, "height": 64)")) == white_box_label());
  CHECK_THROWS_WITH(with(coco_with(good, R"("width": 32, "height": 64)")), mentions("image 7: it is said to be"));
  CHECK_THROWS_WITH(with(coco_with(coco_annotation("60, 8, 16, 16"))), mentions("annotation 41: the box at (60, 8)"));
  CHECK_THROWS_WITH(with(coco_with(coco_annotation("0.1, 0.1, 0.5, 0.5"))), mentions("holds fractions"));
  CHECK_THROWS_WITH(with(coco_with(coco_annotation("8, 8"))), mentions("annotation 41: it needs a bbox"));
  CHECK_THROWS_WITH(with(coco_with(coco_annotation("8, 8, 9, 9", R"("category_id": 5)"))),
                    mentions("annotation 41: its class is unknown"));
  CHECK_THROWS_WITH(with("{\n\"images\": [}"), mentions("line 2"));
}

TEST_CASE("Boxes are of the upright photo, unless COCO's sizes are those of the stored one", "[boxes]") {
  const Folder folder;
  // Turned clockwise, the photo is 32 wide and 64 high, and the box lies from (8, 8) to (24, 24) again.
  const std::string exif("Exif\0\0II*\0\x08\0\0\0\1\0\x12\1\3\0\1\0\0\0\6\0\0\0\0\0\0\0", 32);
  folder.write("a.png", jpeg_of(white_box_pixels(), 64, JCS_RGB, exif));
  const auto with = [&](const std::string& box, const std::string& size) {
    return box_labels_at(folder.write("boxes.json", coco_with(coco_annotation(box), size)));
  };
  const Numbers expected{1, 20, 4, 24, 12};
  CHECK(with("24, 8, 8, 16", R"("width": 32, "height": 64)") == expected);
  CHECK(with("8, 0, 16, 8", R"("width": 64, "height": 32)") == expected);
}

TEST_CASE("A drawing has the photo, the outline of a box and its caption", "[boxes]") {
  const Folder folder;
  const std::string photo = folder.write("a.png", png_of(Pixels(size_t{3} * 96 * 64, 30), 96, 64));
  for (const char* name : {"drawn.png", "drawn.jpg"}) {
    data::draw_boxes(photo, {{{0, "é", 0.5}, {16, 32, 80, 56}}}, folder / name);
    const Image drawn = data::read_whole_image(*File::open(folder / name), {});
    REQUIRE(drawn.shape() == Shape{64, 96, 3});
    const auto red = [&](int y, int x) { return drawn.values<uint8_t>()[size_t{3} * (96 * y + x)]; };
    CHECK(red(2, 2) == 30);
    CHECK(red(44, 48) == 30);
    CHECK(std::min({red(44, 16), red(44, 79), red(32, 70), red(55, 70)}) > 200);
    std::string column;  // through the three bars of the E
    for (int y = 22; y < 31; ++y) column += red(y, 20) < 128 ? '#' : '.';
    CHECK(column == ".#..#..#.");
  }
}

}  // namespace
}  // namespace regio::test
