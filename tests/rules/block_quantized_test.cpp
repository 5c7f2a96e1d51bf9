#include "tests/rules/harness.hpp"
#include "tests/support/catch.hpp"

namespace regio::test {
namespace {

Tensor bytes_from(const Shape& shape, const std::vector<int64_t>& list) { return ints(shape, list).cast(DType::UInt8); }
Tensor floats_from(const Shape& shape, const std::vector<double>& list) {
  return reals(shape, list).cast(DType::Float32);
}

/// Stored operands make an encoded constant, and fed ones are decoded by the primitives. Both must give `expected`.
void check_stored_and_fed(const std::string& nodes, const Tensors& operands, const Tensor& expected) {
  INFO(nodes);
  Network network = parse_network(nodes);
  Tensors fed;
  for (const auto& [name, tensor] : operands) {
    network.graph.initializers[name] = tensor;
    if (tensor.dtype() != DType::Int4 && tensor.dtype() != DType::UInt4) fed[name] = tensor;
  }
  CHECK(difference(run(network, {}).front(), expected) == kNoDifference);
  CHECK(difference(run(network, fed).front(), expected) == kNoDifference);
}

/// Two rows of three blocks of eight bytes. Each block starts with the byte 0x21 + 0x11 * its number.
Tensor numbered_blocks() {
  std::vector<int64_t> list(48);
  for (int64_t block = 0; block < 6; ++block) list[8 * block] = 0x21 + 0x11 * block;
  return bytes_from({2, 3, 8}, list);
}

TEST_CASE("MatMulNBits reads codes lowest bits first, and zero points in padded rows", "[rules][quantized]") {
  std::vector<double> picks(33);  // the last block holds one code
  picks[1] = 1;
  picks[32] = 100;
  Tensors operands{
      {"a", floats_from({1, 33}, picks)}, {"b", numbered_blocks()}, {"s", floats_from({6}, {1, 0, 2, -1, 0, 0.5})}};
  const std::string node = "y = com.microsoft.MatMulNBits<K=33, N=2, block_size=16>(a, b, s";
  check_stored_and_fed(node + ")", operands, reals({1, 2}, {(2 - 8) + 200 * (3 - 8), -(5 - 8) + 50 * (6 - 8)}));
  operands["z"] = bytes_from({2, 2}, {0x01, 0xf2, 0x03, 0xf4});
  check_stored_and_fed(node + ", z, _, f32:[7, 9])", operands,
                       reals({1, 2}, {(2 - 1) + 200 * (3 - 2) + 7, -(5 - 3) + 50 * (6 - 4) + 9}));
  operands["z"] = floats_from({2, 3}, {0.5, 0, 1, 2, 0, 3});
  check_stored_and_fed(node + ", z)", operands, reals({1, 2}, {1.5 + 200 * (3 - 1), -(5 - 2) + 50 * (6 - 3)}));

  picks.resize(16);
  const Tensors one_block{
      {"a", floats_from({16}, picks)}, {"s", floats_from({1}, {2})}, {"b", bytes_from({4}, {0b1100, 0, 0, 0})}};
  check_stored_and_fed("y = com.microsoft.MatMulNBits<K=16, N=1, block_size=16, bits=2>(a, b, s)", one_block,
                       reals({1}, {2 * (3 - 2)}));

  CHECK_THROWS_WITH(run("y = com.microsoft.MatMulNBits<K=33, N=3, block_size=16>(a, b, s)", operands),
                    mentions("B must have the elements of shape [3, 24]"));
  CHECK_THROWS_WITH(run("y = com.microsoft.MatMulNBits<K=33, N=2, block_size=24>(a, b, s)", operands),
                    mentions("power of two"));
}

TEST_CASE("Two MatMulNBits on one weight each keep their accuracy_level", "[rules][quantized]") {
  std::vector<double> a(32, 0.25);  // rounded in steps of 1, these vanish
  a[0] = 127;
  Network network = parse_network(
      "rounded = com.microsoft.MatMulNBits<K=32, N=2, block_size=32, accuracy_level=4>(a, b, s) "
      "exact = com.microsoft.MatMulNBits<K=32, N=2, block_size=32>(a, b, s) "
      "y = Sub(exact, rounded)");
  network.graph.initializers["b"] = bytes_from({2, 1, 16}, std::vector<int64_t>(32, 0x99));
  network.graph.initializers["s"] = floats_from({2}, {1, 2});
  CHECK(difference(run(network, {{"a", floats_from({1, 32}, a)}}).front(), reals({1, 2}, {7.75, 15.5})) ==
        kNoDifference);
}

TEST_CASE("GatherBlockQuantized centres bytes on the middle code, and int4 on zero", "[rules][quantized]") {
  const std::string nodes =
      "g = com.microsoft.GatherBlockQuantized<block_size=16>(t, [-1, 0], s) y = Gather<axis=1>(g, [1, 32])";
  Tensors operands{{"t", numbered_blocks().reshaped({2, 24})}, {"s", floats_from({2, 3}, {1, 0, 2, -1, 0, 0.5})}};
  check_stored_and_fed(nodes, operands, reals({2, 2}, {-(5 - 8), 0.5 * (6 - 8), 2 - 8, 2 * (3 - 8)}));
  std::vector<int64_t> codes(96);
  codes[1] = -3;
  codes[48 + 32] = 6;
  operands["t"] = ints({2, 48}, codes).cast(DType::Int4);
  check_stored_and_fed(nodes, operands, reals({2, 2}, {0, 3, -3, 0}));
}

TEST_CASE("QuantizeLinear and DequantizeLinear take four bits, in blocks of any axis", "[rules][quantized]") {
  const Tensors operands{{"q", ints({3, 2}, {-8, 7, 1, 2, 3, 4}).cast(DType::Int4)},
                         {"z", ints({2, 2}, {1, -1, 0, 2}).cast(DType::Int4)},
                         {"s", floats_from({2, 2}, {1, 2, 10, 20})}};
  check_stored_and_fed("y = DequantizeLinear<axis=0, block_size=2>(q, s, z)", operands,
                       reals({3, 2}, {-9, 16, 0, 6, 30, 40}));
  check_stored_and_fed("y = DequantizeLinear<axis=1>(q, f32:[1, 2])", operands, reals({3, 2}, {-8, 14, 1, 4, 3, 8}));
  check_stored_and_fed(
      "x = Reshape(f32:[-99, 99, 2, 2, 20, 20], [3, 2]) y = QuantizeLinear<axis=0, block_size=2>(x, s, z)", operands,
      reals({3, 2}, {-8, 7, 3, 0, 2, 3}));
  check_stored_and_fed("y = QuantizeLinear<output_dtype=21>(f32:[-1, 3, 99], f32:1)", {}, reals({3}, {0, 3, 15}));
}

}  // namespace
}  // namespace regio::test
