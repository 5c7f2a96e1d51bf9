// Photos and sounds in memory, as the sources of the data sets that files have.
#pragma once

#include "tools/libregio/data/sources.hpp"
#include "tools/libregio/text/held/held_examples.hpp"
#include "tools/libregio/text/speech/clip_list.hpp"

namespace regio::language {

/// With a class each, or with boxes for a detector.
std::unique_ptr<Dataset> open_held_photos(HeldExamples& examples, const data::Request& request);
/// With a class each.
std::unique_ptr<Dataset> open_held_sounds(HeldExamples& examples, const data::Request& request);
/// Sounds for a model that transcribes.
ClipSource held_clips(HeldExamples& examples, const data::Options& options, bool needs_text);

}  // namespace regio::language
