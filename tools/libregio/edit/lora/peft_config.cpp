#include "tools/libregio/edit/lora/peft_config.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "core/decimal.hpp"
#include "core/text.hpp"
#include "schema/file_bytes.hpp"
#include "schema/json.hpp"
#include "tools/libregio/session/pattern.hpp"

namespace regio {
namespace {

constexpr std::string_view kHarmlessPeftSettings[] = {
    // Where it comes from, and how it trained.
    "auto_mapping", "base_model_name_or_path", "inference_mode", "lora_dropout", "peft_version", "revision",
    "runtime_config", "task_type",
    // The tensors tell these.
    "bias", "exclude_modules", "fan_in_fan_out", "layers_pattern", "layers_to_transform", "target_modules",
    // These act only through init_lora_weights, megatron_config or use_qalora.
    "astra_config", "corda_config", "eva_config", "loftq_config", "lora_ga_config", "megatron_core",
    "qalora_group_size"};

/// The values of init_lora_weights that leave the base weights as they are.
constexpr std::string_view kPlainStarts[] = {"true",      R"("gaussian")", R"("eva")",
                                             R"("mica")", R"("nora")",     R"("orthogonal")"};

bool is_unset(std::string_view json) {
  return json == "null" || json == "false" || json == R"("")" ||
         json.find_first_not_of("{}[] \t\r\n") == std::string_view::npos;
}

double peft_number(std::string_view json) {
  const std::optional<double> number = decimal_number(std::string(json));
  if (!number) fail("{} is no number", json);
  return *number;
}

}  // namespace

PeftConfig::PeftConfig(const std::string& path) {
  const FileBytes file = FileBytes::map(path);
  JsonReader json(file.bytes());
  std::map<std::string, std::string_view> settings;
  json.object([&](const std::string& key) { settings[key] = json.value_text(); });
  if (settings["peft_type"] != R"("LORA")") fail(ErrorKind::Unsupported, "its peft_type is not LORA");
  settings.erase("peft_type");
  for (const auto& [key, value] : settings) {
    if (is_unset(value) || std::ranges::count(kHarmlessPeftSettings, key) > 0) continue;
    try {
      read(key, value);
    } catch (const Error& error) {
      fail(error.kind(), "its setting {}: {}", key, error.what());
    }
  }
}

void PeftConfig::read(const std::string& key, std::string_view json) {
  if (key == "r" || key == "lora_alpha") {
    (key == "r" ? ranks_ : alphas_).usual = peft_number(json);
  } else if (key == "rank_pattern" || key == "alpha_pattern") {
    (key == "rank_pattern" ? ranks_ : alphas_).read_exceptions(json);
  } else if (key == "use_rslora" && json == "true") {
    is_rank_stabilised_ = true;
  } else if (key == "modules_to_save") {
    JsonReader reader(json);
    reader.array([&] { whole_modules_.push_back(reader.string()); });
  } else if (key != "init_lora_weights") {
    fail(ErrorKind::Unsupported,
         "it is not supported; train the adapter without it, or merge it in PEFT and export that");
  } else if (std::ranges::count(kPlainStarts, json) == 0) {
    fail(
        ErrorKind::Unsupported,
        "{} changes the base weights too; convert the adapter to plain LoRA in PEFT, or merge it there and export that",
        json);
  }
}

double PeftConfig::scale_of(const std::string& module) const {
  return alphas_.of(module) / (is_rank_stabilised_ ? std::sqrt(rank_of(module)) : rank_of(module));
}

bool PeftConfig::trains_whole(const std::string& parameter) const {
  return std::ranges::any_of(
      whole_modules_, [&](const std::string& ending) { return parameter.find(ending + ".") != std::string::npos; });
}

void PeftConfig::PerModule::read_exceptions(std::string_view json) {
  JsonReader reader(json);
  reader.object([&](const std::string& pattern) {
    if (pattern.find("\\A") != std::string::npos || pattern.find("\\Z") != std::string::npos)
      fail(ErrorKind::Unsupported, "write ^ and $ for the anchors in \"{}\"", pattern);
    exceptions.emplace_back(name_matcher(text("(^|\\.)({})$", pattern)), peft_number(reader.value_text()));
  });
}

double PeftConfig::PerModule::of(const std::string& module) const {
  const auto found = std::ranges::find_if(exceptions, [&](const auto& exception) { return exception.first(module); });
  return found == exceptions.end() ? usual : found->second;
}

}  // namespace regio
