#include "tools/libregio/c/trainer.hpp"

using namespace regio::capi;

regio_status regio_trainer_flat_size(const regio_trainer* trainer, size_t* count, regio_error* error) {
  return guarded(error, [&] {
    *required(count, "count") = static_cast<size_t>(required(trainer, "trainer")->trainer.flat_size());
  });
}

regio_status regio_trainer_read_flat_weights(const regio_trainer* trainer, float* weights, size_t count,
                                             regio_error* error) {
  return guarded(error, [&] {
    const regio::Tensor buffer =
        regio::Tensor::borrow(regio::DType::Float32, {static_cast<int64_t>(count)}, required(weights, "weights"));
    copy_out(required(trainer, "trainer")->trainer.flat_weights(), buffer, "the vector of flat weights");
  });
}

regio_status regio_trainer_write_flat_weights(regio_trainer* trainer, const float* weights, size_t count,
                                              regio_error* error) {
  return guarded(error, [&] {
    required(trainer, "trainer")->trainer.set_flat_weights({required(weights, "weights"), count});
  });
}

regio_status regio_trainer_flat_delta(const regio_trainer* trainer, const float* start, float* delta, size_t count,
                                      double clip_norm, double noise_multiplier, regio_error* error) {
  return guarded(error, [&] {
    const regio::Tensor result =
        required(trainer, "trainer")
            ->trainer.flat_delta({required(start, "start"), count}, clip_norm, noise_multiplier);
    std::memcpy(required(delta, "delta"), result.data(), count * sizeof(float));
  });
}
