// A model's network, with what fine-tuning has changed in it.
#pragma once

#include "core/built.hpp"
#include "geometry/rules/lower.hpp"
#include "schema/onnx/onnx_reader.hpp"
#include "tools/libregio/edit/graph/layer.hpp"

namespace regio {

/// How a classifier's last layer is made anew.
struct HeadEdit {
  enum class Kind : uint8_t {
    Resize,         ///< The last layer gets another width.
    OnVector,       ///< A new layer on the last axis of the output.
    OnTokenMean,    ///< A new layer on the mean over the tokens of [batch, tokens, features].
    OnSpatialMean,  ///< A new layer on the mean over the positions of [batch, features, ...].
    OnFirstToken,   ///< As OnTokenMean, with the other poolings.
    OnLastToken,
    OnTokenMax,
    OnAnchors,  ///< A detector gets new convolutions for its classes; see detector_edit.hpp.
  };
  Kind kind = Kind::Resize;
  int64_t classes = 0;
  int64_t features = 0;  ///< The width that a new layer reads.
  std::string output;    ///< The graph's output that is changed or built upon.
  /// Brings that output's axes into the order that `kind` names. Empty where they are in it.
  std::vector<int64_t> order;

  bool operator==(const HeadEdit&) const = default;
};

/// Turns an operand of a node, or its result, into (x - offset) / divisor, with one of each for each column.
struct Scaling {
  std::string node;             ///< Its first output.
  std::optional<int64_t> slot;  ///< Nothing for the result.
  std::vector<float> offsets;
  std::vector<float> divisors;

  bool operator==(const Scaling&) const = default;
};

/// One place where a weight is read, and the adapter that adds to it there. Of a site, `weight.shared` says that the
/// weight also has a reader without this adapter.
struct LoraSite : Layer {
  std::string name;      ///< The adapter's. By default, all sites of a weight have the `own_name` of the first.
  std::string own_name;  ///< The weight's, numbered from its second site on.
  std::string module;    ///< Its path in the framework that exported it, as far as the file tells.
  double scale = 1;
  bool is_turned = false;  ///< Its inputs are the adapter's outputs, as in the decoder of a tied autoencoder.

  std::string down() const { return name + ".lora_A"; }  ///< [rank, inputs]
  std::string up() const { return name + ".lora_B"; }    ///< [outputs, rank]
};

bool are_identical(const Tensor& a, const Tensor& b);

struct Joining;

struct TunedNetwork {
  /// The adapters' matrices are among its initializers, but no node reads them until `wire_adapters` adds them.
  Network network;
  std::shared_ptr<const OnnxSource> source;
  Limits limits;
  CustomRules custom_rules;
  std::shared_ptr<const Joining> joining;  ///< Null for a model of one file.

  std::shared_ptr<const Tensors> stored_weights;  ///< The initializers as they were loaded.
  Names changed_weights;
  Names changed_nodes;  ///< By first output.
  Names detached;       ///< What the nodes that were replaced had read.
  std::vector<HeadEdit> head_edits;
  std::multimap<size_t, Scaling> scalings;  ///< By the number of the head's edits that came before.
  std::vector<LoraSite> adapters;
  /// While it trains: for each weight that is a copy of another, that other's name.
  std::map<std::string, std::string> copies;

  /// A copy is transposed, unless it is that of another branch.
  bool is_plain_copy(const std::string& name) const {
    const Tensors& stored = network.graph.initializers;
    return is_built("If") && are_identical(stored.at(name), stored.at(copies.at(name)));
  }
  void set_weight(const std::string& name, Tensor tensor);
  /// Removes the sites for which `is_dropped` holds, and the matrices that no other site has.
  void drop_adapters(const std::function<bool(const LoraSite&)>& is_dropped);
  /// Puts `nodes` in place of the one whose first output is `output`, in any subgraph, or last if there is none.
  void splice(const std::string& output, const std::vector<Node>& nodes);
  /// `stem`, with a number added if the graph uses that name. It counts as used from then on.
  std::string unused_name(const std::string& stem);

  Names used_names;  ///< Empty until `unused_name` needs them.
};

Tensor transposed(const Tensor& matrix);
/// A node of the default domain that is named after its output.
Node make_node(std::string op, std::vector<std::string> inputs, const std::string& output, Attributes attributes = {});

}  // namespace regio
