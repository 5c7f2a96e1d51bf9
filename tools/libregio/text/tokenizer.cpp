#include <algorithm>
#include <filesystem>

#include "core/os/path.hpp"
#include "regio/files.hpp"
#include "tools/libregio/text/tokenizer_state.hpp"

namespace regio::language {
namespace {

namespace fs = std::filesystem;

constexpr const char* kTokenizerFile = "tokenizer.json";

bool is_there(const fs::path& path) {
  std::error_code absent;
  return fs::exists(path, absent);
}

std::string whole_file(const fs::path& path) {
  constexpr int64_t kLargestFile = int64_t{256} << 20;
  const std::shared_ptr<File> file = File::open(path.string());
  if (file->size_bytes() > kLargestFile) fail(ErrorKind::Limit, "{} is larger than 256 MiB", path.string());
  std::string text = file->read(0, file->size_bytes());
  if (text.starts_with("version https://git-lfs")) {
    fail("{} is a Git LFS pointer. Get the real file with `git lfs pull`.", path.string());
  }
  return text;
}

/// Null if there is no such file.
Json settings_in(const fs::path& path) {
  if (!is_there(path)) return nullptr;
  const std::string text = whole_file(path);
  return within(path.string(), [&] { return parse_json(text); });
}

/// Such as bos_token, which is a string or an object with one.
jinja::Variables named_tokens(const fs::path& folder, const Json& config) {
  const Json older = settings_in(folder / "special_tokens_map.json");
  jinja::Variables tokens;
  for (const char* name : {"bos_token", "eos_token", "pad_token", "unk_token", "sep_token", "cls_token"}) {
    const Json& entry = member(member(config, name).is_null() ? older : config, name);
    const Json& content = entry.is_object() ? member(entry, "content") : entry;
    if (content.is_string()) tokens[name] = content.get<std::string>();
  }
  return tokens;
}

std::optional<std::string> template_source(const fs::path& folder, const Json& config) {
  if (is_there(folder / "chat_template.jinja")) return whole_file(folder / "chat_template.jinja");
  const Json& stated = member(config, "chat_template");
  if (stated.is_string()) return stated.get<std::string>();
  for (const Json& named : stated) {
    const Json& source = member(named, "template");
    if (member(named, "name") == "default" && source.is_string()) return source.get<std::string>();
  }
  return std::nullopt;
}

/// Some files write a huge number for no limit.
void shorten_context(const Json& settings, int64_t& length) {
  constexpr int64_t kNoLimit = int64_t{1} << 30;
  for (const char* key : {"max_position_embeddings", "n_positions", "context_length", "model_max_length"}) {
    const Json& stated = member(settings, key);
    if (!stated.is_number_integer() || stated <= 0 || stated >= kNoLimit) continue;
    length = length == 0 ? stated.get<int64_t>() : std::min(length, stated.get<int64_t>());
  }
}

}  // namespace

Tokenizer::State::State(const std::string& folder_name, std::string_view tokenizer_json) : pipeline(tokenizer_json) {
  const fs::path folder = to_path(folder_name);
  const Json config = settings_in(folder / "tokenizer_config.json");
  const jinja::Variables tokens = named_tokens(folder, config);
  if (const std::optional<std::string> source = template_source(folder, config)) {
    try {
      within("the chat template of " + folder_name + " cannot be used",
             [&] { chat.emplace(*source, tokens, pipeline); });
    } catch (const Error&) {
      template_failure = std::current_exception();
    }
  }

  const auto add_end_token = [&](std::optional<int64_t> id) {
    if (id && std::count(end_tokens.begin(), end_tokens.end(), *id) == 0) end_tokens.push_back(*id);
  };
  if (chat) add_end_token(chat->end_of_turn());
  if (tokens.contains("eos_token")) add_end_token(pipeline.id_of(tokens.at("eos_token").text().bytes()));
  const Json genai = member(settings_in(folder / "genai_config.json"), "model");
  for (const Json& settings :
       {config, genai, settings_in(folder / "generation_config.json"), settings_in(folder / "config.json")}) {
    shorten_context(settings, context_length);
    for (const Json& id : member(settings, "eos_token_id")) {  // one, or a list
      if (id.is_number_integer()) add_end_token(id.get<int64_t>());
    }
  }
}

const ChatFormat& Tokenizer::State::chat_format() const {
  if (template_failure) std::rethrow_exception(template_failure);
  if (!chat) fail("the tokenizer has no chat template. Use plain text, or put a chat_template.jinja beside it.");
  return *chat;
}

std::string TextStream::add(int64_t id) {
  const std::optional<std::string> bytes = pipeline_.bytes_of(id, first_);
  first_ = first_ && !bytes;
  return characters_.add(bytes.value_or(""));
}

Tokenizer Tokenizer::load(const std::string& path) {
  std::error_code absent;
  const fs::path given = to_path(path);
  const fs::path file = fs::is_directory(given, absent) ? given / kTokenizerFile : given;
  const std::string json = whole_file(file);
  const std::string folder = file.has_parent_path() ? file.parent_path().string() : ".";
  return Tokenizer(within(file.string(), [&] { return std::make_shared<const State>(folder, json); }));
}

Tokenizer Tokenizer::beside(const std::string& model_path) {
  const fs::path folder = fs::absolute(to_path(model_path)).lexically_normal().parent_path();
  for (const fs::path& place : {folder, folder.parent_path()}) {
    if (is_there(place / kTokenizerFile)) return load(place.string());
  }
  fail("there is no {} beside {} or one folder up. Put it there, or name its folder with Tokenizer::load.",
       kTokenizerFile, model_path);
}

std::vector<int64_t> Tokenizer::encode(std::string_view text) const { return state_->pipeline.encode(text); }

std::string Tokenizer::decode(std::span<const int64_t> ids) const {
  TextStream stream(state_->pipeline, false);
  std::string text;
  for (const int64_t id : ids) text += stream.add(id);
  return text + stream.finish();
}

bool Tokenizer::has_chat_template() const { return state_->has_template(); }

Tokens Tokenizer::encode_chat(const std::vector<Message>& chat) const {
  return state_->chat_format().encode(chat_of(chat), false);
}

std::vector<int64_t> Tokenizer::encode_prompt(const std::vector<Message>& chat) const {
  return state_->chat_format().encode(chat_of(chat), true).ids;
}

std::vector<int64_t> Tokenizer::end_tokens() const { return state_->end_tokens; }

int64_t Tokenizer::context_length() const { return state_->context_length; }

}  // namespace regio::language
