#include "tests/text/fixtures.hpp"

namespace regio::test {
namespace {

class TextFiles {
 public:
  explicit TextFiles(const std::string& chat_template = kTurns, const std::string& stages = "")
      : tokenizer_(byte_tokenizer(folder_, chat_template, stages)) {
    options.on_note = [this](const std::string& note) { notes += note; };
  }

  std::unique_ptr<Dataset> open(const std::string& text, const std::string& name = "rows.jsonl") {
    const std::string path = folder_.write(name, text);
    const bool is_text = language::holds_text(path, model, options);  // REQUIRE would keep what it throws
    REQUIRE(is_text);
    return language::open_dataset(path, model, tokenizer_, options);
  }

  Model model = tiny_decoder(Cache::Appended).model();
  language::TextOptions options;
  std::string notes;

 private:
  Folder folder_;
  language::Tokenizer tokenizer_;
};

Ids padded(Ids ids, size_t length, int64_t padding) {
  ids.resize(length, padding);
  return ids;
}

Ids row_of(const Tensor& tensor, int64_t row) { return tensor.rows(row, row + 1).to_vector<int64_t>(); }

TEST_CASE("each token's label is the next one, if that trains", "[dataset]") {
  TextFiles files;
  const auto data = files.open(
      "\xEF\xBB\xBF{\"Text\": \"abc\"}\r\n\r\n"
      R"({"messages": [{"role": "user", "content": "q"}, {"role": "assistant", "content": "A"}]})"
      "\n"
      R"({"prompt": "q", "completion": "A"})");
  REQUIRE(data->size() == 3);
  CHECK_THAT(data->describe(1), mentions("line 3 of"));
  CHECK(data->length(0) == 2);

  const Batch batch = data->read(Ids{0, 1, 2}, {});
  CHECK(row_of(batch.inputs.at("input_ids"), 0) == padded(ids_of("ab"), 16, 0));
  CHECK(row_of(batch.inputs.at("attention_mask"), 0) == padded({1, 1}, 16, 0));
  CHECK(row_of(batch.labels, 0) == padded(ids_of("bc"), 16, -100));
  Ids answer(8, -100);
  answer.insert(answer.end(), {'A', kEndTurn});
  for (const int64_t row : {1, 2}) {
    CHECK(row_of(batch.inputs.at("input_ids"), row) == padded(ids_of("<turn>u:q<over>;<turn>a:A"), 16, 0));
    CHECK(row_of(batch.labels, row) == padded(answer, 16, -100));
    CHECK(row_of(batch.inputs.at("position_ids"), row)[15] == 15);
  }
  CHECK(batch.inputs.at("past_key_values.0.key").shape() == Shape{3, 1, 0, 8});

  const Batch plain = TextFiles("").open("prompt,completion\nqq,A\n", "rows.csv")->read(Ids{0}, {});
  CHECK(row_of(plain.labels, 0) == padded({-100, 'A', kEndText}, 16, -100));
}

TEST_CASE("long rows are cut, with a note", "[dataset]") {
  TextFiles files;
  files.options.max_length = 10;
  const std::string late = R"({"prompt": "a long question", "completion": "A"})";
  const auto data = files.open(late + "\n" + R"({"prompt": "q", "completion": "ABC"})");
  CHECK(data->size() == 1);
  CHECK(row_of(data->read(Ids{0}, {}).labels, 0) == Ids{-100, -100, -100, -100, -100, -100, -100, -100, 'A', -100});
  CHECK_THAT(files.notes, mentions("Cut 2 of the 2 rows") && mentions("1 of them lost every answer"));
  CHECK_THROWS_WITH(files.open(late), mentions("Raise TextOptions::max_length"));
  files.options.max_length = 301;
  CHECK_THROWS_WITH(files.open(late), mentions("takes only 300"));

  TextFiles framed("",
                   R"("post_processor": {"type": "BertProcessing", "cls": ["<turn>", 256], "sep": ["<over>", 257]},)");
  framed.options.max_length = 4;
  const Batch batch = framed.open(R"({"text": "abcdef", "label": 1})")->read(Ids{0}, {});
  CHECK(row_of(batch.inputs.at("input_ids"), 0) == ids_of("<turn>ab<over>"));
}

TEST_CASE("labelled text reads alike from JSON Lines and from tables as people save them", "[dataset]") {
  const auto [name, text] = GENERATE(table<std::string, std::string>({
      {"rows.txt", "{\"text\": \"é, b\", \"label\": \"yes\"}\n{\"label\": \"no\", \"text\": \"c\", \"id\": 2}"},
      {"rows.csv", "text,label\n\"é, b\",yes\nc,no\n"},
      {"rows.csv", "My notes\r\n\r\n;Label;TEXT\r\n0;yes;é, b\r\n;;\r\n1;no;c"},
  }));
  TextFiles files;
  const auto data = files.open(text, name);
  CHECK(data->class_names() == std::vector<std::string>{"no", "yes"});
  const Batch batch = data->read(Ids{0, 1}, {});
  CHECK(row_of(batch.inputs.at("input_ids"), 0) == padded(ids_of("é, b"), 16, 0));
  CHECK(batch.labels.to_vector<int64_t>() == Ids{1, 0});
}

TEST_CASE("a table of text finds its delimiter by its header, and its label as other tables do", "[dataset]") {
  TextFiles files;
  const auto first_text = [](Dataset& data) { return row_of(data.read(Ids{0}, {}).inputs.at("input_ids"), 0); };
  CHECK(first_text(*files.open("Some text here\ntext\na;b|cd\n", "rows.csv")) == padded(ids_of("a;b|c"), 16, 0));
  const auto tabs = files.open("Target\tsentence\tClass\nx\t1,2,3\ty\n", "rows.csv");
  CHECK(first_text(*tabs) == padded(ids_of("1,2,3"), 16, 0));
  CHECK(tabs->class_names() == std::vector<std::string>{"y"});
  for (const char* given : {"MOOD", "3"}) {
    files.options.label = given;
    CHECK(files.open("text,label,mood\nab,x,glad\n", "rows.csv")->class_names() == std::vector<std::string>{"glad"});
  }
  files.options.label = "MOOD";
  CHECK(files.open(R"({"text": "ab", "label": "x", "Mood": "sad"})")->class_names() == std::vector<std::string>{"sad"});
}

TEST_CASE("text in another encoding is read by its name, and refused without", "[dataset]") {
  const auto [name, text] = GENERATE(table<std::string, std::string>({
      {"rows.jsonl", "\n{\"text\": \"\xBF\xF3\xB3w\", \"label\": \"\x9Cwiat\"}"},
      {"rows.txt", "\n{\"text\": \"\xBF\xF3\xB3w\", \"label\": \"\x9Cwiat\"}"},
      {"rows.csv", "text;label\n\xBF\xF3\xB3w;\x9Cwiat\n"},
  }));
  TextFiles files;
  CHECK_THROWS_WITH(files.open(text, name), mentions(name + ": line 2 ") && mentions("data::Options::encoding"));
  files.options.encoding = "windows-1250";
  const auto data = files.open(text, name);
  CHECK(data->class_names() == std::vector<std::string>{"świat"});
  CHECK(row_of(data->read(Ids{0}, {}).inputs.at("input_ids"), 0) == padded(ids_of("żółw"), 16, 0));
}

TEST_CASE("a bad row is named by its line", "[dataset]") {
  const auto [row, complaint] = GENERATE(table<std::string, std::string>({
      {R"({"text": "ab")", "one whole JSON object"},
      {R"(["ab"])", "it is a JSON array"},
      {R"({"words": "ab"})", "This one has \"words\""},
      {R"({"text": 12})", "\"text\" must be a string"},
      {R"({"text": ""})", "the text is empty"},
      {R"({"text": "a"})", "one token"},
      {R"({"prompt": "a"})", "\"completion\" must be a string, but is missing"},
      {R"({"text": "ab", "label": 1})", "the first row has none"},
      {R"({"messages": [{"role": "user", "content": "a"}]})", "nothing to learn"},
      {R"({"messages": [{"role": "user", "content": "a"}, {"role": "assistant"}]})", "message 2: its \"content\""},
  }));
  CHECK_THROWS_WITH(TextFiles().open("{\"text\": \"ab\"}\n\n" + row),
                    mentions("rows.jsonl: line 3: ") && mentions(complaint));
}

TEST_CASE("a bad table or model is named", "[dataset]") {
  TextFiles files;
  CHECK_THROWS_WITH(files.open("text,label\na,x\nb,\n", "rows.csv"), mentions("line 3: the label is missing"));
  CHECK_THROWS_WITH(files.open("text,label\na, b,x\n", "rows.csv"), mentions("line 2: ") && mentions("quotes"));
  CHECK_THROWS_WITH(files.open(""), mentions("no examples"));
  files.model = perceptron().model();
  CHECK_THROWS_WITH(files.open(R"({"text": "ab"})"), mentions("takes no tokens"));
}

}  // namespace
}  // namespace regio::test
