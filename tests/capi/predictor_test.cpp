#include "tests/capi/handles.hpp"

namespace regio::test {
namespace {

struct Predicting : Handles {
  ~Predicting() { regio_predictor_free(predictor); }

  /// The values that y = -x gives for the last example of `x`.
  Tensor negated(const Tensor& x) {
    load(OnnxBuilder().input("x", x.shape()).output("y", x.shape()).node("Neg", "x", "y").bytes());
    const regio_tensor given = view(x);
    REQUIRE(regio_predictor_create(model, nullptr, &predictor, &error) == REGIO_OK);
    REQUIRE(regio_predictor_predict(predictor, &given, 1, 0, nullptr, &error) == REGIO_OK);
    const regio_prediction* found = regio_predictor_result(predictor, x.shape()[0] - 1);
    CHECK(found->class_count == 0);
    const regio_tensor& values = found->values;
    return Tensor::borrow(static_cast<DType>(values.type), {values.shape, values.shape + values.rank}, values.data);
  }

  regio_predictor* predictor = nullptr;
};

TEST_CASE_METHOD(Predicting, "a predictor gives the classes of the C++ API, and none after a failure") {
  REQUIRE(regio_predictor_create(model, nullptr, &predictor, &error) == REGIO_OK);
  load(bytes);  // frees the model that it was made from
  size_t count = 0;
  REQUIRE(regio_predictor_predict(predictor, &input, 1, 2, &count, &error) == REGIO_OK);
  const std::vector<Prediction> twins = Predictor(perceptron().model()).predict(batch.inputs);
  REQUIRE(count == twins.size());
  for (size_t row = 0; row < count; ++row) {
    const regio_prediction* found = regio_predictor_result(predictor, row);
    REQUIRE(found->class_count == 2);
    CHECK(found->classes[1].index == twins[row].classes[1].index);
    CHECK(found->classes[1].name == twins[row].classes[1].name);
    CHECK(found->classes[1].probability == twins[row].classes[1].probability);
    CHECK(regio_tensor_bytes(&found->values) == 0);
  }
  CHECK(regio_predictor_result(predictor, count) == nullptr);
  CHECK(regio_predictor_predict(predictor, nullptr, 1, 0, &count, &error) == REGIO_INVALID);
  CHECK(regio_predictor_result(predictor, 0) == nullptr);
  CHECK(regio_predictor_predict(nullptr, &input, 1, 0, &count, &error) == REGIO_INVALID);
}

TEST_CASE_METHOD(Predicting, "a predictor can be cancelled") {
  regio_run_options run;
  regio_run_options_init(&run, sizeof run);
  run.cancelled = [](void*) { return 1; };
  REQUIRE(regio_predictor_create(model, &run, &predictor, &error) == REGIO_OK);
  CHECK(regio_predictor_predict(predictor, &input, 1, 0, nullptr, &error) == REGIO_CANCELLED);
}

TEST_CASE_METHOD(Predicting, "a lone score is predicted as one value") {
  CHECK(distance(negated(Tensor::of<float>({2, 1}, {1, 2})), Tensor::of<float>({1}, {-2})) == 0);
}

TEST_CASE_METHOD(Predicting, "predicted values keep their shape") {
  const Tensor x = Tensor::of<float>({2, 2, 2}, {0, 0, 0, 0, 1, 2, 3, 4});
  CHECK(distance(negated(x), Tensor::of<float>({2, 2}, {-1, -2, -3, -4})) == 0);
}

}  // namespace
}  // namespace regio::test
