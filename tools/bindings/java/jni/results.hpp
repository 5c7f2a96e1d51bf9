// The structs of the C API as Java's objects.
#pragma once

#include "bridge.hpp"

namespace regio::java {

/// A TensorSpec, and an array of them.
Ref to_java(const regio_tensor& description);
Ref to_java(std::span<const regio_tensor> descriptions);
Ref to_java(std::span<const char* const> texts);
/// Each key, followed by its value.
Ref to_java(std::span<const regio_entry> entries);
Ref to_java(const regio_step_report& report);
Ref to_java(const regio_evaluation& evaluation);
Ref to_java(const regio_inspection& inspection);

}  // namespace regio::java
