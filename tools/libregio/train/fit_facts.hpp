// What the stages of a fit are chosen by.
#pragma once

#include "tools/libregio/train/examples.hpp"
#include "tools/libregio/train/step.hpp"

namespace regio {

/// For a new fit on these examples, beside which `held_out` validate. `sample` is some of them.
FitFacts fit_facts(TrainStep& step, const Objective& objective, const Batch& sample, const Examples& examples,
                   const Survey& survey, int64_t held_out);

}  // namespace regio
