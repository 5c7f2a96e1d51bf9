// Loops whose range only a run knows, and the products that read a cache.
#include <cmath>

#include "tests/engine/trial.hpp"
#include "tests/support/catch.hpp"

namespace regio::test {
namespace {

struct Cached {
  int64_t queries;
  int64_t slots;
  int64_t begin;
  int64_t end;
};

/// Attention of two groups of three heads, whose mask shows the live slots alone.
Value cached_attention(Trial& trial, const Cached& cache, Value keys, Value values) {
  const Value bounds = trial.input(Tensor::of<int64_t>({2}, {cache.begin, cache.end}));
  const LiveRange live{bounds.id(), cache.slots};
  const Value slot = iota(trial.builder, cache.slots);
  const Value visible = logical_and(less_equal(slice(bounds, 0, 0, 1), slot), less(slot, slice(bounds, 0, 1, 1)));
  const Value scores = select(visible, matmul(trial.input({2, 3, cache.queries, keys.extent(2)}), keys), -1e30);
  const Value weights = trial.builder.gradient_override(softmax(scores, -1).id())->softmax(scores, live);
  return with_live_range(matmul(weights, values), live);
}

TEST_CASE("A live range changes no result and no gradient", "[live]") {
  const Cached cache = GENERATE(Cached{1, 64, 0, 32}, Cached{2, 40, 3, 30}, Cached{5, 24, 23, 24});
  Trial trial(7);
  const Value keys = trial.variable({2, 1, 8, cache.slots});
  const Value values = trial.variable({2, 1, cache.slots, 8});
  CHECK(trial.fault_in(cached_attention(trial, cache, keys, values)) == kNoFault);
}

TEST_CASE("Nothing reads the slots outside a live range", "[live][kernels]") {
  // Few rows are streamed, more form bands, and rows beyond a tile's length are reduced by steps of their own.
  const Cached cache = GENERATE(Cached{1, 160, 32, 96}, Cached{2, 96, 0, 64}, Cached{9, 96, 64, 96},
                                Cached{1, 50, 7, 20}, Cached{1, 780, 0, 780}, Cached{1, 6016, 5920, 5984});
  const int64_t features = cache.slots > 1000 ? 4 : 32;
  CAPTURE(cache.queries, cache.slots);
  Trial trial(8);
  const auto cache_of = [&](const Shape& shape) {
    return trial.builder.variable(std::make_shared<Variable>(trial.random_tensor(shape), DType::Float32), "cache");
  };
  const Value keys = cache_of({2, 1, features, cache.slots});
  const Value values = cache_of({2, 1, cache.slots, features});
  const Program program = extract(trial.builder, {cached_attention(trial, cache, keys, values)});
  const Expected expected(program, trial.input_numbers());

  Variable& stored = *trial.builder.program().values[values.id()].variable;
  const Tensor spoilt = stored.read();
  for (int64_t at = 0; float& number : spoilt.values<float>()) {
    const int64_t slot = at++ / features % cache.slots;
    if (slot < cache.begin || slot >= cache.end) number = NAN;
  }
  stored.write(spoilt);
  for (const std::string& instruction_set : cpu_instruction_sets()) {
    for (const int64_t band_bytes : {0, 512}) {
      CAPTURE(instruction_set, band_bytes);
      std::vector<std::vector<float>> results;
      for (const int threads : {1, 3}) {
        Executable plan(program, backend_with(threads, instruction_set), {.band_bytes = band_bytes});
        const std::vector<Tensor> got = plan.run(trial.inputs);
        CHECK(expected.fault_in(got) == kNoFault);
        results.push_back(got[0].to_vector<float>());
        const std::vector<std::string> names = plan.runner_names();
        const auto is_whole_product = [](const std::string& name) { return name.starts_with("gemm"); };
        CHECK(std::ranges::none_of(names, is_whole_product));
        if (band_bytes == 0 && cache.queries <= 2 && cache.slots % 32 == 0 && features == 32)
          CHECK(std::ranges::count(names, "live gemm streamed") == 2);
      }
      CHECK(results[0] == results[1]);
    }
  }
}

}  // namespace
}  // namespace regio::test
