#include "schema/onnx_writer.hpp"

#include <algorithm>

#include "core/arithmetic.hpp"
#include "schema/onnx_encoding.hpp"
#include "schema/onnx_fields.hpp"
#include "schema/onnx_output.hpp"
#include "schema/onnx_tensor.hpp"
#include "schema/protobuf.hpp"

namespace regio {
namespace {

enum class Message : uint8_t { Other, Model, Function, Graph, Node, Attribute, Sparse, Tensor };

/// Every way from a model down to a tensor that the reader takes.
constexpr struct {
  Message parent;
  uint8_t number;
  Message child;
} kNesting[] = {
    {Message::Model, onnx::model::kFunction, Message::Function},
    {Message::Function, onnx::function::kNode, Message::Node},
    {Message::Function, onnx::function::kDefault, Message::Attribute},
    {Message::Graph, onnx::graph::kNode, Message::Node},
    {Message::Graph, onnx::graph::kInitializer, Message::Tensor},
    {Message::Graph, onnx::graph::kSparseInitializer, Message::Sparse},
    {Message::Node, onnx::node::kAttribute, Message::Attribute},
    {Message::Attribute, onnx::attribute::kTensor, Message::Tensor},
    {Message::Attribute, onnx::attribute::kTensors, Message::Tensor},
    {Message::Attribute, onnx::attribute::kGraph, Message::Graph},
    {Message::Attribute, onnx::attribute::kSparseTensor, Message::Sparse},
    {Message::Sparse, onnx::sparse::kValues, Message::Tensor},
    {Message::Sparse, onnx::sparse::kIndices, Message::Tensor},
};

/// The reader skips an attribute's field that its type does not name, so it has not bounded every nesting.
constexpr int kMaxMessageDepth = 400;

Message child_of(Message parent, uint64_t number) {
  for (const auto& nesting : kNesting) {
    if (nesting.parent == parent && nesting.number == number) return nesting.child;
  }
  return Message::Other;
}

/// Whether a message holds a tensor that is external, or large enough to be worth aligning.
bool needs_rewriting(Message kind, std::string_view message, int depth = 0) {
  if (depth > kMaxMessageDepth) fail(ErrorKind::Limit, "the model's messages nest deeper than {}", kMaxMessageDepth);
  if (kind == Message::Tensor) {
    const TensorRecord record(message);
    return record.external || (record.raw && record.raw->size() >= 256);
  }
  for (protobuf::Field field(message); field.next();) {
    const Message child = child_of(kind, field.number());
    if (child != Message::Other && needs_rewriting(child, field.bytes(), depth + 1)) return true;
  }
  return false;
}

bool holds_elements(uint64_t tensor_field) {
  using namespace onnx::tensor;
  return tensor_field >= kSegment && tensor_field <= kLocation && tensor_field != kName && tensor_field != kDoc;
}

std::string port_of(const PendingTensor& tensor) {
  std::vector<Dimension> shape;
  for (const int64_t extent : tensor.shape) shape.emplace_back().extent = extent;
  return encode_port({tensor.name, tensor.type, shape});
}

/// One pass over the source.
class ModelCopier {
 public:
  ModelCopier(const OnnxSource& source, const OnnxEdits& edits, OnnxOutput& out)
      : source_(source), edits_(edits), out_(out) {
    for (const PendingTensor& tensor : edits.initializers) tensors_[tensor.name] = &tensor;
    for (const Node& node : edits.nodes) {
      ensure(!node.outputs.empty(), "a new node has an output");
      for (const std::string& name : node.outputs) nodes_[name] = &node;
    }
  }

  void copy_model() {
    const std::string_view model = source_.model().bytes();
    for (protobuf::Field field(model); field.next();) {
      if (field.number() == onnx::model::kIrVersion) initializers_are_inputs_ = field.integer() < 4;
    }
    for (protobuf::Field field(model); field.next();) {
      if (field.number() == onnx::model::kGraph) {
        out_.append_message(field.number(), [&] { copy_main_graph(field.bytes()); });
      } else if (field.number() != onnx::model::kMetadata ||
                 !edits_.metadata.contains(name_in(field, onnx::entry::kKey))) {
        copy_field(Message::Model, field);
      }
    }
    for (const auto& [key, value] : edits_.metadata)
      out_.append_field(onnx::model::kMetadata, encode_entry(key, value));
    source_.release(model);
  }

 private:
  static std::string name_in(const protobuf::Field& field, uint64_t number) {
    return std::string(protobuf::find_string(field.bytes(), number));
  }

  const PendingTensor* replacement(const std::string& name) const {
    const auto found = tensors_.find(name);
    return found == tensors_.end() ? nullptr : found->second;
  }

  bool is_superseded(const std::string& name) const {
    return edits_.removed.contains(name) || tensors_.contains(name) || nodes_.contains(name);
  }

  void copy_main_graph(std::string_view graph) {
    bool hints_hold = edits_.nodes.empty() && edits_.removed.empty() && !edits_.outputs;
    std::set<std::string> written;
    std::set<std::string> inputs;
    for (protobuf::Field field(graph); field.next();) {
      if (field.number() == onnx::graph::kNode) {
        copy_node(field);
      } else if (field.number() == onnx::graph::kInitializer) {
        const TensorRecord record(field.bytes());
        if (const PendingTensor* tensor = replacement(record.name)) {
          hints_hold &= tensor->shape == record.shape && static_cast<int64_t>(tensor->type) == record.type_number;
          write_tensor(*tensor, field.bytes());
          written.insert(record.name);
        } else if (!is_superseded(record.name)) {
          copy_field(Message::Graph, field);
        }
        if (field.bytes().size() > 4096) source_.model().release(field.bytes());
      } else if (field.number() == onnx::graph::kSparseInitializer) {
        const TensorRecord values(protobuf::find_string(field.bytes(), onnx::sparse::kValues));
        if (!is_superseded(values.name)) copy_field(Message::Graph, field);
      } else if (field.number() == onnx::graph::kInput) {
        const std::string& name = *inputs.insert(name_in(field, onnx::value_info::kName)).first;
        if (const PendingTensor* tensor = replacement(name)) {
          out_.append_field(onnx::graph::kInput, port_of(*tensor));
        } else if (!is_superseded(name)) {
          copy_field(Message::Graph, field);
        }
      } else if (field.number() != onnx::graph::kValueInfo &&
                 (field.number() != onnx::graph::kOutput || !edits_.outputs)) {
        copy_field(Message::Graph, field);
      }
    }

    for (const Node& node : edits_.nodes) write_new_producer(node.outputs[0]);
    for (const PendingTensor& tensor : edits_.initializers) {
      if (!written.contains(tensor.name)) write_tensor(tensor, {});
      if (initializers_are_inputs_ && !inputs.contains(tensor.name))
        out_.append_field(onnx::graph::kInput, port_of(tensor));
    }
    if (edits_.outputs) {
      for (const Port& port : *edits_.outputs) out_.append_field(onnx::graph::kOutput, encode_port(port));
    }
    for (protobuf::Field field(graph); hints_hold && field.next();) {
      if (field.number() == onnx::graph::kValueInfo) copy_field(Message::Graph, field);
      if (field.encoded().size() > 4096) source_.model().release(field.encoded());
    }
  }

  void copy_node(const protobuf::Field& node) {
    const std::string output = name_in(node, onnx::node::kOutput);
    if (is_superseded(output)) return write_new_producer(output);
    for (protobuf::Field field(node.bytes()); field.next();) {
      if (field.number() == onnx::node::kInput) write_new_producer(field.string());
    }
    copy_field(Message::Graph, node);
  }

  /// Writes the new node that makes `name`, if one does and is still due, after the new nodes that it reads.
  void write_new_producer(const std::string& name) {
    const auto found = nodes_.find(name);
    if (name.empty() || found == nodes_.end() || found->second == nullptr) return;
    const Node& node = *found->second;
    for (const std::string& output : node.outputs) nodes_[output] = nullptr;
    for (const std::string& input : node.inputs) write_new_producer(input);
    out_.append_field(onnx::graph::kNode, encode_node(node));
  }

  void write_tensor(const PendingTensor& tensor, std::string_view earlier) {
    out_.append_message(onnx::graph::kInitializer, [&] {
      out_.append(encode_tensor_header(tensor.name, tensor.type, tensor.shape));
      for (protobuf::Field field(earlier); field.next();) {
        const bool in_header = field.number() <= onnx::tensor::kType || field.number() == onnx::tensor::kName;
        if (!in_header && !holds_elements(field.number())) out_.append(field.encoded());
      }
      out_.append_elements(checked_mul(element_count(tensor.shape), element_bytes(tensor.type)),
                           [&](const ByteSink& sink) { sink(bytes_of(fetched(tensor))); });
    });
  }

  void copy_field(Message parent, const protobuf::Field& field) {
    const Message kind = child_of(parent, field.number());
    if (kind == Message::Other || !needs_rewriting(kind, field.bytes()))
      return out_.copy(source_.model(), field.encoded());
    out_.append_message(field.number(), [&] {
      for (protobuf::Field inner(field.bytes()); inner.next();) {
        if (kind != Message::Tensor || !holds_elements(inner.number())) copy_field(kind, inner);
      }
      if (kind != Message::Tensor) return;
      const auto stored = TensorRecord(field.bytes()).raw_bytes(source_);
      out_.append_elements(std::ssize(stored.second),
                           [&](const ByteSink& sink) { stored.first->stream(stored.second, sink); });
    });
  }

  const OnnxSource& source_;
  const OnnxEdits& edits_;
  OnnxOutput& out_;
  std::map<std::string, const PendingTensor*> tensors_;
  std::map<std::string, const Node*> nodes_;  ///< By each output; null once written.
  bool initializers_are_inputs_ = false;
};

}  // namespace

void check_onnx_destination(const OnnxSource& source, const std::string& path) {
  bool is_source = source.model().comes_from(path);
  for (const auto& [location, file] : source.data_files()) is_source |= file.comes_from(path);
  if (is_source) fail("cannot write {}: the input model is stored in that file. Choose another name.", path);
  OutputFile::check_writable(path);
}

void write_onnx(const OnnxSource& source, const OnnxEdits& edits, const std::string& path, int64_t max_bytes) {
  check_onnx_destination(source, path);
  for (const std::string& data_path : {std::string(), path + ".data"}) {
    OnnxOutput out(data_path);
    ModelCopier(source, edits, out).copy_model();
    if (out.size_bytes() > max_bytes) continue;
    if (!data_path.empty()) check_onnx_destination(source, data_path);
    out.open(path);
    ModelCopier(source, edits, out).copy_model();
    return out.commit();
  }
  fail(ErrorKind::Limit, "cannot write {}: even without its weights it is over the limit of {} bytes", path, max_bytes);
}

}  // namespace regio
