// What crosses between C and C++: errors, sized structs and tensors.
#pragma once

#include <algorithm>
#include <cstring>

#include "regio/regio.h"
#include "regio/regio.hpp"

namespace regio::capi {

[[noreturn]] void refuse(const std::string& reason);

/// The status and message of the exception that is being handled. It works without free memory.
regio_status current_status(regio_error* error) noexcept;

/// Throws what a callback has reported, after `context`, unless `status` is REGIO_OK.
void throw_if_failed(regio_status status, const regio_error& error, const std::string& context);

/// The body of every function that can fail.
template <class Body>
regio_status guarded(regio_error* error, const Body& body) noexcept {
  try {
    body();
    if (error != nullptr) error->message[0] = '\0';
    return REGIO_OK;
  } catch (...) {
    return current_status(error);
  }
}

template <class T>
T* required(T* pointer, const char* name) {
  if (pointer == nullptr) refuse(std::string(name) + " is NULL");
  return pointer;
}

/// A pointer and a count, checked.
template <class T>
std::span<const T> listed(const T* first, size_t count, const char* name) {
  return {count > 0 ? required(first, name) : first, count};
}

/// Sets `*handle` to what `make` returns, or to null.
template <class Handle, class Make>
regio_status create(Handle** handle, regio_error* error, const Make& make) noexcept {
  return guarded(error, [&] {
    *required(handle, "the place for the new handle") = nullptr;
    *handle = make();
  });
}

inline std::string text_or_empty(const char* text) { return text != nullptr ? text : ""; }
CancelCheck cancel_check(regio_cancel_callback cancelled, void* user);

void check_struct_size(size_t size);
/// Refuses a struct of a later release that sets a field which this one does not know.
void check_unknown_fields(const void* fields, size_t size, size_t known_size);

/// Writes as much of `value` as the caller's release knows, and zeros for what only it knows.
template <class Struct>
void write_sized(const Struct& value, Struct* to, size_t size) {
  if (to == nullptr || size < sizeof(size_t)) return;
  std::memset(to, 0, size);
  std::memcpy(to, &value, std::min(size, sizeof(Struct)));
  to->struct_size = size;
}

/// The caller's struct, with zeros for the fields past its size; or `defaults` if there is none.
template <class Struct>
Struct read_sized(const Struct* given, const Struct& defaults = {}) {
  if (given == nullptr) return defaults;
  check_struct_size(given->struct_size);
  check_unknown_fields(given, given->struct_size, sizeof(Struct));
  Struct known{};
  std::memcpy(&known, given, std::min(given->struct_size, sizeof(Struct)));
  return known;
}

/// `given` may be null.
std::pair<RunOptions, CancelCheck> run_options_of(const regio_run_options* given);

/// A count that the C++ API takes as an int.
int thread_count(int64_t threads);

DType type_of(const regio_tensor& tensor);
/// The caller's memory, checked and not copied.
Tensor borrowed(const regio_tensor& tensor);
/// By name. A lone tensor without a name takes that of the only one of `ports`.
Tensors borrowed(const regio_tensor* tensors, size_t count, const std::vector<TensorSpec>& ports);
/// Copies `source` into a buffer of the same type and shape.
void copy_out(const Tensor& source, const Tensor& buffer, const std::string& what);

/// They point into `metadata`.
std::vector<regio_entry> entries_of(const Metadata& metadata);

/// What a function returns that gives out a list. `list` may be null.
template <class T>
const T* given_out(const std::vector<T>* list, size_t* count) {
  if (count != nullptr) *count = list != nullptr ? list->size() : 0;
  return list != nullptr ? list->data() : nullptr;
}

/// Descriptions in C's form, with the names and shapes that they point to.
class Descriptions {
 public:
  Descriptions() = default;
  explicit Descriptions(std::vector<TensorSpec> specs);
  Descriptions(Descriptions&&) = default;
  Descriptions& operator=(Descriptions&&) = default;

  const regio_tensor* list(size_t* count) const;

 private:
  std::vector<TensorSpec> specs_;
  std::vector<regio_tensor> tensors_;
};

}  // namespace regio::capi

struct regio_model {
  regio_model(regio::Model loaded, int64_t budget)
      : model(std::move(loaded)),
        budget_bytes(budget),
        inputs(model.inputs()),
        outputs(model.outputs()),
        classes(model.class_names()),
        entries(regio::capi::entries_of(model.metadata())) {}

  regio::Model model;
  int64_t budget_bytes;  ///< For what is loaded for this model.
  regio::capi::Descriptions inputs;
  regio::capi::Descriptions outputs;
  std::vector<std::string> classes;
  std::vector<regio_entry> entries;
};

struct regio_buffer {
  std::string bytes;
};
