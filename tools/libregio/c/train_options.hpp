// The options of training, between their C and C++ forms.
#pragma once

#include "tools/libregio/c/boundary.hpp"

namespace regio::capi {

regio_train_options default_train_options();
TrainOptions train_options_of(regio_train_options options);

}  // namespace regio::capi
