// Fine-tunes a model on an npz or CSV file, or on a folder of images.
#include <cstdio>
#include <regio/data.hpp>
#include <regio/regio.hpp>

int main(int count, char** words) try {
  if (count != 4) throw std::invalid_argument("usage: finetune_cpp MODEL.onnx DATA TUNED.onnx");
  const regio::Model model = regio::Model::load(words[1]);
  model.check_destination(words[3]);
  const auto data = regio::data::open_dataset(words[2], model);

  regio::Trainer trainer(model, {.learning_rate = 0.002, .epochs = 1, .validation_split = 0.2}, *data);
  const regio::FitResult result = trainer.fit(*data);
  trainer.save_model(words[3]);
  std::printf("held-out accuracy: %.2f before, %.2f after\n", result.before.value().accuracy.value(),
              result.after.value().accuracy.value());
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
