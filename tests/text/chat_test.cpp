// From a row of any form to what trains.
#include <algorithm>

#include "tests/text/fixtures.hpp"

namespace regio::test {
namespace {

using Lessons = std::vector<std::string>;

/// A template in which `turn` is what stands between the role of a message `m` and its end.
std::string template_with(const std::string& turn, const std::string& start = "") {
  return start + "{% for m in messages %}<turn>{{ m.role[0] }}:" + turn +
         "<over>{% endfor %}{{ '<turn>a:' if add_generation_prompt }}";
}

constexpr const char* kCallingTurn =
    "{{ m.content }}{% for c in m.tool_calls %}{{ c.function.name }}{{ c.function.arguments | tojson }}{% endfor %}";
constexpr const char* kToolNames = "{% for t in tools or [] %}{{ t.function.name }};{% endfor %}";

/// Each example as text, with what trains between « and ».
Lessons lessons_in(const Folder& folder, const std::string& row, const data::Options& options = {}) {
  const language::Tokenizer tokenizer = language::Tokenizer::load(folder.path());
  const std::map<int64_t, std::string> specials{{kOpenTurn, "<turn>"}, {kEndTurn, "<over>"}, {kEndText, "<end>"}};
  Lessons lessons;
  const auto spell = [&](const language::Tokens& tokens) {
    std::string& text = lessons.emplace_back();
    for (size_t at = 0; at < tokens.ids.size(); ++at) {
      if (tokens.trains[at] && (at == 0 || !tokens.trains[at - 1])) text += "«";
      const int64_t id = tokens.ids[at];
      text += specials.contains(id) ? specials.at(id) : std::string(1, static_cast<char>(id));
      if (tokens.trains[at] && (at + 1 == tokens.ids.size() || !tokens.trains[at + 1])) text += "»";
    }
  };
  language::tokenize_rows(folder.write("rows.jsonl", row), tokenizer, spell, options);
  return lessons;
}

Lessons lessons_of(const std::string& source, const std::string& row, const data::Options& options = {}) {
  const Folder folder;
  byte_tokenizer(folder, source);
  return lessons_in(folder, row, options);
}

/// A question, and an answer with these fields.
std::string answered(const std::string& fields, const std::string& beside = "") {
  return "{" + beside + R"("messages": [{"role": "user", "content": "q"}, {"role": "assistant", )" + fields + "}]}";
}

TEST_CASE("chats of every form become the same messages", "[chat]") {
  const std::string row = GENERATE(
      as<std::string>(), answered(R"("content": "A", "tool_calls": null, "refusal": null)", R"("system": "s", )"),
      R"({"messages": [{"role": "developer", "content": [{"type": "text", "text": "s"}]},
          {"role": "user", "content": "q"}, {"role": "assistant", "content": "A", "weight": 1}]})",
      R"({"conversations": [{"from": "system", "value": "s"}, {"from": "human", "value": "q"},
          {"from": "gpt", "value": "A"}], "system": "s"})",
      R"({"system": "s", "instruction": "q", "input": "", "output": "A", "text": "all in one"})",
      R"({"system": "s", "instruction": "q", "output": "A", "prompt": "all in one"})",
      "```json\n[" + answered(R"("content": "A", "weight": "1")", R"("system": "s", )") + "]\n```",
      R"({"system": "s", "messages": [{"role": " User ", "content": "q"}, {"role": "model", "content": "A"}]})",
      R"({"system_prompt": "s", "question": "q", "response": "A"})",
      R"({"system": "s", "prompt": "q", "completion": [{"role": "assistant", "content": "A"}]})",
      R"({"prompt": [{"role": "system", "content": "s"}, {"role": "user", "content": "q"}], "completion": "A"})");
  CHECK(lessons_of(template_with("{{ m.content }}"), row) ==
        Lessons{"<turn>s:s<over><turn>u:q<over><turn>a:«A<over>»"});
}

TEST_CASE("answers in a prompt, and those of no weight, do not train", "[chat]") {
  const std::string source = template_with("{{ m.content }}");
  const std::string earlier = R"({"role": "user", "content": "p"}, {"role": "assistant", "content": "B")";
  const std::string question = R"(}, {"role": "user", "content": "q"})";
  const Lessons expected{"<turn>u:p<over><turn>a:B<over><turn>u:q<over><turn>a:«A<over>»"};
  CHECK(lessons_of(source, R"({"completion": "A", "prompt": [)" + earlier + question + "]}") == expected);
  CHECK(lessons_of(source, R"({"messages": [)" + earlier + R"(, "weight": 0)" + question +
                               R"(, {"role": "assistant", "content": "A"}]})") == expected);
  CHECK(lessons_of(source, R"({"history": [["p", "B"]], "instruction": "q", "input": "i", "output": "A"})") ==
        Lessons{"<turn>u:p<over><turn>a:«B<over>»<turn>u:q\n\ni<over><turn>a:«A<over>»"});
}

TEST_CASE("calls of every form reach a template as it needs them", "[chat]") {
  const std::string row = GENERATE(
      as<std::string>(),
      answered(R"("content": null, "tool_calls": [{"id": "1", "type": "function",
                  "function": {"name": "f", "arguments": "{\"x\": 1}"}}])",
               R"("tools": "[{\"function\": {\"name\": \"f\"}}]", "parallel_tool_calls": false, )"),
      answered(R"("function_call": {"name": "f", "arguments": {"x": 1}})", R"("functions": [{"name": "f"}], )"),
      R"({"tools": "[{\"name\": \"f\"}]", "conversations": [{"from": "human", "value": "q"},
          {"from": "function_call", "value": "{\"name\": \"f\", \"arguments\": {\"x\": 1}}"}]})");
  const std::string turn = GENERATE(as<std::string>(), kCallingTurn,
                                    "{% if m.content is none %}{% set f = m.tool_calls[0].function %}"
                                    "{{ f.name + f.arguments }}{% else %}{{ m.content }}{% endif %}");
  CHECK(lessons_of(template_with(turn, kToolNames), row) == Lessons{R"(f;<turn>u:q<over><turn>a:«f{"x": 1}<over>»)"});
}

TEST_CASE("a row chooses its template, and sets its variables", "[chat]") {
  const Folder folder;
  byte_tokenizer(folder, template_with("{{ m.content }}", "{{ mood }}"));
  std::filesystem::create_directory(to_path(folder / "additional_chat_templates"));
  folder.write("additional_chat_templates/tool_use.jinja", template_with("{{ m.content }}", kToolNames));
  CHECK(lessons_in(folder, answered(R"("content": "A")", R"("functions": [{"name": "f"}], )")) ==
        Lessons{"f;<turn>u:q<over><turn>a:«A<over>»"});
  CHECK(lessons_in(folder, answered(R"("content": "A")", R"("chat_template_kwargs": {"mood": 1}, "tools": [], )")) ==
        Lessons{"1<turn>u:q<over><turn>a:«A<over>»"});
}

TEST_CASE("what a chat has beyond regio or its template is refused by name", "[chat]") {
  const std::string words = R"("content": "A")";
  const auto [row, complaint] = GENERATE_COPY(table<std::string, std::string>({
      {R"({"prompt": "q", "chosen": "A", "rejected": "B"})", "\"chosen\", but training on preferences"},
      {answered(R"("content": [{"type": "image_url", "image_url": {"url": "a.png"}}])"), "\"image_url\""},
      {answered(words, R"("images": ["a.png"], )"), "\"images\""},
      {answered(words + R"(, "weight": 0.5)"), "message 2: its \"weight\" is 0.5"},
      {answered(words + R"(, "loss": false)"), "does not read \"loss\" of message 2"},
      {answered(words + R"(, "thinking": "hm")"), "leaves out \"thinking\" of message 2"},
      {answered(words + R"(, "tool_calls": [{"name": "f"}])"), "leaves out call 1 in the \"tool_calls\" of message 2"},
      {answered(R"("tool_calls": [{"name": "f", "arguments": "{x"}])"), "call 1: \"arguments\" is text, but no JSON"},
      {answered(words, R"("tools": [{"name": "f"}], )"), "leaves out \"tools\""},
      {answered(words, R"("documents": [{"text": "d"}], )"), "leaves out \"documents\""},
      {answered(words, R"("chat_template_kwargs": {"mood": 1}, )"), "does not read \"mood\""},
      {answered(words, R"("system": "s", )"), "leaves out the content of \"system\""},
      {answered(R"("content": "hm</idea>A")"), "leaves out \"hm</idea>...\" in the content of message 2"},
  }));
  const std::string source = template_with("{{ m.content.split('</idea>')[-1] if m.role != 'system' }}");
  CHECK_THROWS_WITH(lessons_of(source, row), mentions("line 1: ") && mentions(complaint));
}

TEST_CASE("markup that a template acts on, and fields that are ignored, are not missed", "[chat]") {
  CHECK(lessons_of(template_with("{{ m.content | replace('/quick', '') }}"),
                   answered(R"("content": "A/quick", "name": "Ann")"),
                   {.ignored = {"name"}}) == Lessons{"<turn>u:q<over><turn>a:«A<over>»"});
}

TEST_CASE("an answer trains up to its end token", "[chat]") {
  const auto lesson = [](const std::string& call_end, const std::string& last) {
    const std::string source =
        "{% for m in messages %}<turn>{{ m.role[0] }}:{{ m.content }}"
        "{% for c in m.tool_calls %}<turn>{{ c.function.name }}" +
        call_end + "{% else %}<over>{% endfor %}{% endfor %}{{ '<turn>a:' if add_generation_prompt else '" + last +
        "' }}";
    return lessons_of(source, answered(R"("content": "A", "tool_calls": [{"name": "f"}])")).at(0);
  };
  CHECK(lesson("()<over>", "<end>") == "<turn>u:q<over><turn>a:«A<turn>f()<over>»<end>");
  CHECK(lesson("()", "") == "<turn>u:q<over><turn>a:«A<turn>f()»");
}

TEST_CASE("an answer that ends with the opening of the next turn trains that token", "[chat]") {
  const Folder folder;
  byte_tokenizer(folder,
                 "{% for m in messages %}{{ {'user': '<over>', 'tool': '<end>', 'assistant': '<turn>'}[m.role] }}" +
                     std::string(kCallingTurn) + "{% endfor %}{{ '<turn>' if add_generation_prompt }}");
  folder.write("generation_config.json", R"({"eos_token_id": [257, 258]})");
  CHECK(lessons_in(folder, R"({"history": [["p", "B"]], "instruction": "q", "output": "A"})") ==
        Lessons{"<over>p<turn>«B<over>»q<turn>«A<over>»"});
  CHECK(lessons_in(folder, answered(R"("tool_calls": [{"name": "f"}])")) == Lessons{"<over>q<turn>«f{}<end>»"});
}

TEST_CASE("each answer trains as it is laid out when it is the last", "[chat]") {
  const std::string row = R"({"messages": [{"role": "system", "content": "s"},
      {"role": "user", "content": "p"}, {"role": "assistant", "content": "B", "reasoning": "b"},
      {"role": "user", "content": "q"}, {"role": "assistant", "content": "A", "reasoning": "a"}]})";
  CHECK(lessons_of(template_with("{{ m.reasoning_content if loop.last }}{{ m.content }}"), row) ==
        Lessons{"<turn>s:s<over><turn>u:p<over><turn>a:«bB<over>»",
                "<turn>s:s<over><turn>u:p<over><turn>a:B<over><turn>u:q<over><turn>a:«aA<over>»"});
  // The system's words are shown only in a prompt.
  CHECK(lessons_of("{% for m in messages[1:] %}{{ messages[0].content if loop.last and m.role == 'user' }}"
                   "{{ m.reasoning }}{{ m.content }}<end>{% endfor %}",
                   row) == Lessons{"sp<end>«bB<end>»", "p<end>bB<end>sq<end>«aA<end>»"});
}

TEST_CASE("a chat of many turns trains as a short one does", "[chat]") {
  const auto chat_with = [](int exchanges) {
    std::string row = R"({"messages": [{"role": "system", "content": "s"})";
    for (int k = 0; k < exchanges; ++k) {
      row += R"(, {"role": "user", "content": "q"}, {"role": "assistant", "content": "A"})";
    }
    return row + "]}";
  };
  std::string expected = "<turn>s:s<over>";
  for (int k = 0; k < 1000; ++k) expected += "<turn>u:q<over><turn>a:«A<over>»";
  CHECK(lessons_of(template_with("{{ m.content }}"), chat_with(1000)) == Lessons{expected});
  // Earlier answers stay the same here, but what comes before them does not.
  const Lessons moving =
      lessons_of(template_with("{{ '!' if m.role == 'user' and loop.revindex <= 2 }}{{ m.content }}"), chat_with(20));
  CHECK(moving.size() == 20);
  CHECK(
      std::ranges::all_of(moving, [](const std::string& text) { return text.ends_with("!q<over><turn>a:«A<over>»"); }));
}

TEST_CASE("a start token is never doubled", "[tokenizer]") {
  const Folder folder;
  const language::Tokenizer tokenizer = byte_tokenizer(
      folder, "", R"("post_processor": {"type": "BertProcessing", "cls": ["<turn>", 256], "sep": ["<over>", 257]},)");
  for (const char* text : {"a", "<turn>a", "<turn>a<over>"}) CHECK(tokenizer.encode(text) == ids_of("<turn>a<over>"));
}

}  // namespace
}  // namespace regio::test
