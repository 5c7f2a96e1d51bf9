#include "geometry/rules/rule_table.hpp"

#include "geometry/rules/families.hpp"

namespace regio {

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
