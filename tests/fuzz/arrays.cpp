// The zip and npy readers.
#include "dataset.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  using namespace regio;
  using namespace regio::test;
  read_examples(fuzz_file("input.npz", bytes, size), "", false);
  return 0;
}
