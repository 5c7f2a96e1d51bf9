// What the C functions of text and of data share.
#pragma once

#include "regio/text.h"
#include "regio/text.hpp"

namespace regio::capi {

std::vector<language::Message> chat_of(const regio_message* messages, size_t count);

}  // namespace regio::capi
