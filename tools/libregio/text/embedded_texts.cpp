#include "tools/libregio/text/embedded_texts.hpp"

#include <algorithm>

#include "tools/libregio/session/name_hints.hpp"

namespace regio::language {

bool is_text_encoder(const Model& model) {
  if (model.outputs().empty() || !model.class_names().empty()) return false;
  const std::string output = model.scored_output();
  if (output == hints::kPooledEmbedding || std::ranges::count(hints::kTokenStates, output) > 0) return true;
  const std::optional<Shape> shape = std::ranges::find(model.outputs(), output, &TensorSpec::name)->shape;
  return model.metadata().contains("regio.pooling") && !output.starts_with("logits") && (!shape || shape->size() == 3);
}

EmbeddedTexts::EmbeddedTexts(const Model& model) {
  const auto recorded = [&](const char* key, const std::string& otherwise = "") {
    return model.metadata().contains(key) ? model.metadata().at(key) : otherwise;
  };
  if (const std::string setting = recorded("regio.embedding_refused"); !setting.empty()) {
    fail(ErrorKind::Unsupported, "the model's folder has the setting {} of sentence-transformers, which regio lacks",
         setting);
  }
  const std::string usual = recorded("regio.prompt.default");
  prompts_ = {usual, recorded("regio.prompt.query", usual), recorded("regio.prompt.document", usual)};
  lowers_case_ = recorded("regio.embedding_case") == "lower";
}

std::string EmbeddedTexts::prepared(const std::string& text, TextRole role) const {
  require_utf8(text);
  return lowers_case_ ? lower_cased(prompt(role) + text) : prompt(role) + text;
}

}  // namespace regio::language
