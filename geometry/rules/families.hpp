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

}  // namespace regio::rules
