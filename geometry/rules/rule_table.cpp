#include "geometry/rules/rule_table.hpp"

#include <cstdlib>
#include <cstring>

#include "geometry/rules/families.hpp"

namespace regio {

bool RuleInfo::takes(std::string_view attribute, const Attribute& value, int64_t opset) const {
  for (const char* word = attributes; *word != 0; ++word) {
    const char* end = word + std::strcspn(word, " =<>");
    if (attribute == std::string_view(word, end)) {
      if (*end == ' ' || *end == 0) return true;
      const int64_t number = std::atoi(end + 1);
      if (*end != '=') return *end == '<' ? opset < number : opset > number;
      const int64_t* given = std::get_if<int64_t>(&value);
      return given != nullptr ? *given == number : std::holds_alternative<AttributeReference>(value);
    }
    word = std::strchr(end, ' ');
    if (word == nullptr) break;
  }
  return attribute == "consumed_inputs";  // a hint on memory, in many operators before opset 6
}

std::span<const RuleFamily> rule_families() {
  static constexpr RuleFamily kFamilies[] = {
      {"Arithmetic and logic", rules::elementwise_rules},
      {"Activations", rules::activation_rules},
      {"Constants, shapes and casts", rules::constant_rules},
      {"Views and copies", rules::view_rules},
      {"Gather and scatter", rules::indexing_rules},
      {"Reductions", rules::reduction_rules},
      {"Matrix products", rules::product_rules},
      {"Convolutions", rules::convolution_rules},
      {"Pools", rules::pool_rules},
      {"Normalisations", rules::normalization_rules},
      {"Losses", rules::loss_rules},
      {"Resizing", rules::resize_rules},
      {"Sampling at computed positions", rules::sampling_rules},
      {"Attention", rules::attention_rules},
      {"Recurrent layers", rules::recurrent_rules},
      {"Quantisation", rules::quantized_rules},
      {"Quantisation by ONNX Runtime", rules::quantized_contrib_rules},
      {"Weights quantised in blocks", rules::block_quantized_rules},
      {"Sorting and selecting", rules::selection_rules},
      {"Signals", rules::signal_rules},
      {"Control flow", rules::control_rules},
      {"Sequences and optionals", rules::sequence_rules},
      {"Random numbers", rules::random_rules},
      {"Fused by ONNX Runtime", rules::fused_rules},
      {"Attention by ONNX Runtime", rules::fused_attention_rules},
      {"Classical machine learning", rules::classical_rules},
  };
  return kFamilies;
}

const RuleInfo* find_rule(std::string_view domain, std::string_view op) {
  for (const RuleFamily& family : rule_families()) {
    for (const RuleInfo& row : family.rows()) {
      if (op.starts_with(row.op[0]) && op == row.op && domain == row.domain()) return &row;
    }
  }
  return nullptr;
}

}  // namespace regio
