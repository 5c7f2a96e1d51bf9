// What the C functions of regio::text share with those of the generator.
#pragma once

#include "tools/libregio/c/boundary.hpp"

struct regio_generator {
  regio::Generator generator;
  regio::CancelCheck cancelled;
  regio::Generated last;
  std::string last_text;
};

namespace regio::capi {

/// The arguments of one call that generates, checked.
class GenerateCall {
 public:
  GenerateCall(const int64_t* prompt, size_t prompt_count, const regio_generate_options* options,
               regio_generated* result);

  std::span<const int64_t> prompt() const { return prompt_; }
  GenerateOptions options() const;
  /// Calls the caller's on_token.
  void report(int64_t token, std::string_view text) const;
  /// Fills the result from what the generator made last. Then throws if that was cancelled.
  void finish(regio_generator& generator) const;

 private:
  std::span<const int64_t> prompt_;
  regio_generate_options given_;
  regio_generated* result_;
};

}  // namespace regio::capi
