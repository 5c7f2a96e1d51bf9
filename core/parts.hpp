// The parts of the library that a build may leave out, with the CMake option REGIO_LEAVE_OUT.
#pragma once

#include <string_view>

#include "core/text.hpp"

namespace regio {

#ifdef REGIO_LEAVE_OUT
constexpr std::string_view kLeftOut = REGIO_LEAVE_OUT;
#else
constexpr std::string_view kLeftOut;
#endif

struct Part {
  const char* name;
  bool is_built = kLeftOut.find(name) == std::string_view::npos;
};
inline constexpr Part kBoxesPart{"boxes"};
inline constexpr Part kBuffersPart{"buffers"};
inline constexpr Part kCountsPart{"counts"};
inline constexpr Part kCustomPart{"custom"};
inline constexpr Part kDatasetsPart{"datasets"};
inline constexpr Part kEmbeddingsPart{"embeddings"};
inline constexpr Part kFastPathsPart{"fast_paths"};
inline constexpr Part kFleetsPart{"fleets"};
inline constexpr Part kFoldersPart{"folders"};
inline constexpr Part kImagesPart{"images"};
inline constexpr Part kInspectPart{"inspect"};
inline constexpr Part kKeepingPart{"keeping"};
inline constexpr Part kLoraPart{"lora"};
inline constexpr Part kLossesPart{"losses"};
inline constexpr Part kMixedPart{"mixed"};
inline constexpr Part kPatternsPart{"patterns"};
inline constexpr Part kPeftPart{"peft"};
inline constexpr Part kPredictPart{"predict"};
inline constexpr Part kRequantisePart{"requantise"};
inline constexpr Part kSequencesPart{"sequences"};
inline constexpr Part kSeveralFilesPart{"several_files"};
inline constexpr Part kSolvingPart{"solving"};
inline constexpr Part kSpeechPart{"speech"};
inline constexpr Part kTablesPart{"tables"};

/// Opens each way into a part. If it is left out, the compiler drops what follows, and the linker what only that used.
template <const Part& kPart>
[[gnu::always_inline]] inline void require_built() {
  if constexpr (!kPart.is_built)
    fail(ErrorKind::Unsupported, "this build of regio leaves out \"{}\"; see REGIO_LEAVE_OUT", kPart.name);
}

}  // namespace regio
