#include "schema/onnx/onnx_reader.hpp"

#include <algorithm>
#include <bit>

#include "core/os/directory.hpp"
#include "core/text.hpp"
#include "schema/onnx/foreign_file.hpp"
#include "schema/onnx/node_order.hpp"
#include "schema/onnx/onnx_fields.hpp"
#include "schema/onnx/onnx_tensor.hpp"
#include "schema/onnx/onnx_writer.hpp"
#include "schema/onnx/protobuf.hpp"

namespace regio {
namespace {

using protobuf::Field;
using protobuf::find_string;
using protobuf::Wire;

std::string canonical_domain(std::string_view domain) { return std::string(domain == "ai.onnx" ? "" : domain); }

void read_opset(std::string_view message, Opsets& opsets) {
  int64_t& version = opsets[canonical_domain(find_string(message, onnx::opset::kDomain))];
  for (Field field(message); field.next();) {
    if (field.number() == onnx::opset::kVersion) version = std::max(version, field.integer());
  }
}

std::vector<Dimension> read_dimensions(std::string_view message) {
  std::vector<Dimension> dimensions;
  for (Field axis(message); axis.next();) {
    if (axis.number() != onnx::shape::kDimension) continue;
    Dimension& dimension = dimensions.emplace_back();
    for (Field field(axis.bytes()); field.next();) {
      if (field.number() == onnx::dimension::kExtent) dimension.extent = std::max<int64_t>(-1, field.integer());
      if (field.number() == onnx::dimension::kLabel) dimension.label = field.string();
    }
  }
  return dimensions;
}

Port read_port(std::string_view message, const Limits& limits) {
  Port port{std::string(find_string(message, onnx::value_info::kName))};
  for (Field kind(find_string(message, onnx::value_info::kType)); kind.next();) {
    if (kind.number() == onnx::type::kSequence) port.unsupported = "sequence";
    if (kind.number() == onnx::type::kMap) port.unsupported = "map";
    if (kind.number() == onnx::type::kSparseTensor) port.unsupported = "sparse tensor";
    if (kind.number() == onnx::type::kOptional) port.unsupported = "optional";
    if (kind.number() != onnx::type::kTensor) continue;
    for (Field field(kind.bytes()); field.next();) {
      if (field.number() == onnx::tensor_type::kShape) port.shape = read_dimensions(field.bytes());
      if (field.number() == onnx::tensor_type::kElement && field.integer() != 0) {
        port.type = dtype_from_onnx(field.integer());
        if (!port.type) port.unsupported = name_of_onnx_type(field.integer());
      }
    }
  }
  if (port.shape && std::ssize(*port.shape) > limits.rank) {
    fail(ErrorKind::Limit, "\"{}\" has rank {}, over the limit of {}; raise Limits::rank", port.name,
         port.shape->size(), limits.rank);
  }
  return port;
}

/// The field that holds an attribute's value. An empty list has no field, and early files state no type.
uint64_t value_field_of(std::string_view message) {
  uint64_t stated = 0;
  uint64_t present = 0;
  for (Field field(message); field.next();) {
    const uint64_t number = field.number();
    if (number == onnx::attribute::kReference && !field.bytes().empty()) return number;
    if (number == onnx::attribute::kSparseTensor) return number;
    if (number == onnx::attribute::kType) stated = field.integer();
    if (number >= onnx::attribute::kFloat && number <= onnx::attribute::kGraphs) present = number;
  }
  return stated == 0 ? present : stated < onnx::attribute::kGraphs ? stated + 1 : 0;
}

template <class Number>
std::vector<Number> read_numbers(std::string_view message, uint64_t number) {
  constexpr bool kIsFloat = std::is_same_v<Number, float>;
  constexpr Wire kWire = kIsFloat ? Wire::Fixed32 : Wire::Varint;
  using Bits = std::conditional_t<kIsFloat, uint32_t, uint64_t>;
  std::vector<Number> numbers;
  for (Field field(message); field.next();) {
    if (field.number() != number) continue;
    for (std::string_view rest = field.numbers(kWire); !rest.empty();) {
      numbers.push_back(std::bit_cast<Number>(static_cast<Bits>(protobuf::take_number(rest, kWire))));
    }
  }
  return numbers;
}

template <class Number>
Number read_number(std::string_view message, uint64_t number) {
  const std::vector<Number> all = read_numbers<Number>(message, number);
  return all.empty() ? 0 : all.back();
}

constexpr std::string_view kScopesKey = "pkg.torch.onnx.name_scopes";

/// From a list such as ['', 'model', 'model.fc', 'linear'], whose last entry is the node itself.
std::string innermost_module(std::string_view scopes) {
  scopes = scopes.substr(0, scopes.rfind("', '"));
  return std::string(scopes.substr(scopes.rfind('\'') + 1));
}

void refuse_undefined(const OuterReads& reads) {
  if (!reads.empty()) fail("{} refers to \"{}\", which nothing defines", reads[0].reader, reads[0].name);
}

class NetworkReader {
 public:
  NetworkReader(OnnxSource& source, const Limits& limits) : source_(source), limits_(limits) {}

  Network read() {
    Network network;
    bool has_graph = false;
    for (Field field(source_.model().bytes()); field.next();) {
      if (field.number() == onnx::model::kOpset) read_opset(field.bytes(), network.opsets);
      if (field.number() == onnx::model::kMetadata) {
        network.metadata[std::string(find_string(field.bytes(), onnx::entry::kKey))] =
            find_string(field.bytes(), onnx::entry::kValue);
      }
      if (field.number() == onnx::model::kGraph) {
        if (has_graph) fail("it holds two main graphs");
        has_graph = true;
        refuse_undefined(read_graph(field.bytes(), network.graph, 0));
        source_.set_renames(flatten_names(network.graph, starts_));
      }
      if (field.number() == onnx::model::kFunction) {
        if (std::ssize(network.functions) >= limits_.functions) {
          fail(ErrorKind::Limit, "it has more functions than the limit of {}; raise Limits::functions",
               limits_.functions);
        }
        network.functions.push_back(read_function(field.bytes()));
      }
    }
    if (!has_graph) fail("it is truncated, or not an ONNX model: it holds no graph");
    if (network.opsets.empty()) fail("it is truncated or incomplete: it imports no operator set");
    return network;
  }

 private:
  OuterReads read_graph(std::string_view message, Graph& graph, int64_t depth) {
    if (depth > limits_.subgraph_depth) {
      fail(ErrorKind::Limit, "its subgraphs nest deeper than the limit of {}; raise Limits::subgraph_depth",
           limits_.subgraph_depth);
    }
    std::map<size_t, OuterReads> subgraph_reads;
    std::vector<NamedTensor> unsupported;
    for (Field field(message); field.next();) {
      const uint64_t number = field.number();
      if (number == onnx::graph::kNode) add_node(field.bytes(), graph, subgraph_reads, depth);
      if (number == onnx::graph::kInput) graph.inputs.push_back(read_port(field.bytes(), limits_));
      if (number == onnx::graph::kOutput) graph.outputs.push_back(read_port(field.bytes(), limits_));
      if (number == onnx::graph::kInitializer || number == onnx::graph::kSparseInitializer) {
        NamedTensor stored = read_tensor(field.bytes(), number == onnx::graph::kSparseInitializer);
        const Tensor* tensor = std::get_if<Tensor>(&stored.value);
        if (tensor == nullptr) {
          unsupported.push_back(std::move(stored));
        } else if (!graph.initializers.emplace(stored.name, *tensor).second) {
          fail("initializer \"{}\" is defined twice", stored.name);
        }
      }
    }
    for (NamedTensor& stored : unsupported) {
      std::erase_if(graph.inputs, [&](const Port& input) { return input.name == stored.name; });
      Node& constant = graph.nodes.emplace_back();
      constant.name = constant.outputs.emplace_back(stored.name);
      constant.op = "Constant";
      constant.attributes["value"] = std::move(stored.value);
    }
    return sort_nodes(graph, subgraph_reads);
  }

  NamedTensor read_tensor(std::string_view message, bool sparse) {
    NamedTensor tensor = (sparse ? read_onnx_sparse_tensor : read_onnx_tensor)(message, source_, limits_);
    // Reading the fields around the elements has brought in their neighbouring pages.
    if (message.size() > 4096) source_.model().release(message);
    return tensor;
  }

  void add_node(std::string_view message, Graph& graph, std::map<size_t, OuterReads>& subgraph_reads, int64_t depth) {
    if (++node_count_ > limits_.nodes)
      fail(ErrorKind::Limit, "it has more nodes than the limit of {}; raise Limits::nodes", limits_.nodes);
    Node& node = graph.nodes.emplace_back();
    for (Field field(message); field.next();) {
      if (field.number() == onnx::node::kInput) node.inputs.push_back(field.string());
      if (field.number() == onnx::node::kOutput) node.outputs.push_back(field.string());
      if (field.number() == onnx::node::kName) node.name = field.string();
      if (field.number() == onnx::node::kOp) node.op = field.string();
      if (field.number() == onnx::node::kDomain) node.domain = canonical_domain(field.bytes());
      if (field.number() == onnx::node::kOverload) node.overload = field.string();
      if (field.number() == onnx::node::kMetadata && find_string(field.bytes(), onnx::entry::kKey) == kScopesKey) {
        node.module = innermost_module(find_string(field.bytes(), onnx::entry::kValue));
      }
    }
    OuterReads reads;
    try {
      for (Field field(message); field.next();) {
        if (field.number() == onnx::node::kAttribute) add_attribute(field.bytes(), node.attributes, reads, depth);
      }
    } catch (const Error& error) {
      if (depth > 0) throw;  // the outermost node says enough
      fail(error.kind(), "{}: {}", node_label(node), error.what());
    }
    if (!reads.empty()) subgraph_reads[graph.nodes.size() - 1] = std::move(reads);
  }

  void add_attribute(std::string_view message, Attributes& attributes, OuterReads& reads, int64_t depth) {
    const std::string name(find_string(message, onnx::attribute::kName));
    if (attributes.contains(name)) fail("attribute \"{}\" is given twice", name);
    attributes[name] = read_attribute(message, reads, depth);
  }

  Attribute read_attribute(std::string_view message, OuterReads& reads, int64_t depth) {
    switch (const uint64_t number = value_field_of(message)) {
      case onnx::attribute::kFloat:
        return read_number<float>(message, number);
      case onnx::attribute::kInt:
        return read_number<int64_t>(message, number);
      case onnx::attribute::kFloats:
        return read_numbers<float>(message, number);
      case onnx::attribute::kInts:
        return read_numbers<int64_t>(message, number);
      case onnx::attribute::kString:
        return std::string(find_string(message, number));
      case onnx::attribute::kReference:
        return AttributeReference{std::string(find_string(message, number))};
      case onnx::attribute::kTensor:
      case onnx::attribute::kSparseTensor:
        return read_tensor(find_string(message, number), number == onnx::attribute::kSparseTensor).value;
      case onnx::attribute::kStrings: {
        std::vector<std::string> strings;
        for (Field field(message); field.next();) {
          if (field.number() == number) strings.push_back(field.string());
        }
        return strings;
      }
      case onnx::attribute::kGraph: {
        auto graph = std::make_shared<Graph>();
        starts_[graph.get()] = find_string(message, number).data();
        for (OuterRead& read : read_graph(find_string(message, number), *graph, depth + 1)) {
          reads.push_back(std::move(read));
        }
        return std::shared_ptr<const Graph>(std::move(graph));
      }
      default:
        return UnsupportedAttribute{"a type, or a list of tensors or graphs"};
    }
  }

  Function read_function(std::string_view message) {
    Function function;
    function.name = find_string(message, onnx::function::kName);
    try {
      std::map<size_t, OuterReads> subgraph_reads;
      OuterReads default_reads;
      for (Field field(message); field.next();) {
        const uint64_t number = field.number();
        if (number == onnx::function::kDomain) function.domain = canonical_domain(field.bytes());
        if (number == onnx::function::kOverload) function.overload = field.string();
        if (number == onnx::function::kOpset) read_opset(field.bytes(), function.opsets);
        if (number == onnx::function::kInput) function.body.inputs.push_back({field.string()});
        if (number == onnx::function::kOutput) function.body.outputs.push_back({field.string()});
        if (number == onnx::function::kNode) add_node(field.bytes(), function.body, subgraph_reads, 0);
        // An attribute without a default is listed as a reference.
        if (number == onnx::function::kAttribute) function.defaults[field.string()] = AttributeReference();
        if (number == onnx::function::kDefault) add_attribute(field.bytes(), function.defaults, default_reads, 0);
      }
      refuse_undefined(default_reads);
      refuse_undefined(sort_nodes(function.body, subgraph_reads));
    } catch (const Error& error) {
      fail(error.kind(), "function \"{}\": {}", function.name, error.what());
    }
    return function;
  }

  OnnxSource& source_;
  const Limits& limits_;
  int64_t node_count_ = 0;
  GraphStarts starts_;
};

OnnxModel read_model(const FileBytes& file, const std::string& name, std::vector<std::string> directories,
                     const OnnxReadOptions& options) {
  const auto source = std::make_shared<OnnxSource>(file, std::move(directories), options.scratch_directory);
  OnnxModel model{Network{}, source};
  try {
    if (std::ssize(file.bytes()) > kMaxOnnxBytes) {
      fail(ErrorKind::Limit, "it is larger than protobuf's limit of 2 GiB. Save its weights as external data");
    }
    model.network = NetworkReader(*source, options.limits).read();
  } catch (const Error& error) {
    const std::string foreign = explain_foreign_file(file.bytes());
    if (!foreign.empty()) fail("{}: {}", name, foreign);
    fail(error.kind(), "{}: {}", name, error.what());
  }
  file.release(file.bytes());
  release_pages_through(source, model.network);
  return model;
}

std::vector<std::string> given_directories(const OnnxReadOptions& options) {
  std::vector<std::string> directories;
  if (!options.base_directory.empty()) directories.push_back(options.base_directory);
  return directories;
}

}  // namespace

void release_pages_through(const std::shared_ptr<const OnnxSource>& source, Network& network) {
  network.release_pages = [source](const Tensor& tensor) { source->release(bytes_of(tensor)); };
  network.weights = WeightStore(network.release_pages);
}

OnnxModel read_onnx_file(const std::string& path, const OnnxReadOptions& options) {
  const FileBytes file = FileBytes::map(path);
  // A download cache links the model and its data into one directory of blobs.
  return read_model(file, path, {directory_of(path), directory_of(resolved_path(path))}, options);
}

OnnxModel read_onnx_descriptor(int descriptor, int64_t offset_bytes, int64_t size_bytes,
                               const OnnxReadOptions& options) {
  const std::string name = text("the model in descriptor {}", descriptor);
  return read_model(FileBytes::map(descriptor, offset_bytes, size_bytes, name), name, given_directories(options),
                    options);
}

OnnxModel read_onnx_buffer(std::span<const std::byte> bytes, const OnnxReadOptions& options,
                           std::shared_ptr<const void> owner) {
  if (owner == nullptr) {
    const auto copy = std::make_shared<Tensor>(DType::UInt8, Shape{std::ssize(bytes)});
    std::copy(bytes.begin(), bytes.end(), copy->data());
    bytes = {copy->data(), bytes.size()};
    owner = copy;
  }
  const FileBytes buffer({reinterpret_cast<const char*>(bytes.data()), bytes.size()}, std::move(owner));
  return read_model(buffer, "the model in memory", given_directories(options), options);
}

}  // namespace regio
