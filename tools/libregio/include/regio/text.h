/* The C API of the optional library regio::text. The conventions of regio.h hold, and all text is UTF-8. */
#pragma once

#include "regio/regio.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Any number of threads may use one at once. */
typedef struct regio_tokenizer regio_tokenizer;

typedef struct regio_message {
  const char* role; /* Such as "system", "user" or "assistant". */
  const char* content;
} regio_message;

/* From a folder that holds tokenizer.json, with the chat template and the settings beside it. */
REGIO_API regio_status regio_tokenizer_load(const char* path, regio_tokenizer** tokenizer, regio_error* error);
/* The one at `path` or, if that is NULL, beside the model's file; within the budget that the model was loaded with. */
REGIO_API regio_status regio_tokenizer_of(const regio_model* model, const char* path, regio_tokenizer** tokenizer,
                                          regio_error* error);
REGIO_API void regio_tokenizer_free(regio_tokenizer* tokenizer);

/* These write the number of tokens to `count`, and the tokens to `ids` unless it is NULL. They fail with REGIO_LIMIT if
 * `capacity` is then too small. A prompt is a chat, laid out by the template, and the opening of the answer. */
REGIO_API regio_status regio_tokenizer_encode(const regio_tokenizer* tokenizer, const char* text, int64_t* ids,
                                              size_t capacity, size_t* count, regio_error* error);
REGIO_API regio_status regio_tokenizer_encode_prompt(const regio_tokenizer* tokenizer, const regio_message* messages,
                                                     size_t message_count, int64_t* ids, size_t capacity, size_t* count,
                                                     regio_error* error);
/* Without special tokens. Read the text with regio_buffer_data; a zero byte follows it. */
REGIO_API regio_status regio_tokenizer_decode(const regio_tokenizer* tokenizer, const int64_t* ids, size_t count,
                                              regio_buffer** text, regio_error* error);

/* As regio_generator_generate, with text. The tokenizer gives the end tokens and the context length where the options
 * do not. Where the model writes a zero byte, the text has U+FFFD. */
REGIO_API regio_status regio_generator_answer(regio_generator* generator, const regio_tokenizer* tokenizer,
                                              const int64_t* prompt, size_t prompt_count,
                                              const regio_generate_options* options, regio_generated* result,
                                              regio_error* error);
/* Likewise, as `regio generate` does: `text` is a user's turn if the tokenizer has a chat template and the model no
 * encoder, and is otherwise taken as it is. */
REGIO_API regio_status regio_generator_answer_text(regio_generator* generator, const regio_tokenizer* tokenizer,
                                                   const char* text, const regio_generate_options* options,
                                                   regio_generated* result, regio_error* error);
REGIO_API regio_status regio_generator_answer_chat(regio_generator* generator, const regio_tokenizer* tokenizer,
                                                   const regio_message* messages, size_t message_count,
                                                   const regio_generate_options* options, regio_generated* result,
                                                   regio_error* error);

#ifdef __cplusplus
}
#endif
