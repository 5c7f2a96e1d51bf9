/* The jobs of launch.py, through the C API. The end of the process frees what they make. */
#include <math.h>
#include <regio/data.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { kRows = 8, kValues = kRows * 3 * 224 * 224 };

static regio_error error;

static void check(regio_status status) {
  if (status == REGIO_OK) return;
  fprintf(stderr, "%s\n", error.message);
  exit(1);
}

static void print_step(void* user, const regio_step_report* report) {
  (void)user;
  printf("step %.17g\n", report->loss);
}

static int print_class(void* user, int64_t row, const regio_prediction* prediction) {
  (void)user;
  (void)row;
  printf("%s %.17g\n", prediction->classes[0].name, prediction->classes[0].probability);
  return 0;
}

static void tune(const char* path, const char* folder) {
  regio_model* model = NULL;
  check(regio_model_load(path, NULL, &model, &error));
  const regio_entry flip = {"flip", "true"};
  const regio_dataset_options flipped = {.struct_size = sizeof flipped, .settings = &flip, .setting_count = 1};
  regio_dataset* photos = NULL;
  check(regio_dataset_open(folder, model, &flipped, &photos, &error));

  regio_train_options options;
  regio_train_options_init(&options, sizeof options);
  options.batch_size = 4;
  options.steps = 6;
  options.validation_split = 0.25;
  options.precision = REGIO_PRECISION_FLOAT32;
  options.on_step = print_step;
  regio_trainer* trainer = NULL;
  check(regio_trainer_create_for(model, &options, photos, &trainer, &error));
  check(regio_trainer_fit_dataset(trainer, photos, NULL, &error));
  printf("after %.17g\n", regio_trainer_fit_result(trainer)->after->loss);

  regio_model* tuned = NULL;
  regio_predictor* predictor = NULL;
  const regio_dataset_options unlabelled = {.struct_size = sizeof unlabelled, .use = REGIO_USE_PREDICTION};
  check(regio_trainer_model(trainer, &tuned, &error));
  check(regio_predictor_create(tuned, NULL, &predictor, &error));
  check(regio_dataset_open(folder, tuned, &unlabelled, &photos, &error));
  check(regio_predictor_predict_dataset(predictor, photos, 1, 0, print_class, NULL, &error));
}

static double now_ms(void) {
  struct timespec now;
  timespec_get(&now, TIME_UTC);
  return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static void time_calls(const char* path) {
  static float values[kValues];
  static int64_t labels[kRows];
  for (int i = 0; i < kValues; ++i) values[i] = 0.5F;
  const regio_tensor one = {"x", REGIO_FLOAT32, 4, (int64_t[]){1, 3, 224, 224}, values};
  const regio_tensor all = {"x", REGIO_FLOAT32, 4, (int64_t[]){kRows, 3, 224, 224}, values};
  const regio_examples batch = {&all, 1, {NULL, REGIO_INT64, 1, (int64_t[]){kRows}, labels}};

  regio_model* model = NULL;
  regio_predictor* predictor = NULL;
  regio_run_options running;
  regio_run_options_init(&running, sizeof running);
  running.threads = 1;
  double best = INFINITY;
  for (int turn = 0; turn < 3; ++turn) {
    const double start = now_ms();
    check(regio_model_load(path, NULL, &model, &error));
    check(regio_predictor_create(model, &running, &predictor, &error));
    check(regio_predictor_predict(predictor, &one, 1, 1, NULL, &error));
    best = fmin(best, now_ms() - start);
  }
  printf("load %g\n", best);

  best = INFINITY;
  for (int turn = 0; turn < 50; ++turn) {
    const double start = now_ms();
    check(regio_predictor_predict(predictor, &one, 1, 1, NULL, &error));
    best = fmin(best, now_ms() - start);
  }
  printf("prediction %g\n", best);

  regio_train_options options;
  regio_train_options_init(&options, sizeof options);
  options.learning_rate = 1e-5;
  options.threads = 1;
  regio_trainer* trainer = NULL;
  check(regio_trainer_create(model, &options, &trainer, &error));
  best = INFINITY;
  for (int turn = 0; turn < 5; ++turn) {
    const double start = now_ms();
    check(regio_trainer_step(trainer, &batch, NULL, &error));
    best = fmin(best, now_ms() - start);
  }
  printf("step %g\n", best);
}

int main(int count, char** words) {
  if (count == 3) {
    tune(words[1], words[2]);
  } else if (count == 2) {
    time_calls(words[1]);
  } else {
    fprintf(stderr, "usage: job_c MODEL [PHOTOS]\n");
    return 1;
  }
  return 0;
}
