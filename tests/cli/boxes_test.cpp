// The splits and drawings of a detector's photos.
#include "regio/examples.hpp"
#include "tests/api/tiny_detector.hpp"
#include "tests/cli/workplace.hpp"
#include "tests/data/image_files.hpp"

namespace regio::test {
namespace {

/// Holds d.onnx, and a data.yaml of 3 photos for training and 2 for validation, which have the same names.
class DetectorPlace : public Workplace {
 public:
  DetectorPlace() {
    TinyDetector detector(0);
    detector.class_logits = {-9, 2};
    write("d.onnx", detector.built().bytes());
    for (const std::string name : {"train/a", "train/b", "train/c", "val/a", "val/b"}) {
      write("images/" + name + ".png", photo);
      write("labels/" + name + ".txt", "1 0.5 0.5 0.5 0.5\n");
    }
    write("data.yaml", "train: images/train\nval: images/val\nnames: [cat, dog]\n");
  }

  const std::string photo = png_of(Pixels(size_t{3} * 64 * 48, 30), 64, 48);
};

TEST_CASE("The val split validates, and is what eval reads", "[cli]") {
  const DetectorPlace place;
  place.write("images/train/b.png", png_of({9, 9, 9}, 1, 1));  // a split keeps equal photos together
  place.write("images/train/c.png", png_of({99, 99, 99}, 1, 1));
  const std::string tune = "finetune d.onnx --data data.yaml --steps 1 --out t.onnx";
  CHECK(place.json(tune + " --val-split 0.34").at("after").at("examples") == 1);
  CHECK(place.json(tune).at("after").at("examples") == 2);
  CHECK(place.json("eval t.onnx --data .").at("examples") == 2);
  CHECK(place.json("eval t.onnx --data data.yaml --split train").at("examples") == 3);
  place.refuse(2, "eval m.onnx --data data.npz --split val", "only to a detector");
}

TEST_CASE("The library alone finds the val split, and prepares it as the training photos", "[cli]") {
  const DetectorPlace place;
  const Model model = Model::load(place / "d.onnx");
  ExampleOptions options;
  set_option(options, "mean", "0.25");
  const auto photos = open_examples(place / "data.yaml", model, options);
  const auto own = photos->open_validation();
  CHECK(own->metadata() == photos->metadata());
  CHECK_FALSE(own->augments());
  CHECK(own->open_validation() == nullptr);
  const TrainOptions training{.steps = 1};
  CHECK(Trainer(model, training, *photos).fit(*photos).after.value().examples == 2);
  CHECK(inspect(model, training, {photos.get()}).recipe ==
        inspect(model, training, {.data = photos.get(), .validation = own.get()}).recipe);

  const auto unlike = open_examples(place / "data.yaml", model, {}, Use::Evaluation);
  CHECK(unlike->size() == 2);
  Trainer trainer(model, training, *photos);
  CHECK_THROWS_WITH(trainer.fit(*photos, unlike.get()), mentions("validation data") && mentions("regio.image.mean"));
  CHECK_THROWS_WITH(trainer.evaluate(*unlike), mentions("regio.image.mean"));
  CHECK_THAT(inspect(model, training, {.data = photos.get(), .validation = unlike.get()}).train_blockers.at(0),
             mentions("regio.image.mean"));
}

TEST_CASE("Folders of classes make a classifier of a detector", "[cli]") {
  const DetectorPlace place;
  place.write("d.onnx", TinyDetector().built().bytes());
  for (const uint8_t shade : {0, 10, 20}) {
    const std::string name = std::to_string(shade) + ".png";
    place.write("pets/cat/" + name, png_of({250, shade, 0}, 1, 1));
    place.write("pets/dog/" + name, png_of({0, shade, 250}, 1, 1));
  }
  place.succeed("finetune d.onnx --data pets --train-head --out t.onnx");
  CHECK(place.json("eval t.onnx --data pets").at("accuracy") == 1);
  CHECK(place.json("predict t.onnx pets/dog/0.png").at("classes").at(0).at("name") == "dog");

  place.write("bare/train/images/a.png", place.photo);
  place.refuse(1, "finetune d.onnx --data bare --out u.onnx", "no data.yaml");
}

TEST_CASE("Drawings replace neither an input nor each other", "[cli]") {
  const DetectorPlace place;
  place.succeed("predict d.onnx images/train/a.png images/val --draw images/val");
  CHECK(contents_of(place / "images/val/a.png") == place.photo);
  const std::string drawn = contents_of(place / "images/val/a.boxes.png");
  CHECK(drawn.starts_with("\x89PNG"));
  CHECK(contents_of(place / "images/val/a.boxes2.png") == drawn);
  place.succeed("predict d.onnx images/train/c.png --draw new/folder");
  CHECK(contents_of(place / "new/folder/c.png") == drawn);
  place.refuse(1, "predict m.onnx in.npz --draw drawn", "finds none");
}

}  // namespace
}  // namespace regio::test
