#include "core/parts.hpp"
#include "tools/libregio/api/model_state.hpp"
#include "tools/libregio/c/trainer.hpp"
#include "tools/libregio/edit/export/adapter_file.hpp"

using namespace regio::capi;

namespace {

const regio::TunedNetwork& network_of(const regio::Model& model) { return model.state()->network->tuned(); }

}  // namespace

const void* regio_buffer_data(const regio_buffer* buffer, size_t* size) {
  if (size != nullptr) *size = buffer != nullptr ? buffer->bytes.size() : 0;
  return buffer != nullptr ? buffer->bytes.data() : nullptr;
}

void regio_buffer_free(regio_buffer* buffer) { delete buffer; }

regio_status regio_model_save_buffer(const regio_model* model, regio_buffer** buffer, regio_error* error) {
  return create(buffer, error, [&] {
    regio::require_built<regio::kBuffersPart>();
    return new regio_buffer{regio::exported_onnx(network_of(required(model, "model")->model))};
  });
}

regio_status regio_trainer_save_model_buffer(const regio_trainer* trainer, regio_buffer** buffer, regio_error* error) {
  return create(buffer, error, [&] {
    regio::require_built<regio::kBuffersPart>();
    return new regio_buffer{regio::exported_onnx(network_of(required(trainer, "trainer")->trainer.model()))};
  });
}

regio_status regio_trainer_save_adapter_buffer(const regio_trainer* trainer, regio_buffer** buffer,
                                               regio_error* error) {
  return create(buffer, error, [&] {
    regio::require_built<regio::kBuffersPart>();
    return new regio_buffer{regio::encoded_adapter(network_of(required(trainer, "trainer")->trainer.model()))};
  });
}

regio_status regio_model_with_adapter_buffer(const regio_model* base, const void* bytes, size_t size, int foreign,
                                             regio_model** model, regio_error* error) {
  return create(model, error, [&] {
    regio::require_built<regio::kBuffersPart>();
    const std::span file = listed(static_cast<const char*>(bytes), size, "bytes");
    regio::TunedNetwork adapted =
        regio::with_adapter_bytes(network_of(required(base, "base")->model), {file.data(), file.size()},
                                  foreign != 0 ? regio::AdapterBase::Any : regio::AdapterBase::Own);
    return new regio_model(regio::Model(std::make_shared<const regio::Model::State>(std::move(adapted))),
                           base->budget_bytes);
  });
}
