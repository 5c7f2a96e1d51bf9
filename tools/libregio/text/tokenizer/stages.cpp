#include "tools/libregio/text/tokenizer/stages.hpp"

namespace regio::language {

std::vector<const Json*> parts_of(const Json& stage, const char* key) {
  constexpr size_t kMostParts = 64;
  if (stage.is_null()) return {};
  if (type_of(stage) != "Sequence") return {&stage};
  std::vector<const Json*> parts;
  for (const Json& child : stage.at(key)) {
    for (const Json* part : parts_of(child, key)) parts.push_back(part);
  }
  if (parts.size() > kMostParts) fail(ErrorKind::Limit, "there are more than {} {}", kMostParts, key);
  return parts;
}

std::string type_of(const Json& stage) { return stage.at("type").get<std::string>(); }

void refuse_stage(const char* kind, const Json& stage) {
  fail(ErrorKind::Unsupported, "the {} \"{}\" is not supported. Tokenise elsewhere, and give regio the ids as arrays.",
       kind, type_of(stage));
}

void require_modest_growth(size_t given_bytes, size_t grown_bytes) {
  constexpr size_t kMostGrowth = 64;  // NFKC alone can give 11, and the byte alphabet 2
  if (grown_bytes > kMostGrowth * (given_bytes + 1)) {
    fail(ErrorKind::Limit, "the tokenizer makes a text more than {} times as long", kMostGrowth);
  }
}

std::string insertion_of(const Json& stage, const char* key) {
  constexpr size_t kLongestInsertion = 32;
  std::string insertion = stage.at(key).get<std::string>();
  if (insertion.size() > kLongestInsertion) {
    fail(ErrorKind::Limit, "the {} of {} is longer than {} bytes", key, type_of(stage), kLongestInsertion);
  }
  return insertion;
}

int32_t visible_byte(uint8_t byte) {
  // The 68 bytes that are blank or control characters in Latin-1 follow each other from U+0100 on.
  if (byte <= 32) return 0x100 + byte;
  if (byte >= 127 && byte <= 160) return 0x100 + 33 + (byte - 127);
  return byte == 173 ? 0x100 + 67 : byte;
}

Metaspace::Metaspace(const Json& stage) : mark(insertion_of(stage, "replacement")) {
  const char* older_form = member_or(stage, "add_prefix_space", true) ? "always" : "never";
  const auto scheme = member_or<std::string>(stage, "prepend_scheme", older_form);
  if (scheme == "first") {
    prepend = Prepend::First;
  } else if (scheme == "never") {
    prepend = Prepend::Never;
  } else if (scheme != "always") {
    fail(ErrorKind::Unsupported, "the prepend_scheme \"{}\" is not supported", scheme);
  }
}

Frame read_post_processor(const Json& json) {
  Frame frame;
  for (const Json* part : parts_of(json, "processors")) {
    const std::string type = type_of(*part);
    Frame outer;
    if (type == "BertProcessing" || type == "RobertaProcessing") {
      outer.before.push_back(part->at("cls").at(1).get<int64_t>());
      outer.after.push_back(part->at("sep").at(1).get<int64_t>());
    } else if (type == "TemplateProcessing") {
      std::vector<int64_t>* side = &outer.before;
      for (const Json& piece : part->at("single")) {
        if (piece.contains("Sequence")) {
          if (side == &outer.after)
            fail(ErrorKind::Unsupported, "a post_processor that repeats the text is not supported");
          side = &outer.after;
          continue;
        }
        const auto name = piece.at("SpecialToken").at("id").get<std::string>();
        for (const Json& id : part->at("special_tokens").at(name).at("ids")) side->push_back(id.get<int64_t>());
      }
    } else if (type != "ByteLevel") {  // which only moves offsets
      refuse_stage("post_processor", *part);
    }
    frame.before.insert(frame.before.begin(), outer.before.begin(), outer.before.end());
    frame.after.insert(frame.after.end(), outer.after.begin(), outer.after.end());
  }
  return frame;
}

}  // namespace regio::language
