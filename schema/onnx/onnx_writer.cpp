#include "schema/onnx/onnx_writer.hpp"

#include <algorithm>

#include "core/arithmetic.hpp"
#include "schema/onnx/onnx_encoding.hpp"
#include "schema/onnx/onnx_fields.hpp"
#include "schema/onnx/onnx_output.hpp"
#include "schema/onnx/onnx_tensor.hpp"
#include "schema/onnx/protobuf.hpp"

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

std::string port_of(const PendingTensor& tensor, const std::string& name) {
  std::vector<Dimension> shape;
  for (const int64_t extent : tensor.shape) shape.emplace_back().extent = extent;
  return encode_port({name, tensor.type, shape});
}

/// The subgraph that a field of a node holds, or nothing.
std::string_view subgraph_in(const protobuf::Field& field) {
  if (field.number() != onnx::node::kAttribute) return {};
  return protobuf::find_string(field.bytes(), onnx::attribute::kGraph);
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
    hints_hold_ = edits.nodes.empty() && !edits.outputs;
  }

  void copy_model() {
    const std::string_view model = source_.model().bytes();
    for (protobuf::Field field(model); field.next();) {
      if (field.number() == onnx::model::kIrVersion) initializers_are_inputs_ = field.integer() < 4;
    }
    for (protobuf::Field field(model); field.next();) {
      if (field.number() == onnx::model::kGraph) {
        out_.append_message(field.number(), [&] { copy_graph(field.bytes()); });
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

  /// The reader's name for what the graph that is being copied calls `name`.
  std::string unique_name(std::string_view name) const {
    for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope) {
      if (const auto found = (*scope)->find(std::string(name)); found != (*scope)->end()) return found->second;
    }
    return std::string(name);
  }

  const std::string& stored_name(const std::string& name) const {
    const auto found = source_.renames().to_file.find(name);
    return found == source_.renames().to_file.end() ? name : found->second;
  }

  const PendingTensor* replacement(std::string_view name) const {
    const auto found = tensors_.find(unique_name(name));
    return found == tensors_.end() ? nullptr : found->second;
  }

  void copy_graph(std::string_view graph) {
    const bool is_main = scopes_.empty();
    std::set<std::string> inputs;
    for (protobuf::Field field(graph); field.next();) {
      if (field.number() == onnx::graph::kNode) {
        copy_node(field);
      } else if (field.number() == onnx::graph::kInitializer || field.number() == onnx::graph::kSparseInitializer) {
        copy_initializer(field);
      } else if (field.number() == onnx::graph::kInput) {
        const std::string& name = *inputs.insert(name_in(field, onnx::value_info::kName)).first;
        if (const PendingTensor* tensor = replacement(name)) {
          out_.append_field(onnx::graph::kInput, port_of(*tensor, name));
        } else if (!edits_.removed.contains(unique_name(name))) {
          copy_field(Message::Graph, field);
        }
      } else if (field.number() == onnx::graph::kOutput && edits_.outputs) {
        // A branch may now give another shape, which readers infer.
        if (!is_main) out_.append_field(field.number(), encode_port({name_in(field, onnx::value_info::kName)}));
      } else if (field.number() != onnx::graph::kValueInfo) {
        copy_field(Message::Graph, field);
      }
    }
    if (is_main) write_additions(inputs);
    for (protobuf::Field field(graph); hints_hold_ && field.next();) {
      if (field.number() == onnx::graph::kValueInfo) copy_field(Message::Graph, field);
      if (field.encoded().size() > 4096) source_.model().release(field.encoded());
    }
  }

  void write_additions(const std::set<std::string>& inputs) {
    for (const Node& node : edits_.nodes) write_new_producer(node.outputs[0]);
    for (const PendingTensor& tensor : edits_.initializers) {
      if (written_.contains(&tensor)) continue;
      write_tensor(onnx::graph::kInitializer, tensor, {});
      if (initializers_are_inputs_ && !inputs.contains(tensor.name)) {
        out_.append_field(onnx::graph::kInput, port_of(tensor, tensor.name));
      }
    }
    if (edits_.outputs) {
      for (const Port& port : *edits_.outputs) out_.append_field(onnx::graph::kOutput, encode_port(port));
    }
  }

  void copy_initializer(const protobuf::Field& field) {
    const bool sparse = field.number() == onnx::graph::kSparseInitializer;
    const TensorRecord record(sparse ? protobuf::find_string(field.bytes(), onnx::sparse::kValues) : field.bytes());
    if (const PendingTensor* tensor = replacement(record.name)) {
      hints_hold_ &= tensor->shape == record.shape && static_cast<int64_t>(tensor->type) == record.type_number;
      write_tensor(onnx::graph::kInitializer, *tensor, sparse ? std::string_view() : field.bytes());
    } else if (!edits_.removed.contains(unique_name(record.name))) {
      copy_field(Message::Graph, field);
    }
    if (field.bytes().size() > 4096) source_.model().release(field.bytes());
  }

  void copy_node(const protobuf::Field& node) {
    const std::string output = name_in(node, onnx::node::kOutput);
    if (edits_.removed.contains(unique_name(output))) return;
    if (nodes_.contains(unique_name(output))) return write_new_producer(unique_name(output));
    const PendingTensor* value = replacement(output);
    bool holds_subgraph = false;
    for (protobuf::Field field(node.bytes()); field.next();) {
      if (field.number() == onnx::node::kInput) write_new_producer(unique_name(field.bytes()));
      holds_subgraph |= !subgraph_in(field).empty();
    }
    if (value == nullptr && !holds_subgraph) return copy_field(Message::Graph, node);
    out_.append_message(onnx::graph::kNode, [&] {
      for (protobuf::Field field(node.bytes()); field.next();) {
        if (field.number() == onnx::node::kAttribute && value != nullptr) {
          write_constant_value(*value);
        } else if (source_.renames().from_file.contains(subgraph_in(field).data())) {
          copy_subgraph_attribute(field.bytes());
        } else {
          copy_field(Message::Node, field);
        }
      }
    });
    if (node.bytes().size() > 4096) source_.model().release(node.bytes());
  }

  void write_constant_value(const PendingTensor& value) {
    out_.append_message(onnx::node::kAttribute, [&] {
      out_.append(protobuf::bytes_field(onnx::attribute::kName, "value") +
                  protobuf::integer_field(onnx::attribute::kType, onnx::attribute::kTensor - 1));
      write_tensor(onnx::attribute::kTensor, value, {});
    });
  }

  void copy_subgraph_attribute(std::string_view attribute) {
    out_.append_message(onnx::node::kAttribute, [&] {
      for (protobuf::Field field(attribute); field.next();) {
        const auto& renames = source_.renames().from_file;
        if (field.number() != onnx::attribute::kGraph || !renames.contains(field.bytes().data())) {
          copy_field(Message::Attribute, field);
          continue;
        }
        scopes_.push_back(&renames.at(field.bytes().data()));
        out_.append_message(field.number(), [&] { copy_graph(field.bytes()); });
        scopes_.pop_back();
      }
    });
  }

  /// Writes the new node that makes `name`, if one does and is still due, after the new nodes that it reads.
  void write_new_producer(const std::string& name) {
    const auto found = nodes_.find(name);
    if (name.empty() || found == nodes_.end() || found->second == nullptr) return;
    Node node = *found->second;
    for (const std::string& output : node.outputs) nodes_[output] = nullptr;
    for (const std::string& input : node.inputs) write_new_producer(input);
    for (std::string& input : node.inputs) input = stored_name(input);
    for (std::string& output : node.outputs) output = stored_name(output);
    out_.append_field(onnx::graph::kNode, encode_node(node));
  }

  /// Keeps the fields of the `earlier` tensor that are not about its elements.
  void write_tensor(uint64_t number, const PendingTensor& tensor, std::string_view earlier) {
    written_.insert(&tensor);
    out_.append_message(number, [&] {
      out_.append(encode_tensor_header(stored_name(tensor.name), tensor.type, tensor.shape));
      for (protobuf::Field field(earlier); field.next();) {
        const bool in_header = field.number() <= onnx::tensor::kType || field.number() == onnx::tensor::kName;
        if (!in_header && !holds_elements(field.number())) out_.append(field.encoded());
      }
      out_.append_elements(checked_mul(element_count(tensor.shape), element_bytes(tensor.type)),
                           [&](const ByteSink& sink) {
                             const Tensor elements = fetched(tensor);
                             sink(bytes_of(elements));
                             source_.release(bytes_of(elements));
                           });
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
  std::set<const PendingTensor*> written_;
  std::vector<const Renames::Map*> scopes_;  ///< Of the subgraphs that are being copied, the innermost last.
  bool initializers_are_inputs_ = false;
  bool hints_hold_ = true;
};

}  // namespace

void check_onnx_destination(const OnnxSource& source, const std::string& path) {
  source.require_unchanged();
  bool is_source = source.model().comes_from(path);
  for (const auto& [location, file] : source.data_files()) is_source |= file.comes_from(path);
  if (is_source) fail("cannot write {}: the input model is stored in that file. Choose another name.", path);
  for (const auto& other : source.companions()) check_onnx_destination(*other, path);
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
    source.require_unchanged();
    return out.commit();
  }
  fail(ErrorKind::Limit, "cannot write {}: even without its weights it is over the limit of {} bytes", path, max_bytes);
}

std::string encode_onnx_file(const OnnxSource& source, const OnnxEdits& edits) {
  source.require_unchanged();
  OnnxOutput out("");
  ModelCopier(source, edits, out).copy_model();
  if (out.size_bytes() > kMaxOnnxBytes) {
    fail(ErrorKind::Limit, "the model's {} bytes are too many for one ONNX buffer; save it to a file",
         out.size_bytes());
  }
  std::string bytes;
  bytes.reserve(out.size_bytes());
  out.open([&](std::string_view piece) { bytes += piece; });
  ModelCopier(source, edits, out).copy_model();
  source.require_unchanged();
  return bytes;
}

}  // namespace regio
