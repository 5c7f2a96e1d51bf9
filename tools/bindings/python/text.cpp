// Tokenizers, text as data, and generation.
#include "regio/text.hpp"

#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/variant.h>

#include "bindings.hpp"
#include "regio/options.hpp"

namespace regio::python {
namespace {

using language::Answer;
using language::Tokenizer;
using Ids = std::vector<int64_t>;
using Chat = std::vector<std::map<std::string, std::string>>;

std::vector<language::Message> messages_of(const Chat& chat) {
  std::vector<language::Message> messages;
  for (const auto& message : chat) {
    if (message.size() != 2 || !message.contains("role") || !message.contains("content")) {
      throw Error(ErrorKind::Invalid, "a message must have a \"role\" and a \"content\", and nothing else");
    }
    messages.push_back({message.at("role"), message.at("content")});
  }
  return messages;
}

class SharedGenerator {
 public:
  SharedGenerator(const Model& model, std::optional<Tokenizer> tokenizer, int threads, int64_t budget_bytes,
                  nb::handle precision)
      : generator_(model, run_options_of(threads, budget_bytes, precision)), tokenizer_(std::move(tokenizer)) {}

  Answer generate(const std::variant<std::string, Ids, Chat>& prompt, const GenerateOptions& options,
                  nb::handle on_token, nb::handle cancelled) {
    const Ids ids = std::holds_alternative<Ids>(prompt) ? std::get<Ids>(prompt) : encoded(prompt);
    const auto report = [on_token](int64_t token, std::string_view text = "") {
      if (on_token.is_none()) return;
      const WithGil gil;
      on_token(token, std::string(text));
    };
    const auto call = [&](const CancelCheck& check) {
      return tokenizer_ ? language::answer(generator_, *tokenizer_, ids, options, report, check)
                        : Answer{generator_.generate(ids, options, report, check)};
    };
    return turns_.take(call, cancelled);
  }

 private:
  Ids encoded(const std::variant<std::string, Ids, Chat>& prompt) const {
    if (!tokenizer_) throw Error(ErrorKind::Invalid, "a generator without a tokenizer takes only token ids");
    if (const Chat* chat = std::get_if<Chat>(&prompt)) return tokenizer_->encode_prompt(messages_of(*chat));
    const auto& text = std::get<std::string>(prompt);
    return tokenizer_->has_chat_template() ? tokenizer_->encode_prompt({{"user", text}}) : tokenizer_->encode(text);
  }

  Generator generator_;
  std::optional<Tokenizer> tokenizer_;
  Turns turns_;
};

void bind_tokenizer(nb::module_& module) {
  nb::class_<Tokenizer>(module, "Tokenizer", "A tokenizer.json, and the chat template beside it. Threads may share it.")
      .def_static(
          "load", [](const Path& path) { return Tokenizer::load(path); }, "path"_a)
      .def(
          "encode", [](const Tokenizer& tokenizer, const std::string& text) { return tokenizer.encode(text); },
          "text"_a)
      .def(
          "decode", [](const Tokenizer& tokenizer, const Ids& ids) { return tokenizer.decode(ids); }, "ids"_a)
      .def(
          "encode_prompt",
          [](const Tokenizer& tokenizer, const Chat& chat) { return tokenizer.encode_prompt(messages_of(chat)); },
          "messages"_a);

  nb::class_<Dataset>(module, "TextData", "The rows of a JSON Lines or CSV file of text, for Trainer.fit and evaluate.")
      .def_static(
          "load",
          [](const Path& path, const Model& model, const Tokenizer& tokenizer, int64_t max_length,
             const std::string& label, const std::vector<std::string>& ignored, const std::string& encoding) {
            language::TextOptions options;
            options.max_length = max_length;
            options.label = label;
            options.ignored = ignored;
            options.encoding = encoding;
            options.on_note = [](const std::string& note) {
              nb::module_::import_("warnings").attr("warn")(with_options_as(OptionStyle::Name, note));
            };
            return language::open_dataset(path, model, tokenizer, options);
          },
          "path"_a, "model"_a, "tokenizer"_a, nb::kw_only(), "max_length"_a = 0, "label"_a = "",
          "ignored"_a = nb::tuple(), "encoding"_a = "")
      .def("__len__", &Dataset::size);
}

}  // namespace

void bind_text(nb::module_& module) {
  bind_tokenizer(module);
  nb::class_<Answer>(module, "Answer")
      .def_ro("text", &Answer::text)
      .def_prop_ro("tokens", [](const Answer& answer) { return answer.tokens; })
      .def_prop_ro("ending", [](const Answer& answer) { return to_string(answer.ending); });

  using Setting = std::optional<double>;
  nb::class_<SharedGenerator>(module, "Generator", "Runs a language model. Calls from several threads take turns.")
      .def(nb::init<const Model&, std::optional<Tokenizer>, int, int64_t, nb::handle>(), "model"_a,
           "tokenizer"_a = nb::none(), nb::kw_only(), "threads"_a = 0, "memory_budget_bytes"_a = 0,
           "precision"_a = "float32")
      .def(
          "generate",
          [](SharedGenerator& generator, const std::variant<std::string, Ids, Chat>& prompt, int64_t max_tokens,
             Setting temperature, Setting top_p, std::optional<int64_t> top_k, Setting repetition_penalty,
             bool ignore_unsupported, uint64_t seed, const Ids& end_tokens, int64_t context_length, nb::handle on_token,
             nb::handle cancelled) {
            return generator.generate(prompt,
                                      {max_tokens, temperature, top_p, seed, end_tokens, context_length, top_k,
                                       repetition_penalty, ignore_unsupported},
                                      on_token, cancelled);
          },
          "prompt"_a, nb::kw_only(), "max_tokens"_a = GenerateOptions().max_tokens, "temperature"_a = nb::none(),
          "top_p"_a = nb::none(), "top_k"_a = nb::none(), "repetition_penalty"_a = nb::none(),
          "ignore_unsupported"_a = false, "seed"_a = 0, "end_tokens"_a = nb::tuple(), "context_length"_a = 0,
          "on_token"_a = nb::none(), "cancelled"_a = nb::none());
}

}  // namespace regio::python
