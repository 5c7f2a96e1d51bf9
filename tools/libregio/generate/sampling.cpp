#include "tools/libregio/generate/sampling.hpp"

#include <algorithm>
#include <cmath>

#include "core/text.hpp"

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

}  // namespace

void check_options(const GenerateOptions& options) {
  if (options.max_tokens < 1) fail("the most tokens to generate is {}, but must be 1 or more", options.max_tokens);
  if (options.context_length < 0) fail("the context length is {}, but must be 0 or more", options.context_length);
  if (!(options.temperature >= 0 && std::isfinite(options.temperature))) {
    fail("the temperature is {}, but must be 0 or more", options.temperature);
  }
  if (!(options.top_p > 0 && options.top_p <= 1)) fail("top_p is {}, but must be above 0 and at most 1", options.top_p);
}

int64_t sample_token(std::span<const float> logits, const GenerateOptions& options, Random& random) {
  int64_t best = 0;
  float highest = -INFINITY;
  for (int64_t token = 0; token < std::ssize(logits); ++token) {
    if (logits[token] <= highest) continue;
    best = token;
    highest = logits[token];
    if (!std::isfinite(highest)) break;
  }
  if (!std::isfinite(highest)) fail("the model gives a score of {} for the next token", highest);
  if (options.temperature == 0) return best;

  std::vector<WeightedToken> tokens;
  tokens.reserve(logits.size());
  for (const float logit : logits)
    tokens.push_back({std::exp((logit - highest) / options.temperature), std::ssize(tokens)});
  if (options.top_p < 1) keep_nucleus(tokens, options.top_p);
  double left = static_cast<double>(random.next() >> 11) * 0x1p-53 * total_weight(tokens);
  for (const WeightedToken& each : tokens) {
    if ((left -= each.weight) < 0) return each.token;
  }
  return best;  // by rounding
}

}  // namespace regio
