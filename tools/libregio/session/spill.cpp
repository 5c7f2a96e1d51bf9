#include "tools/libregio/session/spill.hpp"

#include "core/arithmetic.hpp"
#include "core/os/mapping.hpp"
#include "core/os/memory.hpp"
#include "core/os/pages.hpp"
#include "regio/files.hpp"

namespace regio {

void Spill::allow(const std::vector<std::shared_ptr<Variable>>& variables, const std::string& scratch_directory) {
  directory_ = scratch_directory;
  for (const std::shared_ptr<Variable>& variable : variables) {
    if (has_own_pages(variable->size_bytes())) allowed_[variable.get()] = variable;
  }
}

int64_t Spill::size_bytes() const {
  int64_t total = 0;
  for (const auto& [address, variable] : allowed_) total += variable->size_bytes();
  return total;
}

int64_t Spill::resident_bytes() const {
  int64_t total = 0;
  for (const auto& [address, variable] : allowed_) {
    if (variable->is_allocated() && !backed_.contains(variable.get())) total += variable->size_bytes();
  }
  return total;
}

void Spill::start() {
  std::shared_ptr<File> file;
  for (const auto& [address, variable] : allowed_) {
    if (!variable->layout() || backed_.contains(variable.get())) continue;
    if (!file) file = File::scratch(directory_);
    // Writing first takes the room on the disk, so that a full one is an error here and not a fault later.
    const int64_t offset = round_up(file->size_bytes(), mapping_alignment_bytes());
    file->write(offset, variable->storage(), variable->size_bytes());
    FileMapping mapping = map_file(file->descriptor(), offset, variable->size_bytes(), file->name(), true);
    variable->move_to(const_cast<char*>(mapping.pages.data()), std::move(mapping.owner));
    backed_.insert(variable.get());
  }
}

void Spill::drop_pages() const {
  for (Variable* variable : backed_) drop_mapped_pages(variable->storage(), variable->size_bytes());
}

}  // namespace regio
