// What every interface asks of the library: options by name, examples of any kind, and prompts.
#include "regio/examples.hpp"
#include "regio/options.hpp"
#include "tests/text/fixtures.hpp"

namespace regio::test {
namespace {

TEST_CASE("options are set from text, and a wrong name or value is named", "[opening]") {
  ExampleOptions options;
  const std::pair<const char*, const char*> settings[] = {{"size", "32x48"},
                                                          {"mean", "0.5,-1,2e-1"},
                                                          {"stretch", "false"},
                                                          {"flip", "true"},
                                                          {"ignored", "a,b"},
                                                          {"ignored", "c"},
                                                          {"sample_rate", "8000"},
                                                          {"max_length", "7"},
                                                          {"max_pixels", "2k"},
                                                          {"threads", "3"},
                                                          {"memory_budget_bytes", "1.5 MB"}};
  for (const auto& [name, value] : settings) set_option(options, name, value);
  CHECK(options.images.size == Ids{32, 48});
  CHECK(options.images.mean == std::vector{0.5, -1.0, 0.2});
  CHECK(options.images.stretch == false);
  CHECK(options.images.flip);
  CHECK(options.ignored == std::vector<std::string>{"a,b", "c"});
  CHECK(Ids{options.sample_rate.value(), options.max_length, options.max_pixels, options.threads,
            options.memory_budget_bytes} == Ids{8000, 7, 2048, 3, 1'500'000});

  const std::pair<const char*, const char*> faults[] = {{"size", "1.5"},    {"size", "1,2,3"},    {"deviation", "1,0"},
                                                        {"mean", "1,"},     {"mean", "nan"},      {"flip", "1"},
                                                        {"resize", "0"},    {"threads", "TRUE"},  {"max_length", "-1"},
                                                        {"max_pixels", ""}, {"max_pixels", "1x"}, {"sizes", "1"}};
  for (const auto& [name, value] : faults) CHECK_THROWS_WITH(set_option(options, name, value), mentions(name));
  CHECK(options.images.size == Ids{32, 48});
  CHECK(with_options_as(OptionStyle::Name, "ImageOptions::deviation, data::Options::split") == "deviation, split");
}

TEST_CASE("examples follow the run's loss, and validation data must be prepared alike", "[opening]") {
  const Folder folder;
  const Model model = perceptron().model();
  data::write_npz(folder / "x.npz", separable_examples(4).inputs);
  ExampleOptions options;
  CHECK_THROWS_WITH(open_examples(folder / "x.npz", model, options), mentions("labels"));
  CHECK(open_examples(folder / "x.npz", model, options, Use::Prediction)->size() == 4);
  suit_training(options, {.loss = {.minimize = "y"}});
  CHECK(open_examples(folder / "x.npz", model, options)->size() == 4);
  options.language = "en";
  CHECK_THROWS_AS(open_examples(folder / "x.npz", model, options), UnfitOption);

  const auto table = open_examples(folder.write("a.csv", "a,b,c,d,e,f,label\n1,2,3,4,5,6,0\n6,5,4,3,2,1,2\n"), model);
  const std::string swapped = folder.write("b.csv", "b,a,c,d,e,f,label\n2,1,3,4,5,6,0\n");
  Trainer trainer(model, {.steps = 1}, *table);
  CHECK_THROWS_WITH(trainer.fit(*table, open_examples(swapped, model).get()), mentions("regio.csv.columns"));
  ExampleOptions alike;
  alike.like = table->metadata();
  CHECK(trainer.fit(*table, open_examples(swapped, model, alike, Use::Evaluation).get()).after.value().examples == 1);
}

TEST_CASE("a prompt is a chat only where there is a template", "[opening]") {
  const Folder folder;
  const bool chats = GENERATE(false, true);
  byte_tokenizer(folder, chats ? kTurns : "");
  const Model model = Model::load(folder.write("onnx/model.onnx", tiny_decoder(Cache::None).bytes()));
  const language::Tokenizer tokenizer = language::Tokenizer::of(model);
  CHECK(language::prompt_for(model, tokenizer, "hi") == ids_of(chats ? "<turn>u:hi<over>;<turn>a:" : "hi"));
  const std::vector<language::Message> chat{{"system", "x"}, {"user", "hi"}};
  if (chats) {
    CHECK(language::prompt_for(model, tokenizer, chat) == ids_of("<turn>s:x<over>;<turn>u:hi<over>;<turn>a:"));
  } else {
    CHECK_THROWS_WITH(language::prompt_for(model, tokenizer, chat), mentions("no chat template"));
  }
  CHECK_THROWS_WITH(language::Tokenizer::of(perceptron().model()), mentions("no folder"));
}

TEST_CASE("a trainer never saves over the settings of its model", "[opening]") {
  const Folder folder;
  const std::string settings = folder.write("config.json", "{}");
  const Trainer trainer(Model::load(folder.write("model.onnx", perceptron().bytes())), {});
  CHECK_THROWS_WITH(trainer.save_model(settings), mentions("it is the input"));
  CHECK_THROWS_WITH(trainer.model().save(settings), mentions("it is the input"));
}

}  // namespace
}  // namespace regio::test
