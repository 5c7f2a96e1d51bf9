// generation_config.json, and the "search" of genai_config.json.
#include "core/text.hpp"
#include "tools/libregio/folder/readers.hpp"

namespace regio {
namespace {

// clang-format off
constexpr std::string_view kHarmlessInGeneration[] = {
    // The tokenizer reads the special tokens, and the caller says how much to generate.
    "bos_token_id", "eos_token_id", "pad_token_id", "decoder_start_token_id", "max_length", "max_new_tokens", "max_time",
    "num_return_sequences",
    // How another engine computes, and what it returns.
    "transformers_version", "trust_remote_code", "attn_implementation", "use_cache", "cache_implementation",
    "cache_config", "max_cache_len", "compile_config", "disable_compile", "continuous_batching_config", "low_memory",
    "prefill_chunk_size", "chunk_size", "past_present_share_buffer", "batch_size", "random_seed", "output_attentions",
    "output_hidden_states", "output_scores", "output_logits", "return_dict_in_generate", "renormalize_logits",
    "remove_invalid_values", "use_mtp", "num_assistant_tokens", "num_assistant_tokens_schedule",
    "assistant_confidence_threshold", "assistant_lookbehind", "target_lookbehind", "prompt_lookup_num_tokens",
    "max_matching_ngram_size",
    // Only a search with several beams reads these.
    "early_stopping", "length_penalty", "num_beam_groups", "diversity_penalty",
    // These values switch a setting off.
    "num_beams=1", "min_length=0", "min_new_tokens=0", "no_repeat_ngram_size=0", "encoder_no_repeat_ngram_size=0",
    "encoder_repetition_penalty=1", "guidance_scale=1", "penalty_alpha=0", "presence_penalty=0", "frequency_penalty=0",
    "min_p=0", "typical_p=1", "epsilon_cutoff=0", "eta_cutoff=0"};
constexpr std::string_view kOnlyForSampling[] = {
    "temperature", "top_k", "top_p", "min_p", "top_h", "typical_p", "epsilon_cutoff", "eta_cutoff"};
constexpr const char* kGenerationInConfig[] = {
    "do_sample", "temperature", "top_k", "top_p", "typical_p", "repetition_penalty", "num_beams", "min_length",
    "no_repeat_ngram_size", "bad_words_ids", "suppress_tokens", "begin_suppress_tokens", "forced_bos_token_id",
    "forced_decoder_ids"};
constexpr std::string_view kHarmlessWithEncoder[] = {
    // An answer that is cut short is reported so.
    "forced_eos_token_id",
    // Whisper's prompt and timestamps, which whoever makes the prompt reads.
    "lang_to_id", "task_to_id", "is_multilingual", "language", "task", "no_timestamps_token_id", "prev_sot_token_id",
    "max_initial_timestamp_index", "return_timestamps", "alignment_heads"};
// clang-format on

void add_tokens(Metadata& entries, const char* name, const std::vector<double>& tokens) {
  std::vector<std::string> words;
  words.reserve(tokens.size());
  for (const double token : tokens) words.push_back(text("{}", token));
  if (!tokens.empty()) entries[text("regio.generation.{}", name)] = text("[{}]", joined(words));
}

}  // namespace

Metadata decoder_entries(Settings& generation, Settings config) {
  config.fall_back_on(config.object("decoder"));
  Metadata entries;
  add_tokens(entries, "start_tokens",
             (generation.has("decoder_start_token_id") ? generation : config).numbers("decoder_start_token_id"));
  std::vector<double> forced;
  if (const std::optional<double> first = generation.number("forced_bos_token_id")) forced = {1, *first};
  for (const std::string& pair : elements_of(generation.json("forced_decoder_ids"))) {
    const std::vector<double> numbers = Settings(text("{{\"\": {}}}", pair)).numbers("");  // none if the token is null
    if (numbers.size() == 2) forced.insert(forced.end(), numbers.begin(), numbers.end());
  }
  add_tokens(entries, "forced_tokens", forced);
  for (const char* key : {"max_target_positions", "max_position_embeddings"}) {
    if (const std::optional<double> most = config.number(key))
      entries.emplace("regio.generation.context_length", text("{}", *most));
  }
  generation.pass_over(kHarmlessWithEncoder);
  return entries;
}

Metadata generation_entries(Settings generation) {
  if (generation.empty()) return {};
  Metadata entries{{"regio.generation.temperature", "0"}};
  add_tokens(entries, "suppressed_tokens", generation.numbers("suppress_tokens"));
  add_tokens(entries, "suppressed_first_tokens", generation.numbers("begin_suppress_tokens"));
  const auto take = [&](const std::string& key, double otherwise) {
    entries["regio.generation." + key] = text("{}", generation.number(key).value_or(otherwise));
  };
  take("repetition_penalty", 1);
  if (generation.flag("do_sample").value_or(false)) {  // with the defaults of Transformers
    take("temperature", 1);
    take("top_p", 1);
    take("top_k", 50);
  } else {
    generation.pass_over(kOnlyForSampling);
  }
  generation.pass_over(kHarmlessInGeneration);
  if (!generation.rest().empty()) entries["regio.generation.unsupported"] = joined(generation.rest());
  return entries;
}

Settings generation_settings_in(Settings config) {
  Settings generation;
  for (const char* key : kGenerationInConfig) {
    if (config.has(key)) generation.fall_back_on(Settings(text("{{\"{}\": {}}}", key, config.json(key))));
  }
  return generation;
}

}  // namespace regio
