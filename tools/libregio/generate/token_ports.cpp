#include "tools/libregio/generate/token_ports.hpp"

#include "core/parts.hpp"
#include "core/text.hpp"
#include "geometry/rules/rule.hpp"
#include "tools/libregio/session/feeds.hpp"
#include "tools/libregio/session/joined_names.hpp"

namespace regio {
namespace {

/// ".3.key" of "past_key_values.3.key" and of "present.3.key".
std::string_view cache_name(std::string_view name, const hints::NameHint& tense) {
  for (const hints::NameHint& prefix : {tense, hints::kCacheInfix}) {
    if (prefix.fits(name)) name.remove_prefix(std::string_view(prefix.word).size());
  }
  return name;
}

bool has_rank(const Port& port, size_t rank) { return !port.shape || port.shape->size() == rank; }

bool has_fixed_size(const Port& past) {
  const auto is_fixed = [](const Dimension& axis) { return axis.extent >= 0; };
  return past.shape && past.shape->size() > 1 && std::all_of(past.shape->begin() + 1, past.shape->end(), is_fixed);
}

bool is_keys_or_values(const Port& past) {
  const bool is_named_so = hints::kCachedKeys.fits(past.name) || past.name.ends_with("value");
  return past.shape && has_rank(past, 4) && (is_named_so || !has_fixed_size(past));
}

}  // namespace

std::string present_of(const Graph& graph, const Port& past) {
  for (const Port& output : graph.outputs) {
    if (hints::kPresent.fits(output.name) &&
        cache_name(output.name, hints::kPresent) == cache_name(past.name, hints::kPast)) {
      return output.name;
    }
  }
  return "";
}

TokenPorts::TokenPorts(const Graph& graph) {
  const std::vector<const Port*> inputs = required_inputs(graph);
  // Beside a decoder's own ids, other tokens and their mask are the encoder's.
  const bool has_source = kSeveralFilesPart.is_built && !inputs.empty() && inputs.back()->name == kDecoderIds;
  for (const Port* port : inputs) {
    const std::string& name = port->name;
    const bool is_lone_integer = inputs.size() == 1 && port->type && !is_float(*port->type);
    if (has_source && !hints::kPast.fits(name)) {
      (port == inputs.back() ? ids : unknown) = port;
    } else if ((hints::kTokenIds.fits(name) || is_lone_integer) && has_rank(*port, 2)) {
      ids = port;
    } else if (hints::kAttentionMask.fits(name) && has_rank(*port, 2)) {
      mask = port;
    } else if (hints::kPositions.fits(name) && has_rank(*port, 2)) {
      positions = port;
    } else if (hints::kTokenTypes.fits(name)) {
      token_types = port;
    } else if (hints::kCacheSwitch.fits(name)) {
      cache_switch = port;
    } else if (hints::kPast.fits(name) && (is_keys_or_values(*port) || has_fixed_size(*port))) {
      caches.push_back({port, present_of(graph, *port), is_keys_or_values(*port)});
    } else if (unknown == nullptr) {
      unknown = port;
    }
  }
}

void TokenPorts::require_known() const {
  if (ids == nullptr) fail("the model takes no tokens: it has no input \"input_ids\" of the shape [batch, length]");
  if (unknown == nullptr) return;
  fail(ErrorKind::Unsupported,
       "the model's input \"{}\" ({}) cannot be made from tokens, as attention_mask, position_ids, token_type_ids and "
       "past_key_values.* can",
       unknown->name, to_string(spec_of(*unknown)));
}

Tensors TokenPorts::feeds(const Tensor& tokens, const Tensor& attended, int64_t first_position, bool has_past) const {
  Tensors all;
  const auto give = [&](const Port* port, const Tensor& tensor) {
    if (port != nullptr) all[port->name] = tensor.cast(computed_type(port->type.value_or(tensor.dtype())));
  };
  give(ids, tokens);
  give(mask, attended);
  give(token_types, Tensor(DType::Int64, tokens.shape()));
  give(cache_switch, Tensor::of<bool>({1}, {has_past}));
  const Tensor counted(DType::Int64, tokens.shape());
  for (int64_t at = 0; int64_t & position : counted.values<int64_t>())
    position = first_position + at++ % tokens.shape()[1];
  give(positions, counted);
  return all;
}

Tensors TokenPorts::first_feeds(const Tensor& tokens, const Tensor& attended) const {
  Tensors all = feeds(tokens, attended, 0, false);
  for (const Cache& cache : caches) all[cache.past->name] = Tensor(cache.type(), cache.shape(tokens.shape()[0], 0));
  return all;
}

Shape TokenPorts::Cache::shape(int64_t batch, int64_t tokens) const {
  Shape shape;
  for (const Dimension& axis : *past->shape) shape.push_back(std::max<int64_t>(axis.extent, 0));
  shape[0] = batch;
  if (has_tokens) shape[kTokenAxis] = tokens;
  return shape;
}

DType TokenPorts::Cache::type() const { return computed_type(past->type.value_or(DType::Float32)); }

}  // namespace regio
