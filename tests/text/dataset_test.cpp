#include <utility>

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

  /// Replaces tokenizer_config.json.
  void configure(const std::string& settings) {
    folder_.write("tokenizer_config.json", settings);
    tokenizer_ = language::Tokenizer::load(folder_.path());
  }

  Model model = tiny_decoder(Cache::Appended).model();
  language::TextOptions options;
  std::string notes;

 private:
  Folder folder_;
  language::Tokenizer tokenizer_;
};

constexpr const char* kBertFrame =
    R"("post_processor": {"type": "BertProcessing", "cls": ["<turn>", 256], "sep": ["<over>", 257]},)";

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

  TextFiles framed("", kBertFrame);
  framed.options.max_length = 4;
  const Batch batch = framed.open(R"({"text": "abcdef", "label": 1})")->read(Ids{0}, {});
  CHECK(row_of(batch.inputs.at("input_ids"), 0) == ids_of("<turn>ab<over>"));
}

/// Its one score is the sum of the tokens and their types, with or without the padding.
OnnxBuilder summing_model(int64_t length, bool masks) {
  OnnxBuilder model;
  for (const char* name : {"input_ids", "attention_mask", "token_type_ids"})
    model.input(name, {-1, length}, DType::Int64);
  return model.output("y", {-1, 1})
      .weight("one", Tensor::of<int64_t>({1}, {1}))
      .node("Add", "input_ids token_type_ids", "both")
      .node("Mul", masks ? "both attention_mask" : "both one", "seen")
      .node("ReduceSum", "seen one", "sum")
      .node("Cast", "sum", "y", {{"to", {1}}});
}

Ids input_of(Dataset& data, int64_t row, const char* name = "input_ids") {
  return row_of(data.read_unpadded(Ids{row}, {}).inputs.at(name), 0);
}

TEST_CASE("a text beyond the context trains whole, and such a chat is refused", "[dataset]") {
  TextFiles files(kTurns, kBertFrame);
  files.configure(R"({"model_max_length": 5})");
  const auto data = files.open(R"({"text": "abcdefgh"})");
  REQUIRE(data->size() == 3);
  const auto labels = [&](int64_t row) { return row_of(data->read_unpadded(Ids{row}, {}).labels, 0); };
  CHECK(input_of(*data, 0) == ids_of("<turn>abc"));
  CHECK(labels(0) == ids_of("abcd"));
  CHECK(input_of(*data, 1) == ids_of("<turn>def"));
  CHECK(labels(1) == Ids{-100, 'e', 'f', 'g'});
  CHECK(labels(2) == Ids{-100, 'h', kEndTurn});
  CHECK(files.notes.empty());
  CHECK_THROWS_WITH(files.open(R"({"prompt": "q", "completion": "A"})"),
                    mentions("line 1: the chat has 11 tokens") && mentions("TextOptions::max_length"));

  files.options.max_length = 5;
  CHECK(files.open(R"({"text": "abcdefgh"})")->size() == 1);
  CHECK_THAT(files.notes, mentions("Cut 1 of the 1 rows"));
}

TEST_CASE("a pair of texts has its types, and loses the end of the longer", "[dataset]") {
  const auto [name, text] = GENERATE(table<std::string, std::string>({
      {"rows.jsonl", R"({"text": "abcdef", "text_pair": "XY", "label": 1})"},
      {"rows.json", R"([{"hypothesis": "XY", "Premise": "abcdef", "label": 1}])"},
      {"rows.tsv", "idx\tsentence1\tsentence2\tlabel\n0\tabcdef\tXY\t1\n"},
      {"rows.csv", "text,text_pair,label\nabcdef,XY,1\n"},
  }));
  TextFiles files("", kBertFrame);
  files.model = summing_model(-1, true).model();
  files.options.max_length = 8;
  const auto data = files.open(text, name);
  CHECK(input_of(*data, 0) == ids_of("<turn>abc<over>XY<over>"));
  CHECK(input_of(*data, 0, "token_type_ids") == Ids{0, 0, 0, 0, 0, 1, 1, 1});
  files.configure(R"({"truncation_side": "left"})");
  CHECK(input_of(*files.open(text, name), 0) == ids_of("<turn>def<over>XY<over>"));
}

TEST_CASE("beside a labelled text, the names of chats are left over like any others", "[dataset]") {
  TextFiles files;
  files.model = summing_model(-1, true).model();
  const auto data = files.open("text,label,conversation,rejected,instruction,answer\nab,1,12,no,i,a\n", "rows.csv");
  CHECK(input_of(*data, 0) == ids_of("ab"));
  CHECK_THAT(files.notes, mentions("Did not use") && mentions("\"rejected\""));
}

TEST_CASE("a text to embed is cut as its model's folder says", "[dataset]") {
  const Folder folder;
  byte_tokenizer(folder);
  folder.write("sentence_bert_config.json", R"({"max_seq_length": 3})");
  const std::string rows = folder.write("rows.jsonl", R"({"text": "abcdef"})");
  const auto tokens_for = [&](const OnnxBuilder& graph, int64_t max_length) {
    graph.model().save(folder / "model.onnx");
    const language::Tokenizer tokenizer = language::Tokenizer::beside(folder.path());
    return language::open_unlabelled(rows, Model::load(folder.path()), tokenizer, {{}, max_length})->length(0);
  };
  CHECK(tokens_for(tiny_decoder(Cache::None), 0) == 3);
  CHECK(tokens_for(tiny_decoder(Cache::None), 5) == 5);
  CHECK(tokens_for(summing_model(-1, true), 0) == 6);  // a classifier
}

TEST_CASE("padding is the pad token, and is recorded", "[dataset]") {
  const std::string row = R"({"text": "ab", "label": 1})";
  TextFiles files;
  files.model = summing_model(4, true).model();
  CHECK(input_of(*files.open(row), 0) == Ids{'a', 'b', 0, 0});
  CHECK(files.open(row)->metadata().empty());
  files.model = summing_model(4, false).model();
  CHECK_THROWS_WITH(files.open(row), mentions("reads its padding") && mentions("pad_token"));

  files.configure(R"({"pad_token": "<end>"})");
  CHECK(input_of(*files.open(row), 0) == ids_of("ab<end><end>"));
  CHECK(files.open(row)->metadata() == Metadata{{"regio.pad_token", "258"}});
  files.model = summing_model(-1, false).metadata("regio.pad_token", "7").model();
  const auto data = files.open(row);
  CHECK(row_of(data->read(Ids{0}, {}).inputs.at("input_ids"), 0) == padded(ids_of("ab"), 16, 7));
  CHECK(input_of(*data, 0) == ids_of("ab"));
}

TEST_CASE("fields that are left over are named, unless they are ignored", "[dataset]") {
  const auto [name, text] = GENERATE(table<std::string, std::string>({
      {"rows.jsonl", R"({"prompt": "q", "completion": "A", "Label": "x", "source": "web", "empty": null})"},
      {"alpaca.csv", "instruction,input,output,label,source\nq,,A,x,web\n"},
      {"rows.csv", ",prompt,completion,Label,source,empty\n0,q,A,x,web,\n"},
  }));
  TextFiles files;
  CHECK_THROWS_WITH(files.open(text, name), mentions("the chat has a label") && mentions("data::Options::ignored"));
  files.options.ignored = {"label"};
  CHECK(files.open(text, name)->class_names().empty());
  CHECK_THAT(std::exchange(files.notes, ""), mentions("Did not use \"source\" of "));
  files.options.ignored = {"label", "SOURCE"};
  files.open(text, name);
  CHECK(files.notes.empty());
}

TEST_CASE("one JSON list holds rows as lines do", "[dataset]") {
  TextFiles files;
  const auto data =
      files.open("[{\"text\": \"]}\\\"\\\\\"}, {\n\"text\":\n\"ab\"\n},\n{\"text\": \"cd\"}]\n", "rows.json");
  REQUIRE(data->size() == 3);
  CHECK(input_of(*data, 0) == ids_of("]}\""));
  CHECK_THAT(data->describe(2), mentions("row 3 on line 5 of"));
  CHECK_THROWS_WITH(files.open(R"([{"text": "ab"}, )", "rows.json"), mentions("not closed"));
  CHECK_THROWS_WITH(files.open(R"([{"text": "ab"}] {"text": "cd"})", "rows.json"), mentions("more after"));
  CHECK_THROWS_WITH(files.open(R"([{"text": "ab"}, {"text": 1}])", "rows.json"), mentions("row 2 on line 1: "));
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
      {R"({"text": "ab", "text_pair": "cd"})", "a pair of texts, which needs a \"label\""},
      {R"({"text": "ab", "Text": "cd"})", "two keys are called \"text\""},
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
