// The operators of ai.onnx.ml that scikit-learn's networks, linear models and pipelines are exported with.
#include <algorithm>
#include <cmath>

#include "geometry/rules/common.hpp"

namespace regio::rules {
namespace {

/// These operators take any numbers, and give float32.
Value features_input(const Rule& r, size_t number) { return cast(r.input(number, 1), DType::Float32); }

Value as_rows(Value x) { return x.rank() == 1 ? unsqueeze(x, 0) : x; }

Value floats_constant(const Rule& r, const char* name) {
  const std::vector<double> list = r.floats_attr(name);
  return r.builder().constant(Tensor::of({std::ssize(list)}, list).cast(DType::Float32));
}

/// `list`, which has one entry or one for each feature of `x`, in the type of `x`.
Value for_features(Value list, Value x, const char* name) {
  return fitted(cast(list, x.dtype()), {x.extent(-1)}, name);
}

Outputs scaler_rule(Rule& r) {
  Value x = features_input(r, 0);
  if (r.has_attr("offset")) x = x - for_features(floats_constant(r, "offset"), x, "offset");
  if (r.has_attr("scale")) x = x * for_features(floats_constant(r, "scale"), x, "scale");
  return x;
}

Outputs normalizer_rule(Rule& r) {
  const Value x = features_input(r, 0);
  const std::string_view norm = r.choice_attr("norm", {"MAX", "L1", "L2"});
  const Value size =
      norm == "MAX" ? reduce(Combine::Max, x, {-1}, true) : sum(norm == "L1" ? abs(x) : x * x, {-1}, true);
  return x / power(select(equal(size, 0), 1, size), norm == "L2" ? 0.5 : 1);
}

Outputs binarizer_rule(Rule& r) {
  const Value x = r.input(0);
  const Value real = is_float(x.dtype()) ? x : cast(x, DType::Float64);
  return cast(less(r.float_attr("threshold", 0), real), x.dtype());
}

/// Equality, under which NaN matches NaN.
Value matches(Value a, Value b) {
  return is_float(a.dtype()) ? logical_or(equal(a, b), logical_and(is_nan(a), is_nan(b))) : equal(a, b);
}

Outputs imputer_rule(Rule& r) {
  const Value x = r.input(0, 1);
  const bool real = is_float(x.dtype());
  const Value marker = real ? r.builder().scalar(r.float_attr("replaced_value_float", 0))
                            : integer_list(r.builder(), {r.int_attr("replaced_value_int64", 0)});
  const Value fill = real ? floats_constant(r, "imputed_value_floats")
                          : integer_list(r.builder(), r.ints_attr("imputed_value_int64s"));
  return select(matches(x, cast(marker, x.dtype())), for_features(fill, x, "the imputed values"), x);
}

/// One score for each row of `coefficients`.
Value linear_scores(const Rule& r) {
  r.input(0, 1, 2);
  const Value x = as_rows(features_input(r, 0));
  const Value coefficients = floats_constant(r, "coefficients");
  const int64_t features = x.extent(1);
  if (features == 0 || coefficients.size() == 0 || coefficients.size() % features != 0) {
    fail("{} coefficients do not form rows of the input's {} features", coefficients.size(), features);
  }
  const Value rows = reshape(coefficients, {coefficients.size() / features, features});
  const Value scores = matmul(x, transpose(rows, {1, 0}));
  const Value intercepts = floats_constant(r, "intercepts");
  if (intercepts.size() == 0) return scores;
  require_count("intercepts", intercepts.size(), rows.extent(0));
  return scores + intercepts;
}

Value post_transformed(const Rule& r, Value scores) {
  const std::string_view transform = r.choice_attr("post_transform", {"NONE", "SOFTMAX", "LOGISTIC"});
  if (transform == "NONE") return scores;
  return transform == "SOFTMAX" ? softmax(scores, 1) : sigmoid(scores);
}

Outputs linear_regressor_rule(Rule& r) {
  const Value scores = linear_scores(r);
  require_count("the rows of coefficients", scores.extent(1), r.int_attr("targets", 1));
  return post_transformed(r, scores);
}

Outputs linear_classifier_rule(Rule& r) {
  const bool named = !r.strings_attr("classlabels_strings").empty();
  const Value labels = named ? iota(r.builder(), std::ssize(r.strings_attr("classlabels_strings")))
                             : integer_list(r.builder(), r.ints_attr("classlabels_ints"));
  Value scores = linear_scores(r);
  if (scores.extent(1) == 1 && labels.size() == 2) scores = concat({-scores, scores}, 1);
  require_count("the class labels", labels.size(), scores.extent(1));
  const Indices i = indices(scores.shape());
  const Value winner = cast(extreme(Combine::Max, {i[0]}, {i[1]}, scores(i)).winner, DType::Int64);
  return {gather(labels, winner, 0), post_transformed(r, scores)};
}

Outputs array_feature_extractor_rule(Rule& r) {
  const Value x = as_rows(r.input(0, 1));
  const Value positions = r.integer_input(1);
  return gather(x, reshape(positions, {positions.size()}), -1);
}

/// LabelEncoder's "keys" or "values", from whichever attribute holds them.
Value encoder_list(const Rule& r, const std::string& role) {
  if (r.has_attr(role + "_int64s")) return integer_list(r.builder(), r.ints_attr(role + "_int64s"));
  if (r.has_attr(role + "_floats")) return floats_constant(r, (role + "_floats").c_str());
  if (!r.has_attr(role + "_tensor")) {
    fail(ErrorKind::Unsupported, "its {} must be numbers. Encode strings before or after the model", role);
  }
  const Tensor& list = r.tensor_attr(role + "_tensor");
  return r.builder().constant(list.reshaped({list.size()}));
}

Value encoder_default(const Rule& r, DType type) {
  if (r.has_attr("default_tensor"))
    return r.builder().constant(r.tensor_attr("default_tensor").reshaped({1}).cast(type));
  if (is_float(type)) return full(r.builder(), {1}, r.float_attr("default_float", -0.0), type);
  return cast(integer_list(r.builder(), {r.int_attr("default_int64", -1)}), type);
}

Outputs label_encoder_rule(Rule& r) {
  const Value x = r.input(0);
  const Value keys = cast(encoder_list(r, "keys"), x.dtype());
  const Value values = encoder_list(r, "values");
  require_count("values", values.size(), keys.size());
  const Value table = concat({encoder_default(r, values.dtype()), values}, 0);
  const Value entries = select(matches(unsqueeze(x, -1), keys), iota(r.builder(), keys.size()) + 1, 0);
  return gather(table, maximum(reduce(Combine::Max, entries, {-1}, false), 0), 0);
}

Outputs one_hot_encoder_rule(Rule& r) {
  if (!r.has_attr("cats_int64s")) {
    fail(ErrorKind::Unsupported, "its categories must be numbers. Encode strings before the model");
  }
  const Value x = cast(r.input(0), DType::Int64);
  const Integers categories = r.ints_attr("cats_int64s");
  const auto require_known = [categories](std::span<const Tensor> in, std::span<Tensor> out) {
    for (const int64_t category : in[0].values<const int64_t>()) {
      if (std::ranges::count(categories, category) != 0) continue;
      fail(
          "OneHotEncoder got {}, which is none of its categories. Mend the input, or export with "
          "handle_unknown='ignore'",
          category);
    }
    std::copy_n(in[0].data(), in[0].size_bytes(), out[0].data());
  };
  const Value known = r.bool_attr("zeros", true) ? x : host("check", {x}, {{x.dtype(), x.shape()}}, require_known)[0];
  return cast(equal(unsqueeze(known, -1), integer_list(r.builder(), categories)), DType::Float32);
}

Outputs feature_vectorizer_rule(Rule& r) {
  const Integers widths = r.ints_attr("inputdimensions");
  require_count("inputdimensions", widths.size(), r.input_count());
  Values columns;
  for (size_t k = 0; k < widths.size(); ++k) {
    if (widths[k] < 0) fail("inputdimensions = {} must not be negative", to_string(widths));
    const Value x = as_rows(features_input(r, k));
    const int64_t given = element_count(part(x.shape(), 1, x.rank()));
    columns.push_back(pad_with_zeros(reshape(x, {x.extent(0), given}), {0, 0}, {0, widths[k] - given}));
  }
  return concat(columns, 1);
}

Outputs zip_map_rule(Rule& r) { return r.float_input(0, 1, 2); }

}  // namespace

RuleRows classical_rules() {
  using enum Gradient;
  static constexpr RuleInfo kRows[] = {
      {"ai.onnx.ml.ArrayFeatureExtractor", 1, "!!", Yes, array_feature_extractor_rule},
      {"ai.onnx.ml.Binarizer", 1, 1, Steps, binarizer_rule, "threshold"},
      {"ai.onnx.ml.FeatureVectorizer", 1, kVariadic, Yes, feature_vectorizer_rule, "inputdimensions"},
      {"ai.onnx.ml.Imputer", 1, 1, Yes, imputer_rule,
       "imputed_value_floats imputed_value_int64s replaced_value_float replaced_value_int64"},
      {"ai.onnx.ml.LabelEncoder", 2, 1, Discrete, label_encoder_rule,
       "default_float default_int64 default_string default_tensor keys_floats keys_int64s keys_strings keys_tensor "
       "values_floats values_int64s values_strings values_tensor",
       "Numbers only."},
      {"ai.onnx.ml.LinearClassifier", 1, 1, Yes, linear_classifier_rule,
       "classlabels_ints classlabels_strings coefficients intercepts multi_class post_transform",
       "Its coefficients do not train. No `SOFTMAX_ZERO` or `PROBIT`."},
      {"ai.onnx.ml.LinearRegressor", 1, 1, Yes, linear_regressor_rule, "coefficients intercepts post_transform targets",
       "As LinearClassifier."},
      {"ai.onnx.ml.Normalizer", 1, 1, Yes, normalizer_rule, "norm"},
      {"ai.onnx.ml.OneHotEncoder", 1, 1, Discrete, one_hot_encoder_rule, "cats_int64s cats_strings zeros",
       "Numbers only."},
      {"ai.onnx.ml.Scaler", 1, 1, Yes, scaler_rule, "offset scale"},
      {"ai.onnx.ml.ZipMap", 1, "i", Yes, zip_map_rule, "classlabels_int64s classlabels_strings",
       "Gives the scores as a tensor, with a column for each label."},
  };
  return built_rows<kRows>();
}

}  // namespace regio::rules
