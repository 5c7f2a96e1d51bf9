// Models that take tokens. The library regio::text turns text into tokens and back.
#pragma once

#include "regio/runner.hpp"

namespace regio {

/// Whether the model's inputs are token ids and what `token_inputs` can supply.
REGIO_API bool takes_tokens(const Model& model);
/// Whether the model is an encoder and a decoder. Its inputs are then the encoder's and "decoder_input_ids".
REGIO_API bool has_encoder(const Model& model);
/// Every input of the model for `ids`, [batch, length] and padded on the right, and `mask`, which is 0 for padding:
/// those two, the positions, token types of 0 and empty caches. Of a model with an encoder, only the decoder's.
REGIO_API Tensors token_inputs(const Model& model, const Tensor& ids, const Tensor& mask);

/// What is left unset follows the model's own settings. Without those, the likeliest token is taken.
struct GenerateOptions {
  int64_t max_tokens = 256;
  std::optional<double> temperature;  ///< Divides the logits. 0 takes the likeliest token.
  std::optional<double> top_p;        ///< Draws among the fewest likeliest tokens that together have this probability.
  uint64_t seed = 0;
  std::vector<int64_t> end_tokens;
  int64_t context_length = 0;    ///< The most tokens that the model can be given, prompt included; 0 if unknown.
  std::optional<int64_t> top_k;  ///< Draws among this many of the likeliest tokens, before top_p. 0 keeps all.
  /// Divides the positive logits of the tokens so far, the prompt's included, and multiplies the negative. 1 is none.
  std::optional<double> repetition_penalty;
  /// Generates even if the model has settings that regio lacks, such as beam search, and without them.
  bool ignore_unsupported = false;
  bool suppresses = true;  ///< Never chooses the tokens that the model's settings suppress.
  /// Called before each choice, with the scores of all tokens and the tokens so far. A score of -INFINITY rules one
  /// out.
  std::function<void(std::span<float> scores, std::span<const int64_t> tokens)> adjust_scores;
};

enum class Ending { EndToken, MaxTokens, ContextFull, Cancelled };
/// Such as "end_token".
REGIO_API std::string to_string(Ending ending);

struct Generated {
  std::vector<int64_t> tokens;  ///< With the end token, if there was one.
  Ending ending = Ending::MaxTokens;
};

/// Continues sequences of tokens with a causal language model. It keeps the keys and values of the last sequence, so a
/// prompt that starts alike, as the next turn of a chat does, costs only its new tokens. One thread at a time may use
/// it.
class REGIO_API Generator {
 public:
  explicit Generator(const Model& model, const RunOptions& options = {});
  Generator(Generator&&) noexcept;
  Generator& operator=(Generator&&) noexcept;
  ~Generator();

  /// `on_token` hears of each token as it is chosen. A cancelled call returns the tokens so far.
  Generated generate(std::span<const int64_t> prompt, const GenerateOptions& options = {},
                     const std::function<void(int64_t)>& on_token = {}, const CancelCheck& cancelled = {});
  /// For a model with an encoder. `source` holds the encoder's inputs for one example; it is encoded unless it equals
  /// the last one. `prompt` is all that the decoder starts with. An empty one follows the model's settings.
  Generated generate(const Tensors& source, std::span<const int64_t> prompt, const GenerateOptions& options = {},
                     const std::function<void(int64_t)>& on_token = {}, const CancelCheck& cancelled = {});

  const Model& model() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace regio
