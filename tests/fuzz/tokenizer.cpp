// The reader of tokenizer.json. What follows a zero byte is the text to encode.
#include "harness.hpp"
#include "tools/libregio/text/tokenizer/pipeline.hpp"
#include "tools/libregio/text/unicode.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  using namespace regio::language;
  using namespace regio::test;
  const std::string input(bytes, bytes + size);
  const size_t zero = input.find('\0');
  const std::string text = zero == std::string::npos ? " It's <s>é 12\n東 <mask> aaaa" : input.substr(zero + 1);
  succeeds([&] {
    const Pipeline pipeline(input.substr(0, zero));
    Utf8Stream stream;
    std::string decoded;
    for (const int64_t id : pipeline.encode(text))
      decoded += stream.add(pipeline.bytes_of(id, decoded.empty()).value_or(""));
    demand(succeeds([&] { require_utf8(decoded + stream.finish()); }), "decoded tokens are UTF-8");
  });
  return 0;
}
