#include "tools/libregio/c/generator.hpp"

#include "tools/libregio/generate/sampling.hpp"

namespace regio::capi {
namespace {

regio_generate_options default_generate_options() {
  return {.max_tokens = GenerateOptions().max_tokens,
          .temperature = REGIO_AUTO,
          .top_p = REGIO_AUTO,
          .top_k = REGIO_AUTO,
          .repetition_penalty = REGIO_AUTO};
}

template <class Number>
std::optional<Number> unless_auto(Number number) {
  return number == static_cast<Number>(REGIO_AUTO) ? std::nullopt : std::optional(number);
}

/// A zero byte would end the text for C, so it becomes U+FFFD, as bytes do that are no UTF-8.
std::string without_zero_bytes(std::string_view text) {
  std::string kept;
  for (const char& byte : text) kept += byte == '\0' ? "\xEF\xBF\xBD" : std::string_view(&byte, 1);
  return kept;
}

}  // namespace

GenerateCall::GenerateCall(const int64_t* prompt, size_t prompt_count, const regio_generate_options* options,
                           regio_generated* result)
    : prompt_(required(prompt, "prompt"), prompt_count),
      given_(read_sized(options, default_generate_options())),
      result_(result) {
  if (given_.struct_size <= offsetof(regio_generate_options, top_k)) given_.top_k = REGIO_AUTO;
  if (given_.end_token_count > 0) required(given_.end_tokens, "end_tokens");
  if (result != nullptr) check_struct_size(result->struct_size);
}

GenerateOptions GenerateCall::options() const {
  GenerateOptions options{given_.max_tokens, unless_auto(given_.temperature), unless_auto(given_.top_p), given_.seed};
  options.end_tokens.assign(given_.end_tokens, given_.end_tokens + given_.end_token_count);
  options.context_length = given_.context_length;
  options.top_k = unless_auto(given_.top_k);
  if (given_.repetition_penalty != 0) options.repetition_penalty = unless_auto(given_.repetition_penalty);
  options.ignore_unsupported = given_.ignore_unsupported != 0;
  return options;
}

void GenerateCall::report(int64_t token, std::string_view text) const {
  if (given_.on_token != nullptr) given_.on_token(given_.user, token, without_zero_bytes(text).c_str());
}

void GenerateCall::finish(regio_generator& generator) const {
  generator.last_text = without_zero_bytes(generator.last_text);
  const Generated& last = generator.last;
  const regio_generated filled{0, last.tokens.data(), last.tokens.size(), static_cast<int64_t>(last.ending),
                               generator.last_text.c_str()};
  if (result_ != nullptr) write_sized(filled, result_, result_->struct_size);
  if (last.ending == Ending::Cancelled) throw_error(ErrorKind::Cancelled, "cancelled");
}

}  // namespace regio::capi

using namespace regio::capi;

void regio_generate_options_init(regio_generate_options* options, size_t struct_size) {
  write_sized(default_generate_options(), options, struct_size);
}

regio_status regio_generator_create(const regio_model* model, const regio_run_options* options,
                                    regio_generator** generator, regio_error* error) {
  return create(generator, error, [&] {
    const auto [chosen, cancelled] = run_options_of(options);
    return new regio_generator{regio::Generator(required(model, "model")->model, chosen), cancelled};
  });
}

void regio_generator_free(regio_generator* generator) { delete generator; }

regio_status regio_generator_generate(regio_generator* generator, const int64_t* prompt, size_t prompt_count,
                                      const regio_generate_options* options, regio_generated* result,
                                      regio_error* error) {
  return guarded(error, [&] {
    regio::require_generation();
    const GenerateCall call(prompt, prompt_count, options, result);
    required(generator, "generator")->last_text.clear();
    generator->last = generator->generator.generate(
        call.prompt(), call.options(), [&](int64_t token) { call.report(token, ""); }, generator->cancelled);
    call.finish(*generator);
  });
}
