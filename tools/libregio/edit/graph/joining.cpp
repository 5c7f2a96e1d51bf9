#include "tools/libregio/edit/graph/joining.hpp"

#include <algorithm>

#include "core/parts.hpp"
#include "core/text.hpp"
#include "schema/onnx/onnx_source.hpp"
#include "schema/tensor_stream.hpp"
#include "tools/libregio/generate/token_ports.hpp"
#include "tools/libregio/session/feeds.hpp"
#include "tools/libregio/session/joined_names.hpp"

namespace regio {
namespace {

constexpr const char* kLogits = "logits";
constexpr const char* kSourceMask = "encoder_attention_mask";

bool has_port(const std::vector<Port>& ports, const std::string& name) {
  return std::ranges::count(ports, name, &Port::name) > 0;
}

/// The If by which a merged decoder chooses between its two forms, or null.
const Node* cache_switch_of(const Graph& graph) {
  for (const Node& node : graph.nodes) {
    if (node.op == "If" && hints::kCacheSwitch.fits(input_of(node, 0))) return &node;
  }
  return nullptr;
}

/// A merged decoder with one branch in place of its If. Any other graph stays as it is.
Graph with_branch(const Graph& graph, const char* name) {
  const Node* choice = cache_switch_of(graph);
  Graph taken = graph;
  if (choice == nullptr) return taken;
  const auto found = choice->attributes.find(name);
  const auto* held =
      found == choice->attributes.end() ? nullptr : std::get_if<std::shared_ptr<const Graph>>(&found->second);
  if (held == nullptr || (*held)->outputs.size() != choice->outputs.size())
    fail("{} has no {} that gives its outputs", node_label(*choice), name);
  std::vector<Node> nodes = (*held)->nodes;
  for (size_t k = 0; k < choice->outputs.size(); ++k)
    nodes.push_back(make_node("Identity", {(*held)->outputs[k].name}, choice->outputs[k]));
  const auto place = taken.nodes.erase(taken.nodes.begin() + (choice - graph.nodes.data()));
  taken.nodes.insert(place, nodes.begin(), nodes.end());
  taken.initializers.insert((*held)->initializers.begin(), (*held)->initializers.end());
  return taken;
}

class Joiner {
 public:
  Joiner(const ModelFiles& files, const std::vector<OnnxModel>& networks) : networks_(networks) {
    joining_->files = files;
    for (const OnnxModel& each : networks) {
      joining_->sources.push_back(each.source);
      if (each.source != networks[0].source) source_->add_companion(each.source);
    }
  }

  TunedNetwork join(const Limits& limits) {
    const Graph& decoder = networks_[1].network.graph;
    network_.metadata = networks_[1].network.metadata;
    try {
      add_encoder();
      add_decoder(1, with_branch(decoder, "else_branch"), false);
      if (networks_.size() > 2) {
        add_decoder(2, networks_[2].network.graph, true);
      } else if (cache_switch_of(decoder) != nullptr) {
        add_decoder(1, with_branch(decoder, "then_branch"), true);
      }
    } catch (const Error& error) {
      const ModelFiles& files = joining_->files;
      fail(error.kind(), "{}{} cannot be joined with the model's other files: {}", files.folder,
           files.networks[joining_->sections.empty() ? 1 : joining_->sections.back().file], error.what());
    }
    release_pages_through(source_, network_);
    TunedNetwork tuned{std::move(network_), source_, limits};
    tuned.joining = joining_;
    return tuned;
  }

 private:
  void add_encoder() {
    Graph encoder = networks_[0].network.graph;
    start_section(0, "encoder/");
    if (encoder.outputs.empty()) fail("it has no output");
    for (const Port* input : required_inputs(encoder)) {
      graph_.inputs.push_back(*input);
      names()[input->name] = input->name;
    }
    // The exporter names nodes by their modules' paths, but starts those of the encoder at the encoder.
    std::string scope = "/encoder";
    for (const Node& outer : networks_[1].network.graph.nodes) {
      visit_nested(outer, [&](const Node& node) {
        if (node.name.starts_with("/model/decoder/")) scope = "/model/encoder";
      });
    }
    for (Node& node : encoder.nodes) {
      if (node.name.starts_with('/') && !node.name.starts_with(scope)) node.name.insert(0, scope);
    }
    const std::string result =
        has_port(encoder.outputs, "last_hidden_state") ? "last_hidden_state" : encoder.outputs[0].name;
    add_nodes(encoder);
    add("Identity", {joined_name(result)}, kEncoded);
  }

  void add_decoder(size_t file, const Graph& decoder, bool has_past) {
    start_section(file, has_past ? "cached/" : "");
    const TokenPorts ports(decoder);
    if (ports.ids == nullptr || (!has_past && !has_port(decoder.inputs, kEncoded)))
      fail("it lacks the input \"input_ids\" or \"{}\"", kEncoded);
    const Port& logits = port_named(decoder.outputs, kLogits, "output");
    if (!has_past) {
      graph_.inputs.push_back(*ports.ids);
      graph_.inputs.back().name = kDecoderIds;
      graph_.outputs = {logits};
      for (const std::vector<Port>* list : {&decoder.inputs, &decoder.outputs}) {
        for (const Port& port : *list) {
          if (port.name != kLogits && !decoder.initializers.contains(port.name))
            names()[port.name] = "decoder/" + port.name;
        }
      }
    } else {
      add_pasts(ports);
    }
    for (const Port* input : required_inputs(decoder)) {
      const std::string& name = input->name;
      if (input == ports.ids) {
        add("Identity", {kDecoderIds}, joined_name(name));
      } else if (name == kEncoded) {
        add("Identity", {kEncoded}, joined_name(name));
      } else if (name == kSourceMask && has_port(graph_.inputs, hints::kAttentionMask.word)) {
        add("Identity", {hints::kAttentionMask.word}, joined_name(name));
      } else if (name == "cache_position" || input == ports.positions) {
        add_positions(joined_name(name), input == ports.positions);
      } else if (input != ports.cache_switch &&
                 std::ranges::count(ports.caches, input, &TokenPorts::Cache::past) == 0) {
        fail(ErrorKind::Unsupported, "nothing gives its input \"{}\" ({})", name, to_string(spec_of(*input)));
      }
    }
    if (has_port(graph_.inputs, hints::kAttentionMask.word) && !has_port(decoder.inputs, kSourceMask))
      network_.metadata["regio.unmasked_source"] = "1";  // so that no prompt is padded
    add_nodes(decoder);
  }

  /// The keys and values of the encoder's result never change, so they come straight from the first decoder.
  void add_pasts(const TokenPorts& ports) {
    const Names of_tokens = GraphIndex(graph_).computed_from({kDecoderIds});
    for (const TokenPorts::Cache& cache : ports.caches) {
      const std::string& past = cache.past->name;
      const std::string present = "decoder/" + present_of(networks_[1].network.graph, *cache.past);
      if (present != "decoder/" && !of_tokens.contains(present)) {
        add("Identity", {present}, joined_name(past));
        continue;
      }
      if (cache.present.empty()) fail("it has no output \"present...\" to go with its input \"{}\"", past);
      joining_->pasts.push_back(*cache.past);
      names()[past] = past;
      names()[cache.present] = cache.present;
    }
    if (joining_->pasts.empty()) fail("it takes no past of its tokens");
  }

  /// The positions of the tokens, which follow the past.
  void add_positions(const std::string& name, bool has_batch_axis) {
    int count = 0;
    const auto node = [&](const char* op, std::vector<std::string> inputs) {
      return add(op, std::move(inputs), text("{}/{}", name, ++count));
    };
    const auto constant = [&](const Shape& shape, const std::vector<int64_t>& values) {
      std::string own = text("{}/{}", name, ++count);
      graph_.initializers[own] = Tensor::of(shape, values);
      return own;
    };
    const auto extent = [&](const std::string& of, int64_t axis) {
      return node("Gather", {node("Shape", {of}), constant({}, {axis})});
    };
    const std::vector<Port>& pasts = joining_->pasts;
    const std::string first = pasts.empty() ? constant({}, {0}) : extent(pasts[0].name, TokenPorts::kTokenAxis);
    const std::string range = node("Range", {first, node("Add", {first, extent(kDecoderIds, 1)}), constant({}, {1})});
    add("Expand", {range, has_batch_axis ? node("Shape", {kDecoderIds}) : constant({1}, {1})}, name);
  }

  void start_section(size_t file, const char* prefix) {
    joining_->sections.push_back({file});
    prefix_ = prefix;
    const Network& network = networks_[file].network;
    for (const auto& [domain, version] : network.opsets) {
      const int64_t earlier = network_.opsets.try_emplace(domain, version).first->second;
      if (earlier != version) fail("it has opset {}, and they have {}. Export all at once", version, earlier);
    }
    if (!network.functions.empty()) fail(ErrorKind::Unsupported, "it defines functions. Inline them first");
  }

  std::map<std::string, std::string>& names() { return joining_->sections.back().names; }

  const std::string& joined_name(const std::string& name) {
    return name.empty() ? name : names().try_emplace(name, prefix_ + name).first->second;
  }

  std::string add(const char* op, std::vector<std::string> inputs, const std::string& output) {
    graph_.nodes.push_back(make_node(op, std::move(inputs), output));
    return output;
  }

  /// With the weights that they read.
  void add_nodes(const Graph& section) {
    Names read;
    for (const Node& outer : section.nodes)
      visit_nested(outer, [&](const Node& node) { read.insert(node.inputs.begin(), node.inputs.end()); });
    const Tensors earlier = graph_.initializers;
    for (const auto& [name, tensor] : section.initializers) {
      if (!read.contains(name)) continue;
      if (const std::string* same = same_weight(earlier, name, tensor)) {
        names()[name] = *same;
        continue;
      }
      // It would not follow its counterpart in training.
      if (!joining_->pasts.empty() && tensor.rank() > 1 && tensor.size() >= kLeastMatrix)
        fail("the decoder without a past lacks its weight \"{}\". Take all files from one export", name);
      graph_.initializers[joined_name(name)] = tensor;
      if (section.constant_nodes.contains(name)) graph_.constant_nodes.insert(joined_name(name));
    }
    for (const Node& node : section.nodes) rename(graph_.nodes.emplace_back(node));
  }

  /// The two decoders share all their weights, and the first shares its table of embeddings with the encoder.
  const std::string* same_weight(const Tensors& earlier, const std::string& name, const Tensor& tensor) const {
    const bool has_past = !joining_->pasts.empty();
    if (has_past) {
      const std::map<std::string, std::string>& first = joining_->sections[1].names;
      const auto namesake = first.find(name);
      const auto stored = namesake == first.end() ? earlier.end() : earlier.find(namesake->second);
      if (stored != earlier.end() && are_equal(stored->second, tensor)) return &stored->first;
    }
    if (has_past ? tensor.size() < 2 : tensor.rank() != 2 || tensor.size() < kLeastMatrix) return nullptr;
    for (const auto& [own, other] : joining_->sections[has_past ? 1 : 0].names) {
      const auto stored = earlier.find(other);
      if (stored != earlier.end() && are_equal(stored->second, tensor)) return &stored->first;
    }
    return nullptr;
  }

  /// Leaves no more of them in memory than a piece.
  bool are_equal(const Tensor& a, const Tensor& b) const {
    if (a.dtype() != b.dtype() || a.shape() != b.shape()) return false;
    constexpr size_t kPieceBytes = 1 << 20;
    bool is_equal = true;
    for (size_t at = 0; is_equal && a.data() != b.data() && at < bytes_of(a).size(); at += kPieceBytes) {
      const std::string_view pieces[] = {bytes_of(a).substr(at, kPieceBytes), bytes_of(b).substr(at, kPieceBytes)};
      is_equal = pieces[0] == pieces[1];
      for (const std::string_view piece : pieces) source_->release(piece);
    }
    return is_equal;
  }

  void rename(Node& node) {
    for (std::string& name : node.inputs) name = joined_name(name);
    for (std::string& name : node.outputs) name = joined_name(name);
    for (auto& [key, attribute] : node.attributes) {
      auto* held = std::get_if<std::shared_ptr<const Graph>>(&attribute);
      if (held == nullptr) continue;
      const auto inner = std::make_shared<Graph>(**held);
      for (Port& port : inner->inputs) port.name = joined_name(port.name);
      for (Port& port : inner->outputs) port.name = joined_name(port.name);
      inner->initializers.clear();
      for (const auto& [name, tensor] : (*held)->initializers) inner->initializers[joined_name(name)] = tensor;
      for (Node& each : inner->nodes) rename(each);
      *held = inner;
    }
  }

  /// Smaller tensors may be equal by chance.
  static constexpr int64_t kLeastMatrix = 64;

  const std::vector<OnnxModel>& networks_;
  const std::shared_ptr<Joining> joining_ = std::make_shared<Joining>();
  const std::shared_ptr<OnnxSource> source_ = std::make_shared<OnnxSource>(*networks_[0].source);
  Network network_;
  Graph& graph_ = network_.graph;
  std::string prefix_;
};

}  // namespace

TunedNetwork join_networks(const ModelFiles& files, const std::vector<OnnxModel>& networks, const Limits& limits) {
  require_built<kSeveralFilesPart>();
  return Joiner(files, networks).join(limits);
}

Names encoder_names(const GraphIndex& index) {
  const bool has_encoder =
      kSeveralFilesPart.is_built && index.producer(kEncoded) != nullptr && has_port(index.graph().inputs, kDecoderIds);
  return has_encoder ? index.needed_for({kEncoded}) : Names();
}

}  // namespace regio
