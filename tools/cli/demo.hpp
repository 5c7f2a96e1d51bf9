#pragma once

#include <string_view>
#include <vector>

namespace regio::cli {

struct EmbeddedFile {
  std::string_view name;
  std::string_view bytes;
};

/// The model, data and credits of the folder demo/. The build generates the definition.
std::vector<EmbeddedFile> demo_files();

}  // namespace regio::cli
