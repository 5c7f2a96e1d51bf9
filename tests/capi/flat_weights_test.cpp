// Flat weights and deltas through the C API.
#include "regio/regio.h"
#include "tests/api/models.hpp"
#include "tests/support/catch.hpp"

namespace regio::test {
namespace {

TEST_CASE("flat weights go out, come in, and give a delta in place") {
  const std::string bytes = perceptron().bytes();
  regio_model* model = nullptr;
  regio_trainer* trainer = nullptr;
  regio_error error;
  REQUIRE(regio_model_load_buffer(bytes.data(), bytes.size(), nullptr, &model, &error) == REGIO_OK);
  REQUIRE(regio_trainer_create(model, nullptr, &trainer, &error) == REGIO_OK);
  size_t count = 0;
  REQUIRE(regio_trainer_flat_size(trainer, &count, &error) == REGIO_OK);
  std::vector<float> flat(count);
  CHECK(regio_trainer_read_flat_weights(trainer, flat.data(), count, &error) == REGIO_OK);
  CHECK(flat == Trainer(perceptron().model(), {}).flat_weights().to_vector<float>());

  flat.assign(count, 3);
  CHECK(regio_trainer_write_flat_weights(trainer, flat.data(), count, &error) == REGIO_OK);
  flat.assign(count, 1);
  CHECK(regio_trainer_read_flat_weights(trainer, flat.data(), count - 1, &error) == REGIO_INVALID);
  CHECK(regio_trainer_write_flat_weights(trainer, flat.data(), count - 1, &error) == REGIO_INVALID);
  CHECK(regio_trainer_write_flat_weights(trainer, nullptr, count, &error) == REGIO_INVALID);
  CHECK(regio_trainer_flat_delta(trainer, flat.data(), flat.data(), count, 0, 1, &error) == REGIO_INVALID);
  CHECK(regio_trainer_flat_delta(trainer, flat.data(), flat.data(), count, 0, 0, &error) == REGIO_OK);
  CHECK(flat == std::vector<float>(count, 2));
  regio_trainer_free(trainer);
  regio_model_free(model);
}

}  // namespace
}  // namespace regio::test
