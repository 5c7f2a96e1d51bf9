#include "tools/libregio/c/train_options.hpp"

#include "regio/options.hpp"

namespace regio::capi {
namespace {

/// An option's field in the C struct, where integers, truth values and choices are all int64_t.
class CField {
 public:
  CField(const TrainOption& option, regio_train_options& options)
      : option_(option), address_(reinterpret_cast<char*>(&options) + option.c_offset) {}

  template <class Number>
  void read(Number* value) const {
    *value = static_cast<Number>(as<Number>());
  }
  void read(int* value) const { *value = thread_count(as<int64_t>()); }
  template <class Number>
  void read(std::optional<Number>* value) const {
    if (as<Number>() != static_cast<Number>(REGIO_AUTO)) *value = as<Number>();
  }
  void read(std::string* value) const { *value = text_or_empty(*reinterpret_cast<const char**>(address_)); }
  /// The count follows the pointer.
  void read(std::vector<double>* value) const {
    const double* first = *reinterpret_cast<const double**>(address_);
    const size_t count = *reinterpret_cast<size_t*>(address_ + sizeof first);
    if (count > 0) value->assign(required(first, option_.name), first + count);
  }
  void read(std::vector<std::string>* value) const {
    const char* const* first = *reinterpret_cast<const char* const**>(address_);
    const size_t count = *reinterpret_cast<size_t*>(address_ + sizeof(void*));
    for (size_t k = 0; k < count; ++k) value->emplace_back(required(required(first, option_.name)[k], option_.name));
  }
  void read(ChoiceField choice) const {
    const int64_t number = as<int64_t>();
    if (number < 0 || number >= std::ssize(option_.choices())) {
      refuse(std::string(option_.name) + " has the unknown value " + std::to_string(number));
    }
    choice.set(static_cast<int>(number));
  }

  /// Texts and lists are empty by default, and a choice is its first value.
  template <class Value>
  void write_default(Value* value) const {
    if constexpr (std::is_arithmetic_v<Value>) as<Value>() = *value;
  }
  template <class Number>
  void write_default(std::optional<Number>* /*unset*/) const {
    as<Number>() = static_cast<Number>(REGIO_AUTO);
  }
  void write_default(ChoiceField /*first*/) const {}

 private:
  template <class Number>
  std::conditional_t<std::is_floating_point_v<Number>, double, int64_t>& as() const {
    return *reinterpret_cast<std::conditional_t<std::is_floating_point_v<Number>, double, int64_t>*>(address_);
  }

  const TrainOption& option_;
  char* address_;
};

}  // namespace

regio_train_options default_train_options() {
  TrainOptions defaults;
  regio_train_options result{};
  for (const TrainOption& option : train_option_table()) {
    std::visit([&](auto field) { CField(option, result).write_default(field); }, option.in(defaults));
  }
  return result;
}

TrainOptions train_options_of(regio_train_options options) {
  TrainOptions result;
  for (const TrainOption& option : train_option_table()) {
    std::visit([&](auto field) { CField(option, options).read(field); }, option.in(result));
  }
  return result;
}

}  // namespace regio::capi

void regio_train_options_init(regio_train_options* options, size_t struct_size) {
  regio::capi::write_sized(regio::capi::default_train_options(), options, struct_size);
}
