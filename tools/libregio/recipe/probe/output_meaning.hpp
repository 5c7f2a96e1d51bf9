// What an output is, read off the lowered program, so that it does not matter how the file spells it.
#pragma once

#include "tools/libregio/session/session.hpp"

namespace regio {

struct OutputMeaning {
  enum class Kind : uint8_t {
    Scores,         ///< Logits, or any other numbers.
    Distribution,   ///< Probabilities that add up to 1 along the class axis.
    Probabilities,  ///< Each on its own.
  };
  Kind kind = Kind::Scores;
  std::string value;  ///< The graph's name for the output before any last rounding.
  Shape shape;        ///< For the inputs that it was read with.
  int64_t batch_axis = 0;
  bool interleaves = false;  ///< The examples take turns along that axis.
  /// That of a distribution, or else of the last layer's features. Nothing where the program does not tell.
  std::optional<int64_t> class_axis;

  /// The axes, with that of the batch first. Throws if it interleaves them.
  Axes batch_first() const;
  /// For three axes: those of the examples, the frames and the classes.
  Axes sequence_order() const;
};

/// All but the name. One example alone has no axis to follow, so that counts as the first.
OutputMeaning meaning_of(Value output, const Trace& trace);

/// The scores whose softmax or sigmoid the output is: the program's own where it holds them, and else a logarithm.
Value logits_of(Value output, OutputMeaning::Kind kind);

}  // namespace regio
