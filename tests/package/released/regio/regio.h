/* The C API of regio, which runs and fine-tunes ONNX models. C99; see docs/embedding.md.
 *
 * Errors.   A function that can fail returns a regio_status and, unless `error` is NULL, writes a message there. None
 *           throws, aborts or prints, and there is no global state. A handle that is to be made is NULL on failure.
 * Structs.  One that starts with `struct_size` may grow in later releases. Set options with their *_init function, or
 *           pass NULL for the defaults; set `struct_size` of a result before the call that fills it.
 * Memory.   Arguments need to live only during the call. Strings and shapes that a handle gives out live as long as
 *           it does, unless said otherwise. Handles may be freed in any order, and freeing NULL does nothing.
 * Threads.  Any number of threads may use one model at once; its runners share its weights. One thread at a time may
 *           use a runner or a trainer. Callbacks run on the thread that made the call, and must not use its handle.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "regio/export.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct regio_model regio_model;
typedef struct regio_runner regio_runner;
typedef struct regio_trainer regio_trainer;

typedef enum regio_status {
  REGIO_OK = 0,
  REGIO_INVALID = 1,     /* A file, an argument or data is wrong. */
  REGIO_UNSUPPORTED = 2, /* Valid, but regio cannot run it or cannot train through it. */
  REGIO_IO = 3,          /* The system refused to read or write. */
  REGIO_LIMIT = 4,       /* A stated limit, the memory budget or the machine's memory is exceeded. */
  REGIO_CANCELLED = 5,   /* The cancel callback asked to stop. The handle stays usable. */
  REGIO_INTERNAL = 6     /* A fault in regio. */
} regio_status;

typedef struct regio_error {
  char message[2048]; /* Ends with a zero byte, and with "..." before it if it was cut. */
} regio_error;

/* Element types, numbered as in ONNX. */
enum {
  REGIO_UNKNOWN_TYPE = 0,
  REGIO_FLOAT32 = 1,
  REGIO_UINT8 = 2,
  REGIO_INT8 = 3,
  REGIO_UINT16 = 4,
  REGIO_INT16 = 5,
  REGIO_INT32 = 6,
  REGIO_INT64 = 7,
  REGIO_BOOL = 9,
  REGIO_FLOAT16 = 10,
  REGIO_FLOAT64 = 11,
  REGIO_UINT32 = 12,
  REGIO_UINT64 = 13,
  REGIO_BFLOAT16 = 16
};

/* A dense row-major array in the caller's memory or, without `data`, the description of one. */
typedef struct regio_tensor {
  const char* name; /* May be NULL for a model's only input or output, and for labels. */
  int32_t type;
  int32_t rank;         /* -1 where a model does not state it. */
  const int64_t* shape; /* An extent is -1 where a model leaves it open. */
  void* data;           /* Aligned for the type. Inputs are only read. */
} regio_tensor;

/* Asked between the commands of a call. Nonzero ends the call with REGIO_CANCELLED; no weight is half updated. */
typedef int (*regio_cancel_callback)(void* user);

/* Such as "0.1.0". */
REGIO_API const char* regio_version(void);
/* The bytes of a tensor's elements, or -1 if its type or an extent is unknown. */
REGIO_API int64_t regio_tensor_bytes(const regio_tensor* tensor);

/* ---- Models ---- */

typedef struct regio_load_options {
  size_t struct_size;
  const char* data_directory; /* Holds the external data of a model that comes from a buffer or a descriptor. */
  /* Past one of these limits, loading or running ends with REGIO_LIMIT. */
  int64_t max_rank;
  int64_t max_nodes;
  int64_t max_subgraph_depth;
  int64_t max_call_depth;
  int64_t max_functions;
  int64_t max_loop_iterations;
  int64_t max_tensor_bytes;
  const char* scratch_directory; /* Keeps weights that the file does not align; NULL copies them to memory. */
} regio_load_options;

/* Writes the defaults. Pass sizeof *options, here and to the other *_init functions. */
REGIO_API void regio_load_options_init(regio_load_options* options, size_t struct_size);

/* Maps the file, which must not change while the model, or anything made from it, lives. */
REGIO_API regio_status regio_model_load(const char* path, const regio_load_options* options, regio_model** model,
                                        regio_error* error);
/* Copies the bytes. */
REGIO_API regio_status regio_model_load_buffer(const void* bytes, size_t size, const regio_load_options* options,
                                               regio_model** model, regio_error* error);
/* Maps a part of an open file, such as an asset in an APK. The caller may close the file afterwards. */
REGIO_API regio_status regio_model_load_descriptor(int descriptor, int64_t offset, int64_t size,
                                                   const regio_load_options* options, regio_model** model,
                                                   regio_error* error);
/* `base` with a file of regio_trainer_save_adapter. The two models share the base weights. */
REGIO_API regio_status regio_model_with_adapter(const regio_model* base, const char* path, regio_model** model,
                                                regio_error* error);
REGIO_API void regio_model_free(regio_model* model);

/* Describe the inputs that must be given, and the outputs, as the file declares them. */
REGIO_API const regio_tensor* regio_model_inputs(const regio_model* model, size_t* count);
REGIO_API const regio_tensor* regio_model_outputs(const regio_model* model, size_t* count);
/* An entry of the file's metadata_props, or NULL. */
REGIO_API const char* regio_model_metadata(const regio_model* model, const char* key);
/* The name of a class of the first output, if a fine-tune has recorded it, or NULL. */
REGIO_API const char* regio_model_class_name(const regio_model* model, size_t number);

/* ---- Inference ---- */

typedef struct regio_run_options {
  size_t struct_size;
  int64_t threads;      /* 0 takes one for each processor. */
  int64_t cached_plans; /* How many sets of input shapes stay planned. */
  regio_cancel_callback cancelled;
  void* user;
} regio_run_options;

REGIO_API void regio_run_options_init(regio_run_options* options, size_t struct_size);

REGIO_API regio_status regio_runner_create(const regio_model* model, const regio_run_options* options,
                                           regio_runner** runner, regio_error* error);
REGIO_API void regio_runner_free(regio_runner* runner);

/* Describes every output for these inputs. The descriptions live until this is next called on the runner. */
REGIO_API regio_status regio_runner_describe_outputs(regio_runner* runner, const regio_tensor* inputs,
                                                     size_t input_count, const regio_tensor** outputs,
                                                     size_t* output_count, regio_error* error);
/* Computes the outputs that `outputs` names into their `data`. Their types and shapes must be the right ones. */
REGIO_API regio_status regio_runner_run(regio_runner* runner, const regio_tensor* inputs, size_t input_count,
                                        const regio_tensor* outputs, size_t output_count, regio_error* error);

/* ---- Training ---- */

enum { REGIO_LOSS_AUTO, REGIO_LOSS_CROSS_ENTROPY, REGIO_LOSS_MEAN_SQUARED_ERROR, REGIO_LOSS_BINARY_CROSS_ENTROPY };
enum { REGIO_OPTIMIZER_ADAMW, REGIO_OPTIMIZER_SGD };
enum { REGIO_SCHEDULE_AUTO, REGIO_SCHEDULE_CONSTANT, REGIO_SCHEDULE_COSINE, REGIO_SCHEDULE_LINEAR };
enum { REGIO_HEAD_AUTO, REGIO_HEAD_REPLACE, REGIO_HEAD_GROW, REGIO_HEAD_ATTACH };
/* Leaves the choice to regio, in the options that say so. */
enum { REGIO_AUTO = -1 };

typedef struct regio_step_report {
  size_t struct_size;
  int64_t step;        /* Counts from 1. */
  int64_t total_steps; /* 0 when unknown. */
  int64_t epoch;       /* Counts from 1 in regio_trainer_fit; 0 elsewhere. */
  double loss;
  double learning_rate;
  double gradient_norm; /* Before clipping. */
  double step_ms;
  int64_t skipped; /* 1 if the loss or a gradient was not finite, so that nothing was updated. */
} regio_step_report;

typedef struct regio_evaluation {
  size_t struct_size;
  int64_t examples;
  double loss;
  double accuracy; /* A fraction; NaN for the mean squared error. */
} regio_evaluation;

/* The fields mean what those of regio::TrainOptions do, in train_options.hpp. */
typedef struct regio_train_options {
  size_t struct_size;

  int64_t loss;            /* REGIO_LOSS_* */
  const char* loss_output; /* The output that the labels are for; NULL for the first. */
  double label_smoothing;
  int64_t ignore_index;
  const double* class_weights;
  size_t class_weight_count;
  int64_t balance_classes;

  int64_t optimizer;    /* REGIO_OPTIMIZER_* */
  double learning_rate; /* Or REGIO_AUTO. */
  double momentum;
  double weight_decay;  /* Or REGIO_AUTO. */
  int64_t schedule;     /* REGIO_SCHEDULE_* */
  int64_t warmup_steps; /* Or REGIO_AUTO. */
  double clip_norm;     /* 0 for no bound, or REGIO_AUTO. */

  int64_t batch_size;
  int64_t epochs;
  int64_t steps;
  int64_t shuffle;
  uint64_t seed;

  /* With none of these four set, every weight that is used as a parameter trains. */
  const char* train_pattern; /* A regular expression that finds a match in a weight's name. */
  int64_t train_head;
  int64_t train_biases;
  int64_t train_last_layers;

  int64_t lora_rank;
  double lora_alpha; /* Or REGIO_AUTO. */
  const char* lora_pattern;
  int64_t head_classes; /* Gives the head this many classes; 0 leaves it. */
  int64_t head_change;  /* REGIO_HEAD_* */

  double validation_split;
  int64_t patience;
  int64_t keep_best;

  int64_t memory_budget_bytes;
  int64_t cache_frozen_prefix;
  const char* scratch_directory;
  const char* checkpoint_directory; /* regio_trainer_fit saves there, also when cancelled, and resumes from there. */
  int64_t checkpoint_every;
  int64_t threads;

  /* These three are called by regio_trainer_fit. */
  void (*on_step)(void* user, const regio_step_report* report);
  void (*on_validation)(void* user, int64_t step, const regio_evaluation* evaluation);
  void (*on_message)(void* user, int is_warning, const char* sentence);
  regio_cancel_callback cancelled;
  void* user;
} regio_train_options;

/* Examples in memory, stacked along the first axis of every tensor. */
typedef struct regio_examples {
  const regio_tensor* inputs;
  size_t input_count;
  regio_tensor labels; /* Class numbers, or targets in the shape of the output. */
} regio_examples;

REGIO_API void regio_train_options_init(regio_train_options* options, size_t struct_size);

/* The trainer changes its own copy of the weights that train, never the model. */
REGIO_API regio_status regio_trainer_create(const regio_model* model, const regio_train_options* options,
                                            regio_trainer** trainer, regio_error* error);
REGIO_API void regio_trainer_free(regio_trainer* trainer);

/* Checks every example, then trains to the end of the run. After a cancel, another call goes on from there.
 * `validation` may be NULL. */
REGIO_API regio_status regio_trainer_fit(regio_trainer* trainer, const regio_examples* data,
                                         const regio_examples* validation, regio_error* error);
/* One update. `report` may be NULL, here and below. */
REGIO_API regio_status regio_trainer_step(regio_trainer* trainer, const regio_examples* batch,
                                          regio_step_report* report, regio_error* error);
/* One update from the gradient of the caller's own loss at one or more outputs. */
REGIO_API regio_status regio_trainer_step_with_gradients(regio_trainer* trainer, const regio_tensor* inputs,
                                                         size_t input_count, const regio_tensor* output_gradients,
                                                         size_t gradient_count, regio_step_report* report,
                                                         regio_error* error);
/* As regio_runner_run, with the current weights. */
REGIO_API regio_status regio_trainer_run(regio_trainer* trainer, const regio_tensor* inputs, size_t input_count,
                                         const regio_tensor* outputs, size_t output_count, regio_error* error);
REGIO_API regio_status regio_trainer_evaluate(regio_trainer* trainer, const regio_examples* data,
                                              regio_evaluation* evaluation, regio_error* error);

/* Describes the weights that train. */
REGIO_API regio_status regio_trainer_describe_weights(regio_trainer* trainer, const regio_tensor** weights,
                                                      size_t* count, regio_error* error);
/* Copy the weight that `weight` names to, and from, its `data`. */
REGIO_API regio_status regio_trainer_read_weight(const regio_trainer* trainer, const regio_tensor* weight,
                                                 regio_error* error);
REGIO_API regio_status regio_trainer_write_weight(regio_trainer* trainer, const regio_tensor* weight,
                                                  regio_error* error);

/* A model with a copy of the current weights. */
REGIO_API regio_status regio_trainer_model(const regio_trainer* trainer, regio_model** model, regio_error* error);
/* Writes the model's graph with the current weights, as an ONNX file that appears whole or not at all. */
REGIO_API regio_status regio_trainer_save_model(const regio_trainer* trainer, const char* path, regio_error* error);
/* Writes only what trained, as a safetensors file. */
REGIO_API regio_status regio_trainer_save_adapter(const regio_trainer* trainer, const char* path, regio_error* error);
/* Saves weights, optimiser and position. */
REGIO_API regio_status regio_trainer_save_checkpoint(const regio_trainer* trainer, const char* directory,
                                                     regio_error* error);
/* Sets `found` to 0, and changes nothing, if the directory holds no checkpoint. */
REGIO_API regio_status regio_trainer_load_checkpoint(regio_trainer* trainer, const char* directory, int* found,
                                                     regio_error* error);

#ifdef __cplusplus
}
#endif
