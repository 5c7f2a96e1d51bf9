// What opening examples from files and from memory have in common.
#pragma once

#include "regio/examples.hpp"
#include "tools/libregio/text/speech/speech.hpp"

namespace regio {

/// Calls `open` within the options' budget, with the options as `use` wants them.
std::unique_ptr<Dataset> opened_for(Use use, const Model& model, ExampleOptions options,
                                    const std::function<std::unique_ptr<Dataset>(ExampleOptions&)>& open);
/// For clips that the model transcribes. Throws for an option that does not apply to those.
language::SpeechOptions for_speech(const ExampleOptions& options);
/// For all other examples. Throws for an option that applies only to such clips.
void require_no_speech_options(const ExampleOptions& options);

}  // namespace regio
