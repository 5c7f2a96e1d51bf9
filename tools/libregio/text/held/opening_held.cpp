// Which data set the first example in memory and the model call for.
#include <algorithm>

#include "tools/libregio/data/csv_columns.hpp"
#include "tools/libregio/session/name_hints.hpp"
#include "tools/libregio/text/held/held_media.hpp"
#include "tools/libregio/text/opening.hpp"
#include "tools/libregio/text/rows.hpp"
#include "tools/libregio/text/speech/alphabet.hpp"
#include "tools/libregio/text/speech/clip_dataset.hpp"

namespace regio::language {
namespace {

/// A model that scores each frame gets a new head for sounds with a class.
bool is_for_transcripts(const HeldExample& sound, const Model& model, const ExampleOptions& options, bool labelled) {
  if (!may_transcribe(model)) return false;
  if (has_encoder(model)) return true;
  const Fields fields = within(sound.place.name(), [&] { return Fields(sound.fields, options.ignored); });
  if (labelled && fields.first_among(hints::kTranscriptColumns) != nullptr) return true;
  if (labelled && data::label_among(fields.names(), "")) return false;
  return Alphabet::of(model, {options, options.tokenizer}).has_value();
}

std::unique_ptr<Dataset> open_held_rows(HeldExamples& examples, const Model& model, const ExampleOptions& options,
                                        bool labelled) {
  if (!reads_text(model)) {
    fail("{} is a row of text, but the model takes no tokens. Give pixels or samples, or numbers as arrays",
         examples.first().place.name());
  }
  const auto next = [&]() -> std::optional<RowObject> {
    std::optional<HeldExample> example = examples.next();
    if (!example) return std::nullopt;
    return RowObject{example->place, std::move(example->fields)};
  };
  return open_rows({HeldExamples::kName, options.label, next}, model, Tokenizer::of(model, options.tokenizer),
                   {options, options.max_length}, labelled);
}

std::unique_ptr<Dataset> open_held(HeldExamples& examples, const Model& model, const ExampleOptions& options,
                                   bool labelled) {
  const HeldExample& first = examples.first();
  if (first.kind == HeldKind::Sound && is_for_transcripts(first, model, options, labelled))
    return open_clips(held_clips(examples, options, labelled), model, for_speech(options));
  require_no_speech_options(options);
  if (first.kind == HeldKind::Text) return open_held_rows(examples, model, options, labelled);
  const data::Request request = data::request_for(model, options, labelled);
  return first.kind == HeldKind::Photo ? open_held_photos(examples, request) : open_held_sounds(examples, request);
}

}  // namespace
}  // namespace regio::language

std::unique_ptr<regio::Dataset> regio::open_examples(const ExampleSource& next, const Model& model,
                                                     const ExampleOptions& options, Use use) {
  if (!options.split.empty()) data::fail("examples in memory have no split \"{}\"", options.split);
  return opened_for(use, model, options, [&](const ExampleOptions& own) {
    language::HeldExamples examples(next, own);
    return language::open_held(examples, model, own, use != Use::Prediction);
  });
}
