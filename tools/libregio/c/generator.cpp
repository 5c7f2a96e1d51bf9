#include "tools/libregio/c/generator.hpp"

#include "core/text.hpp"

namespace regio::capi {
namespace {

regio_generate_options default_generate_options() {
  const GenerateOptions options;
  return {.max_tokens = options.max_tokens, .temperature = options.temperature, .top_p = options.top_p};
}

}  // namespace

GenerateCall::GenerateCall(const int64_t* prompt, size_t prompt_count, const regio_generate_options* options,
                           regio_generated* result)
    : prompt_(required(prompt, "prompt"), prompt_count),
      given_(read_sized(options, default_generate_options())),
      result_(result) {
  if (given_.end_token_count > 0) required(given_.end_tokens, "end_tokens");
  if (result != nullptr) check_struct_size(result->struct_size);
}

GenerateOptions GenerateCall::options() const {
  GenerateOptions options{given_.max_tokens, given_.temperature, given_.top_p, given_.seed};
  options.end_tokens.assign(given_.end_tokens, given_.end_tokens + given_.end_token_count);
  options.context_length = given_.context_length;
  return options;
}

void GenerateCall::report(int64_t token, std::string_view text) const {
  if (given_.on_token != nullptr) given_.on_token(given_.user, token, std::string(text).c_str());
}

void GenerateCall::finish(const regio_generator& generator) const {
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
    const GenerateCall call(prompt, prompt_count, options, result);
    required(generator, "generator")->last_text.clear();
    generator->last = generator->generator.generate(
        call.prompt(), call.options(), [&](int64_t token) { call.report(token, ""); }, generator->cancelled);
    call.finish(*generator);
  });
}
