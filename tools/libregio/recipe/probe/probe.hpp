// What lowering a model once tells about it. Every decision that needs more than the graph's nodes asks here.
#pragma once

#include "tools/libregio/edit/graph/graph_index.hpp"
#include "tools/libregio/recipe/probe/axis_trace.hpp"
#include "tools/libregio/recipe/probe/output_meaning.hpp"

namespace regio {

struct ProbeRequest {
  std::vector<std::string> values;  ///< The model is lowered as far as these.
  int64_t rows = 2;                 ///< The fewest examples that have a batch axis to follow.
  Mode mode = Mode::Eval;
  bool reads_outputs = true;
};

struct ModelFacts {
  int64_t rows = 0;  ///< The examples that the shapes are for.
  std::map<std::string, Builder::Result> values;
  std::map<std::string, OutputMeaning> outputs;  ///< Of those values that are outputs of the graph.
  Mixing mixing{Mixing::Possible};               ///< Whether an example's results depend on the others.
  /// The fewest examples that run about as fast as any more do, and in less memory; 0 if no number is known to.
  int64_t efficient_rows = 0;
  int64_t example_flops = 0;  ///< Of the sums and products.
  bool has_data_dependent_shapes = false;
  Names drawn;                               ///< The first result of each node that draws random numbers.
  std::map<std::string, OperandRole> roles;  ///< Of the stored tensors, where the model has custom rules.
};

/// Takes the first examples of `inputs`, and repeats one if there are too few. A model that fixes its batch size, or
/// has it baked into a shape, is lowered for that size instead.
ModelFacts probe(const Session& session, const Tensors& inputs, const ProbeRequest& request);

/// Keeps the latest facts, so that the loss and the step share one trace.
class Probe {
 public:
  explicit Probe(const Session& session) : session_(session) {}

  const SharedNetwork& network() const { return session_.network(); }
  /// For two of the examples, or for one if there is no other. They live until the next call.
  const ModelFacts& facts(const Tensors& inputs, const std::vector<std::string>& values);
  void forget() { rows_ = 0; }

  /// By the length of a past: the most tokens after it that a trial has shown to get the results of the whole text.
  std::vector<int64_t> proven_splits;

 private:
  const Session& session_;
  int64_t rows_ = 0;  ///< As they were asked for.
  ModelFacts facts_;
};

}  // namespace regio
