/* The C API of regio, which runs and fine-tunes ONNX models. C99; see docs/embedding.md.
 *
 * Errors.   A function that can fail returns a regio_status and, unless `error` is NULL, writes a message there. None
 *           throws, aborts or prints, and there is no global state. A handle that is to be made is NULL on failure.
 * Structs.  One that starts with `struct_size` may grow in later releases; fields past that size count as zero. Set
 *           options with their *_init function, or pass NULL for the defaults; set `struct_size` of a result before the
 *           call that fills it.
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

/* Leaves the choice to regio, in the options that say so. */
enum { REGIO_AUTO = -1 };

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

/* An entry of a file's metadata_props. */
typedef struct regio_entry {
  const char* key;
  const char* value;
} regio_entry;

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
  /* As in regio_run_options. It also holds for loading this model's adapters, its tokenizer and its data. */
  int64_t memory_budget_bytes;
} regio_load_options;

/* Writes the defaults. Pass sizeof *options, here and to the other *_init functions. */
REGIO_API void regio_load_options_init(regio_load_options* options, size_t struct_size);

/* Takes an ONNX file or its folder. Maps the file, which must not change while the model, or anything made from it,
 * lives. */
REGIO_API regio_status regio_model_load(const char* path, const regio_load_options* options, regio_model** model,
                                        regio_error* error);
/* Copies the bytes. */
REGIO_API regio_status regio_model_load_buffer(const void* bytes, size_t size, const regio_load_options* options,
                                               regio_model** model, regio_error* error);
/* Maps a part of an open file, such as an asset in an APK. The caller may close the file afterwards. */
REGIO_API regio_status regio_model_load_descriptor(int descriptor, int64_t offset, int64_t size,
                                                   const regio_load_options* options, regio_model** model,
                                                   regio_error* error);
/* `base` with a file of regio_trainer_save_adapter, or a folder of PEFT's. The two models share the base weights. */
REGIO_API regio_status regio_model_with_adapter(const regio_model* base, const char* path, regio_model** model,
                                                regio_error* error);
/* Likewise, whatever base the adapter records. */
REGIO_API regio_status regio_model_with_foreign_adapter(const regio_model* base, const char* path, regio_model** model,
                                                        regio_error* error);
/* `adapted`, with its adapters rounded into its quantised weights. That is faster and less exact. */
REGIO_API regio_status regio_model_requantised(const regio_model* adapted, regio_model** model, regio_error* error);
/* Writes an ONNX file that needs no other, whole or not at all. */
REGIO_API regio_status regio_model_save(const regio_model* model, const char* path, regio_error* error);
/* Fails unless `path` can be written and is none of this model's own files. Ask before a long fine-tune. */
REGIO_API regio_status regio_model_check_destination(const regio_model* model, const char* path, regio_error* error);
/* `base` with the ONNX functions of another file as the definitions of its custom operators. */
REGIO_API regio_status regio_model_with_functions(const regio_model* base, const char* path, regio_model** model,
                                                  regio_error* error);
REGIO_API void regio_model_free(regio_model* model);

/* Describe the inputs that must be given, and the outputs, as the file declares them. */
REGIO_API const regio_tensor* regio_model_inputs(const regio_model* model, size_t* count);
REGIO_API const regio_tensor* regio_model_outputs(const regio_model* model, size_t* count);
/* The name of a class of the first output, if a fine-tune has recorded it, or NULL. */
REGIO_API const char* regio_model_class_name(const regio_model* model, size_t number);
/* The file's metadata_props, in the order of their keys. */
REGIO_API const regio_entry* regio_model_entries(const regio_model* model, size_t* count);
/* Finds the output that scores the classes, among regio_model_outputs, and whether it holds probabilities or logits. */
REGIO_API regio_status regio_model_describe_scores(const regio_model* model, size_t* output, int* are_probabilities,
                                                   regio_error* error);
/* Sets `finds` to 1 for a detector, and else to 0. */
REGIO_API regio_status regio_model_finds_boxes(const regio_model* model, int* finds, regio_error* error);

/* ---- Inference ---- */

/* Mixed lets large products round their factors to 16 bits. The default is mixed for training, and else float32. */
enum { REGIO_PRECISION_AUTO, REGIO_PRECISION_FLOAT32, REGIO_PRECISION_MIXED };

typedef struct regio_run_options {
  size_t struct_size;
  int64_t threads;      /* 0 takes one for each processor. */
  int64_t cached_plans; /* How many sets of input shapes stay planned. */
  regio_cancel_callback cancelled;
  void* user;
  int64_t eval_mode;           /* Nonzero makes a file that was exported for training act as in PyTorch's eval(). */
  int64_t memory_budget_bytes; /* Bounds the peak resident memory of the process; 0 for no bound. */
  int64_t precision;           /* REGIO_PRECISION_* */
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

/* ---- Prediction: what the scores mean ---- */

typedef struct regio_predictor regio_predictor;

typedef struct regio_class_probability {
  int64_t index;
  const char* name; /* The index, where the model names no classes. */
  double probability;
} regio_class_probability;

/* An object in a photo. */
typedef struct regio_box {
  int64_t index; /* These three are as in regio_class_probability. */
  const char* name;
  double probability;
  double edges[4]; /* Left, top, right and bottom: in the upright photo's own pixels or, for tensors, in the input's. */
} regio_box;

/* What a model says of one example: classes, boxes, text, or else values. Later releases may add more at the end. */
typedef struct regio_prediction {
  const regio_class_probability* classes; /* The likeliest first. */
  size_t class_count;                     /* 0 where the model gives something else. */
  /* Without the batch axis, in any rank: float32, or int64 class numbers for CTC. Empty where there are classes. */
  regio_tensor values;
  const regio_box* boxes; /* The likeliest first. NULL unless the model is a detector, which may also find none. */
  size_t box_count;
  const char* text; /* NULL unless the model writes, as for a dataset of recordings. */
} regio_prediction;

/* A predictor always runs in eval mode. One thread at a time may use it. */
REGIO_API regio_status regio_predictor_create(const regio_model* model, const regio_run_options* options,
                                              regio_predictor** predictor, regio_error* error);
REGIO_API void regio_predictor_free(regio_predictor* predictor);
/* Predicts any number of examples, even if the file fixes its batch size, and writes that number to `count` unless it
 * is NULL. `top` keeps only that many of the likeliest classes; 0 keeps all. */
REGIO_API regio_status regio_predictor_predict(regio_predictor* predictor, const regio_tensor* inputs,
                                               size_t input_count, int64_t top, size_t* count, regio_error* error);
/* The last call's prediction for one example, or NULL if there is none. It lives until the next such call. */
REGIO_API const regio_prediction* regio_predictor_result(const regio_predictor* predictor, size_t row);

/* ---- Language models. regio/text.h adds text. ---- */

typedef struct regio_generator regio_generator;

enum { REGIO_ENDING_END_TOKEN, REGIO_ENDING_MAX_TOKENS, REGIO_ENDING_CONTEXT_FULL, REGIO_ENDING_CANCELLED };

/* The fields mean what those of regio::GenerateOptions do, in generator.hpp. */
typedef struct regio_generate_options {
  size_t struct_size;
  int64_t max_tokens;
  double temperature; /* Or REGIO_AUTO, for the model's. */
  double top_p;       /* Or REGIO_AUTO. */
  uint64_t seed;
  const int64_t* end_tokens;
  size_t end_token_count;
  int64_t context_length;
  /* Hears of each token. With a tokenizer, `text` holds the whole characters that it completes; else it is empty. */
  void (*on_token)(void* user, int64_t token, const char* text);
  void* user;
  int64_t top_k;             /* Or REGIO_AUTO, which a struct that ends before it also means. */
  double repetition_penalty; /* Or REGIO_AUTO, or 0 for the same. */
  int64_t ignore_unsupported;
} regio_generate_options;

/* What it points to lives until the generator's next call. */
typedef struct regio_generated {
  size_t struct_size;
  const int64_t* tokens;
  size_t token_count;
  int64_t ending;   /* REGIO_ENDING_* */
  const char* text; /* Empty without a tokenizer. */
} regio_generated;

REGIO_API void regio_generate_options_init(regio_generate_options* options, size_t struct_size);

/* One thread at a time may use a generator. */
REGIO_API regio_status regio_generator_create(const regio_model* model, const regio_run_options* options,
                                              regio_generator** generator, regio_error* error);
REGIO_API void regio_generator_free(regio_generator* generator);
/* Continues the prompt. `result` may be NULL; a cancelled call fills it with the tokens so far. */
REGIO_API regio_status regio_generator_generate(regio_generator* generator, const int64_t* prompt, size_t prompt_count,
                                                const regio_generate_options* options, regio_generated* result,
                                                regio_error* error);

/* ---- Training ---- */

enum {
  REGIO_LOSS_AUTO,
  REGIO_LOSS_CROSS_ENTROPY,
  REGIO_LOSS_MEAN_SQUARED_ERROR,
  REGIO_LOSS_BINARY_CROSS_ENTROPY,
  REGIO_LOSS_L1,
  REGIO_LOSS_CTC,
  REGIO_LOSS_CONTRASTIVE,
  REGIO_LOSS_DETECTION
};
enum { REGIO_OPTIMIZER_ADAMW, REGIO_OPTIMIZER_SGD };
enum { REGIO_SCHEDULE_AUTO, REGIO_SCHEDULE_CONSTANT, REGIO_SCHEDULE_COSINE, REGIO_SCHEDULE_LINEAR };
enum { REGIO_HEAD_AUTO, REGIO_HEAD_REPLACE, REGIO_HEAD_GROW, REGIO_HEAD_ATTACH };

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

typedef struct regio_class_result {
  const char* name;  /* Its number, where classes have no names. */
  int64_t labelled;  /* Examples of this class. */
  int64_t predicted; /* Examples that were taken for it. */
  int64_t correct;
} regio_class_result;

typedef struct regio_evaluation {
  size_t struct_size;
  int64_t examples;
  double loss;
  double accuracy; /* A fraction; NaN where no classes are picked. */
  double iou;      /* The intersection over union of masks; otherwise NaN. */
  /* Those that were labelled or predicted. They live until the trainer's next evaluation, or for the callback. */
  const regio_class_result* classes;
  size_t class_count;
  double rmse;           /* The root of the mean squared error, in the labels' units; NaN but for a loss on numbers. */
  double mae;            /* Likewise, the mean absolute error. */
  double guess_accuracy; /* Of always guessing the commonest class of these examples; or NaN. */
  double guess_rmse;     /* Of always guessing the mean of each column of their targets; or NaN. */
  double wer;            /* The word error rate of a model that writes; or NaN. */
  double map50;          /* The mean average precision of boxes at an IoU of 0.5; or NaN. */
  double map;            /* The mean of that over IoUs from 0.5 to 0.95; or NaN. */
  double recall;         /* The share of anchors whose embedding lies nearest to their positive's; or NaN. */
  const double* class_ap50; /* For each of `classes`: the average precision of its boxes; or NaN. */
} regio_evaluation;

enum { REGIO_FIT_FINISHED, REGIO_FIT_STOPPED_EARLY, REGIO_FIT_CANCELLED };

/* How a fit ended. Later releases may add more at the end. */
typedef struct regio_fit_result {
  int64_t end;   /* REGIO_FIT_* */
  int64_t steps; /* With those before a resume. */
  int64_t skipped_steps;
  int64_t kept_step;              /* The step that gave the weights; 0 for a solved head alone. */
  const char* summary;            /* Sentences on what was kept, and how good it is. Empty when cancelled. */
  const regio_evaluation* before; /* NULL without validation data. */
  const regio_evaluation* after;  /* Of the weights as they will be saved. Also NULL when cancelled. */
  const int64_t* validation_rows; /* Those of the data that `validation_split` held out. */
  size_t validation_row_count;
} regio_fit_result;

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
  int64_t patience; /* Or REGIO_AUTO. */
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
  regio_cancel_callback cancelled; /* Also asked while the trainer is created. */
  void* user;

  const char* freeze; /* Weights with a match of this regular expression stay, whatever else chose them. */

  int64_t train_mode;
  /* Other ways to state the loss. The arrays that they name go among the inputs of the examples. */
  const char* const* loss_terms; /* Each is "output=NAME,labels=ARRAY[,loss=KIND][,weight=X]". */
  size_t loss_term_count;
  const char* loss_file;
  const char* minimize;

  int64_t keep_classes;
  int64_t record_classes;

  double head_learning_rate; /* Or REGIO_AUTO. */

  int64_t precision; /* REGIO_PRECISION_* */
} regio_train_options;

/* Examples in memory, stacked along the first axis of the labels and the batch axis of each input that has one. */
typedef struct regio_examples {
  const regio_tensor* inputs;
  size_t input_count;
  regio_tensor labels; /* Class numbers, or targets in the shape of the output. All zero if the loss needs none. */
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
/* That of the last fit, if it returned REGIO_OK or was cancelled; otherwise NULL. It lives until the next fit. */
REGIO_API const regio_fit_result* regio_trainer_fit_result(const regio_trainer* trainer);
/* What was decided so far, as sentences. They live until this is next called on the trainer. */
REGIO_API regio_status regio_trainer_notes(regio_trainer* trainer, const char* const** notes, size_t* count,
                                           regio_error* error);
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

/* All that trains as one vector of `count` floats, for a fleet of devices; see docs/fleets.md. */
REGIO_API regio_status regio_trainer_flat_size(const regio_trainer* trainer, size_t* count, regio_error* error);
REGIO_API regio_status regio_trainer_read_flat_weights(const regio_trainer* trainer, float* weights, size_t count,
                                                       regio_error* error);
/* Starts a round from these weights, with a new optimiser and schedule. A wrong count or a value that is not finite is
 * refused, and nothing changes. */
REGIO_API regio_status regio_trainer_write_flat_weights(regio_trainer* trainer, const float* weights, size_t count,
                                                        regio_error* error);
/* Writes the flat weights less `start` to `delta`, which may be the same memory. It is scaled down to an L2 norm of at
 * most `clip_norm` unless that is 0, and then gets normal noise with a deviation of `noise_multiplier * clip_norm`. */
REGIO_API regio_status regio_trainer_flat_delta(const regio_trainer* trainer, const float* start, float* delta,
                                                size_t count, double clip_norm, double noise_multiplier,
                                                regio_error* error);

/* A model with a copy of the current weights. */
REGIO_API regio_status regio_trainer_model(const regio_trainer* trainer, regio_model** model, regio_error* error);
/* Writes the model's graph with the current weights, as an ONNX file that appears whole or not at all. */
REGIO_API regio_status regio_trainer_save_model(const regio_trainer* trainer, const char* path, regio_error* error);
/* Writes only what trained, as a safetensors file. */
REGIO_API regio_status regio_trainer_save_adapter(const regio_trainer* trainer, const char* path, regio_error* error);
/* Writes LoRA adapters as a folder that PEFT loads. */
REGIO_API regio_status regio_trainer_save_peft_adapter(const regio_trainer* trainer, const char* folder,
                                                       regio_error* error);
/* Fails where that would. Ask before a long fine-tune. */
REGIO_API regio_status regio_trainer_check_peft_adapter(const regio_trainer* trainer, regio_error* error);
/* Saves weights, optimiser and position. */
REGIO_API regio_status regio_trainer_save_checkpoint(const regio_trainer* trainer, const char* directory,
                                                     regio_error* error);
/* Sets `found` to 0, and changes nothing, if the directory holds no checkpoint. */
REGIO_API regio_status regio_trainer_load_checkpoint(regio_trainer* trainer, const char* directory, int* found,
                                                     regio_error* error);

/* ---- Datasets ---- */

/* Examples that are read when they are needed, so that memory does not grow with their number. Fill one in yourself, or
 * have regio/data.h open one. */
typedef struct regio_dataset {
  size_t struct_size;
  int64_t size; /* How many examples `read` has. */
  /* Sets `example`, which starts as zeros, to a batch of the one example `row`. All must have the same types and
   * shapes. What it points to is copied, and must live until the next call. `seed` is 0 or, in training and if
   * `augments` is set, the random bits from which alone a flip or a crop must follow. Another status than REGIO_OK
   * ends the caller's call, with the message that is left in `error`. */
  regio_status (*read)(void* user, int64_t row, uint64_t seed, regio_examples* example, regio_error* error);
  void* user;
  int64_t augments;
  const regio_examples* examples; /* In place of `size` and `read`: examples that are in memory. */
  const char* const* class_names; /* What label 0, 1, ... is called. Names are compared by their bytes. */
  size_t class_count;
  const regio_entry* metadata; /* What the tuned file should record, such as regio_image_recipe_entries. */
  size_t metadata_count;
  struct regio_opened* opened; /* Only regio/data.h sets it. */
} regio_dataset;

/* Also fits the head to the classes that `data` names, and takes over its metadata. It may read the first example, and
 * does not keep `data`. The classes of the tuned model, which regio_trainer_step goes by, may have other numbers. */
REGIO_API regio_status regio_trainer_create_for(const regio_model* model, const regio_train_options* options,
                                                const regio_dataset* data, regio_trainer** trainer, regio_error* error);
/* As regio_trainer_fit and regio_trainer_evaluate. Named classes are matched with the trainer's by name. */
REGIO_API regio_status regio_trainer_fit_dataset(regio_trainer* trainer, const regio_dataset* data,
                                                 const regio_dataset* validation, regio_error* error);
REGIO_API regio_status regio_trainer_evaluate_dataset(regio_trainer* trainer, const regio_dataset* data,
                                                      regio_evaluation* evaluation, regio_error* error);
/* As `regio eval`. Of the options, the loss, `batch_size`, `threads`, `memory_budget_bytes`, `precision`, `on_message`
 * and `cancelled` apply. Unless they state a loss, it is the one that the model was tuned with. */
REGIO_API regio_status regio_model_evaluate(const regio_model* model, const regio_train_options* options,
                                            const regio_dataset* data, regio_evaluation** evaluation,
                                            regio_error* error);
/* Only for those of regio_model_evaluate. */
REGIO_API void regio_evaluation_free(regio_evaluation* evaluation);

/* The prediction lives for the call. Nonzero ends the predicting with REGIO_CANCELLED. */
typedef int (*regio_prediction_callback)(void* user, int64_t row, const regio_prediction* prediction);
/* Passes on the prediction of each row, in order. It reads up to `batch_size` rows at once; 0 takes the default. */
REGIO_API regio_status regio_predictor_predict_dataset(regio_predictor* predictor, const regio_dataset* data,
                                                       int64_t top, int64_t batch_size,
                                                       regio_prediction_callback on_prediction, void* user,
                                                       regio_error* error);

/* ---- Images: pixels become an input exactly as those of a PNG file do on the command line. ---- */

/* Neither ever changes, so any number of threads may use them at once. */
typedef struct regio_image_recipe regio_image_recipe;
typedef struct regio_image regio_image;

/* The fields mean what those of regio::ImageOptions do, in image_options.hpp. What is left as the *_init function sets
 * it follows what the model has recorded, and then the default. */
typedef struct regio_image_options {
  size_t struct_size;
  int64_t height; /* Set both or neither. */
  int64_t width;
  int64_t resize;
  int64_t stretch; /* 0, 1 or REGIO_AUTO. */
  const double* mean;
  size_t mean_count;
  const double* deviation;
  size_t deviation_count;
  int64_t flip;
  int64_t crop;
} regio_image_options;

/* Rows of bytes, from the top. Transparent pixels lie on white. */
typedef struct regio_pixels {
  size_t struct_size;
  const void* data;
  size_t size; /* In bytes. */
  int64_t height;
  int64_t width;
  int64_t row_bytes;     /* From the start of one row to the next; 0 if there is no gap. */
  int64_t premultiplied; /* Nonzero if the colours are multiplied by alpha, as in Android's bitmaps. */
  int64_t orientation;   /* EXIF's code from 1 to 8, by which the image is turned upright; or 0. */
  int64_t channels;      /* 1 for grey, 3 for RGB, and 4 or 0 for RGBA. */
} regio_pixels;

REGIO_API void regio_image_options_init(regio_image_options* options, size_t struct_size);

REGIO_API regio_status regio_image_recipe_create(const regio_model* model, const regio_image_options* options,
                                                 regio_image_recipe** recipe, regio_error* error);
REGIO_API void regio_image_recipe_free(regio_image_recipe* recipe);
/* Describes the model's input for a batch of one image. */
REGIO_API const regio_tensor* regio_image_recipe_input(const regio_image_recipe* recipe);
/* The recipe, for regio_dataset::metadata. A model that has recorded it gives the same recipe without options. */
REGIO_API const regio_entry* regio_image_recipe_entries(const regio_image_recipe* recipe, size_t* count);

/* Keeps a small copy: 3 bytes for each pixel that the recipe can need. */
REGIO_API regio_status regio_image_create(const regio_image_recipe* recipe, const regio_pixels* pixels,
                                          regio_image** image, regio_error* error);
REGIO_API void regio_image_free(regio_image* image);
/* Writes the `data` of `input`, whose type and shape must be those of regio_image_recipe_input. With a `seed` of 0 it
 * takes the centre; with another, the recipe's `flip` and `crop` apply. */
REGIO_API regio_status regio_image_fill(const regio_image* image, uint64_t seed, const regio_tensor* input,
                                        regio_error* error);
/* As regio_predictor_predict, for images of a recipe that was made for the predictor's model. */
REGIO_API regio_status regio_predictor_predict_images(regio_predictor* predictor, const regio_image* const* images,
                                                      size_t image_count, int64_t top, regio_error* error);

/* ---- Files in memory ---- */

typedef struct regio_buffer regio_buffer;

REGIO_API const void* regio_buffer_data(const regio_buffer* buffer, size_t* size);
REGIO_API void regio_buffer_free(regio_buffer* buffer);

/* The bytes that the functions of these names without "_buffer" write. They are no part of a memory budget. */
REGIO_API regio_status regio_model_save_buffer(const regio_model* model, regio_buffer** buffer, regio_error* error);
REGIO_API regio_status regio_trainer_save_model_buffer(const regio_trainer* trainer, regio_buffer** buffer,
                                                       regio_error* error);
REGIO_API regio_status regio_trainer_save_adapter_buffer(const regio_trainer* trainer, regio_buffer** buffer,
                                                         regio_error* error);
/* As regio_model_with_adapter, and copies the bytes. A nonzero `foreign` accepts an adapter that records other weights
 * as its base, which messages call with_foreign_adapter. */
REGIO_API regio_status regio_model_with_adapter_buffer(const regio_model* base, const void* bytes, size_t size,
                                                       int foreign, regio_model** model, regio_error* error);

/* ---- A dry run of training ---- */

/* A float initializer, or a weight that training would add. */
typedef struct regio_weight_choice {
  regio_tensor weight;
  const char* reason; /* Such as "weight of Conv" or "a mask". */
  int64_t trains;
} regio_weight_choice;

/* The fields mean what those of regio::Inspection do, in inspect.hpp. Later releases may add more at the end. */
typedef struct regio_inspection {
  int64_t forward_flops;
  int64_t step_flops;
  int64_t peak_bytes; /* The resident memory that this process would reach in training. */
  int64_t micro_batch;
  const regio_tensor* inputs; /* With the shapes that the figures are for. */
  size_t input_count;
  const regio_weight_choice* weights;
  size_t weight_count;
  const char* const* run_blockers;
  size_t run_blocker_count;
  const char* const* train_blockers;
  size_t train_blocker_count;
  const char* const* notes;
  size_t note_count;
  const char* recipe; /* Every decision of the run, as JSON. */
} regio_inspection;

/* What blocks training is listed, and is no failure. Without `data`, open extents are guessed. */
REGIO_API regio_status regio_model_inspect(const regio_model* model, const regio_train_options* options,
                                           const regio_dataset* data, regio_inspection** inspection,
                                           regio_error* error);
/* Likewise, for a fit with `validation`, on which its stages depend. */
REGIO_API regio_status regio_model_inspect_with_validation(const regio_model* model, const regio_train_options* options,
                                                           const regio_dataset* data, const regio_dataset* validation,
                                                           regio_inspection** inspection, regio_error* error);
REGIO_API void regio_inspection_free(regio_inspection* inspection);

#ifdef __cplusplus
}
#endif
