#include "tools/libregio/generate/sampling.hpp"

#include <algorithm>
#include <cmath>
#include <functional>

#include "core/decimal.hpp"
#include "schema/json.hpp"

namespace regio {
namespace {

struct WeightedToken {
  double weight;
  int64_t token;
};

double total_weight(const std::vector<WeightedToken>& tokens) {
  double total = 0;
  for (const WeightedToken& each : tokens) total += each.weight;
  return total;
}

/// Keeps the fewest heaviest tokens that have `share` of the weight.
void keep_nucleus(std::vector<WeightedToken>& tokens, double share) {
  const double total = total_weight(tokens);
  // All that are lighter than this have less than the rest together, and need no sorting.
  const double negligible = (1 - share) * total / static_cast<double>(tokens.size());
  std::erase_if(tokens, [&](const WeightedToken& each) { return each.weight < negligible && each.weight < 1; });
  std::sort(tokens.begin(), tokens.end(), [](const WeightedToken& a, const WeightedToken& b) {
    return a.weight != b.weight ? a.weight > b.weight : a.token < b.token;
  });
  size_t count = 0;
  for (double kept = 0; count < tokens.size() && kept < share * total;) kept += tokens[count++].weight;
  tokens.resize(count);
}

/// The score of the k-th likeliest token. All that tie with it count among the top k.
float kth_score(std::vector<float> scores, int64_t k) {
  std::nth_element(scores.begin(), scores.begin() + k - 1, scores.end(), std::greater());
  return scores[k - 1];
}

double generation_setting(std::optional<double> given, const Metadata& metadata, const char* name, double otherwise) {
  const auto recorded = metadata.find(text("regio.generation.{}", name));
  if (given || recorded == metadata.end()) return given.value_or(otherwise);
  const std::optional<double> number = decimal_number(recorded->second);
  if (!number) fail("the model's {} is \"{}\", which is not a number", recorded->first, recorded->second);
  return *number;
}

std::vector<int64_t> recorded_tokens(const Metadata& metadata, const char* name) {
  const auto recorded = metadata.find(text("regio.generation.{}", name));
  try {
    return recorded == metadata.end() ? std::vector<int64_t>() : JsonReader(recorded->second).counts();
  } catch (const Error&) {
    fail("the model's {} is \"{}\", which is no list of tokens", recorded->first, recorded->second);
  }
}

}  // namespace

Sampler::Sampler(const GenerateOptions& options, const Metadata& metadata, std::span<const int64_t> prompt)
    : options_(options),
      prompt_(prompt.begin(), prompt.end()),
      context_length_(
          static_cast<int64_t>(std::clamp(generation_setting({}, metadata, "context_length", 0), 0.0, 1e9))),
      temperature_(generation_setting(options.temperature, metadata, "temperature", 0)),
      top_p_(generation_setting(options.top_p, metadata, "top_p", 1)),
      top_k_(generation_setting(options.top_k, metadata, "top_k", 0)),
      repetition_penalty_(generation_setting(options.repetition_penalty, metadata, "repetition_penalty", 1)),
      random_(options.seed, Draw::Token) {
  if (!(temperature_ >= 0 && std::isfinite(temperature_))) {
    fail("the temperature is {}, but must be 0 or more", temperature_);
  }
  if (!(top_p_ > 0 && top_p_ <= 1)) fail("top_p is {}, but must be above 0 and at most 1", top_p_);
  if (top_k_ < 0 || top_k_ != std::floor(top_k_)) fail("top_k is {}, but must be a whole number of 0 or more", top_k_);
  if (!(repetition_penalty_ > 0 && std::isfinite(repetition_penalty_))) {
    fail("the repetition penalty is {}, but must be above 0", repetition_penalty_);
  }
  if (prompt.empty()) {
    prompt_ = recorded_tokens(metadata, "start_tokens");
    forced_ = recorded_tokens(metadata, "forced_tokens");
  }
  if (options.suppresses) {
    suppressed_ = recorded_tokens(metadata, "suppressed_tokens");
    suppressed_first_ = recorded_tokens(metadata, "suppressed_first_tokens");
  }
  const auto unsupported = metadata.find("regio.generation.unsupported");
  if (unsupported == metadata.end() || unsupported->second.empty() || options.ignore_unsupported) return;
  fail(ErrorKind::Unsupported,
       "the model's settings of generation ask for {}, which regio lacks. GenerateOptions::ignore_unsupported "
       "generates without them",
       unsupported->second);
}

int64_t Sampler::next(std::span<const float> logits, std::span<const int64_t> tokens) {
  int64_t first_free = std::ssize(prompt_);
  for (size_t k = 0; k + 1 < forced_.size(); k += 2) {
    if (forced_[k] == std::ssize(tokens)) return forced_[k + 1];
    first_free = std::max(first_free, forced_[k] + 1);
  }
  scores_.assign(logits.begin(), logits.end());
  const auto penalty = static_cast<float>(repetition_penalty_);
  for (const int64_t token : tokens) {
    // From the logit, so that a token is penalised once however often it came. Some ids have no score.
    if (token < std::ssize(logits))
      scores_[token] = logits[token] < 0 ? logits[token] * penalty : logits[token] / penalty;
  }
  suppress(suppressed_);
  if (std::ssize(tokens) == first_free) suppress(suppressed_first_);
  if (options_.adjust_scores) options_.adjust_scores(scores_, tokens);
  int64_t best = 0;
  float highest = -INFINITY;
  for (int64_t token = 0; token < std::ssize(scores_); ++token) {
    if (scores_[token] <= highest) continue;
    best = token;
    highest = scores_[token];
    if (!std::isfinite(highest)) break;
  }
  if (!std::isfinite(highest)) fail("the model gives a score of {} for the next token", highest);
  return temperature_ == 0 ? best : draw(best);
}

void Sampler::suppress(const std::vector<int64_t>& tokens) {
  for (const int64_t token : tokens) {
    if (token < std::ssize(scores_)) scores_[token] = -INFINITY;
  }
}

int64_t Sampler::draw(int64_t best) {
  const bool keeps_all = top_k_ == 0 || top_k_ >= static_cast<double>(scores_.size());
  const float least = keeps_all ? -INFINITY : kth_score(scores_, static_cast<int64_t>(top_k_));
  std::vector<WeightedToken> tokens;
  for (int64_t token = 0; token < std::ssize(scores_); ++token) {
    if (scores_[token] >= least) tokens.push_back({std::exp((scores_[token] - scores_[best]) / temperature_), token});
  }
  if (top_p_ < 1) keep_nucleus(tokens, top_p_);
  double left = static_cast<double>(random_.next() >> 11) * 0x1p-53 * total_weight(tokens);
  for (const WeightedToken& each : tokens) {
    if ((left -= each.weight) < 0) return each.token;
  }
  return best;  // by rounding
}

}  // namespace regio
