#include "tools/libregio/c/boundary.hpp"

#include <new>
#include <stdexcept>

#include "core/text.hpp"
#include "regio/options.hpp"

namespace regio::capi {
namespace {

constexpr std::pair<ErrorKind, regio_status> kStatuses[] = {{ErrorKind::Invalid, REGIO_INVALID},
                                                            {ErrorKind::Unsupported, REGIO_UNSUPPORTED},
                                                            {ErrorKind::Io, REGIO_IO},
                                                            {ErrorKind::Limit, REGIO_LIMIT},
                                                            {ErrorKind::Cancelled, REGIO_CANCELLED},
                                                            {ErrorKind::Internal, REGIO_INTERNAL}};

regio_status status_of(ErrorKind kind) {
  for (const auto& [known, status] : kStatuses) {
    if (known == kind) return status;
  }
  return REGIO_INTERNAL;
}

regio_status reported(regio_status status, const char* message, regio_error* error) {
  if (error == nullptr) return status;
  size_t length = std::strlen(message);
  const bool cut = length >= sizeof(error->message);
  if (cut) {
    length = sizeof(error->message) - sizeof("...");
    while (length > 0 && (message[length] & 0xC0) == 0x80) --length;  // not inside a UTF-8 character
  }
  std::memcpy(error->message, message, length);
  std::memcpy(error->message + length, cut ? "..." : "", cut ? sizeof("...") : 1);
  return status;
}

std::string label_of(const regio_tensor& tensor) {
  return tensor.name != nullptr ? "tensor \"" + std::string(tensor.name) + "\"" : "a tensor";
}

Shape shape_of(const regio_tensor& tensor) {
  if (tensor.rank < 0) refuse(label_of(tensor) + " has rank " + std::to_string(tensor.rank));
  if (tensor.rank > 0 && tensor.shape == nullptr) refuse("the shape of " + label_of(tensor) + " is NULL");
  Shape shape(tensor.shape, tensor.shape + tensor.rank);
  if (std::ranges::any_of(shape, [](int64_t extent) { return extent < 0; })) {
    refuse(label_of(tensor) + " has shape " + to_string(shape) + "; give each open extent its size");
  }
  return shape;
}

int64_t bytes_of(const regio_tensor& tensor) {
  int64_t bytes = 0;
  if (__builtin_mul_overflow(element_count(shape_of(tensor)), element_bytes(type_of(tensor)), &bytes) ||
      bytes > PTRDIFF_MAX) {
    refuse(label_of(tensor) + " has more bytes than can be counted");
  }
  return bytes;
}

}  // namespace

void refuse(const std::string& reason) { throw_error(ErrorKind::Invalid, reason); }

regio_status current_status(regio_error* error) noexcept {
  try {
    throw;
  } catch (const Error& failure) {
    try {
      return reported(status_of(failure.kind()), with_options_as(OptionStyle::Name, failure.what()).c_str(), error);
    } catch (const std::bad_alloc&) {
      return reported(status_of(failure.kind()), failure.what(), error);
    }
  } catch (const std::bad_alloc&) {
    return reported(REGIO_LIMIT, "out of memory", error);
  } catch (const std::length_error&) {
    return reported(REGIO_LIMIT, "out of memory: an array is larger than the address space", error);
  } catch (const std::exception& failure) {
    return reported(REGIO_INTERNAL, failure.what(), error);
  } catch (...) {
    return reported(REGIO_INTERNAL, "a callback threw an exception", error);
  }
}

void throw_if_failed(regio_status status, const regio_error& error, const std::string& context) {
  if (status == REGIO_OK) return;
  const std::string message(error.message, std::ranges::find(error.message, '\0'));
  for (const auto& [kind, known] : kStatuses) {
    if (known == status) fail(kind, "{}: {}", context, message.empty() ? "it gave no reason" : message);
  }
  fail("{}: it returned {}, which is no regio_status", context, static_cast<int>(status));
}

CancelCheck cancel_check(regio_cancel_callback cancelled, void* user) {
  if (cancelled == nullptr) return {};
  return [=] { return cancelled(user) != 0; };
}

void check_struct_size(size_t size) {
  constexpr size_t kImplausibleSize = 1 << 16;
  // The size of a pointer is a slip of sizeof, and an unaligned size would cut a field in two.
  if (size <= sizeof(void*) || size % alignof(size_t) != 0 || size >= kImplausibleSize) {
    refuse("struct_size is " + std::to_string(size) + "; set it to the size of the struct, as the *_init functions do");
  }
}

void check_unknown_fields(const void* fields, size_t size, size_t known_size) {
  for (size_t k = known_size; k < size; ++k) {
    if (static_cast<const char*>(fields)[k] == 0) continue;
    throw_error(ErrorKind::Unsupported, "an option is set that needs a later regio than " REGIO_VERSION);
  }
}

int thread_count(int64_t threads) {
  if (threads != static_cast<int>(threads)) refuse("the number of threads is " + std::to_string(threads));
  return static_cast<int>(threads);
}

DType type_of(const regio_tensor& tensor) {
  constexpr int32_t kOnnxString = 8;
  const int32_t type = tensor.type;
  if ((type < REGIO_FLOAT32 || type > REGIO_UINT64 || type == kOnnxString) && type != REGIO_BFLOAT16) {
    refuse(label_of(tensor) + " has the unknown type " + std::to_string(type));
  }
  return static_cast<DType>(type);
}

Tensor borrowed(const regio_tensor& tensor) {
  const DType type = type_of(tensor);
  if (bytes_of(tensor) == 0) return {type, shape_of(tensor)};
  if (tensor.data == nullptr) refuse("the data of " + label_of(tensor) + " is NULL");
  if (reinterpret_cast<uintptr_t>(tensor.data) % element_bytes(type) != 0) {
    refuse("the data of " + label_of(tensor) + " is not aligned for " + to_string(type));
  }
  return Tensor::borrow(type, shape_of(tensor), tensor.data);
}

Tensors borrowed(const regio_tensor* tensors, size_t count, const std::vector<TensorSpec>& ports) {
  Tensors named;
  for (const regio_tensor& tensor : listed(tensors, count, "a list of tensors")) {
    if (tensor.name == nullptr && ports.size() != 1) {
      refuse("a tensor has no name, and the model has " + std::to_string(ports.size()) + " that it could be");
    }
    const std::string name = tensor.name != nullptr ? tensor.name : ports[0].name;
    if (!named.emplace(name, borrowed(tensor)).second) refuse("tensor \"" + name + "\" is given twice");
  }
  return named;
}

void copy_out(const Tensor& source, const Tensor& buffer, const std::string& what) {
  if (source.dtype() != buffer.dtype() || source.shape() != buffer.shape()) {
    refuse(what + " is " + to_string(source.dtype()) + " " + to_string(source.shape()) + ", but its buffer is " +
           to_string(buffer.dtype()) + " " + to_string(buffer.shape()));
  }
  std::copy_n(source.data(), source.size_bytes(), buffer.data());
}

std::vector<regio_entry> entries_of(const Metadata& metadata) {
  std::vector<regio_entry> entries;
  for (const auto& [key, value] : metadata) entries.push_back({key.c_str(), value.c_str()});
  return entries;
}

Descriptions::Descriptions(std::vector<TensorSpec> specs) : specs_(std::move(specs)) {
  for (const TensorSpec& spec : specs_) {
    tensors_.push_back({spec.name.c_str(), spec.type ? static_cast<int32_t>(*spec.type) : REGIO_UNKNOWN_TYPE,
                        spec.shape ? static_cast<int32_t>(spec.shape->size()) : -1,
                        spec.shape ? spec.shape->data() : nullptr, nullptr});
  }
}

const regio_tensor* Descriptions::list(size_t* count) const { return given_out(&tensors_, count); }

}  // namespace regio::capi

const char* regio_version() { return REGIO_VERSION; }

int64_t regio_tensor_bytes(const regio_tensor* tensor) {
  using namespace regio::capi;
  int64_t bytes = -1;
  guarded(nullptr, [&] { bytes = bytes_of(*required(tensor, "tensor")); });
  return bytes;
}
