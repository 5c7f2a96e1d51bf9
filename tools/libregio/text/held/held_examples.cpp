#include "tools/libregio/text/held/held_examples.hpp"

#include <utility>

#include "tools/libregio/text/unicode.hpp"

namespace regio::language {
namespace {

const char* name_of(HeldKind kind) {
  return kind == HeldKind::Photo ? "a photo" : kind == HeldKind::Sound ? "a sound" : "a row of text";
}

HeldKind kind_of(const Example& example) {
  if (example.pixels && example.samples) fail("it has both pixels and samples");
  if (example.pixels) return HeldKind::Photo;
  if (!example.boxes.empty()) fail("it has boxes, but no pixels");
  if (example.samples) return HeldKind::Sound;
  if (example.fields.empty() && example.messages.empty() && example.json.empty())
    fail("it is empty: it has neither pixels, samples nor text");
  return HeldKind::Text;
}

Json fields_of(Example& example, int64_t max_row_bytes) {
  int64_t row_bytes = 0;
  const auto checked = [&](std::string& text, const std::string& what) {
    row_bytes += std::ssize(text);
    if (row_bytes > max_row_bytes) fail(ErrorKind::Limit, "it has more than {} bytes of text", max_row_bytes);
    within(what, [&] { require_utf8(text); });
    return std::move(text);
  };
  if (!example.json.empty()) {
    if (!example.fields.empty() || !example.messages.empty())
      fail("it has JSON beside fields or messages. Give one or the other");
    return object_in(checked(example.json, "its JSON"));
  }
  Json object = Json::object();
  for (auto& [name, value] : example.fields) {
    within("the name of a field", [&text = name] { require_utf8(text); });
    object[name] = checked(value, '"' + name + '"');
  }
  if (!example.messages.empty() && object.contains("messages")) fail("it has messages, and a field of that name too");
  for (Message& message : example.messages) {
    Json& turn = object["messages"].emplace_back();
    turn["role"] = checked(message.role, "the role of a message");
    turn["content"] = checked(message.content, "the content of a message");
  }
  return object;
}

}  // namespace

HeldExamples::HeldExamples(const ExampleSource& source, const data::Options& options)
    : source_(source), options_(options) {
  if (source) first_ = asked();
  if (!first_) fail("there are no examples");
}

std::optional<HeldExample> HeldExamples::next() { return first_ ? std::exchange(first_, std::nullopt) : asked(); }

std::optional<HeldExample> HeldExamples::asked() {
  std::optional<Example> given = source_();
  if (options_.on_progress) options_.on_progress(count_, given ? 0 : count_);
  if (!given) return std::nullopt;
  Example& example = *given;
  const RowPlace place{.item = count_++};
  return within(place.name(), [&] {
    const HeldKind kind = kind_of(example);
    if (place.item == 0) kind_ = kind;
    if (kind != kind_) fail("it is {}, but the first is {}", name_of(kind), name_of(kind_));
    Json fields = fields_of(example, options_.max_row_bytes);
    return HeldExample{place, kind, example.pixels, std::move(example.boxes), example.samples, std::move(fields)};
  });
}

}  // namespace regio::language
