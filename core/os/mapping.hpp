// Files as memory.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace regio {

struct FileMapping {
  std::shared_ptr<const void> owner;  ///< Unmaps when its last copy goes. The file may be closed before.
  std::string_view pages;             ///< Ends with the bytes that were asked for, and starts at a page.
};

/// Maps a range that is not empty. Messages call the file `name`. If it is `writable`, writes go to the file.
FileMapping map_file(int descriptor, int64_t offset_bytes, int64_t size_bytes, const std::string& name,
                     bool writable = false);

/// Drops `part` of a mapping's `pages` from resident memory. Nothing is lost.
void release_pages(std::string_view pages, std::string_view part);

}  // namespace regio
