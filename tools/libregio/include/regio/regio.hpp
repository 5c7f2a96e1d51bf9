// The whole C++ API. Every function reports failure by throwing regio::Error (or std::bad_alloc). None prints, and
// there is no global state.
#pragma once

#include "regio/callback_dataset.hpp"
#include "regio/dataset.hpp"
#include "regio/error.hpp"
#include "regio/generator.hpp"
#include "regio/inspect.hpp"
#include "regio/memory.hpp"
#include "regio/model.hpp"
#include "regio/mul.hpp"
#include "regio/predictor.hpp"
#include "regio/runner.hpp"
#include "regio/tensor.hpp"
#include "regio/trainer.hpp"
