#include "core/os/file.hpp"
#include "schema/onnx/onnx_writer.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/folder.hpp"
#include "tests/support/onnx_bytes.hpp"

namespace regio::test::proto {
namespace {

using Floats = std::vector<float>;
using Integers = std::vector<int64_t>;

OnnxModel parsed(const Bytes& bytes, const OnnxReadOptions& options = {}) {
  keep_as_seed(bytes, ".onnx");
  return read_onnx_buffer(std::as_bytes(std::span(bytes)), options);
}

Graph graph_of(const Bytes& fields) { return parsed(model(fields)).network.graph; }

std::vector<double> stored(int type, const Extents& shape, const Bytes& elements) {
  return graph_of(initializer("w", type, shape, elements)).initializers.at("w").to_vector<double>();
}

Floats values_of(const OnnxModel& loaded, const std::string& name) {
  return loaded.network.graph.initializers.at(name).to_vector<float>();
}

Names first_outputs(const Graph& graph) {
  Names names;
  for (const Node& one : graph.nodes) names.push_back(one.outputs[0]);
  return names;
}

Bytes linear_graph() {
  return node("MatMul", {"x", "w"}, {"y"}) + weight("w", {2, 2}, {1, 2, 3, 4}) + input("x", {-1, 2}) +
         output("y", {-1, 2});
}

Bytes branch(const Bytes& fields) { return attribute("then_branch", 5, nested(6, fields)); }

bool holds(const Bytes& whole, const Bytes& part) { return whole.find(part) != Bytes::npos; }

TEST_CASE("A model's ports, opsets and metadata are read", "[onnx]") {
  const Bytes odd_ports = nested(11, nested(1, "any") + nested(2, nested(1, number(1, kFloat)))) + input("scalar", {}) +
                          input("words", {-7}, 8) + nested(11, nested(1, "list") + nested(2, nested(4, "")));
  const Network network =
      parsed(model(linear_graph() + odd_ports, entry(14, "k", "v") + nested(8, nested(1, "ai.onnx") + number(2, 18))))
          .network;
  CHECK(network.opsets == Opsets{{"", 18}});
  CHECK(network.metadata.at("k") == "v");
  const std::vector<Port>& inputs = network.graph.inputs;
  CHECK(inputs[0].shape.value()[0].label == "N");
  CHECK(inputs[0].shape.value()[1].extent == 2);
  CHECK_FALSE(inputs[1].shape);
  CHECK(inputs[2].shape.value().empty());
  CHECK(inputs[3].unsupported == "string");
  CHECK(inputs[3].shape.value()[0].extent == -1);
  CHECK(inputs[4].unsupported == "sequence");
}

TEST_CASE("Tensor data is read in every encoding", "[onnx]") {
  using Numbers = std::vector<double>;
  const Bytes lone_float = varint(4 << 3 | 5) + raw<float>({3});
  CHECK(stored(kFloat, {3}, nested(4, raw<float>({1, 2})) + lone_float) == Numbers{1, 2, 3});
  CHECK(stored(kFloat, {}, lone_float + nested(9, raw<float>({7}))) == Numbers{7});
  CHECK(stored(kFloat, {}, nested(1, varint(1) + varint(2)) + nested(4, raw<float>({1, 2}))) == Numbers{1, 2});
  CHECK(stored(kFloat, {0, 4}, "").empty());
  CHECK(stored(kInt64, {2}, nested(7, varint(-5)) + number(7, 1LL << 40)) == Numbers{-5, 0x1p40});
  CHECK(stored(3, {2}, nested(5, varint(-128) + varint(5))) == Numbers{-128, 5});
  CHECK(stored(10, {1}, number(5, 0xC000)) == Numbers{-2});
  CHECK(stored(16, {1}, number(5, 0x4040)) == Numbers{3});
  CHECK(stored(11, {1}, nested(10, raw<double>({0.1}))) == Numbers{0.1});
  CHECK(stored(12, {1}, number(11, 4'000'000'000)) == Numbers{4e9});
  CHECK(stored(9, {2}, nested(9, Bytes("\0\x7f", 2))) == Numbers{0, 1});
  for (int padding = 0; padding < 8; ++padding) {
    CHECK(stored(kInt64, {1}, nested(12, Bytes(padding, ' ')) + nested(9, raw<int64_t>({-9}))) == Numbers{-9});
  }
}

TEST_CASE("Sparse tensors become dense, and unsupported ones become constants", "[onnx]") {
  const auto sparse = [](const Extents& shape, const Integers& positions) {
    return nested(15, nested(1, tensor("s", kFloat, {2}, nested(4, raw<float>({5, 6})))) +
                          nested(2, tensor("", kInt64, shape, nested(9, raw(positions)))) + number(3, 2) +
                          number(3, 2));
  };
  CHECK(graph_of(sparse({2}, {1, 2})).initializers.at("s").to_vector<float>() == Floats{0, 5, 6, 0});
  CHECK(graph_of(sparse({2, 2}, {0, 0, 1, 1})).initializers.at("s").to_vector<float>() == Floats{5, 0, 0, 6});
  CHECK_THROWS_WITH(graph_of(sparse({2}, {1, 4})), mentions("index 4"));

  const Graph graph = graph_of(node("Identity", {"q"}, {"y"}) + initializer("q", 23, {2}, nested(9, "a")));
  CHECK(first_outputs(graph) == Names{"q", "y"});
  CHECK_THAT(std::get<UnsupportedAttribute>(graph.nodes[0].attributes.at("value")).what, mentions("float4"));

  const Tensor nibbles = graph_of(initializer("q", 22, {3}, nested(9, "\x9f\x07"))).initializers.at("q");
  CHECK(nibbles.size_bytes() == 2);
  CHECK(nibbles.to_vector<float>() == Floats{-1, -7, 7});
}

TEST_CASE("Attributes and functions are read", "[onnx]") {
  const Bytes attributes =
      attribute("ints", 7, number(8, -1) + nested(8, varint(2) + varint(3))) + attribute("none", 7, "") +
      attribute("zero", 2, "") + attribute("f", 1, varint(2 << 3 | 5) + raw<float>({0.5})) +
      attribute("words", 8, nested(9, "a") + nested(9, "b")) + nested(5, nested(1, "old") + nested(4, "s"));
  const Bytes function = nested(1, "F") + nested(10, "local") + nested(4, "a") + nested(5, "b") +
                         node("Elu", {"a"}, {"b"}, attribute("alpha", 1, nested(21, "slope")), 7) +
                         nested(11, nested(1, "slope") + number(3, 4) + number(20, 2)) + nested(9, number(2, 13));
  const Network network =
      parsed(model(node("Op", {""}, {"", "y"}, attributes + nested(7, "ai.onnx")), nested(25, function))).network;
  const Attributes& read = network.graph.nodes[0].attributes;
  CHECK(network.graph.nodes[0].domain.empty());
  CHECK(std::get<Integers>(read.at("ints")) == Integers{-1, 2, 3});
  CHECK(std::get<Integers>(read.at("none")).empty());
  CHECK(std::get<int64_t>(read.at("zero")) == 0);
  CHECK(std::get<float>(read.at("f")) == 0.5F);
  CHECK(std::get<Names>(read.at("words")) == Names{"a", "b"});
  CHECK(std::get<std::string>(read.at("old")) == "s");
  const Function& local = network.functions.at(0);
  CHECK(local.domain == "local");
  CHECK(local.opsets.at("") == 13);
  CHECK(std::get<int64_t>(local.defaults.at("slope")) == 4);
  CHECK(std::get<AttributeReference>(local.body.nodes[0].attributes.at("alpha")).name == "slope");
}

TEST_CASE("Nodes are sorted, also by what their subgraphs read", "[onnx]") {
  const Bytes x = input("x", {});
  const Bytes reads_b = branch(node("If", {"x"}, {"t"}, branch(node("Neg", {"b"}, {"u"}))));
  CHECK(first_outputs(graph_of(x + node("If", {"x"}, {"c"}, reads_b) + node("Neg", {"a"}, {"b"}) +
                               node("Neg", {"x"}, {"a"}))) == Names{"a", "b", "c"});
  CHECK(first_outputs(graph_of(x + node("Neg", {"x"}, {"b"}) + node("Neg", {"x"}, {"a"}))) == Names{"b", "a"});
  CHECK_THROWS_WITH(graph_of(x + node("If", {"x"}, {"b"}, reads_b)), mentions("cycle"));
  CHECK_THROWS_WITH(graph_of(x + node("If", {"x"}, {"c"}, reads_b)), mentions("\"b\", which nothing defines"));
  CHECK_THROWS_WITH(graph_of(x + node("Neg", {"x"}, {"x"}, nested(3, "twin"))),
                    mentions("\"twin\" (Neg) defines \"x\" a second"));
  CHECK_THROWS_WITH(graph_of(output("ghost", {})), mentions("ghost"));

  Bytes backwards = input("0", {});
  for (int k = 100'000; k > 0; --k) backwards += node("Neg", {std::to_string(k - 1)}, {std::to_string(k)});
  CHECK(graph_of(backwards).nodes.back().outputs[0] == "100000");
}

TEST_CASE("A file that is cut, damaged or of another kind is named as such", "[onnx]") {
  const Bytes good = model(linear_graph());
  for (size_t length = 1; length < good.size(); ++length)
    CHECK_THROWS_WITH(parsed(good.substr(0, length)), mentions("truncated"));
  const std::pair<Bytes, const char*> cases[] = {
      {"", "empty"},
      {"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"},
      {"\n<!DOCTYPE html>", "HTML"},
      {"PK\3\4 and so on", "zip"},
      {"GGUF\3", "GGUF"},
      {"\x1c...TFL3", "TensorFlow Lite"},
      {Bytes("\2\0\0\0\0\0\0\0{}", 10), "safetensors"},
      {"\x80\2}q", "pickle"},
      {model(number(1, 5)), "wire type"},
      {model(initializer("w", kFloat, {-3}, "")), "tensor \"w\": shape [-3]"},
      {model(initializer("w", kFloat, {1LL << 32, 1LL << 32}, "")), "overflows"},
      {model(initializer("w", kFloat, {3}, nested(9, "1234"))), "needs 12 bytes"},
      {model(initializer("w", kInt64, {1LL << 30}, number(7, 1))), "holds 1"},
      {model(weight("w", {}, {1}) + weight("w", {}, {2})), "twice"},
  };
  for (const auto& [bytes, cause] : cases) CHECK_THROWS_WITH(parsed(bytes), mentions(cause));
}

TEST_CASE("Each limit admits its value and refuses the next", "[onnx]") {
  const auto check = [](int64_t Limits::*limit, int64_t value, const Bytes& bytes) {
    OnnxReadOptions options;
    options.limits.*limit = value;
    CHECK_NOTHROW(parsed(bytes, options));
    options.limits.*limit = value - 1;
    CHECK_THROWS_WITH(parsed(bytes, options), mentions("limit of " + std::to_string(value - 1)));
  };
  Bytes deep;
  for (int depth = 0; depth < 32; ++depth) deep = node("If", {}, {"y"}, branch(deep));
  check(&Limits::subgraph_depth, 32, model(deep));
  check(&Limits::nodes, 32, model(deep));
  check(&Limits::rank, 16, model(weight("w", Extents(16, 1), {1})));
  check(&Limits::rank, 16, model(input("x", Extents(16, 1))));
  check(&Limits::tensor_bytes, 16, model(linear_graph()));
  check(&Limits::functions, 2, model("", nested(25, nested(1, "f")) + nested(25, nested(1, "g"))));

  const Limits defaults;  // as docs/formats.md states them
  CHECK(Shape{defaults.rank, defaults.nodes, defaults.subgraph_depth, defaults.call_depth, defaults.functions,
              defaults.loop_iterations,
              defaults.tensor_bytes} == Shape{16, 1'000'000, 32, 100, 10'000, 100'000, 1LL << 36});

  const Folder folder;
  const Bytes start = model("") + varint(99 << 3 | 2);
  const std::string holed = folder.write("m.onnx", start + varint(kMaxOnnxBytes - start.size() - 5));
  std::filesystem::resize_file(to_path(holed), kMaxOnnxBytes);
  CHECK_NOTHROW(read_onnx_file(holed));
  std::filesystem::resize_file(to_path(holed), kMaxOnnxBytes + 1);
  CHECK_THROWS_WITH(read_onnx_file(holed), mentions("limit of 2 GiB"));
}

TEST_CASE("External data is found beside the model, and nowhere else", "[onnx]") {
  const Folder folder;
  const auto with = [](const Bytes& place) { return model(initializer("w", kFloat, {2}, place)); };
  const auto load = [&](const Bytes& place) { return read_onnx_file(folder.write("in/m.onnx", with(place))); };
  folder.write("in/sub/w.data", raw<float>({1, 2, 3}));
  const std::string outside = folder.write("inn/secret", raw<float>({8, 9}));

  CHECK(values_of(load(external("sub/w.data")), "w") == Floats{1, 2});
  CHECK(values_of(load(external("sub/w.data", "4", "8")), "w") == Floats{2, 3});
  CHECK_THROWS_WITH(load(external("sub/w.data", "8")), mentions("8 bytes at offset 8 of sub/w.data"));
  CHECK_THROWS_WITH(load(external("sub/w.data", "-4")), mentions("-4"));
  CHECK_THROWS_WITH(load(external("gone.data")), mentions("gone.data") && mentions("8 bytes"));
  CHECK_THROWS_WITH(load(external("sub")), mentions("directory"));
  for (const Bytes& location : {Bytes("../inn/secret"), outside}) {
    CHECK_THROWS_WITH(load(external(location)), mentions("outside"));
  }
  CHECK_THROWS_WITH(parsed(with(external("w.data"))), mentions("data directory"));
  CHECK(values_of(parsed(with(external("w.data")), {{}, folder / "in/sub"}), "w") == Floats{1, 2});

  if (!kIsPosix) {
    CHECK_THROWS_WITH(load(external("..\\inn\\secret")), mentions("outside"));
    return;
  }
  std::filesystem::create_symlink(outside, folder / "in/link");
  CHECK_THROWS_WITH(load(external("link")), mentions("outside"));
  std::filesystem::create_directory(folder / "snapshot");
  std::filesystem::create_symlink(folder.write("blobs/1", with(external("w.data"))), folder / "snapshot/m.onnx");
  std::filesystem::create_symlink(folder.write("blobs/2", raw<float>({5, 6})), folder / "snapshot/w.data");
  CHECK(values_of(read_onnx_file(folder / "snapshot/m.onnx"), "w") == Floats{5, 6});
}

TEST_CASE("A model is read from the middle of an open file", "[onnx]") {
  const Folder folder;
  const Bytes bytes = model(linear_graph());
  const Descriptor file = open_to_read(folder.write("app.apk", Bytes(5001, 'x') + bytes + "rest"));
  CHECK(values_of(read_onnx_descriptor(file.number(), 5001, std::ssize(bytes)), "w") == Floats{1, 2, 3, 4});
  CHECK_THROWS_WITH(read_onnx_descriptor(file.number(), 5001, 9999), mentions("9999"));
}

TEST_CASE("Weights are resident only between a read and a release", "[onnx]") {
  constexpr int64_t kBytes = 32 << 20;
  const Folder folder;
  folder.write("w.data", Bytes(kBytes, '\1'));
  const std::string path = folder.write("m.onnx", model(initializer("w", kUInt8, {kBytes}, external("w.data"))));
  const int64_t start = resident_bytes();
  const OnnxModel source = read_onnx_file(path);
  const uint64_t sum = fingerprint(*source.source);
  write_onnx(*source.source, {}, folder / "copy.onnx");
  const OnnxModel copy = read_onnx_file(folder / "copy.onnx");
  CHECK(resident_bytes() - start < kBytes / 4);

  const Tensor& w = copy.network.graph.initializers.at("w");
  int64_t total = 0;
  for (int64_t at = 0; at < kBytes; at += 4096) total += w.values<uint8_t>()[at];
  CHECK(total == kBytes / 4096);
  CHECK(resident_bytes() - start > kBytes / 2);
  copy.network.release_pages(w);
  CHECK(resident_bytes() - start < kBytes / 4);
  CHECK(w.values<uint8_t>().back() == 1);

  const Tensor own = w.rows(0, 1 << 20).clone();
  copy.network.release_pages(own);
  CHECK(own.values<uint8_t>()[1 << 19] == 1);
  folder.write("w.data", Bytes(kBytes - 1, '\1') + '\2');
  CHECK(fingerprint(*read_onnx_file(path).source) != sum);
}

TEST_CASE("Unaligned weights stay out of memory when there is a scratch directory", "[onnx]") {
  constexpr int64_t kCount = 8 << 20;
  const Folder folder;
  folder.write("w.data", "." + raw(Floats(kCount, 3)));
  const std::string path = folder.write("m.onnx", model(initializer("w", kFloat, {kCount}, external("w.data", "1"))));
  const auto growth_bytes = [&](const std::string& scratch) {
    const int64_t start = resident_bytes();
    const Network network = read_onnx_file(path, {.scratch_directory = scratch}).network;
    const Tensor& w = network.graph.initializers.at("w");
    CHECK(std::count(w.values<float>().begin(), w.values<float>().end(), 3.0F) == kCount);
    network.release_pages(w);
    return resident_bytes() - start;
  };
  CHECK(growth_bytes(folder.path()) < kCount);
  CHECK(growth_bytes(folder / "absent") > 3 * kCount);
  CHECK(folder.names().size() == 2);
}

TEST_CASE("A written model keeps what was not edited, and stands alone", "[onnx]") {
  const Folder folder;
  const Bytes hint = nested(13, port("y", kFloat, {2}));
  const Bytes inner = branch(
      node("Constant", {}, {"c"}, attribute("value", 4, nested(5, tensor("", kFloat, {1}, external("d", "8"))))));
  const Bytes graph = initializer("w", kFloat, {2}, nested(4, raw<float>({1, 2})) + nested(12, "weight doc")) +
                      initializer("frozen", kFloat, {2}, external("d")) +
                      initializer("q", 22, {2}, external("d", "3", "1")) + node("If", {"w"}, {"y"}, inner) + hint;
  folder.write("d", raw<float>({7, 8, 9}));
  const Bytes kept = nested(99, "unknown field") + entry(14, "author", "kept");
  const OnnxModel source = read_onnx_file(folder.write("m.onnx", model(graph, kept + entry(14, "k", "stale"))));

  OnnxEdits edits{{pending("w", Tensor::of<float>({2}, {3, 4}))}};
  edits.metadata["k"] = "new";
  write_onnx(*source.source, edits, folder / "out.onnx");
  CHECK_THROWS_WITH(write_onnx(*source.source, edits, folder / "d"), mentions("input model"));
  CHECK_THROWS_WITH(check_onnx_destination(*source.source, folder / "./m.onnx"), mentions("input model"));

  const Bytes bytes = contents_of(folder / "out.onnx");
  const OnnxModel result = parsed(bytes);
  CHECK(values_of(result, "w") == Floats{3, 4});
  CHECK(values_of(result, "frozen") == Floats{7, 8});
  CHECK(values_of(result, "c") == Floats{9});
  CHECK(result.network.metadata.at("k") == "new");
  for (const Bytes& part : {kept, hint, Bytes("weight doc")}) CHECK(holds(bytes, part));
  for (const Bytes& part : {Bytes("stale"), Bytes("location"), raw<float>({1, 2})}) CHECK_FALSE(holds(bytes, part));
  CHECK(bytes.find(raw<float>({3, 4})) % 8 == 0);
  CHECK(bytes.find(raw<float>({7, 8})) % 8 == 0);
}

TEST_CASE("Weights are aligned without a number of more than five bytes", "[onnx]") {
  const Folder folder;
  const OnnxModel source = parsed(model(""));
  for (size_t shift = 1; shift <= 8; ++shift) {
    write_onnx(*source.source, {{pending(Bytes(shift, 'w'), Tensor::of<float>({2}, {3, 4}))}}, folder / "out.onnx");
    const Bytes bytes = contents_of(folder / "out.onnx");
    CHECK(bytes.find(raw<float>({3, 4})) % 8 == 0);
    CHECK_FALSE(holds(bytes, Bytes(5, '\x80')));
    CHECK(values_of(parsed(bytes), Bytes(shift, 'w')) == Floats{3, 4});
  }
}

TEST_CASE("A model that is overwritten while in use is not saved, but one that is replaced is", "[onnx]") {
  const Folder folder;
  const auto overwrite = [](const std::filesystem::path& path) {
    const auto before = std::filesystem::last_write_time(path);
    std::ofstream(path, std::ios::in | std::ios::binary) << contents_of(path.string()).front();
    std::filesystem::last_write_time(path, before + std::chrono::seconds(1));  // the clock may not have ticked
  };
  for (const std::string name : {"m.onnx", "d"}) {
    folder.write("d", raw<float>({7, 8}));
    const std::string path = folder.write("m.onnx", model(initializer("w", kFloat, {2}, external("d"))));
    const OnnxModel by_path = read_onnx_file(path);
    const OnnxModel by_descriptor = read_onnx_descriptor(open_to_read(path).number(), 0, -1, {{}, folder.path()});
    overwrite(to_path(folder / name));
    for (const OnnxModel& stale : {by_path, by_descriptor}) {
      CHECK_THROWS_WITH(write_onnx(*stale.source, {}, folder / "out.onnx"), mentions("changed on disk"));
      CHECK_THROWS_WITH(fingerprint(*stale.source), mentions("changed on disk"));
    }
  }
  const OnnxModel replaced = read_onnx_file(folder / "m.onnx");
  folder.write("d", raw<float>({1, 2}));
  write_onnx(*replaced.source, {}, folder / "out.onnx");
  CHECK(values_of(read_onnx_file(folder / "out.onnx"), "w") == Floats{7, 8});
}

TEST_CASE("A head can be replaced and attached", "[onnx]") {
  const Folder folder;
  const Bytes hint = nested(13, port("h", kFloat, {-1, 2}));
  const Bytes graph = node("Constant", {}, {"b"}, attribute("value_floats", 6, "")) +
                      node("MatMul", {"x", "w"}, {"h"}) + node("Add", {"h", "b"}, {"y"}) +
                      weight("w", {2, 2}, {1, 2, 3, 4}) + input("x", {-1, 2}) + input("w", {2, 2}) +
                      output("y", {-1, 2}) + hint;
  OnnxEdits edits;
  edits.initializers = {pending("w", Tensor(DType::Float32, {2, 3})), pending("b", Tensor::of<float>({3}, {1, 2, 3}))};
  edits.nodes = {{"last", "", "Softmax", "", {"y"}, {"z"}, {{"axis", int64_t{-1}}}},
                 {"", "", "MatMul", "", {"r", "w"}, {"h"}},
                 {"", "", "Elu", "", {"x"}, {"r"}, {{"alpha", 0.5F}}}};
  edits.outputs = {{{"z", DType::Float32, {{{-1, "N"}, {3}}}}}};
  write_onnx(*parsed(model(graph, "", 3)).source, edits, folder / "out.onnx");

  const Bytes bytes = contents_of(folder / "out.onnx");
  const Graph result = parsed(bytes).network.graph;
  CHECK(first_outputs(result) == Names{"r", "h", "y", "z"});
  CHECK(bytes.find("Elu") < bytes.find("MatMul"));
  CHECK(bytes.find("MatMul") < bytes.find("Add"));
  CHECK(std::get<float>(result.nodes[0].attributes.at("alpha")) == 0.5F);
  CHECK(std::get<int64_t>(result.nodes[3].attributes.at("axis")) == -1);
  CHECK(result.constant_nodes == std::set<std::string>{"b"});
  CHECK(result.initializers.at("b").shape() == Shape{3});
  for (const Bytes& part : {input("w", {2, 3}), output("z", {-1, 3})}) CHECK(holds(bytes, part));
  for (const Bytes& part : {hint, output("y", {-1, 2})}) CHECK_FALSE(holds(bytes, part));
}

TEST_CASE("Weights keep their type, and go to a second file only when they must", "[onnx]") {
  const Folder folder;
  const OnnxModel source = parsed(model(weight("big", {1000}, Floats(1000, 2))));
  const auto half = [](float value) {
    return OnnxEdits{{{"h", DType::Float16, {}, [=] { return Tensor::of<float>({}, {value}); }}}};
  };
  CHECK_THROWS_WITH(write_onnx(*source.source, half(70000), folder / "out.onnx"), mentions("\"h\" holds 70000"));
  CHECK_THROWS_WITH(write_onnx(*source.source, {}, folder / "out.onnx", 10), mentions("limit"));
  CHECK(folder.names().empty());

  write_onnx(*source.source, half(1.5), folder / "out.onnx", 4000);
  CHECK(folder.names() == std::set<std::string>{"out.onnx", "out.onnx.data"});
  const OnnxModel result = read_onnx_file(folder / "out.onnx");
  CHECK(result.network.graph.initializers.at("h").dtype() == DType::Float16);
  CHECK(values_of(result, "h") == Floats{1.5});
  CHECK(values_of(result, "big") == Floats(1000, 2));
}

}  // namespace
}  // namespace regio::test::proto
