// The examples that the caller holds in memory, as they are asked for.
#pragma once

#include "regio/examples.hpp"
#include "tools/libregio/text/row_source.hpp"

namespace regio::language {

enum class HeldKind : uint8_t { Photo, Sound, Text };

struct HeldExample {
  RowPlace place;
  HeldKind kind = HeldKind::Text;
  std::optional<Pixels> pixels;
  std::vector<LabelledBox> boxes;
  std::optional<Samples> samples;
  Json fields;  ///< As a row of JSON Lines would have them.
};

/// Numbers the examples, and sees to it that they are of one kind. What the source throws passes through.
class HeldExamples {
 public:
  /// What messages call them, where they would name a file.
  static constexpr const char* kName = "the data";

  /// Asks for the first example, and throws if there is none.
  HeldExamples(const ExampleSource& source, const data::Options& options);

  /// Only before `next` is called, which gives it again.
  const HeldExample& first() const { return first_.value(); }
  /// What an example points to lives until the next call.
  std::optional<HeldExample> next();

 private:
  std::optional<HeldExample> asked();

  const ExampleSource& source_;
  const data::Options& options_;
  int64_t count_ = 0;
  HeldKind kind_ = HeldKind::Text;
  std::optional<HeldExample> first_;
};

}  // namespace regio::language
