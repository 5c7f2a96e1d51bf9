// The names that an encoder and a decoder have once they are one graph; see edit/graph/joining.hpp.
#pragma once

namespace regio {

constexpr const char* kDecoderIds = "decoder_input_ids";
/// The encoder's result.
constexpr const char* kEncoded = "encoder_hidden_states";
/// The scores of the decoder that has a past. They are no output, so only a generator computes them.
constexpr const char* kCachedLogits = "cached/logits";

}  // namespace regio
