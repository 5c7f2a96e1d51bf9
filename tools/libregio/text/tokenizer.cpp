#include <algorithm>
#include <filesystem>

#include "core/os/path.hpp"
#include "regio/files.hpp"
#include "tools/libregio/text/tokenizer_state.hpp"

namespace regio::language {
namespace {

namespace fs = std::filesystem;

constexpr const char* kTokenizerFile = "tokenizer.json";
constexpr const char* kSettingsFile = "tokenizer_config.json";
constexpr const char* kSpecialTokensFile = "special_tokens_map.json";
constexpr const char* kTemplateFile = "chat_template.jinja";
constexpr const char* kToolTemplateFile = "additional_chat_templates/tool_use.jinja";
constexpr const char* kGenaiFile = "genai_config.json";
constexpr const char* kGenerationFile = "generation_config.json";
constexpr const char* kModelSettingsFile = "config.json";

bool is_there(const fs::path& path) {
  std::error_code absent;
  return fs::exists(path, absent);
}

/// Where the tokenizer of a model, given by its file or its folder, may lie. The nearest to the file comes first.
std::vector<fs::path> places_for(const std::string& model_path) {
  std::error_code absent;
  const fs::path given = fs::absolute(to_path(model_path));
  const bool is_folder = fs::is_directory(given, absent);
  const fs::path folder = (is_folder ? given / "" : given).lexically_normal().parent_path();
  if (is_folder) return {folder / "onnx", folder, folder.parent_path()};
  return {folder, folder.parent_path()};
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
  jinja::Variables tokens;
  for (const Json& settings : {settings_in(folder / kSpecialTokensFile), config}) {
    for (const auto& entry : settings.items()) {
      const Json& content = entry.value().is_object() ? member(entry.value(), "content") : entry.value();
      if (entry.key().ends_with("_token") && content.is_string()) tokens[entry.key()] = content.get<std::string>();
    }
  }
  return tokens;
}

/// `name` is "default" or "tool_use".
std::optional<std::string> template_source(const fs::path& folder, const Json& config, const std::string& name) {
  const bool is_default = name == "default";
  const fs::path file = folder / (is_default ? kTemplateFile : kToolTemplateFile);
  if (is_there(file)) return whole_file(file);
  if (is_there(folder / kTemplateFile)) return std::nullopt;  // the files replace all that the settings hold
  const Json& stated = member(config, "chat_template");
  if (is_default && stated.is_string()) return stated.get<std::string>();
  for (const Json& named : stated) {
    const Json& source = member(named, "template");
    if (member(named, "name") == name && source.is_string()) return source.get<std::string>();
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

Json settings_at(const std::string& path) { return settings_in(to_path(path)); }

Tokenizer::State::State(const std::string& folder_name, std::string_view tokenizer_json) : pipeline(tokenizer_json) {
  const fs::path folder = to_path(folder_name);
  const Json config = settings_in(folder / kSettingsFile);
  const jinja::Variables tokens = named_tokens(folder, config);
  const auto id_of = [&](const char* name) {
    return tokens.contains(name) ? pipeline.id_of(tokens.at(name).text().bytes()) : std::nullopt;
  };
  pad_token = id_of("pad_token");
  if (!pad_token) pad_token = pipeline.pad_token();
  const Json& side = member(config, "truncation_side");
  cuts_start = side.is_null() ? pipeline.cuts_start() : side == "left";
  if (member(config, "split_special_tokens") == true) {
    fail(ErrorKind::Unsupported, "split_special_tokens in tokenizer_config.json is not supported");
  }

  const auto add_end_token = [&](std::optional<int64_t> id) {
    if (id && std::count(end_tokens.begin(), end_tokens.end(), *id) == 0) end_tokens.push_back(*id);
  };
  add_end_token(id_of("eos_token"));
  const Json genai = member(settings_in(folder / kGenaiFile), "model");
  for (const Json& settings :
       {config, genai, settings_in(folder / kGenerationFile), settings_in(folder / kModelSettingsFile)}) {
    shorten_context(settings, context_length);
    for (const Json& id : member(settings, "eos_token_id")) {  // one, or a list
      if (id.is_number_integer()) add_end_token(id.get<int64_t>());
    }
  }

  const auto template_called = [&](const std::string& name) -> std::optional<ChatTemplate> {
    const std::optional<std::string> source = template_source(folder, config, name);
    if (!source) return std::nullopt;
    return ChatTemplate(fmt::format("the {} chat template of {}", name, folder_name), *source, tokens);
  };
  std::optional<ChatTemplate> usual = template_called("default");
  if (!usual) return;
  chat.emplace(*std::move(usual), template_called("tool_use"), pipeline, end_tokens);
  if (const std::optional<int64_t> id = chat->end_of_turn()) {
    std::erase(end_tokens, *id);
    end_tokens.insert(end_tokens.begin(), *id);
  }
}

const ChatFormat& Tokenizer::State::chat_format() const {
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
  for (const fs::path& place : places_for(model_path)) {
    if (is_there(place / kTokenizerFile)) return load(place.string());
  }
  fail("there is no {} beside {} or one folder up. Put it there, or name its folder with Tokenizer::load.",
       kTokenizerFile, model_path);
}

Tokenizer Tokenizer::of(const Model& model, const std::string& path) {
  if (!path.empty()) return load(path);
  if (model.files().empty()) fail("the model has no folder; name that of its tokenizer with ExampleOptions::tokenizer");
  return beside(model.files()[0]);
}

std::vector<std::string> Tokenizer::possible_files(const std::string& path) {
  std::vector<std::string> files{path};
  for (const fs::path& place : places_for(path)) {
    for (const char* name : {kTokenizerFile, kSettingsFile, kSpecialTokensFile, kTemplateFile, kToolTemplateFile,
                             kGenaiFile, kGenerationFile, kModelSettingsFile}) {
      files.push_back((place / name).string());
    }
  }
  return files;
}

std::vector<int64_t> Tokenizer::encode(std::string_view text) const { return state_->pipeline.encode(text); }

std::string Tokenizer::decode(std::span<const int64_t> ids) const {
  TextStream stream(state_->pipeline, false);
  std::string text;
  for (const int64_t id : ids) text += stream.add(id);
  return text + stream.finish();
}

bool Tokenizer::has_chat_template() const { return state_->chat.has_value(); }

Tokens Tokenizer::encode_chat(const std::vector<Message>& chat) const {
  return state_->chat_format().examples(chat_of(chat), 0).back();
}

std::vector<int64_t> Tokenizer::encode_prompt(const std::vector<Message>& chat) const {
  return state_->chat_format().encode(chat_of(chat), true);
}

std::vector<int64_t> Tokenizer::end_tokens() const { return state_->end_tokens; }

int64_t Tokenizer::context_length() const { return state_->context_length; }

}  // namespace regio::language
