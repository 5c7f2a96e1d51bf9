#pragma once

#include "../arguments.hpp"
#include "regio/text.h"

namespace regio::java {

/// The messages of a Chat, which point into `storage`.
inline std::vector<regio_message> messages_of(jobject chat, Storage& storage) {
  return pairs_of<regio_message>(
      storage.keep(texts_from(required(chat, "the chat"), "rolesAndContents", "a role or a message")));
}

}  // namespace regio::java
