// The structs of the C API as Java's objects.
#pragma once

#include "bridge.hpp"

namespace regio::java {

/// A TensorSpec, and an array of them.
Ref to_java(const regio_tensor& description);
Ref to_java(std::span<const regio_tensor> descriptions);
/// Each key, followed by its value.
Ref to_java(std::span<const regio_entry> entries);
Ref to_java(const regio_step_report& report);
Ref to_java(const regio_evaluation& evaluation);
Ref to_java(const regio_inspection& inspection);
Ref to_java(const regio_fit_result& result);
Ref to_java(const regio_generated& generated);
/// `example` may be null.
Ref to_java(const regio_prediction& prediction, int64_t row, const char* example);

}  // namespace regio::java
