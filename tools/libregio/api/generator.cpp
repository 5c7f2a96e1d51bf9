#include "regio/generator.hpp"

#include <algorithm>

#include "core/parts.hpp"
#include "tools/libregio/api/model_state.hpp"
#include "tools/libregio/edit/decoding_network.hpp"
#include "tools/libregio/generate/decoder.hpp"
#include "tools/libregio/generate/sampling.hpp"

namespace regio {

std::string to_string(Ending ending) {
  constexpr const char* kNames[] = {"end_token", "max_tokens", "context_full", "cancelled"};
  return kNames[static_cast<int>(ending)];
}

bool takes_tokens(const Model& model) {
  if (!kBuildsGeneration) return false;
  const TokenPorts ports(model.state()->network->graph());
  return ports.ids != nullptr && ports.unknown == nullptr;
}

bool has_encoder(const Model& model) {
  return kSeveralFilesPart.is_built && model.state()->network->tuned().joining != nullptr;
}

Tensors token_inputs(const Model& model, const Tensor& ids, const Tensor& mask) {
  require_generation();
  if (ids.rank() != 2 || mask.shape() != ids.shape()) {
    fail("the ids have shape {} and the mask {}, but both must be [batch, length]", to_string(ids.shape()),
         to_string(mask.shape()));
  }
  const TokenPorts ports(model.state()->network->graph());
  if (!has_encoder(model)) ports.require_known();
  return ports.first_feeds(ids, mask);
}

struct [[gnu::visibility("hidden")]] Generator::State : Decoder {
  using Decoder::Decoder;
  std::optional<Model> model;
};

Generator::Generator(const Model& model, const RunOptions& options) {
  require_generation();
  const Model::State& shared = *model.state();
  shared.network->require_supported();
  const DecodingNetwork network = kSeveralFilesPart.is_built && has_encoder(model) ? decoding_network(*shared.network)
                                                                                   : DecodingNetwork{shared.network};
  state_ = std::make_unique<State>(network, shared.shared_backend(options.threads), options.cached_plans,
                                   options.memory_budget_bytes, options.precision);
  state_->model = model;
}

Generator::Generator(Generator&&) noexcept = default;
Generator& Generator::operator=(Generator&&) noexcept = default;
Generator::~Generator() = default;

const Model& Generator::model() const { return state_->model.value(); }

Generated Generator::generate(std::span<const int64_t> prompt, const GenerateOptions& options,
                              const std::function<void(int64_t)>& on_token, const CancelCheck& cancelled) {
  return generate({}, prompt, options, on_token, cancelled);
}

Generated Generator::generate(const Tensors& source, std::span<const int64_t> prompt, const GenerateOptions& options,
                              const std::function<void(int64_t)>& on_token, const CancelCheck& cancelled) {
  require_generation();
  if (options.max_tokens < 1) fail("the most tokens to generate is {}, but must be 1 or more", options.max_tokens);
  if (options.context_length < 0) fail("the context length is {}, but must be 0 or more", options.context_length);
  Sampler sampler(options, model().metadata(), prompt);
  prompt = sampler.prompt();
  int64_t context = options.context_length > 0 ? options.context_length : INT64_MAX;
  for (const int64_t most : {state_->fixed_length(), sampler.context_length()}) {
    if (most > 0) context = std::min(context, most);
  }
  if (kSeveralFilesPart.is_built && prompt.empty() && has_encoder(model()))
    fail("the decoder has no token to start with. Its folder's config.json needs a decoder_start_token_id");
  if (prompt.empty()) fail("the prompt has no tokens");
  if (std::ssize(prompt) > context) {
    fail(ErrorKind::Limit, "the prompt has {} tokens, but the model takes only {}. Shorten it.", prompt.size(),
         context);
  }
  if (*std::ranges::min_element(prompt) < 0) fail("the prompt holds a negative token");

  std::vector<int64_t> text(prompt.begin(), prompt.end());
  Generated generated;
  try {
    state_->take_source(source, cancelled);
    // The last token is chosen, but not given to the model.
    const int64_t fed = std::min({options.max_tokens - 1, context - std::ssize(prompt), int64_t{INT32_MAX}});
    state_->plan_ahead(std::ssize(prompt), std::ssize(prompt) + fed, context, cancelled);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::Cancelled) return {{}, Ending::Cancelled};
    if (error.kind() != ErrorKind::Limit || options.max_tokens == options.context_length) throw;
    fail(ErrorKind::Limit, "{}. The whole answer is counted, so a lower GenerateOptions::max_tokens may need less",
         error.what());
  }
  while (std::ssize(generated.tokens) < options.max_tokens) {
    if (std::ssize(text) > context) return {generated.tokens, Ending::ContextFull};
    try {
      text.push_back(sampler.next(state_->logits_after(text, context, cancelled), text));
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::Cancelled) throw;
      return {generated.tokens, Ending::Cancelled};
    }
    generated.tokens.push_back(text.back());
    if (on_token) on_token(text.back());
    if (std::ranges::count(options.end_tokens, text.back()) > 0) return {generated.tokens, Ending::EndToken};
  }
  return generated;
}

}  // namespace regio
