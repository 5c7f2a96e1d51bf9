// The modules that PEFT adapts, and where a graph has their rows. An export may have joined, split or renamed them.
#pragma once

#include "tools/libregio/edit/graph/tuned_network.hpp"

namespace regio {

struct PeftModule {
  /// Some outputs of the module, which are outputs of a site too. Each call of the module has pieces of its own.
  struct Piece {
    const LoraSite* site = nullptr;
    int64_t site_row = 0;
    int64_t module_row = 0;
    int64_t rows = 0;
  };
  std::vector<Piece> pieces;
  int64_t outputs = 0;
  std::string problem;  ///< Why an adapter would mean something else here than to PEFT.
};
/// By path. The sites that the file tells no module for are under "".
using PeftModules = std::map<std::string, PeftModule>;

/// Whether ONNX Runtime GenAI's builder made the layers. It names those of all families alike.
bool is_from_builder(const std::vector<LoraSite>& sites);
/// The families of that builder whose modules the network could have: the one that its metadata names, or else all.
/// Throws for an unknown one. Other networks have the one family "".
std::vector<std::string> possible_families(const Network& network, const std::vector<LoraSite>& sites);
PeftModules peft_modules(const GraphIndex& index, const std::vector<LoraSite>& sites, const std::string& family);
/// The paths of all modules that nodes come from.
Names scopes_in(const GraphIndex& index);

}  // namespace regio
