#include "tools/libregio/text/chat.hpp"

#include <algorithm>
#include <numeric>

#include "tools/libregio/text/unicode.hpp"

namespace regio::language {
namespace {

bool is_special(const Cut& cut) { return cut.token != nullptr && cut.token->special; }

std::vector<size_t> first_turns(size_t count) {
  std::vector<size_t> turns(count);
  std::iota(turns.begin(), turns.end(), 0);
  return turns;
}

/// Just past the last byte before `end` that is the chat's and has an origin below `limit`; 0 if there is none.
size_t end_of_given(const MarkedText& text, Origin limit, size_t end = std::string::npos) {
  const auto is_given = [&](Origin origin) { return origin != kTemplateOrigin && origin < limit; };
  for (end = std::min(end, text.size()); end > 0 && !is_given(text.origins()[end - 1]);) --end;
  return end;
}

size_t given_bytes(const MarkedText& text, size_t end) {
  return end - std::count(text.origins().data(), text.origins().data() + end, kTemplateOrigin);
}

/// The first byte with an origin from `first` on, or the end.
size_t start_of_given(const MarkedText& text, Origin first) {
  return std::ranges::find_if(text.origins(), [&](Origin origin) { return origin >= first; }) - text.origins().begin();
}

std::string_view bytes_from(const MarkedText& text, size_t begin, size_t end = std::string::npos) {
  return std::string_view(text.bytes()).substr(0, end).substr(begin);
}

size_t common_bytes(std::string_view a, std::string_view b) { return std::ranges::mismatch(a, b).in1 - a.begin(); }

/// Nothing if the template refuses. What it refuses of a real chat is reported when that is laid out.
template <class Work>
auto if_accepted(const Work& work) -> std::optional<decltype(work())> {
  try {
    return work();
  } catch (const Error&) {
    return std::nullopt;
  }
}

/// The turns that a template may look at to lay out `turn`: the system's, the last question, and the last step since.
std::vector<size_t> excerpt_for(const Chat& chat, size_t turn) {
  const auto last_by = [&](const char* role) {
    size_t at = turn - 1;
    while (at > 0 && chat.turns[at].role != role) --at;
    return at;
  };
  const size_t question = last_by("user");
  std::vector<size_t> turns;
  for (size_t at = 0; at < question && (chat.turns[at].role == "system" || chat.turns[at].role == "developer"); ++at) {
    turns.push_back(at);
  }
  turns.push_back(question);
  for (size_t at = std::max(question + 1, last_by("assistant")); at <= turn; ++at) turns.push_back(at);
  return turns;
}

}  // namespace

int64_t trained_length(const Tokens& tokens) {
  return tokens.trains.rend() - std::find(tokens.trains.rbegin(), tokens.trains.rend(), true);
}

ChatTemplate::ChatTemplate(const std::string& place, std::string_view source, jinja::Variables constants)
    : constants_(std::move(constants)) {
  try {
    within(place + " cannot be used", [&] { template_.emplace(source); });
    call_style_ = find_call_style();
  } catch (const Error&) {
    failure_ = std::current_exception();
  }
}

/// Most templates take the arguments of a call as an object, and would quote their text again. Some need the text,
/// and some print whatever they get.
CallStyle ChatTemplate::find_call_style() const {
  using Arguments = CallStyle::Arguments;
  Chat chat = chat_of({{"user", "Q"}, {"assistant", ""}});
  chat.turns[1].calls = {{"f", {{"k", "v"}}, "123456789"}};
  chat.tools = parse_json(R"([{"type": "function", "function": {"name": "f", "description": "F", "parameters":
      {"type": "object", "properties": {"k": {"type": "string", "description": "K"}}, "required": ["k"]}}}])");
  for (const Arguments arguments : {Arguments::Object, Arguments::Text}) {
    for (const bool null_content : {false, true}) {
      const auto text = if_accepted([&] {
        const MarkedChat trial(chat, *template_, constants_, {arguments, null_content});
        const MarkedText laid_out = trial.lay_out(first_turns(2), false);
        trial.require_answer(laid_out, 1);
        return laid_out.bytes();
      });
      if (text) return {text->find("{'k': 'v'}") != std::string::npos ? Arguments::AsGiven : arguments, null_content};
    }
  }
  return {};
}

MarkedChat ChatTemplate::marked(const Chat& chat) const {
  if (failure_) std::rethrow_exception(failure_);
  return {chat, *template_, constants_, call_style_};
}

ChatFormat::ChatFormat(ChatTemplate usual, std::optional<ChatTemplate> for_tools, const Pipeline& pipeline,
                       std::vector<int64_t> stated_ends)
    : usual_(std::move(usual)),
      for_tools_(std::move(for_tools)),
      pipeline_(pipeline),
      stated_ends_(std::move(stated_ends)) {
  if_accepted([&] {
    study_turns();
    return true;
  });
}

MarkedChat ChatFormat::marked(const Chat& chat) const {
  return (for_tools_ && !chat.tools.is_null() ? *for_tools_ : usual_).marked(chat);
}

/// Lays out a small chat, to see how an answer opens and ends. It ends with a stated end token that comes before the
/// next question, or else with the first special token after it.
void ChatFormat::study_turns() {
  const MarkedChat chat = marked(chat_of({{"user", "Q"}, {"assistant", "A"}, {"user", "R"}}));
  const std::string open = chat.lay_out(first_turns(1), true).bytes();
  opening_ = open.substr(common_bytes(open, chat.lay_out(first_turns(1), false).bytes()));

  const auto first_after_answer = [&](const MarkedChat& trial, size_t turns, const auto& fits) -> const AddedToken* {
    const MarkedText text = trial.lay_out(first_turns(turns), false);
    const size_t answer = start_of_given(text, trial.first_origin(1));
    const size_t question = start_of_given(text, trial.first_origin(2));
    for (const Cut& cut : pipeline_.cut_chat(text)) {
      if (cut.begin > answer && cut.begin < question && fits(cut)) return cut.token;
    }
    return nullptr;
  };
  const auto is_stated = [&](const Cut& cut) { return is_end(cut); };
  const AddedToken* end = first_after_answer(chat, 3, is_stated);
  const AddedToken* own = first_after_answer(chat, 2, is_special);
  if (end != nullptr || own != nullptr) end_of_turn_ = (end != nullptr ? end : own)->id;
  if (end == nullptr || own != nullptr || first_after_answer(chat, 2, is_stated) != nullptr) return;
  late_end_ = end->content;
  end = first_after_answer(marked(chat_of({{"user", "Q"}, {"assistant", "A"}, {"tool", "R"}})), 3, is_stated);
  if (end != nullptr) late_end_of_call_ = end->content;
}

bool ChatFormat::is_end(const Cut& cut) const {
  return cut.token != nullptr && (cut.token->id == end_of_turn_ || std::ranges::count(stated_ends_, cut.token->id) > 0);
}

/// A call may end with a token of its own, which is then the last special one. A turn that the template opens after
/// the answer is no part of it.
size_t ChatFormat::end_of_answer(const MarkedText& text, size_t words_end) const {
  size_t end = text.size();
  for (const Cut& cut : pipeline_.cut_chat(text.part(words_end, text.size()))) {
    if (is_end(cut)) return words_end + cut.end;
    if (!is_special(cut)) continue;
    if (opening_.starts_with(cut.token->content)) return std::min(end, words_end + cut.begin);
    end = words_end + cut.end;
  }
  return end;
}

/// The last of `turns` is an answer: what the model would write after the prompt that the others make.
ChatFormat::Layout ChatFormat::as_last(const MarkedChat& chat, std::span<const size_t> turns) const {
  const size_t turn = turns.back();
  const Origin own = chat.first_origin(turn);
  MarkedText text = chat.lay_out(turns, false);
  chat.require_answer(text, turn);
  text.append(chat.has_calls(turn) ? late_end_of_call_ : late_end_);

  size_t begin = 0;
  if (turns.size() == 1) {  // no template makes a prompt of nothing
    const std::string_view scaffold = bytes_from(text, 0, start_of_given(text, own));
    const size_t opening = scaffold.rfind(opening_);
    begin = opening == std::string_view::npos ? scaffold.size() : opening + opening_.size();
  } else if (const MarkedText prompt = chat.lay_out(turns.first(turns.size() - 1), true);
             text.bytes().starts_with(prompt.bytes())) {
    begin = prompt.size();
  } else {
    const size_t asked = end_of_given(prompt, own);
    size_t context = end_of_given(text, own);
    // Some templates, such as Mistral's with the system's words, show a part only while no answer follows.
    const bool end_alike = asked > 0 && context > 0 && prompt.origins()[asked - 1] == text.origins()[context - 1];
    if (end_alike && given_bytes(prompt, asked) > given_bytes(text, context)) {
      text = prompt.part(0, asked).append(text.part(context, text.size()));
      context = asked;
    }
    // Others add lines to a prompt, such as "<think>", that a finished turn lacks.
    const size_t words = std::max(context, start_of_given(text, own));
    begin = context + common_bytes(bytes_from(prompt, asked), bytes_from(text, context, words));
  }
  const size_t end = end_of_answer(text, std::max(begin, end_of_given(text, chat.first_origin(turn + 1))));
  return {std::move(text), {{begin, end}}};
}

/// Laying out a long chat anew for each answer would take quadratic time. An excerpt shows as well whether an answer
/// stays as it is when the turns up to `next` follow. If so, this is its place in `whole`.
std::optional<ChatFormat::Span> ChatFormat::find_by_excerpt(const Chat& chat, const MarkedChat& marked, size_t turn,
                                                            size_t next, const MarkedText& whole,
                                                            size_t context_end) const {
  std::vector<size_t> turns = excerpt_for(chat, turn);
  const std::optional<Layout> alone = if_accepted([&] { return as_last(marked, turns); });
  while (turns.back() < next) turns.push_back(turns.back() + 1);
  const std::optional<Layout> followed = if_accepted([&] { return as_last(marked, turns); });
  if (!alone || !followed) return std::nullopt;

  const Span answer = alone->answers[0];
  const size_t context = end_of_given(alone->text, marked.first_origin(turn), answer.begin);
  const bool stays = followed->text.bytes().starts_with(bytes_from(alone->text, 0, answer.end)) &&
                     bytes_from(whole, context_end).starts_with(bytes_from(alone->text, context, answer.end));
  if (!stays) return std::nullopt;
  return Span{answer.begin - context + context_end, answer.end - context + context_end};
}

std::vector<Tokens> ChatFormat::examples(const Chat& chat, int64_t longest) const {
  constexpr size_t kLongChat = 16;  // turns; an excerpt takes twice as many layouts
  const MarkedChat given = marked(chat);
  std::vector<Tokens> all;
  Layout layout;  // going backwards, answers join it for as long as it has them unchanged
  size_t context_end = 0;
  size_t next = chat.turns.size();
  if (!chat.turns.back().trains) {
    layout.text = given.lay_out(first_turns(next), false);
    given.require_context(layout.text, next);
    context_end = layout.text.size();
  }
  for (size_t turn = next; turn-- > 0;) {
    if (!chat.turns[turn].trains) continue;
    context_end = end_of_given(layout.text, given.first_origin(turn), context_end);
    const bool tries_excerpt = turn >= kLongChat && !layout.answers.empty();
    const auto found =
        tries_excerpt ? find_by_excerpt(chat, given, turn, next, layout.text, context_end) : std::nullopt;
    next = turn;
    if (found) {
      layout.answers.push_back(*found);
      continue;
    }
    Layout own = within("up to " + chat.turns[turn].place, [&] { return as_last(given, first_turns(turn + 1)); });
    if (layout.text.bytes().starts_with(bytes_from(own.text, 0, own.answers[0].end))) {
      layout.answers.push_back(own.answers[0]);
      continue;
    }
    if (!layout.answers.empty() && trained_length(all.emplace_back(tokens_of(layout))) > longest) return {all.back()};
    given.require_context(own.text, turn);
    layout = std::move(own);
    context_end = layout.text.size();
  }
  all.push_back(tokens_of(layout));
  std::ranges::reverse(all);
  return all;
}

std::vector<int64_t> ChatFormat::encode(const Chat& chat, bool open_answer) const {
  const MarkedChat given = marked(chat);
  const size_t count = chat.turns.size();
  Layout layout{given.lay_out(first_turns(count), open_answer)};
  given.require_context(layout.text, count);
  return tokens_of(layout).ids;
}

Tokens ChatFormat::tokens_of(const Layout& layout) const {
  const std::string& text = layout.text.bytes();
  const std::vector<Cut> cuts = pipeline_.cut_chat(layout.text);
  Tokens tokens;
  std::vector<size_t> first_tokens;
  for (const Cut& cut : cuts) {
    first_tokens.push_back(tokens.ids.size());
    for (const int64_t id : pipeline_.encode_cut(text, cut)) tokens.ids.push_back(id);
  }

  // The first token that holds a byte from `offset` on. Inside a piece, it is where the piece's start alone differs.
  const auto token_at = [&](size_t offset) {
    const auto cut =
        std::partition_point(cuts.begin(), cuts.end(), [&](const Cut& each) { return each.end <= offset; });
    if (cut == cuts.end()) return tokens.ids.size();
    const size_t first = first_tokens[cut - cuts.begin()];
    if (cut->begin == offset) return first;
    if (cut->token != nullptr) {  // a prompt may end among the blanks that its last token takes in
      const std::string& spelling = cut->token->content;
      return text.find(spelling, cut->begin) + spelling.size() <= offset ? first + 1 : first;
    }
    while (offset > cut->begin && is_continuation(text[offset])) --offset;
    const std::vector<int64_t> start = pipeline_.encode_cut(text, {cut->begin, offset});
    const auto piece = tokens.ids.begin() + static_cast<ptrdiff_t>(first);
    return first + (std::mismatch(piece, tokens.ids.end(), start.begin(), start.end()).first - piece);
  };
  tokens.trains.resize(tokens.ids.size());
  for (const Span& answer : layout.answers) {
    const size_t end = token_at(answer.end);
    for (size_t at = token_at(answer.begin); at < end; ++at) tokens.trains[at] = true;
  }
  return tokens;
}

}  // namespace regio::language
