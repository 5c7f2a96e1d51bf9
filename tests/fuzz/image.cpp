// Decoding, orienting and shrinking an image.
#include "dataset.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  using namespace regio;
  using namespace regio::test;
  read_examples(fuzz_file("input.jpg", bytes, size), proto::input("x", {-1, 3, 5, 4}), false);
  return 0;
}
