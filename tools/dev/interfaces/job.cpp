// The jobs of launch.py, through the C++ API.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <limits>
#include <regio/examples.hpp>
#include <regio/regio.hpp>

namespace {

void tune(const char* path, const char* folder) {
  const regio::Model model = regio::Model::load(path);
  regio::ExampleOptions flipped;
  regio::set_option(flipped, "flip", "true");
  const auto photos = regio::open_examples(folder, model, flipped);
  regio::Trainer trainer(
      model, {.batch_size = 4, .steps = 6, .validation_split = 0.25, .precision = regio::Precision::Float32}, *photos);
  const auto on_step = [](const regio::StepReport& report) { std::printf("step %.17g\n", report.loss); };
  std::printf("after %.17g\n", trainer.fit(*photos, nullptr, {.on_step = on_step}).after.value().loss);

  const regio::Model tuned = trainer.model();
  regio::Predictor(tuned).predict_each(
      *regio::open_examples(folder, tuned, {}, regio::Use::Prediction), [](int64_t, const regio::Prediction& said) {
        std::printf("%s %.17g\n", said.classes.at(0).name.c_str(), said.classes.at(0).probability);
      });
}

void print_best(const char* name, int repeats, const std::function<void()>& work) {
  double best = std::numeric_limits<double>::infinity();
  for (int turn = 0; turn < repeats; ++turn) {
    const auto start = std::chrono::steady_clock::now();
    work();
    best = std::min(best, std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count());
  }
  std::printf("%s %g\n", name, best);
}

regio::Tensors images(int64_t rows) {
  const regio::Tensor x(regio::DType::Float32, {rows, 3, 224, 224});
  std::ranges::fill(x.values<float>(), 0.5F);
  return {{"x", x}};
}

void time_calls(const char* path) {
  const regio::Tensors one = images(1);
  const regio::RunOptions running{.threads = 1};
  std::vector<regio::Predictor> predictors;  // kept, so that freeing is not timed
  print_best("load", 3, [&] { predictors.emplace_back(regio::Model::load(path), running).predict(one, 1); });
  print_best("prediction", 50, [&] { predictors.back().predict(one, 1); });

  regio::Trainer trainer(regio::Model::load(path), {.learning_rate = 1e-5, .threads = 1});
  const regio::Batch batch{images(8), regio::Tensor(regio::DType::Int64, {8})};
  print_best("step", 5, [&] { trainer.step(batch); });
}

}  // namespace

int main(int count, char** words) try {
  if (count == 3) {
    tune(words[1], words[2]);
  } else if (count == 2) {
    time_calls(words[1]);
  } else {
    throw std::invalid_argument("usage: job_cpp MODEL [PHOTOS]");
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
