// Losses that the caller states as a graph: in a file of their own, as a rule, or inside the model.
#include <algorithm>

#include "core/parts.hpp"
#include "core/text.hpp"
#include "geometry/builder/ops.hpp"
#include "tools/libregio/loss/terms.hpp"
#include "tools/libregio/session/feeds.hpp"

namespace regio {
namespace {

constexpr const char* kIsExampleFeed =
    "regio.is_example";  ///< True for each example, and false where a batch is padded.

std::string loss_input_feed(const std::string& name) { return "regio.loss_input/" + name; }

bool has_port(const std::vector<Port>& ports, const std::string& name) {
  return std::ranges::find(ports, name, &Port::name) != ports.end();
}

/// Padded examples repeat the first one's inputs, and so must repeat its targets too.
Value padded_like_inputs(Value targets, Value counted) {
  if (targets.rank() == 0) return targets;
  const Value by_example = reshape(counted, with_extent(Shape(targets.rank(), 1), 0, counted.size()));
  return select(by_example, targets, slice(targets, 0, 0, 1));
}

class GraphTerm final : public Term {
 public:
  GraphTerm(const LossTerm& term, const SharedNetwork& network, const LossOptions& options, const Batch& sample)
      : Term(term), rules_(network.custom_rules()) {
    const Graph& model = network.graph();
    const std::string& output = term.output;
    if (term.source == LossTerm::Source::File) {
      read_file(options.file, network);
    } else if (term.source == LossTerm::Source::Rule) {
      title_ = "the rule for the loss";
      rules_[{"regio", "Loss"}] = options.rule->lower;
      loss_.graph = {.inputs = {{output}, {kLabelsArray}}, .outputs = {{"regio.loss"}}};
      loss_.graph.nodes = {{.name = "loss",
                            .domain = "regio",
                            .op = "Loss",
                            .inputs = {output, kLabelsArray},
                            .outputs = {"regio.loss"}}};
    } else {
      title_ = text("output \"{}\"", output);
      loss_.graph = {.inputs = {{output}}, .outputs = {{output}}};
    }
    for (const Port* input : required_inputs(loss_.graph)) {
      const bool of_model = has_port(model.outputs, input->name) || has_port(model.inputs, input->name);
      (of_model ? model_values_ : arrays_).push_back(input);
    }
    require_sources(model, sample);
  }

  std::vector<std::string> values() const override {
    std::vector<std::string> names;
    for (const Port* input : model_values_) names.push_back(input->name);
    for (const Port* input : arrays_) {
      if (source_of(*input) != kLabelsArray) names.push_back(array_feed(input->name));
    }
    return names;
  }

  bool mixes_examples() const override { return true; }

  Targets targets(const Batch& batch, const Describe& describe) const override {
    const int64_t rows = batch.labels.shape()[0];
    Targets targets{{{kIsExampleFeed, Tensor::of({rows}, std::vector<bool>(rows, true))}}, static_cast<double>(rows)};
    for (const Port* input : arrays_) {
      const Tensor& array = data_array(batch, source_of(*input));
      if (const int64_t at = first_non_finite(array); at >= 0) {
        fail("{}: \"{}\" holds a value that is not finite", describe(at * rows / array.size()), input->name);
      }
      const DType type = computed_type(input->type.value_or(array.dtype()));
      targets.feeds[loss_input_feed(input->name)] = converted(array, type, text("\"{}\" of {}", input->name, title_));
    }
    return targets;
  }

  LoweredLoss lower(const Trace& trace) const override {
    const Value counted = trace.bindings.at(kIsExampleFeed);
    Bindings given;
    for (const Port* input : model_values_) bind(*input, trace.bindings.at(input->name), given);
    for (const Port* input : arrays_) {
      bind(*input, padded_like_inputs(trace.bindings.at(loss_input_feed(input->name)), counted), given);
    }
    const Value loss = lower_loss(trace, given);
    if (loss.size() != 1 || !is_float(loss.dtype())) {
      fail("{} gives {} {}, but a loss is one float for the whole batch: take its mean", title_,
           to_string(loss.dtype()), to_string(loss.shape()));
    }
    const Value count = sum(cast(counted, loss.dtype()), {0}, false);
    return {reshape(loss, {}) * count, count};
  }

 private:
  void read_file(const std::string& path, const SharedNetwork& network) {
    title_ = "the loss in " + path;
    OnnxModel file = read_onnx_file(path, {network.limits()});
    loss_ = std::move(file.network);
    source_ = std::move(file.source);
    if (loss_.graph.outputs.size() != 1)
      fail("{} must have one output, but has {}", title_, loss_.graph.outputs.size());
    const auto is_open = [](const Dimension& dimension) { return dimension.extent < 0; };
    for (const Port* input : required_inputs(loss_.graph)) {
      if (network.batch_layout().fixed_size > 0 || !input->shape || input->shape->empty()) continue;
      if (std::ranges::any_of(*input->shape, is_open)) continue;
      fail("{} takes \"{}\" only as {}, but batches differ in size. Export it with a dynamic batch axis", title_,
           input->name, to_string(spec_of(*input)));
    }
  }

  /// The labels serve a lone array under any name.
  void require_sources(const Graph& model, const Batch& sample) {
    const auto is_output = [&](const Port* input) { return has_port(model.outputs, input->name); };
    if (std::ranges::none_of(model_values_, is_output)) {
      fail("{} reads no output of the model. Name its inputs after the outputs, such as \"{}\", and the data's arrays",
           title_, model.outputs[0].name);
    }
    labels_serve_ =
        arrays_.size() == 1 && !sample.inputs.contains(array_feed(arrays_[0]->name)) && sample.labels.size() > 0;
    for (const Port* input : arrays_) data_array(sample, source_of(*input));
  }

  std::string source_of(const Port& input) const { return labels_serve_ ? kLabelsArray : input.name; }

  void bind(const Port& input, Value value, Bindings& given) const {
    if (!shape_fits(input, value.shape())) {
      fail("{} takes \"{}\" as {}, but it has shape {}. Export the loss for that shape, or with dynamic axes", title_,
           input.name, to_string(spec_of(input)), to_string(value.shape()));
    }
    given[input.name] = cast(value, computed_type(input.type.value_or(value.dtype())));
  }

  Value lower_loss(const Trace& trace, const Bindings& given) const {
    RunContext context{Mode::Eval, trace.context.random_key, trace.context.examples};
    const auto watch = [&] {
      if (trace.cancelled != nullptr) stop_if(*trace.cancelled);
    };
    try {
      return regio::lower(trace.builder, loss_, given, output_names(loss_.graph), rules_, watch, &context)[0];
    } catch (const Error& error) {
      fail(error.kind(), "{}: {}", title_, error.what());
    }
  }

  std::string title_;  ///< For messages.
  Network loss_;
  std::shared_ptr<const OnnxSource> source_;
  CustomRules rules_;
  std::vector<const Port*> model_values_;  ///< The inputs of the loss that are outputs or inputs of the model.
  std::vector<const Port*> arrays_;        ///< The others.
  bool labels_serve_ = false;
};

}  // namespace

std::unique_ptr<Term> graph_term(const LossTerm& term, const SharedNetwork& network, const LossOptions& options,
                                 const Batch& sample) {
  require_built<kLossesPart>();
  return std::make_unique<GraphTerm>(term, network, options, sample);
}

}  // namespace regio
