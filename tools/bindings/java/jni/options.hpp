// Java's options as those of the C API. They point into `storage`, and call back the listener of the current frame.
#pragma once

#include "arguments.hpp"

namespace regio::java {

regio_load_options load_options_of(jobject options, Storage& storage);
regio_run_options run_options_of(jobject options);
/// `receiver` hears of each token, unless it is null.
regio_generate_options generate_options_of(jobject options, jobject receiver, Storage& storage);
regio_image_options image_options_of(jobject options, Storage& storage);
/// From an array of TrainOptions.Option.
regio_train_options train_options_of(jobject options, Storage& storage);

}  // namespace regio::java
