#include "tools/libregio/generate/encoded_source.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "schema/tensor_stream.hpp"
#include "tools/libregio/session/feeds.hpp"
#include "tools/libregio/session/joined_names.hpp"
#include "tools/libregio/session/name_hints.hpp"

namespace regio {
namespace {

/// Sources of so many shapes keep their variables, and with them their plans.
constexpr size_t kMostSourceShapes = 4;

}  // namespace

bool EncodedSource::take(const Graph& graph, const Tensors& source) {
  Graph encoder{graph.inputs};
  std::erase_if(encoder.inputs,
                [](const Port& port) { return port.name == kDecoderIds || hints::kPast.fits(port.name); });
  if (source.empty()) fail("the model has an encoder, so it needs a source: its input \"{}\"", encoder.inputs[0].name);
  const BatchLayout layout = declared_batch_layout(encoder);
  const Tensors given = conformed_inputs(encoder, source);
  layout.require_rows(given, 1, "a source is");
  const auto is_same = [](const auto& a, const auto& b) {
    return a.first == b.first && a.second.shape() == b.second.shape() && bytes_of(a.second) == bytes_of(b.second);
  };
  if (is_encoded_ && std::ranges::equal(given, inputs_, is_same)) return false;
  is_encoded_ = false;
  inputs_.clear();
  for (const auto& [name, tensor] : given) inputs_[name] = tensor.clone();
  return true;
}

std::string EncodedSource::shapes() const {
  std::string key;
  for (const auto& [name, tensor] : inputs_) key += to_string(tensor.shape());
  return key;
}

void EncodedSource::bind(Session& session, const Tensors& feeds) {
  session.bind({});
  if (!variables_.contains(shapes())) {
    if (variables_.size() >= (session.budget_bytes() > 0 ? 1 : kMostSourceShapes)) {
      session.forget_plans();
      variables_.clear();
    }
    Variables made;
    session.trace(feeds, [&](Trace& trace) {
      const Values values = trace.lower(values_);
      for (size_t k = 0; k < values.size(); ++k) {
        // As the graph states them, keys have their positions innermost and values their features, as products want.
        made[values_[k]] = Variable::zeros(values[k].dtype(), values[k].shape());
        made[values_[k]]->choose_layout(iota(values[k].rank()));
      }
    });
    variables_[shapes()] = made;
  }
  session.bind(variables_.at(shapes()));
}

Executable& EncodedSource::plan(Session& session, const Tensors& feeds) const {
  const Variables& variables = variables_.at(shapes());
  const auto define = [&](Trace& trace) {
    const Values values = trace.lower(values_);
    for (size_t k = 0; k < values.size(); ++k)
      trace.assignments.push_back({trace.builder.variable(variables.at(values_[k]), values_[k]), values[k]});
    return Values();
  };
  session.bind({});
  Executable& encoding = session.plan("encode", feeds, define);
  session.bind(variables);
  return encoding;
}

void EncodedSource::encode(Session& session, const Tensors& feeds, const CancelCheck& cancelled) {
  stop_if(cancelled);
  const Session::Watch watch(session, cancelled);
  session.run(plan(session, feeds), feeds, cancelled);
  is_encoded_ = true;
}

}  // namespace regio
