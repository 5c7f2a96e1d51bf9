// How a text is prepared for its embedding, as the model's folder says.
#pragma once

#include "tools/libregio/text/rows.hpp"

namespace regio::language {

/// Whether the model's folder or the name of its output shows an encoder without a head.
bool is_text_encoder(const Model& model);

class EmbeddedTexts {
 public:
  /// Throws if the folder has a setting that regio lacks.
  explicit EmbeddedTexts(const Model& model);

  /// After the role's prompt, and in lower case if the model wants that.
  std::string prepared(const std::string& text, TextRole role) const;
  const std::string& prompt(TextRole role) const { return prompts_.at(static_cast<size_t>(role)); }

 private:
  std::vector<std::string> prompts_;
  bool lowers_case_;
};

}  // namespace regio::language
