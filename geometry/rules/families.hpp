// Each file of this folder lists its rules in one function.
#pragma once

#include <algorithm>
#include <array>
#include <utility>

#include "geometry/rules/rule_table.hpp"

namespace regio::rules {

/// Those of `kRows` that this build keeps. They are picked while compiling, so nothing of the others is linked.
template <const auto& kRows>
RuleRows built_rows() {
  static constexpr auto kKept = []<size_t... kNumbers>(std::index_sequence<kNumbers...>) {
    const RuleInfo* rest = kRows;
    [[maybe_unused]] const auto next = [&](size_t /*number*/) {
      while (!is_built(rest->op)) ++rest;
      return *rest++;
    };
    return std::array<RuleInfo, sizeof...(kNumbers)>{next(kNumbers)...};
  }
  (std::make_index_sequence<std::ranges::count_if(kRows, is_built, &RuleInfo::op)>());
  return kKept;
}

constexpr const char* kConvAttributes = "auto_pad dilations group kernel_shape pads strides";

RuleRows elementwise_rules();
RuleRows activation_rules();
RuleRows constant_rules();
RuleRows view_rules();
RuleRows indexing_rules();
RuleRows reduction_rules();
RuleRows product_rules();
RuleRows convolution_rules();
RuleRows pool_rules();
RuleRows normalization_rules();
RuleRows loss_rules();
RuleRows resize_rules();
RuleRows sampling_rules();
RuleRows attention_rules();
RuleRows recurrent_rules();
RuleRows quantized_rules();
RuleRows quantized_contrib_rules();
RuleRows block_quantized_rules();
RuleRows selection_rules();
RuleRows signal_rules();
RuleRows control_rules();
RuleRows sequence_rules();
RuleRows random_rules();
RuleRows fused_rules();
RuleRows fused_attention_rules();
RuleRows classical_rules();

}  // namespace regio::rules
