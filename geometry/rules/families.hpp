// Each file of this folder lists its rules in one function.
#pragma once

#include "geometry/rule_table.hpp"

namespace regio::rules {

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
RuleRows selection_rules();
RuleRows signal_rules();
RuleRows control_rules();
RuleRows sequence_rules();

}  // namespace regio::rules
