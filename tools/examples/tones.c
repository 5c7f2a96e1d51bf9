/* Learns to tell low tones from high ones: through a custom operator, from a callback, in less memory than the sounds
 * would take. Usage: tones_c tones.onnx BUDGET_MIB
 *
 * tones.onnx: sound [N, 1, T] -> example.Filter (taps [8, 1, 5]) -> Relu -> another such pair -> mean -> [N, 8] */
#include <regio/custom.h>
#include <stdio.h>
#include <stdlib.h>

enum { kSounds = 1024, kSamples = 16384 };

/* y[n, f, t] = the sum over c and k of x[n, c, stride * t + k - 2] * taps[f, c, k], with silence around x. */
static regio_status filter(void* user, regio_rule* rule, regio_error* error) {
  (void)user;
  const regio_value x = regio_rule_input(rule, 0);
  const regio_value taps = regio_rule_input(rule, 1);
  const int64_t stride = regio_rule_integer(rule, "stride");
  if (stride < 1) {
    snprintf(error->message, sizeof error->message, "the stride must be at least 1");
    return REGIO_INVALID;
  }
  const regio_index n = regio_rule_loop(rule, regio_rule_extent(rule, x, 0));
  const regio_index t = regio_rule_loop(rule, regio_rule_extent(rule, x, 2) / stride);
  const regio_index f = regio_rule_loop(rule, regio_rule_extent(rule, taps, 0));
  const regio_index c = regio_rule_loop(rule, regio_rule_extent(rule, taps, 1));
  const regio_index k = regio_rule_loop(rule, regio_rule_extent(rule, taps, 2));
  const regio_index time = regio_rule_affine(rule, -2, (regio_term[]){{t, stride}, {k, 1}}, 2);
  const regio_element sample = regio_rule_padded(rule, x, (regio_index[]){n, c, time}, 3);
  const regio_element tap = regio_rule_at(rule, taps, (regio_index[]){f, c, k}, 3);
  regio_rule_output(rule,
                    regio_rule_contract(rule, (regio_index[]){n, f, t}, 3, (regio_index[]){c, k}, 2, sample, tap));
  return REGIO_OK;
}

/* The one example that is in memory at a time. */
typedef struct {
  float samples[kSamples];
  int64_t label;
  regio_tensor input;
} Sound;

static regio_status read_sound(void* user, int64_t row, uint64_t seed, regio_examples* example, regio_error* error) {
  static const int64_t shape[] = {1, 1, kSamples};
  Sound* sound = user;
  (void)seed;
  (void)error;
  sound->label = row % 2;
  const int half_period = sound->label == 0 ? 8 + row / 2 % 8 : 2 + row / 2 % 2;
  for (int at = 0; at < kSamples; ++at) sound->samples[at] = (at + row) / half_period % 2 ? 1 : -1;
  sound->input = (regio_tensor){"sound", REGIO_FLOAT32, 3, shape, sound->samples};
  *example = (regio_examples){&sound->input, 1, {NULL, REGIO_INT64, 1, shape, &sound->label}};
  return REGIO_OK;
}

static void show_message(void* user, int is_warning, const char* sentence) {
  (void)user;
  printf("%s%s\n", is_warning ? "warning: " : "", sentence);
}

int main(int count, char** words) {
  if (count != 3) {
    fputs("usage: tones_c tones.onnx BUDGET_MIB\n", stderr);
    return 2;
  }
  static Sound sound;
  const regio_dataset sounds = {.struct_size = sizeof sounds,
                                .size = kSounds,
                                .read = read_sound,
                                .user = &sound,
                                .class_names = (const char*[]){"low", "high"},
                                .class_count = 2};

  regio_train_options options;
  regio_train_options_init(&options, sizeof options);
  options.batch_size = 64;
  options.epochs = 2;
  options.learning_rate = 0.02;
  options.memory_budget_bytes = strtoll(words[2], NULL, 10) * 1024 * 1024;
  options.on_message = show_message;

  float before[8][5], after[8][5];
  const regio_tensor first_taps = {"taps", REGIO_FLOAT32, 3, (int64_t[]){8, 1, 5}, before};
  const regio_tensor last_taps = {"taps", REGIO_FLOAT32, 3, (int64_t[]){8, 1, 5}, after};
  regio_error error;
  regio_model *file = NULL, *model = NULL;
  regio_trainer* trainer = NULL;
  regio_evaluation result = {.struct_size = sizeof result};
  regio_status status = regio_model_load(words[1], NULL, &file, &error);
  if (status == REGIO_OK) status = regio_model_with_operator(file, "example", "Filter", filter, NULL, &model, &error);
  if (status == REGIO_OK) status = regio_trainer_create_for(model, &options, &sounds, &trainer, &error);
  if (status == REGIO_OK) status = regio_trainer_read_weight(trainer, &first_taps, &error);
  if (status == REGIO_OK) status = regio_trainer_fit_dataset(trainer, &sounds, NULL, &error);
  if (status == REGIO_OK) status = regio_trainer_read_weight(trainer, &last_taps, &error);
  if (status == REGIO_OK) status = regio_trainer_evaluate_dataset(trainer, &sounds, &result, &error);

  if (status == REGIO_OK) {
    printf("the first tap went from %.3f to %.3f\n", before[0][0], after[0][0]);
    for (const regio_class_result* one = result.classes; one < result.classes + result.class_count; ++one) {
      printf("%s: %d of %d\n", one->name, (int)one->correct, (int)one->labelled);
    }
  } else {
    fprintf(stderr, "%s\n", error.message);
  }
  regio_trainer_free(trainer);
  regio_model_free(model);
  regio_model_free(file);
  return status == REGIO_OK ? 0 : 1;
}
