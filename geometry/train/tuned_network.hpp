// A model's network, with what fine-tuning has changed in it.
#pragma once

#include "geometry/lower.hpp"
#include "geometry/train/graph_index.hpp"
#include "schema/onnx_reader.hpp"

namespace regio {

/// How a classifier's last layer is made anew.
struct HeadEdit {
  enum class Kind : uint8_t {
    Resize,         ///< The last layer gets another width.
    OnVector,       ///< A new layer on the last axis of the output.
    OnTokenMean,    ///< A new layer on the mean over the tokens of [batch, tokens, features].
    OnSpatialMean,  ///< A new layer on the mean over the positions of [batch, features, ...].
  };
  Kind kind = Kind::Resize;
  int64_t classes = 0;
  int64_t features = 0;  ///< The width that a new layer reads.
  std::string output;    ///< The graph's output that is changed or built upon.
};

/// A product with a weight, which an adapter can add to. The weight counts as a matrix of `outputs` by `inputs`.
struct LoraSite {
  std::string name;    ///< The weight's, numbered where several nodes share it.
  std::string node;    ///< The output of the node that reads the weight.
  size_t slot = 1;     ///< The operand that the weight is.
  std::string input;   ///< The float activation that is multiplied.
  std::string result;  ///< The float product.
  WeightPath weight;
  int64_t outputs = 0;
  int64_t inputs = 0;
  bool inputs_first = false;  ///< The node sees the matrix as `inputs` by `outputs`.
  double scale = 1;

  std::string down() const { return name + ".lora_A"; }  ///< [rank, inputs]
  std::string up() const { return name + ".lora_B"; }    ///< [outputs, rank]
};

struct TunedNetwork {
  /// The adapters' matrices are among its initializers, but no node reads them until `wire_adapter` adds one.
  Network network;
  std::shared_ptr<const OnnxSource> source;
  Limits limits;
  CustomRules custom_rules;

  Names changed_weights;
  Names changed_nodes;  ///< By first output.
  std::vector<HeadEdit> head_edits;
  std::vector<LoraSite> adapters;

  void set_weight(const std::string& name, Tensor tensor);
  /// Puts `nodes` in place of the one whose first output is `output`, or last if there is none.
  void splice(const std::string& output, std::vector<Node> nodes);
  /// `stem`, with a number added if the graph uses that name.
  std::string unused_name(const std::string& stem) const;
};

/// A node of the default domain that is named after its output.
Node make_node(std::string op, std::vector<std::string> inputs, const std::string& output, Attributes attributes = {});

}  // namespace regio
