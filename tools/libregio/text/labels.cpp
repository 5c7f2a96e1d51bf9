#include "tools/libregio/text/labels.hpp"

#include <cmath>

#include "tools/libregio/data/csv_numbers.hpp"

namespace regio::language {

void LabelColumn::add(const Json& label) {
  if (label.is_structured()) fail("the label must be one name or number, but is a JSON {}", label.type_name());
  const std::string spelling = label.is_string() ? label.get<std::string>() : label.is_null() ? "" : label.dump();
  if (data::is_missing_label(spelling) && (label.is_null() || !classes_.is_known_to_model(spelling)))
    fail("the label is missing. Fill it in, or remove the row");
  const std::optional<double> number = data::parse_number(spelling);
  if (number && !std::isfinite(*number)) fail("the label {} is not finite", spelling);
  has_names_ |= !number || classes_.is_known_to_model(spelling);
  has_fractions_ |= number && (*number != std::floor(*number) || std::abs(*number) > 0x1p53);
  rows_.push_back(&values_.emplace(spelling, number.value_or(0)).first->second);
}

void LabelColumn::number_classes() {
  constexpr size_t kMostClasses = 100'000;
  if (!has_names_) return class_names_.clear();
  if (values_.size() > kMostClasses) fail(ErrorKind::Limit, "it names more than {} classes", kMostClasses);
  for (const auto& [name, value] : values_) classes_.add(name);
  class_names_ = classes_.finish(class_names_);
  for (auto& [name, value] : values_) value = static_cast<double>(classes_.number_of(name));
}

Tensor LabelColumn::read(std::span<const int64_t> rows, bool as_column) const {
  std::vector<double> values;
  for (const int64_t row : rows) values.push_back(value(row));
  const int64_t count = std::ssize(rows);
  if (has_names_ || !has_fractions_) return Tensor::of({count}, values).cast(DType::Int64);
  return Tensor::of(as_column ? Shape{count, 1} : Shape{count}, values).cast(DType::Float32);
}

}  // namespace regio::language
