// Custom operators over the handles of the C API.
#include <cstring>

#include "regio/custom.h"
#include "tests/capi/handles.hpp"
#include "tests/support/onnx_bytes.hpp"

namespace regio::test {
namespace {

using Numbers = std::vector<float>;

struct Rules : Handles {
  static regio_status call(void* user, regio_rule* rule, regio_error* /*error*/) {
    static_cast<Rules*>(user)->body(rule);
    return REGIO_OK;
  }

  void define(const std::string& file, regio_rule_callback callback = call) {
    load(file);
    regio_model* defined = nullptr;
    REQUIRE(regio_model_with_operator(model, "app", "Op", callback, this, &defined, &error) == REGIO_OK);
    regio_model_free(std::exchange(model, defined));
  }

  /// Runs a node with attributes of each kind on x = [[1, 2, 3], [4, 5, 6]]. After a failure the result is empty.
  Numbers result_of(const std::function<regio_value(regio_rule*, regio_value)>& make,
                    regio_rule_callback callback = call) {
    using namespace proto;
    body = [&](regio_rule* rule) { regio_rule_output(rule, make(rule, regio_rule_input(rule, 0))); };
    const Bytes attributes = attribute("i", 2, number(3, 7)) + attribute("f", 1, "\x15" + raw<float>({0.5F})) +
                             attribute("s", 3, nested(4, "tanh")) + attribute("is", 7, number(8, 3) + number(8, 2)) +
                             attribute("fs", 6, nested(7, raw<float>({1.5F})));
    define(proto::model(proto::input("x", {2, 3}) +
                            node("Op", {"x"}, {"y"}, nested(3, "mine") + nested(7, "app") + attributes) +
                            nested(12, nested(1, "y")),
                        nested(8, nested(1, "app") + number(2, 1))),
           callback);
    regio_runner_free(runner);
    REQUIRE(regio_runner_create(model, nullptr, &runner, &error) == REGIO_OK);
    const Tensor x = Tensor::of<float>({2, 3}, {1, 2, 3, 4, 5, 6});
    const regio_tensor given = view(x);
    const regio_tensor* described = nullptr;
    if (regio_runner_describe_outputs(runner, &given, 1, &described, nullptr, &error) != REGIO_OK) return {};
    const Tensor y(static_cast<DType>(described->type), Shape(described->shape, described->shape + described->rank));
    const regio_tensor buffer = view(y);
    REQUIRE(regio_runner_run(runner, &given, 1, &buffer, 1, &error) == REGIO_OK);
    return y.to_vector<float>();
  }

  std::function<void(regio_rule*)> body;
};

regio_value applied(regio_rule* rule, const char* function, const std::vector<regio_value>& operands) {
  return regio_rule_apply(rule, function, operands.data(), operands.size());
}

TEST_CASE_METHOD(Rules, "a C rule reads its node") {
  const Numbers y = result_of([](regio_rule* rule, regio_value x) {
    CHECK(regio_rule_input_count(rule) == 1);
    CHECK((regio_rule_has_input(rule, 0) && !regio_rule_has_input(rule, 1)));
    CHECK((regio_rule_has_attribute(rule, "i") && !regio_rule_has_attribute(rule, "j")));
    CHECK(regio_rule_integer(rule, "i") == 7);
    CHECK(std::string(regio_rule_text(rule, "s")) == "tanh");
    CHECK(regio_rule_type(rule, x) == REGIO_FLOAT32);
    CHECK(regio_rule_rank(rule, x) == 2);
    size_t count = 0;
    CHECK(regio_rule_numbers(rule, "fs", &count)[0] == 1.5);
    const int64_t* shape = regio_rule_integers(rule, "is", &count);
    const regio_value turned = regio_rule_reshape(rule, x, shape, count);
    CHECK(regio_rule_extent(rule, turned, 0) == 3);
    const regio_value halves = applied(rule, "mul", {turned, regio_rule_scalar(rule, regio_rule_number(rule, "f"))});
    return regio_rule_cast(rule, halves, REGIO_INT32);
  });
  CHECK(y == Numbers{0, 1, 1, 2, 2, 3});
}

TEST_CASE_METHOD(Rules, "a C rule copies, pads, gathers and reduces") {
  const Numbers y = result_of([](regio_rule* rule, regio_value x) {
    const regio_index i = regio_rule_loop(rule, 2);
    const regio_index j = regio_rule_loop(rule, 3);
    const regio_index ij[] = {i, j};
    const regio_index ji[] = {j, i};
    const regio_element each = regio_rule_at(rule, x, ij, 2);
    const regio_term backwards{j, -1};
    const regio_index mirrored[] = {i, regio_rule_affine(rule, 1, &backwards, 1)};
    const regio_index by_rows = regio_rule_merge(rule, ij, 2);
    const regio_index by_columns = regio_rule_merge(rule, ji, 2);
    const Tensor picks = Tensor::of<int64_t>({2}, {2, 0});
    const regio_tensor table = view(picks);
    const regio_index start[] = {i, regio_rule_affine(rule, 0, nullptr, 0)};
    const regio_element picked = regio_rule_indexed(rule, regio_rule_at(rule, x, start, 2), 1,
                                                    regio_rule_at(rule, regio_rule_constant(rule, &table), &i, 1));
    const regio_value parts[] = {regio_rule_raster(rule, &by_columns, 1, each),
                                 regio_rule_raster(rule, &by_rows, 1, regio_rule_padded(rule, x, mirrored, 2)),
                                 regio_rule_raster(rule, &i, 1, picked),
                                 regio_rule_reduce(rule, "sum", &i, 1, &j, 1, regio_rule_where(rule, each, j, 1, 3)),
                                 regio_rule_reduce(rule, "max", &i, 1, &j, 1, each),
                                 regio_rule_reduce(rule, "min", &i, 1, &j, 1, each),
                                 regio_rule_contract(rule, &i, 1, &j, 1, each, each)};
    return regio_rule_concat(rule, parts, std::size(parts), 0);
  });
  CHECK(y == Numbers{1, 4, 2, 5, 3, 6, 2, 1, 0, 5, 4, 0, 3, 4, 5, 11, 3, 6, 1, 4, 14, 77});
}

TEST_CASE_METHOD(Rules, "the first fault of a C rule is reported with its node") {
  const auto fault = [&](const std::function<regio_value(regio_rule*, regio_value)>& make) {
    CHECK(result_of(make).empty());
    CHECK_THAT(error.message, mentions("\"mine\""));
    return std::string(error.message);
  };
  CHECK_THAT(fault([](regio_rule* rule, regio_value x) { return applied(rule, "neg", {applied(rule, "twirl", {x})}); }),
             mentions("no function \"twirl\""));
  CHECK_THAT(fault([](regio_rule* rule, regio_value x) { return regio_rule_extent(rule, x, 2), x; }),
             mentions("no axis 2"));
  CHECK_THAT(fault([](regio_rule* rule, regio_value x) { return regio_rule_integer(rule, "j"), x; }),
             mentions("missing"));
  CHECK_THAT(fault([](regio_rule* rule, regio_value x) { return regio_rule_cast(rule, x, 99); }), mentions("type 99"));
  CHECK_THAT(fault([](regio_rule* rule, regio_value) { return regio_rule_scalar(rule, 1); }), mentions("a scalar"));
  CHECK_THAT(fault([](regio_rule*, regio_value) { return regio_value{}; }), mentions("not set"));
  regio_value kept{};
  CHECK(result_of([&](regio_rule*, regio_value x) { return kept = x; }).size() == 6);
  CHECK_THAT(fault([&](regio_rule*, regio_value) { return kept; }), mentions("another call"));

  result_of({}, [](void*, regio_rule*, regio_error* to) { return std::strcpy(to->message, "too odd"), REGIO_INVALID; });
  CHECK_THAT(error.message, mentions("its rule refuses it: too odd"));
  result_of({}, [](void*, regio_rule*, regio_error*) { return REGIO_OK; });
  CHECK_THAT(error.message, mentions("did not call regio_rule_output"));
}

TEST_CASE_METHOD(Rules, "the gradients of a C rule are checked") {
  const bool stops = GENERATE(false, true);
  body = [&](regio_rule* rule) {
    const regio_value x = regio_rule_input(rule, 0);
    regio_rule_output(rule, applied(rule, "mul", {x, stops ? regio_rule_stop_gradient(rule, x) : x}));
  };
  CHECK((regio_check_gradients(call, this, &input, 1, 1e-3, &error) == REGIO_OK) == !stops);
}

TEST_CASE_METHOD(Rules, "the operands of a C rule get their roles, and it trains as the built-in operators do") {
  body = [](regio_rule* rule) {
    const regio_value x = regio_rule_input(rule, 0);
    const regio_index n = regio_rule_loop(rule, regio_rule_extent(rule, x, 0));
    const regio_index k = regio_rule_loop(rule, 6);
    const regio_index m = regio_rule_loop(rule, 3);
    const regio_index nk[] = {n, k}, km[] = {k, m}, nm[] = {n, m};
    const regio_value scaled = applied(rule, "div", {x, regio_rule_input(rule, 2)});
    regio_rule_output(rule, regio_rule_contract(rule, nm, 2, &k, 1, regio_rule_at(rule, scaled, nk, 2),
                                                regio_rule_at(rule, regio_rule_input(rule, 1), km, 2)));
  };
  OnnxBuilder frame;
  frame.input("x", {-1, 6}).weight("w", noise({6, 3}, 1)).weight("spread", Tensor::of<float>({6}, {1, 2, 3, 1, 2, 3}));
  frame.output("y", {-1, 3});
  define(OnnxBuilder(frame).node("app.Op", "x w spread", "y").bytes());
  Trainer twin(frame.node("Div", "x spread", "scaled").node("MatMul", "scaled w", "y").model(), plain_sgd());
  REQUIRE(regio_trainer_create(model, &options, &trainer, &error) == REGIO_OK);
  const regio_tensor* weights = nullptr;
  size_t count = 0;
  REQUIRE(regio_trainer_describe_weights(trainer, &weights, &count, &error) == REGIO_OK);
  REQUIRE(count == 1);
  CHECK(std::string(weights->name) == "w");
  regio_step_report report{sizeof report};
  for (int step = 0; step < 3; ++step) {
    REQUIRE(regio_trainer_step(trainer, &examples, &report, &error) == REGIO_OK);
    CHECK(report.loss == Approx(twin.step(batch).loss));
  }
}

}  // namespace
}  // namespace regio::test
