#include <cstdio>

#include "commands.hpp"
#include "interrupt.hpp"
#include "job.hpp"
#include "json.hpp"
#include "terminal.hpp"

namespace regio::cli {
namespace {

std::vector<int64_t> prompt_tokens(const Arguments& arguments, const Model& model,
                                   const language::Tokenizer& tokenizer) {
  if (arguments.raw) return tokenizer.encode(arguments.prompt);
  std::vector<language::Message> chat;
  if (arguments.system) chat.push_back({"system", *arguments.system});
  chat.push_back({"user", arguments.prompt});
  return language::prompt_for(model, tokenizer, chat);
}

/// False once standard output takes no more.
bool show_at_once(std::string_view text) {
  for (size_t tab = 0; (tab = text.find('\t')) != std::string_view::npos; text.remove_prefix(tab + 1)) {
    std::fputs((plain_lines(text.substr(0, tab)) + '\t').c_str(), stdout);
  }
  return std::fputs(plain_lines(text).c_str(), stdout) >= 0 && std::fflush(stdout) == 0;
}

}  // namespace

void generate_command(const Arguments& arguments) {
  const Stopwatch watch;
  const Model model = load_model(arguments);
  const language::Tokenizer tokenizer = load_tokenizer(arguments, model);
  const std::vector<int64_t> prompt = prompt_tokens(arguments, model, tokenizer);
  Generator generator(model, run_options(arguments));

  double first_ms = 0;
  bool writable = true;
  const auto on_token = [&](int64_t, std::string_view text) {
    if (first_ms == 0) first_ms = 1000 * watch.seconds();
    if (!arguments.json) writable = show_at_once(text);
  };
  defer_interrupts();
  const CancelCheck cancelled = [&] { return interrupted() || !writable; };
  const language::Answer answer =
      language::answer(generator, tokenizer, prompt, arguments.generate, on_token, cancelled);
  const auto later_tokens = static_cast<double>(answer.tokens.size()) - 1;
  const Json token_ms = later_tokens > 0 ? Json((1000 * watch.seconds() - first_ms) / later_tokens) : Json();

  print(!arguments.json ? ""
                        : to_line({{"text", answer.text},
                                   {"tokens", answer.tokens},
                                   {"ending", to_string(answer.ending)},
                                   {"prompt_tokens", prompt.size()},
                                   {"first_ms", first_ms},
                                   {"token_ms", token_ms}}));
  if (interrupted()) throw Error(ErrorKind::Cancelled, "interrupted");
  if (answer.ending == Ending::ContextFull) {
    say(fmt::format("The answer is cut short: the model's context of {} tokens is full.",
                    answer.tokens.size() + (has_encoder(model) ? 0 : prompt.size() - 1)));
  } else if (answer.ending == Ending::MaxTokens && !arguments.json) {
    say(fmt::format("Stopped after {} tokens; --max-tokens allows more.", answer.tokens.size()));
  }
}

}  // namespace regio::cli
