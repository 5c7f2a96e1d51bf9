// The parser and the renderer of chat templates.
#include "tools/libregio/text/jinja/template.hpp"

#include "harness.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  using namespace regio::language;
  using namespace regio::test;
  static const Json messages = parse_json(R"([{"role": "user", "content": " é?\n"},
      {"role": "assistant", "content": "a</b>c", "tool_calls": [{"x": 1.5, "y": [null, true, -2]}]}])");
  const auto mark = [](const std::string& text) { return MarkedText(text, 1); };
  const jinja::Variables variables{{"messages", jinja::Value::from_json(messages, mark)},
                                   {"add_generation_prompt", true}};
  succeeds([&] {
    const MarkedText text = jinja::Template(std::string(bytes, bytes + size)).render(variables);
    demand(text.size() < size_t{2} << 20, "the output is bounded");
  });
  return 0;
}
