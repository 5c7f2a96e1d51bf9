// Tables, texts and chats, and answers.
#include "tests/capi_data/job.hpp"

namespace regio::test {
namespace {

struct Texts : Job {
  Texts() { byte_tokenizer(folder); }  // one up from the model
};

TEST_CASE_METHOD(Texts, "a head is fitted to the classes of a text file, or of texts in memory") {
  OnnxBuilder encoder;
  load(encoder.input("input_ids", {-1, -1}, DType::Int64)
           .output("y", {-1, 5})
           .weight("words", noise({kVocabulary, 8}, 1))
           .weight("w", noise({5, 8}, 2))
           .weight("b", noise({5}, 3))
           .weight("axis", Tensor::of<int64_t>({1}, {1}))
           .node("Gather", "words input_ids", "embedded")
           .node("ReduceSum", "embedded axis", "sum", {{"keepdims", {0}}})
           .node("Gemm", "sum w b", "y", {{"transB", {1}}}));
  const regio_entry fields[][2] = {
      {{"text", "aab"}, {"mood", "sad"}}, {{"text", "xyy"}, {"mood", "glad"}}, {{"text", "abb"}, {"mood", "sad"}}};
  std::vector<regio_example> examples;
  for (const auto& row : fields)
    examples.push_back({.struct_size = sizeof(regio_example), .fields = row, .field_count = 2});
  examples.push_back({.struct_size = sizeof(regio_example), .json = R"({"text": "xxy", "mood": "glad"})"});
  const regio_entry label{"label", "mood"};
  how.settings = &label;
  how.setting_count = 1;
  const regio_dataset* written = open(folder.write("moods.csv", "text,mood\naab,sad\nxyy,glad\nabb,sad\nxxy,glad\n"));
  const regio_dataset* held = open(examples);
  CHECK(classes_of(written) == Words{"glad", "sad"});

  regio_model* base = model;
  tune(held);
  const double loss = measure(held).loss;
  model = base;
  tune(written);
  CHECK(measure(written).loss == loss);
  CHECK(std::string(regio_model_class_name(model, 1)) == "sad");
  CHECK(regio_model_class_name(model, 2) == nullptr);

  // The other column would be the default, and its cells would be class numbers.
  const regio_dataset* numbered = open(folder.write("numbered.csv", "text,mood\naab,2\nxyy,x\n"));
  how = {.struct_size = sizeof how, .use = REGIO_USE_EVALUATION, .like = numbered};
  CHECK(classes_of(open(folder.write("both.csv", "text,label,mood\naab,other,2\n"))) == Words{"2", "x"});

  how = {.struct_size = sizeof how, .use = REGIO_USE_PREDICTION};
  CHECK(predict(open(folder.write("new.csv", "text\nyxy\nbab\n"))) == Words{"glad", "sad"});
}

TEST_CASE_METHOD(Texts, "a language model learns chats from memory, and answers a text or a chat") {
  load(tiny_decoder(Cache::Buffer));
  regio_message chat[] = {{"user", "q"}, {"assistant", "é!"}};
  options.steps = 60;
  options.learning_rate = 0.05;
  tune(open(std::vector<regio_example>{{.struct_size = sizeof(regio_example), .messages = chat, .message_count = 2}}));

  const regio_tokenizer* tokenizer = made(regio_tokenizer_free, regio_tokenizer_of, model, nullptr);
  regio_generator* generator = made(regio_generator_free, regio_generator_create, model, nullptr);
  regio_generated result{sizeof result};
  succeeds(regio_generator_answer_text(generator, tokenizer, "q", nullptr, &result, &error));
  CHECK(std::string(result.text) == "é!");
  result = {sizeof result};
  succeeds(regio_generator_answer_chat(generator, tokenizer, chat, 1, nullptr, &result, &error));
  CHECK(std::string(result.text) == "é!");
  CHECK(result.ending == REGIO_ENDING_END_TOKEN);

  CHECK(refusal(regio_generator_answer_text(generator, tokenizer, nullptr, nullptr, &result, &error)) ==
        "text is NULL");
  CHECK(refusal(regio_generator_answer_text(generator, nullptr, "q", nullptr, &result, &error)) == "tokenizer is NULL");
  CHECK(refusal(regio_generator_answer_chat(nullptr, tokenizer, chat, 1, nullptr, &result, &error)) ==
        "generator is NULL");
  CHECK_THAT(refusal(regio_generator_answer_text(generator, tokenizer, "\xFF", nullptr, &result, &error)),
             mentions("UTF-8"));
  chat[0].role = nullptr;
  CHECK(refusal(regio_generator_answer_chat(generator, tokenizer, chat, 1, nullptr, &result, &error)) ==
        "a role is NULL");
}

TEST_CASE_METHOD(Texts, "a tokenizer decodes without special tokens") {
  const std::string bytes = perceptron().bytes();
  model = made(regio_model_free, regio_model_load_buffer, bytes.data(), bytes.size(), nullptr);
  regio_tokenizer* none = nullptr;
  CHECK_THAT(refusal(regio_tokenizer_of(model, nullptr, &none, &error)), mentions("no folder"));
  CHECK(refusal(regio_tokenizer_of(nullptr, nullptr, &none, &error)) == "model is NULL");
  const regio_tokenizer* tokenizer = made(regio_tokenizer_free, regio_tokenizer_of, model, folder.path().c_str());

  const Ids ids = ids_of("<turn>né<end>");
  size_t size = 0;
  const void* text =
      regio_buffer_data(made(regio_buffer_free, regio_tokenizer_decode, tokenizer, ids.data(), ids.size()), &size);
  CHECK(std::string(static_cast<const char*>(text)) == "né");
  CHECK(size == 3);
  regio_buffer* buffer = nullptr;
  CHECK(refusal(regio_tokenizer_decode(tokenizer, nullptr, 1, &buffer, &error)) == "ids is NULL");
}

TEST_CASE_METHOD(Job, "arrays need no labels for a loss without them, and a table tells what it decided") {
  load(perceptron());
  const std::string arrays = folder / "x.npz";
  data::write_npz(arrays, separable_examples(4).inputs);
  regio_dataset* none = nullptr;
  CHECK_THAT(refusal(regio_dataset_open(arrays.c_str(), model, nullptr, &none, &error)), mentions("labels"));
  options.minimize = "y";
  how.training = &options;
  CHECK(open(arrays)->size == 4);

  std::string notes;
  how = {.struct_size = sizeof how, .user = &notes};
  how.on_note = [](void* user, const char* sentence) { *static_cast<std::string*>(user) += sentence; };
  const regio_dataset* table = open(folder.write("a.csv", "a,b,c,d,e,f,kind\n1,2,3,4,5,6,oak\n6,5,4,3,2,1,elm\n"));
  CHECK(classes_of(table) == Words{"elm", "oak"});
  CHECK_THAT(notes, mentions("kind"));
}

}  // namespace
}  // namespace regio::test
