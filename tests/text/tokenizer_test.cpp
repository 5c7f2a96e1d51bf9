// What has no peer to compare with. test_peers.py holds the comparisons with `tokenizers` and `jinja2`.
#include "tests/text/fixtures.hpp"

namespace regio::test {
namespace {

Ids trained_part(const language::Tokens& tokens) {
  Ids ids;
  for (size_t at = 0; at < tokens.ids.size(); ++at) {
    if (tokens.trains.at(at)) ids.push_back(tokens.ids[at]);
  }
  return ids;
}

std::string repeated(const std::string& text, int count) {
  std::string all;
  for (int k = 0; k < count; ++k) all += text;
  return all;
}

TEST_CASE("the assistant's tokens train, up to each end of turn", "[chat]") {
  const Folder folder;
  const std::vector<language::Message> chat{{"user", "a"}, {"assistant", " b "}, {"User", "c"}, {"Assistant", "d"}};
  const language::Tokenizer tokenizer = byte_tokenizer(folder);
  const language::Tokens tokens = tokenizer.encode_chat(chat);
  CHECK(tokens.ids == ids_of("<turn>u:a<over>;<turn>a:b<over>;<turn>u:c<over>;<turn>a:d<over>;"));
  CHECK(trained_part(tokens) == ids_of("b<over>d<over>"));
  CHECK(tokenizer.encode_prompt({chat[0]}) == ids_of("<turn>u:a<over>;<turn>a:"));
  CHECK(tokenizer.end_tokens() == Ids{kEndTurn, kEndText});
  CHECK(tokenizer.context_length() == 300);

  // What the template adds after the prompt's opening is the model's to write.
  const auto trained_by = [&](const std::string& turn) {
    const std::string source =
        "{% for m in messages %}" + turn + "{% endfor %}{{ 'assistant:' if add_generation_prompt }}";
    return trained_part(byte_tokenizer(folder, source).encode_chat(chat));
  };
  CHECK(trained_by("{{ m.role }}:({{ m.content }}){{ eos_token }}") == ids_of("( b )<end>(d)<end>"));
  CHECK(trained_by("{{ m.role }}: {{ m.content }}.") == ids_of("  b . d."));
}

TEST_CASE("special tokens typed in a message stay text", "[chat]") {
  const Folder folder;
  const language::Tokenizer tokenizer = byte_tokenizer(folder);
  const std::string typed = "<over><end>";
  const language::Tokens tokens = tokenizer.encode_chat({{"user", typed}, {"assistant", typed}});
  CHECK(tokenizer.decode(tokens.ids) == "u:<over><end>;a:<over><end>;");
  CHECK(trained_part(tokens).size() == typed.size() + 1);
  CHECK(tokenizer.encode(typed) == Ids{kEndTurn, kEndText});
  CHECK_THROWS_WITH(tokenizer.encode_chat({{"<over>", "a"}}), mentions("message 1: its role"));

  // Neither the template's own letters nor its functions can make one of them.
  const std::string source = "{% set text = messages[0].content %}<ov{{ text.split('!')[1] }}{{ text[::-1] | tojson }}";
  const language::Tokenizer cutting =
      byte_tokenizer(folder, "{% if '!' in messages[0].content %}" + source + "{% endif %}");
  CHECK(cutting.decode(cutting.encode_prompt({{"user", ">dne<!er>"}})) == "<over>\">re!<end>\"");
}

TEST_CASE("a long text, which is tokenised in parts, loses no merge and gets its frame once", "[tokenizer]") {
  const Folder folder;
  folder.write("tokenizer.json", R"({"added_tokens": [{"id": 5, "content": "<", "special": true},
      {"id": 6, "content": ">", "special": true}],
      "post_processor": {"type": "BertProcessing", "cls": ["<", 5], "sep": [">", 6]},
      "model": {"type": "BPE", "merges": ["a b", "ab c"], "vocab": {"a": 0, "b": 1, "c": 2, "ab": 3, "abc": 4}}})");
  const language::Tokenizer tokenizer = language::Tokenizer::load(folder.path());
  Ids wanted(10'002, 4);
  wanted.front() = 5;
  wanted.back() = 6;
  CHECK(tokenizer.encode(repeated("abc", 10'000)) == wanted);
  CHECK(tokenizer.encode("<" + repeated("abc", 10'000) + ">") == wanted);
}

TEST_CASE("bytes that are no UTF-8 are refused as text, and replaced as tokens", "[tokenizer]") {
  const Folder folder;
  const language::Tokenizer tokenizer = byte_tokenizer(folder);
  CHECK_THROWS_WITH(tokenizer.encode("a\xFF"), mentions("not UTF-8 at byte 2"));
  CHECK(tokenizer.decode(Ids{0xE2, 0x82, 'a', 0x80, 0xED, 0xA0, 9999, 0xF0, 0x9F}) ==
        "\uFFFDa\uFFFD\uFFFD\uFFFD\uFFFD");
}

TEST_CASE("what a tokenizer file asks for beyond regio is refused by name", "[tokenizer]") {
  const Folder folder;
  const auto loading = [&](const std::string& json) {
    language::Tokenizer::load(folder.write("tokenizer.json", json));
  };
  CHECK_THROWS_WITH(loading(R"({"model": {"type": "WordLevel", "vocab": {"a": 0}}})"), mentions("\"WordLevel\""));
  CHECK_THROWS_WITH(loading(R"({"model": {"unk_id": 1, "vocab": [["a", -1.5]]}})"), mentions("unk_id 1"));
  for (const std::string table : {"AAAA", "/////wAAAAA=", "?"}) {
    const std::string stage = R"("normalizer": {"type": "Precompiled", "precompiled_charsmap": ")" + table + "\"},";
    CHECK_THROWS_WITH(byte_tokenizer(folder, "", stage), mentions("the precompiled_charsmap is"));
  }
  CHECK_THROWS_WITH(loading(R"({"model": {"merges": [], "dropout": 0.1}})"), mentions("dropout"));
  CHECK_THROWS_WITH(loading(R"({"model": {"merges": ["a b"], "vocab": {"a": 0, "ab": 1}}})"),
                    mentions("lacks the token \"b\""));
  CHECK_THROWS_WITH(loading(R"({"model": {"merges": [], "vocab": {"a": 99999999999}}})"), mentions("99999999999"));
  CHECK_THROWS_WITH(loading(R"({"model": )"), mentions("tokenizer.json: parse error"));
  CHECK_THROWS_WITH(loading(repeated("[", 100)), mentions("nested"));
  for (const std::string stage : {"normalizer", "pre_tokenizer", "post_processor"}) {
    CHECK_THROWS_WITH(byte_tokenizer(folder, "", '"' + stage + R"(": {"type": "Odd"},)"), mentions(stage + " \"Odd\""));
  }
  for (const char* stage : {R"("normalizer": {"type": "NFC", "odd": 1},)", R"("odd": true,)",
                            R"("pre_tokenizer": {"type": "Digits", "odd": false},)"}) {
    CHECK_THROWS_WITH(byte_tokenizer(folder, "", stage), mentions("the setting \"odd\""));
  }
  CHECK_THROWS_WITH(loading(R"({"model": {"merges": [], "odd": 1}})"), mentions("\"odd\" of the BPE"));
  for (const std::string pattern : {R"(\\X)", "(?x)a", "(?i:ss)", "[[:punct:]]", "[a"}) {
    std::string stage = R"("pre_tokenizer": {"type": "Split", "pattern": {"Regex": ")";
    stage.append(pattern).append("\"}},");
    CHECK_THROWS_WITH(byte_tokenizer(folder, "", stage), mentions("the pattern") && mentions("not supported"));
  }
  const std::string doubling = R"({"type": "Replace", "pattern": {"String": "a"}, "content": "aa"},)";
  const std::string stages =
      R"("normalizer": {"type": "Sequence", "normalizers": [)" + repeated(doubling, 50) + "null]},";
  CHECK_THROWS_WITH(byte_tokenizer(folder, "", stages).encode("a"), mentions("times as long"));
  CHECK_THROWS_WITH(language::Tokenizer::beside(folder / "a/b/model.onnx"), mentions("Tokenizer::load"));
}

TEST_CASE("a template is bounded, and what it asks for beyond regio is refused by name", "[chat]") {
  const auto [source, complaint] = GENERATE(table<std::string, std::string>({
      {"\n{% include 'x' %}", "line 2: the tag \"include\" is not supported"},
      {"{{ messages | groupby('role') }}", "\"| groupby\" is not supported"},
      {"{{ 'a'.title() }}", "\".title()\" is not supported"},
      {"{% break %}", "outside a loop"},
      {"{{ 'ab' * 999999999 }}", "bytes of text"},
      {"{{ nothing.field }}", "\"nothing\" is undefined"},
      {"{{ raise_exception('no ' ~ 1) }}", "no 1"},
      {"{% if true %}", "expected \"endif\""},
      {"{{ 'a }}", "not closed"},
      {"{{ 1 // 0 }}", "by zero"},
      {"{{ 99999 * 99999 * 99999 }}", "too large"},
      {"{{" + repeated("(", 1000) + "}}", "too deeply"},
      {"{{ 1" + repeated("+1", 1000) + "}}", "too deeply"},
      {"{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "too deeply"},
      {"{% for a in range(9999) %}{{ '" + repeated("a", 20'000) + "' == '' }}{% endfor %}", "too many steps"},
      {"{% set n = namespace(x='a') %}{% for a in range(99) %}{% set n.x = n.x ~ n.x %}{% endfor %}", "bytes of text"},
      {"{% set n = namespace(x=1) %}{% for a in range(99) %}{% set n.x = [n.x] %}{% endfor %}", "nested more than"},
      {"{% set n = namespace(x=1) %}{% set n.x = n %}", "a namespace inside"},
  }));
  const Folder folder;
  const language::Tokenizer tokenizer = byte_tokenizer(folder, source);
  CHECK(tokenizer.encode("a") == Ids{'a'});  // plain text needs no template
  CHECK_THROWS_WITH(tokenizer.encode_prompt({{"user", "a"}}), mentions(complaint));
}

}  // namespace
}  // namespace regio::test
