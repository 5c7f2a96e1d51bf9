// Tokenizers and generation.
#include "regio/text.hpp"

#include <nanobind/stl/variant.h>

#include "bindings.hpp"

namespace regio::python {
namespace {

using language::Answer;
using language::Tokenizer;
using Ids = std::vector<int64_t>;
using Chat = std::vector<std::map<std::string, std::string>>;
using Prompt = std::variant<std::string, Ids, Chat>;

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

/// It knows its path, so that it serves as the option `tokenizer` of data.
struct LoadedTokenizer : Tokenizer {
  Path path;
};

class SharedGenerator {
 public:
  SharedGenerator(const Model& model, const LoadedTokenizer* tokenizer, int threads, int64_t budget_bytes,
                  nb::handle precision)
      : generator_(model, run_options_of(threads, budget_bytes, precision)),
        budget_bytes_(budget_bytes),
        has_given_tokenizer_(tokenizer != nullptr) {
    if (tokenizer != nullptr) tokenizer_ = static_cast<const Tokenizer&>(*tokenizer);
  }

  Answer generate(const Prompt& prompt, const std::optional<std::string>& system, bool is_raw,
                  const GenerateOptions& options, nb::handle on_token, nb::handle cancelled) {
    if (system && (is_raw || std::holds_alternative<Ids>(prompt))) {
      throw Error(ErrorKind::Invalid, "a system prompt goes only with a text that is not raw, or with a chat");
    }
    if (is_raw && std::holds_alternative<Chat>(prompt)) throw Error(ErrorKind::Invalid, "a chat cannot be raw");
    const auto report = [on_token](int64_t token, std::string_view text = "") {
      if (on_token.is_none()) return;
      const WithGil gil;
      on_token(token, std::string(text));
    };
    const auto call = [&](const CancelCheck& check) {
      const Ids* ids = std::get_if<Ids>(&prompt);
      if (ids != nullptr && !has_given_tokenizer_ && !has_encoder(generator_.model())) {
        return Answer{generator_.generate(*ids, options, report, check)};
      }
      const Ids asked = ids != nullptr ? *ids : encoded(prompt, system, is_raw);
      return language::answer(generator_, tokenizer(), asked, options, report, check);
    };
    return turns_.take(call, cancelled);
  }

 private:
  /// The model's own is loaded when it is first needed, since a model that is given token ids may have none.
  const Tokenizer& tokenizer() {
    if (!tokenizer_) open_within_budget(budget_bytes_, [&] { tokenizer_ = Tokenizer::of(generator_.model()); });
    return tokenizer_.value();  // NOLINT(bugprone-unchecked-optional-access): the line above sets it
  }

  Ids encoded(const Prompt& prompt, const std::optional<std::string>& system, bool is_raw) {
    const auto* text = std::get_if<std::string>(&prompt);
    if (is_raw) return tokenizer().encode(*text);
    auto chat = text != nullptr ? std::vector<language::Message>{{"user", *text}} : messages_of(std::get<Chat>(prompt));
    if (system) chat.insert(chat.begin(), {"system", *system});
    return language::prompt_for(generator_.model(), tokenizer(), chat);
  }

  Generator generator_;
  int64_t budget_bytes_;
  bool has_given_tokenizer_;
  std::optional<Tokenizer> tokenizer_;
  Turns turns_;
};

void bind_tokenizer(nb::module_& module) {
  using Self = LoadedTokenizer;
  nb::class_<Self>(module, "Tokenizer", "A tokenizer.json, and the chat template beside it. Threads may share it.")
      .def_static(
          "load",
          [](const Path& path, int64_t budget_bytes) {
            return opened(budget_bytes, [&] { return Self{Tokenizer::load(path), std::filesystem::absolute(path)}; });
          },
          "path"_a, nb::kw_only(), "memory_budget_bytes"_a = 0)
      .def("__fspath__", [](const Self& self) { return nb::str(nb::cast(self.path)); })
      .def(
          "encode", [](const Self& self, const std::string& text) { return self.encode(text); }, "text"_a)
      .def(
          "decode", [](const Self& self, const Ids& ids) { return self.decode(ids); }, "ids"_a)
      .def(
          "encode_prompt", [](const Self& self, const Chat& chat) { return self.encode_prompt(messages_of(chat)); },
          "messages"_a)
      .def(
          "encode_chat",
          [](const Self& self, const Chat& chat) {
            const language::Tokens tokens = self.encode_chat(messages_of(chat));
            return nb::make_tuple(tokens.ids, tokens.trains);
          },
          "messages"_a);
}

}  // namespace

void bind_text(nb::module_& module) {
  bind_tokenizer(module);
  show_in_repr(nb::class_<Answer>(module, "Answer")
                   .def_ro("text", &Answer::text)
                   .def_prop_ro("tokens", [](const Answer& answer) { return answer.tokens; })
                   .def_prop_ro("ending", [](const Answer& answer) { return to_string(answer.ending); }),
               "text ending");

  using Setting = std::optional<double>;
  nb::class_<SharedGenerator>(module, "Generator", "Runs a language model. Calls from several threads take turns.")
      .def(nb::init<const Model&, const LoadedTokenizer*, int, int64_t, nb::handle>(), "model"_a,
           "tokenizer"_a = nb::none(), nb::kw_only(), "threads"_a = 0, "memory_budget_bytes"_a = 0,
           "precision"_a = "float32")
      .def(
          "generate",
          [](SharedGenerator& generator, const Prompt& prompt, const std::optional<std::string>& system, bool is_raw,
             int64_t max_tokens, Setting temperature, Setting top_p, std::optional<int64_t> top_k,
             Setting repetition_penalty, bool ignore_unsupported, uint64_t seed, const Ids& end_tokens,
             int64_t context_length, nb::handle on_token, nb::handle cancelled) {
            return generator.generate(prompt, system, is_raw,
                                      {max_tokens, temperature, top_p, seed, end_tokens, context_length, top_k,
                                       repetition_penalty, ignore_unsupported},
                                      on_token, cancelled);
          },
          "prompt"_a, nb::kw_only(), "system"_a = nb::none(), "raw"_a = false,
          "max_tokens"_a = GenerateOptions().max_tokens, "temperature"_a = nb::none(), "top_p"_a = nb::none(),
          "top_k"_a = nb::none(), "repetition_penalty"_a = nb::none(), "ignore_unsupported"_a = false, "seed"_a = 0,
          "end_tokens"_a = nb::tuple(), "context_length"_a = 0, "on_token"_a = nb::none(), "cancelled"_a = nb::none());
}

}  // namespace regio::python
