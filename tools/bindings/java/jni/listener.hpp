// The callbacks of the C API. They go to the listener of the current frame, if it has one: data that was opened with
// one listener may have more to say during a fit, which has another.
#pragma once

#include "bridge.hpp"

namespace regio::java {

/// It also stops the engine while a Java exception is pending.
int ask_whether_cancelled(void* user);
void tell_step(void* user, const regio_step_report* report);
void tell_validation(void* user, int64_t step, const regio_evaluation* evaluation);
void tell_message(void* user, int is_warning, const char* sentence);
void tell_progress(void* user, int64_t done, int64_t total);

}  // namespace regio::java
