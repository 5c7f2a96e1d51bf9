// An encoder and a decoder, from the files that Optimum exports, as one graph without branches:
//
//     inputs ─encoder→ encoder_hidden_states ─┬─decoder→ logits
//                          decoder_input_ids ─┴─decoder with a past→ cached/logits
//
// The two decoders read the same weights, so what trains through the first holds in the second.
#pragma once

#include "tools/libregio/edit/graph/tuned_network.hpp"

namespace regio {

/// Where the files of such a model lie.
struct ModelFiles {
  std::string folder;  ///< With a final slash, as the paths below start from it.
  /// The encoder; the decoder, which may be merged; and perhaps the decoder with a past.
  std::vector<std::string> networks;
  std::vector<std::string> settings;         ///< With the tokenizer's files.
  std::vector<std::string> absent_settings;  ///< Those that other models have, and that would apply to this one.
};

/// What leads back from the joined graph to its files.
struct Joining {
  /// The encoder, or one of the two decoders.
  struct Section {
    size_t file = 0;
    std::map<std::string, std::string> names;  ///< The graph's name for each of the file's.
  };

  ModelFiles files;
  std::vector<std::shared_ptr<const OnnxSource>> sources;  ///< One for each network.
  std::vector<Section> sections;
  std::vector<Port>
      pasts;  ///< Those that grow with the text. The decoder with a past reads them, and nothing gives them.
};

/// `networks` are those that `files` names. Throws if they do not fit together.
TunedNetwork join_networks(const ModelFiles& files, const std::vector<OnnxModel>& networks, const Limits& limits);

/// The encoder's values and weights. None for a model without one.
Names encoder_names(const GraphIndex& index);

}  // namespace regio
