/* Tells JavaScript where the fields of the C API's structs lie. It calls the API's functions directly. */
#include "regio/regio.h"

typedef struct field {
  const char* owner;
  const char* name;
  size_t offset;
  int kind; /* See Kind in src/heap.ts. */
} field;

/* clang-format off */
#define SIZE(owner) {#owner, "sizeof", sizeof(regio_##owner), 0}
#define KIND(value) _Generic(value, int64_t: 'i', uint64_t: 'i', double: 'd', const char*: 's', default: 'w')
#define FIELD(owner, name) {#owner, #name, offsetof(regio_##owner, name), KIND(((regio_##owner*)0)->name)}
#define OPTION(name) FIELD(train_options, name)

static const field fields[] = {
  SIZE(error),
  SIZE(entry), FIELD(entry, key), FIELD(entry, value),
  SIZE(tensor), FIELD(tensor, name), FIELD(tensor, type), FIELD(tensor, rank), FIELD(tensor, shape), FIELD(tensor, data),
  SIZE(examples), FIELD(examples, inputs), FIELD(examples, input_count), FIELD(examples, labels),
  SIZE(dataset), FIELD(dataset, struct_size), FIELD(dataset, size), FIELD(dataset, read), FIELD(dataset, user),
  FIELD(dataset, augments), FIELD(dataset, examples), FIELD(dataset, class_names), FIELD(dataset, class_count),
  FIELD(dataset, metadata), FIELD(dataset, metadata_count),
  SIZE(pixels), FIELD(pixels, struct_size), FIELD(pixels, data), FIELD(pixels, size), FIELD(pixels, height),
  FIELD(pixels, width),
  SIZE(image_options), FIELD(image_options, height), FIELD(image_options, width), FIELD(image_options, resize),
  FIELD(image_options, stretch), FIELD(image_options, mean), FIELD(image_options, mean_count),
  FIELD(image_options, deviation), FIELD(image_options, deviation_count), FIELD(image_options, flip),
  FIELD(image_options, crop),
  SIZE(class_probability), FIELD(class_probability, index), FIELD(class_probability, name),
  FIELD(class_probability, probability),
  SIZE(prediction), FIELD(prediction, classes), FIELD(prediction, class_count), FIELD(prediction, values),
  FIELD(prediction, boxes), FIELD(prediction, box_count),
  SIZE(box), FIELD(box, index), FIELD(box, name), FIELD(box, probability), FIELD(box, edges),
  SIZE(step_report), FIELD(step_report, struct_size), FIELD(step_report, step), FIELD(step_report, total_steps),
  FIELD(step_report, epoch), FIELD(step_report, loss), FIELD(step_report, learning_rate),
  FIELD(step_report, gradient_norm), FIELD(step_report, step_ms), FIELD(step_report, skipped),
  SIZE(class_result), FIELD(class_result, name), FIELD(class_result, labelled), FIELD(class_result, predicted),
  FIELD(class_result, correct),
  SIZE(evaluation), FIELD(evaluation, struct_size), FIELD(evaluation, examples), FIELD(evaluation, loss),
  FIELD(evaluation, accuracy), FIELD(evaluation, iou), FIELD(evaluation, classes), FIELD(evaluation, class_count),
  FIELD(evaluation, rmse), FIELD(evaluation, mae), FIELD(evaluation, guess_accuracy), FIELD(evaluation, guess_rmse),
  FIELD(evaluation, wer), FIELD(evaluation, map50), FIELD(evaluation, map), FIELD(evaluation, recall),
  FIELD(evaluation, class_ap50),
  SIZE(fit_result), FIELD(fit_result, end), FIELD(fit_result, steps), FIELD(fit_result, skipped_steps),
  FIELD(fit_result, kept_step), FIELD(fit_result, summary), FIELD(fit_result, before), FIELD(fit_result, after),
  FIELD(fit_result, validation_rows), FIELD(fit_result, validation_row_count),
  SIZE(weight_choice), FIELD(weight_choice, weight), FIELD(weight_choice, reason), FIELD(weight_choice, trains),
  SIZE(inspection), FIELD(inspection, forward_flops), FIELD(inspection, step_flops), FIELD(inspection, peak_bytes),
  FIELD(inspection, micro_batch), FIELD(inspection, inputs), FIELD(inspection, input_count), FIELD(inspection, weights),
  FIELD(inspection, weight_count), FIELD(inspection, run_blockers), FIELD(inspection, run_blocker_count),
  FIELD(inspection, train_blockers), FIELD(inspection, train_blocker_count), FIELD(inspection, notes),
  FIELD(inspection, note_count), FIELD(inspection, recipe),
  SIZE(train_options), OPTION(loss), OPTION(loss_output), OPTION(label_smoothing), OPTION(ignore_index),
  OPTION(class_weights), OPTION(class_weight_count), OPTION(balance_classes), OPTION(optimizer), OPTION(learning_rate),
  OPTION(momentum), OPTION(weight_decay), OPTION(schedule), OPTION(warmup_steps), OPTION(clip_norm), OPTION(batch_size),
  OPTION(epochs), OPTION(steps), OPTION(shuffle), OPTION(seed), OPTION(train_pattern), OPTION(train_head),
  OPTION(train_biases), OPTION(train_last_layers), OPTION(freeze), OPTION(lora_rank), OPTION(lora_alpha),
  OPTION(lora_pattern), OPTION(head_classes), OPTION(head_change), OPTION(validation_split), OPTION(patience),
  OPTION(keep_best), OPTION(cache_frozen_prefix), OPTION(on_step), OPTION(on_validation), OPTION(on_message),
  OPTION(cancelled), OPTION(train_mode), OPTION(minimize), OPTION(keep_classes), OPTION(record_classes),
  OPTION(head_learning_rate), OPTION(precision),
  SIZE(run_options), FIELD(run_options, precision),
  {NULL},
};
/* clang-format on */

const field* regio_web_fields(void) { return fields; }
