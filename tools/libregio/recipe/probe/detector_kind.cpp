#include "tools/libregio/recipe/probe/detector_kind.hpp"

#include <algorithm>

#include "core/parts.hpp"
#include "tools/libregio/recipe/recipe.hpp"
#include "tools/libregio/session/name_hints.hpp"

namespace regio {
namespace {

std::string_view exporter_says(const Network& network, const char* key) {
  const auto found = network.metadata.find(key);
  return found == network.metadata.end() ? std::string_view() : found->second;
}

bool has_operator(const Graph& graph, std::string_view op) {
  return std::ranges::any_of(graph.nodes, [&](const Node& node) { return node.op == op; });
}

bool gives_lists(const Port& output) { return output.shape && output.shape->size() == 2; }

/// Null where nothing but the graph's structure could tell that it is a detector.
const char* other_kind(const Network& network) {
  const Graph& graph = network.graph;
  const std::string_view task = exporter_says(network, "task");
  const bool is_yolo = !exporter_says(network, "stride").empty() && !exporter_says(network, "names").empty();
  if (is_yolo && task == "segment") return "a YOLO that segments";
  if (is_yolo && task == "pose") return "a YOLO that finds poses";
  if (is_yolo && task == "obb") return "a YOLO of oriented boxes";
  if (is_yolo && (task == "classify" || (task.empty() && gives_lists(graph.outputs[0])))) return nullptr;
  if (has_operator(graph, "NonMaxSuppression")) return "a detector with its suppression inside, as SSD or nms=True has";
  if (is_yolo && has_operator(graph, "GridSample")) return "an RT-DETR";
  if (is_yolo && has_operator(graph, "TopK")) return "an end-to-end detector, as YOLOv10 and YOLO26 can be";
  if (is_yolo && task.empty()) return "a detector with a score for objectness, as the first YOLOv5 has";
  if (is_yolo && (has_operator(graph, "QLinearConcat") || has_operator(graph, "QLinearSigmoid")))
    return "a detector whose boxes are decoded in integers";
  // One box for each photo is a regression.
  const auto holds_boxes = [](const Port& port) { return hints::kBoxesOutput.fits(port.name) && !gives_lists(port); };
  if (graph.outputs.size() > 1 && std::ranges::any_of(graph.outputs, holds_boxes))
    return "a detector with its boxes in an output of their own, as DETR and SSD have";
  return is_yolo ? "a detector of another layout" : nullptr;
}

}  // namespace

bool finds_boxes(const Network& network) {
  const Graph& graph = network.graph;
  if (!kBoxesPart.is_built || graph.outputs.empty()) return false;
  if (other_kind(network) != nullptr) {  // what a fine-tune has taught it counts more than its looks
    const LossRecipe recorded = recorded_loss(network.metadata);
    if (recorded.terms.empty() || recorded.task == TaskKind::Detection) return true;
  }
  const Port& output = graph.outputs[0];
  return (!output.shape || output.shape->size() == 3) && find_detector(GraphIndex(graph), output.name);
}

Detector require_detector(const Network& network, const std::string& output) {
  require_built<kBoxesPart>();
  if (std::optional<Detector> found = find_detector(GraphIndex(network.graph), output)) return std::move(*found);
  const char* kind = other_kind(network);
  fail(ErrorKind::Unsupported,
       "the model is {}. regio finds boxes only with detectors whose output is [batch, 4 + classes, anchors], as "
       "Ultralytics exports YOLOv8, YOLO11 and YOLOv5u. Any other can be run, or trained with a loss of your own",
       kind != nullptr ? kind : "no detector that regio knows");
}

}  // namespace regio
