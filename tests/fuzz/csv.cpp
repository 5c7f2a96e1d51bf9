// The CSV reader.
#include "dataset.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  using namespace regio;
  using namespace regio::test;
  const std::string path = fuzz_file("input.csv", bytes, size);
  read_examples(path, proto::input("x", {-1, -1}), true);
  read_examples(path, proto::input("ids", {-1, 2}, proto::kInt64) + proto::input("age", {-1}), false);
  return 0;
}
