// Running a causal language model token by token, with plans that serve every position.
#pragma once

#include "tools/libregio/generate/encoded_source.hpp"
#include "tools/libregio/generate/length_switches.hpp"
#include "tools/libregio/generate/position_values.hpp"
#include "tools/libregio/generate/token_cache.hpp"
#include "tools/libregio/generate/token_ports.hpp"
#include "tools/libregio/session/session.hpp"

namespace regio {

/// What a decoder runs. Only a network with an encoder has the other members.
struct DecodingNetwork {
  std::shared_ptr<const SharedNetwork> network;
  /// The last values that follow from the encoder's result alone, such as the keys of cross-attention.
  std::vector<std::string> source_values;
  /// Those that follow from shapes and constants alone, where a token's values meet them.
  std::vector<std::string> shape_values;
  bool masks_slots = false;  ///< Every softmax over the past adds `kSlotMask` to its scores.
};
constexpr const char* kSlotMask = "regio.slot_mask";

/// Keys and values stay in variables of a fixed capacity, and each step writes its rows there. The model's own mask
/// hides the slots that are not filled yet, and attention skips what its mask hides. So a token costs by its position,
/// and a plan is made only when the capacity or the width of a step changes.
/// A state of a fixed size sums up all tokens so far. It must see no padding, and cannot go back to fewer tokens.
class Decoder {
 public:
  Decoder(const DecodingNetwork& network, std::unique_ptr<Backend> backend, int64_t cached_plans, int64_t budget_bytes,
          Precision precision);

  /// The most tokens that the file's shapes allow, or 0.
  int64_t fixed_length() const { return fixed_length_; }

  /// Later tokens follow this source, which is empty for a model without an encoder. It is encoded for the first of
  /// them, so that `plan_ahead` comes before any work.
  void take_source(const Tensors& source, const CancelCheck& cancelled);

  /// Under a tight budget, makes the cache and the plans for a text that grows from `prompt_length` tokens to
  /// `final_length`. Throws ErrorKind::Limit, with the least budget for all of it, if they do not fit.
  void plan_ahead(int64_t prompt_length, int64_t final_length, int64_t context_length, const CancelCheck& cancelled);

  /// The logits of the token after `tokens`, which live until the next call. What the cache holds of their start is
  /// not computed again. No position reaches `context_length`, not even for padding.
  std::span<const float> logits_after(std::span<const int64_t> tokens, int64_t context_length,
                                      const CancelCheck& cancelled);

 private:
  /// How the graph treats its past.
  enum class Past {
    None,      ///< It takes none, and sees the whole text each time.
    Buffer,    ///< It writes into a past that is longer than needed, as GroupQueryAttention does.
    Appended,  ///< It appends to its past. That is padded on the left, so that sliding windows hold.
    Exact,     ///< It appends, but lacks a mask or positions, so nothing can be padded: each step has its own plan.
    Masked,    ///< As Appended, one token at a time, for a graph that has been given a mask and is fed its positions.
  };
  /// `count` tokens from position `first` on, padded to `width`.
  struct Window {
    int64_t first;
    int64_t count;
    int64_t width;
    bool gives_logits;
    int64_t text_length;  ///< Of the whole text, which the switches go by.
  };

  Shape shape_of(const TokenPorts::Cache& cache, int64_t tokens) const;
  Tensors trial_feeds(int64_t past, int64_t tokens, int64_t mask_width) const;
  bool has_encoder() const;
  void study_past();
  void keep_shared_start(std::span<const int64_t> tokens);
  bool has_ample_budget(int64_t tokens) const;
  void enlarge_cache(int64_t capacity);
  /// The slots of the cache that may be used.
  int64_t room() const { return std::min(capacity_, context_length_); }
  /// Those that lead from `cached` tokens in the cache to the logits after `length`.
  std::vector<Window> windows_for(int64_t cached, int64_t length) const;
  Executable& plan_for(const Window& window, const Tensors& feeds);
  void run(std::span<const int64_t> tokens, const Window& window, const CancelCheck& cancelled);
  Tensors feeds_for(std::span<const int64_t> tokens, const Window& window);
  /// The slots of the past that the graph is given.
  int64_t past_length(const Window& window) const;
  Tensors token_feeds(std::span<const int64_t> tokens, const Window& window) const;
  Values define(Trace& trace, const Window& window) const;

  Session session_;
  TokenPorts ports_;
  std::string logits_name_;
  int64_t fixed_length_ = 0;
  Past past_ = Past::None;
  bool has_states_ = false;  ///< Of a fixed size.
  LengthSwitches switches_;
  std::optional<EncodedSource> source_;
  PositionValues positions_;
  bool masks_slots_ = false;
  int64_t text_length_ = 0;     ///< Of the latest call.
  int64_t context_length_ = 0;  ///< Of the latest call.
  int64_t head_size_ = 0;       ///< Of the caches that do not declare theirs.
  int64_t capacity_ = 0;
  std::vector<TokenCache> caches_;
  std::vector<int64_t> cached_tokens_;
  Tensor logits_;
};

}  // namespace regio
