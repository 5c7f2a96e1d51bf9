// Decoding, mixing down and resampling a sound.
#include "dataset.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  using namespace regio;
  using namespace regio::test;
  read_examples(fuzz_file("input.wav", bytes, size), proto::input("x", {-1, 100}), false);
  return 0;
}
