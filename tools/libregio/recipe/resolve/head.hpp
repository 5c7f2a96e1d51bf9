// What the classes of the data, or of the options, mean for the head.
#pragma once

#include "tools/libregio/edit/head/head.hpp"
#include "tools/libregio/recipe/resolve.hpp"

namespace regio {

/// Any nodes may follow the head of an output that holds probabilities. `meaning` is asked only where that decides.
std::optional<Head> head_of(const Graph& graph, const std::string& output,
                            const std::function<OutputMeaning()>& meaning);

/// The first example of the data, or else a stand-in.
Batch example_of(const Request& request);

/// Fills in the recipe's classes and, where that is asked for or the data needs it, the edit of its head. `tuned`, a
/// copy of the session's network, gets that edit.
void choose_head(Session& session, const Request& request, TunedNetwork& tuned, Resolution& result);

}  // namespace regio
