/* The C API of the optional library regio::text for examples of every kind, from files or from memory: see
 * docs/data.md. The conventions of regio.h hold, and all text is UTF-8.
 *
 * A dataset that is opened here suits every function that takes a regio_dataset. Read its `size`, `class_names` and
 * `metadata`, and change nothing in it. It may outlive its model, no other handle keeps it, and one thread at a time
 * may use it.
 */
#pragma once

#include "regio/text.h"

#ifdef __cplusplus
extern "C" {
#endif

enum {
  REGIO_USE_TRAINING,
  REGIO_USE_EVALUATION, /* Without augmentation, and from the data's own split for validation if it has one. */
  REGIO_USE_PREDICTION  /* Labels are not read. */
};

/* Zeros are the defaults. */
typedef struct regio_dataset_options {
  size_t struct_size;
  int64_t use;                 /* REGIO_USE_* */
  const regio_entry* settings; /* Such as {"label", "price"} or {"flip", "true"}: see regio::set_option. */
  size_t setting_count;
  const regio_dataset* like; /* For validation: the training data, whose settings and classes it takes over. */
  /* The run that the data is for. Its threads, budget and scratch directory apply, and its loss may need no labels. */
  const regio_train_options* training;

  /* These may be called until the dataset is freed, since a fit opens the data's own split for validation. */
  void (*on_note)(void* user, const char* sentence);            /* Something was decided or skipped. */
  void (*on_progress)(void* user, int64_t done, int64_t total); /* `total` is 0 if unknown. */
  regio_cancel_callback cancelled;
  void* user;
} regio_dataset_options;

/* An object in a photo. */
typedef struct regio_labelled_box {
  const char* name; /* Of its class. */
  double edges[4];  /* Left, top, right and bottom, in the upright photo's pixels. */
} regio_labelled_box;

/* A photo, a sound or a row of text. What it lacks is zero. */
typedef struct regio_example {
  size_t struct_size;
  const regio_pixels* pixels;
  const regio_labelled_box* boxes; /* Of that photo, for a detector. */
  size_t box_count;
  const float* samples; /* From -1 to 1. Channels are interleaved. */
  size_t sample_count;  /* Of all channels. */
  int64_t sample_rate;  /* In Hz. */
  int64_t channels;     /* Of the sound; 0 for 1. */
  /* As the columns of a file. "label" is a class, by its name or its number. "text" is what a classifier or a language
   * model reads, or what is said in a sound. Rows of text may have all that those of a file may, such as "prompt". */
  const regio_entry* fields;
  size_t field_count;
  const regio_message* messages; /* A chat. */
  size_t message_count;
  const char* json; /* In place of `fields` and `messages`: a row of text as a line of JSON Lines holds it. */
} regio_example;

/* Sets `*example` to the next one, or leaves it NULL after the last. It must live, with what it points to, until the
 * next call. Another status than REGIO_OK ends the opening, with the message that is left in `error`. */
typedef regio_status (*regio_example_callback)(void* user, const regio_example** example, regio_error* error);

/* A file or a folder, as the command takes it. */
REGIO_API regio_status regio_dataset_open(const char* path, const regio_model* model,
                                          const regio_dataset_options* options, regio_dataset** data,
                                          regio_error* error);
/* The same examples as files of this content give. Each is read once, during the call, and kept as those of files
 * are. */
REGIO_API regio_status regio_dataset_from_examples(const regio_example* examples, size_t count,
                                                   const regio_model* model, const regio_dataset_options* options,
                                                   regio_dataset** data, regio_error* error);
/* Likewise, so that the caller needs to hold only one at a time. */
REGIO_API regio_status regio_dataset_from_callback(regio_example_callback next, void* user, const regio_model* model,
                                                   const regio_dataset_options* options, regio_dataset** data,
                                                   regio_error* error);
/* Only for those that are opened here. */
REGIO_API void regio_dataset_free(regio_dataset* data);

/* Names a row, such as by its file. The text lives until this is next called on the dataset, which a
 * regio_prediction_callback may do. */
REGIO_API regio_status regio_dataset_describe(const regio_dataset* data, int64_t row, const char** description,
                                              regio_error* error);

/* Writes the file `photo` to `path`, upright and with these boxes, as a PNG if the name ends so and else as a JPEG. */
REGIO_API regio_status regio_draw_boxes(const char* photo, const regio_box* boxes, size_t count, const char* path,
                                        regio_error* error);

#ifdef __cplusplus
}
#endif
