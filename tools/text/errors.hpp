#pragma once

#include "tools/data/fail.hpp"

namespace regio::language {

using data::fail;
using data::quoted_list;
using data::within;

}  // namespace regio::language
