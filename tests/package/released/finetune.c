/* Teaches a classifier of 28 x 28 grey images to tell upright stripes from lying ones, and saves it.
 * Usage: finetune_c MODEL.onnx TUNED.onnx */
#include <regio/regio.h>
#include <stdio.h>

enum { kCount = 128, kSide = 28 };
static float pixels[kCount][kSide][kSide];
static int64_t classes[kCount];

static void draw_stripes(void) {
  for (int n = 0; n < kCount; ++n) {
    classes[n] = n % 2;
    for (int y = 0; y < kSide; ++y) {
      for (int x = 0; x < kSide; ++x) pixels[n][y][x] = ((classes[n] ? x : y) + n / 2) % (3 + n / 16) == 0 ? 255 : 0;
    }
  }
}

static void show_step(void* user, const regio_step_report* report) {
  (void)user;
  if (report->step % 8 == 0) printf("step %d: loss %.3f\n", (int)report->step, report->loss);
}

int main(int count, char** words) {
  if (count != 3) {
    fputs("usage: finetune_c MODEL.onnx TUNED.onnx\n", stderr);
    return 2;
  }
  draw_stripes();
  const int64_t shape[] = {kCount, 1, kSide, kSide};
  const regio_tensor images = {NULL, REGIO_FLOAT32, 4, shape, pixels};
  const regio_examples examples = {&images, 1, {NULL, REGIO_INT64, 1, shape, classes}};

  regio_train_options options;
  regio_train_options_init(&options, sizeof options);
  options.head_classes = 2;
  options.epochs = 4;
  options.on_step = show_step;

  regio_error error;
  regio_model* model = NULL;
  regio_trainer* trainer = NULL;
  regio_evaluation result = {.struct_size = sizeof result};
  regio_status status = regio_model_load(words[1], NULL, &model, &error);
  if (status == REGIO_OK) status = regio_trainer_create(model, &options, &trainer, &error);
  if (status == REGIO_OK) status = regio_trainer_fit(trainer, &examples, NULL, &error);
  if (status == REGIO_OK) status = regio_trainer_evaluate(trainer, &examples, &result, &error);
  if (status == REGIO_OK) status = regio_trainer_save_model(trainer, words[2], &error);
  regio_trainer_free(trainer);
  regio_model_free(model);

  if (status != REGIO_OK) {
    fprintf(stderr, "%s\n", error.message);
    return 1;
  }
  printf("accuracy on these images: %.2f\n", result.accuracy);
  return 0;
}
