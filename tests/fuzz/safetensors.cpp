// The safetensors reader, which also reads adapters and checkpoints.
#include "schema/safetensors.hpp"

#include "harness.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  using namespace regio;
  using namespace regio::test;
  succeeds([&] {
    const FileBytes file({reinterpret_cast<const char*>(bytes), size}, nullptr);
    for (const auto& [name, tensor] : read_safetensors(file, "input").tensors) tensor.cast(DType::Float64);
  });
  return 0;
}
