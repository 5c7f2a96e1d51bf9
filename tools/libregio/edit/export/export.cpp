#include "tools/libregio/edit/export/export.hpp"

#include <algorithm>

#include "core/parts.hpp"
#include "core/text.hpp"
#include "schema/onnx/onnx_writer.hpp"
#include "tools/libregio/edit/export/folder_export.hpp"
#include "tools/libregio/edit/lora/lora.hpp"
#include "tools/libregio/session/feeds.hpp"

namespace regio {
namespace {

Tensor finite(const std::string& name, Tensor weight) {
  if (is_float(weight.dtype()) && first_non_finite(weight) >= 0) {
    fail("weight \"{}\" is not finite, so it is not saved; train it again with a lower TrainOptions::learning_rate",
         name);
  }
  return weight;
}

/// The initializers and the nodes, by first output, that served only nodes which have been replaced.
Names left_over(const TunedNetwork& tuned) {
  const GraphIndex index(tuned.network.graph);
  Names removed;
  const auto is_unread = [&](const std::string& name) {
    const auto is_gone = [&](const Node* reader) {
      return !reader->outputs.empty() && removed.contains(reader->outputs[0]);
    };
    return name.empty() || (!index.is_output(name) && std::ranges::all_of(index.readers(name), is_gone));
  };
  for (std::vector<std::string> pending(tuned.detached.begin(), tuned.detached.end()); !pending.empty();) {
    const std::string name = std::move(pending.back());
    pending.pop_back();
    const Node* node = index.producer(name);
    if (index.initializer(name) != nullptr && is_unread(name)) removed.insert(name);
    if (node == nullptr || !std::ranges::all_of(node->outputs, is_unread) || !removed.insert(node->outputs[0]).second)
      continue;
    pending.insert(pending.end(), node->inputs.begin(), node->inputs.end());
  }
  removed.erase("");
  return removed;
}

/// Makes each adapter a part of its weight among `weights`, or else nodes of `tuned`.
void merge_or_wire_adapters(TunedNetwork& tuned, std::map<std::string, PendingTensor>& weights) {
  std::vector<LoraSite> unmerged;
  Names merged;
  for (const LoraSite& site : tuned.adapters) {
    const std::string& name = site.weight.name;
    if (site.weight.shared || is_coarse(tuned, site)) {
      unmerged.push_back(site);
      continue;
    }
    if (!merged.insert(name).second) continue;
    PendingTensor& weight =
        weights.try_emplace(name, pending(name, tuned.network.graph.initializers.at(name))).first->second;
    weight.fetch = [&tuned, &site, base = weight.fetch, down = weights.at(site.down()), up = weights.at(site.up())] {
      const Tensor plain = base();
      Tensor sum = merged_weight(site, plain, down.fetch(), up.fetch());
      if (tuned.network.release_pages) tuned.network.release_pages(plain);
      return finite(site.weight.name, std::move(sum));
    };
  }
  wire_adapters(tuned, unmerged);
  // The matrices that no node reads now are left over.
  for (const LoraSite& site : tuned.adapters) tuned.detached.insert({site.down(), site.up()});
}

/// They refer to `tuned`, whose adapters they rewire.
OnnxEdits edits_for_export(TunedNetwork& tuned, const Variables& trained) {
  std::map<std::string, PendingTensor> weights = changed_weights(tuned, trained);
  if (kLoraPart.is_built) merge_or_wire_adapters(tuned, weights);
  OnnxEdits edits{.removed = left_over(tuned), .metadata = tuned.network.metadata};
  for (auto& [name, weight] : weights) {
    if (!edits.removed.contains(name)) edits.initializers.push_back(std::move(weight));
  }
  for (const Node& outer : tuned.network.graph.nodes) {
    visit_nested(outer, [&](const Node& node) {
      if (node.outputs.empty() || !tuned.changed_nodes.contains(node.outputs[0])) return;
      if (edits.removed.contains(node.outputs[0])) return;
      const Tensor* constant = node.inputs.empty() ? &std::get<Tensor>(node.attributes.at("value")) : nullptr;
      if (constant != nullptr && !is_float(constant->dtype())) {  // before opset 9, a Constant node holds only floats
        edits.initializers.push_back(pending(node.outputs[0], *constant));
      } else {
        edits.nodes.push_back(node);
      }
    });
  }
  if (!tuned.head_edits.empty()) edits.outputs = tuned.network.graph.outputs;
  return edits;
}

}  // namespace

Tensor finite_weight(const std::string& name, Variable& variable) { return finite(name, variable.peek()); }

std::map<std::string, PendingTensor> changed_weights(const TunedNetwork& tuned, const Variables& trained) {
  const Tensors& stored = tuned.network.graph.initializers;
  std::map<std::string, PendingTensor> weights;
  for (const std::string& name : tuned.changed_weights) weights[name] = pending(name, stored.at(name));
  for (const auto& weight : trained) {
    weights[weight.first] = {weight.first, stored.at(weight.first).dtype(), weight.second->shape(),
                             [variable = weight.second] { return variable->peek(); }};
  }
  for (const auto& [name, original] : tuned.copies) {
    weights[name] = pending(name, stored.at(name));
    weights[name].fetch = [fetch = weights.at(original).fetch] { return transposed(fetch()); };
    if (tuned.is_plain_copy(name)) weights[name].fetch = weights.at(original).fetch;
  }
  for (auto& [name, weight] : weights)
    weight.fetch = [label = name, fetch = weight.fetch] { return finite(label, fetch()); };
  return weights;
}

void export_onnx(TunedNetwork tuned, const Variables& trained, const std::string& path) {
  if (kSeveralFilesPart.is_built && tuned.joining)
    return write_folder(*tuned.joining, edits_for_export(tuned, trained), path);
  check_onnx_destination(*tuned.source, path);
  write_onnx(*tuned.source, edits_for_export(tuned, trained), path);
}

std::string exported_onnx(TunedNetwork tuned) {
  if (kSeveralFilesPart.is_built && tuned.joining) fail("a model of several files is saved to a folder, not to memory");
  return encode_onnx_file(*tuned.source, edits_for_export(tuned, {}));
}

}  // namespace regio
