#include <charconv>
#include <map>

#include "tools/libregio/text/tokenizer/stages.hpp"
#include "tools/libregio/text/unicode.hpp"

namespace regio::language {
namespace {

/// A token with any character outside the byte alphabet, such as an added one, stands for itself.
std::string from_visible_bytes(const std::string& token, bool) {
  static const std::map<int32_t, char> byte_of = [] {
    std::map<int32_t, char> table;
    for (int byte = 0; byte < 256; ++byte) table[visible_byte(byte)] = static_cast<char>(byte);
    return table;
  }();
  std::string bytes;
  bool in_alphabet = true;
  for_each_character(token, [&](int32_t code, std::string_view) {
    in_alphabet = in_alphabet && byte_of.contains(code);
    if (in_alphabet) bytes += byte_of.at(code);
  });
  return in_alphabet ? bytes : token;
}

/// "<0x0A>" is a line break.
std::string from_byte_token(const std::string& token, bool) {
  if (token.size() != 6 || !token.starts_with("<0x") || !token.ends_with('>')) return token;
  uint8_t byte = 0;
  const char* end = token.data() + 5;
  return std::from_chars(token.data() + 3, end, byte, 16).ptr == end ? std::string(1, static_cast<char>(byte)) : token;
}

Decoder joining_word_pieces(const std::string& prefix, bool cleanup) {
  return [=](const std::string& token, bool first) {
    std::string text = token;
    if (!first) text = token.starts_with(prefix) ? token.substr(prefix.size()) : ' ' + token;
    if (!cleanup) return text;
    for (const std::string_view spaced : {" .", " ?", " !", " ,", " n't", " 'm", " 's", " 've", " 're"}) {
      text = replaced(text, spaced, spaced.substr(1));
    }
    return text;
  };
}

/// After Fuse the tokens are one text, whose start is that of the first token.
Decoder stripping(const Json& stage, bool fused) {
  if (member_or<int64_t>(stage, "stop", 0) != 0) fail(ErrorKind::Unsupported, "the decoder Strip cannot have a stop");
  return [fused, content = insertion_of(stage, "content"), count = member_or<size_t>(stage, "start", 0)](
             const std::string& token, bool first) {
    std::string_view rest = token;
    const size_t most = fused && !first ? 0 : std::min(count, token.size());
    for (size_t k = 0; k < most && rest.starts_with(content); ++k) rest.remove_prefix(content.size());
    return std::string(rest);
  };
}

}  // namespace

Decoder read_decoder(const Json& json) {
  if (json.is_null()) return [](const std::string& token, bool first) { return first ? token : ' ' + token; };
  std::vector<Decoder> steps;
  bool fused = false;
  for (const Json* part : parts_of(json, "decoders")) {
    const std::string type = type_of(*part);
    if (type == "ByteLevel") {
      steps.emplace_back(from_visible_bytes);
      fused = true;
    } else if (type == "ByteFallback") {
      steps.emplace_back(from_byte_token);
    } else if (type == "Fuse") {
      fused = true;
    } else if (type == "Strip") {
      steps.push_back(stripping(*part, fused));
    } else if (type == "WordPiece") {
      steps.push_back(
          joining_word_pieces(member_or<std::string>(*part, "prefix", "##"), member_or(*part, "cleanup", true)));
    } else if (type == "Metaspace") {
      steps.emplace_back([metaspace = Metaspace(*part)](const std::string& token, bool first) {
        return replaced(token, metaspace.mark, first && metaspace.prepend != Metaspace::Prepend::Never ? "" : " ");
      });
    } else if (type == "Replace" && part->at("pattern").contains("String")) {
      steps.emplace_back(
          [old_part = part->at("pattern").at("String").get<std::string>(), new_part = insertion_of(*part, "content")](
              const std::string& token, bool) { return replaced(token, old_part, new_part); });
    } else {
      refuse_stage("decoder", *part);
    }
    require_known_settings(type, *part);
  }
  return [steps](const std::string& token, bool first) {
    std::string bytes = token;
    for (const Decoder& step : steps) {
      bytes = step(bytes, first);
      require_modest_growth(token.size(), bytes.size());
    }
    return bytes;
  };
}

}  // namespace regio::language
