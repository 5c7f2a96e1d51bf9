#pragma once

#include "tools/libregio/data/fail.hpp"

namespace regio::language {

using data::fail;
using data::quoted_list;
using data::within;

}  // namespace regio::language
