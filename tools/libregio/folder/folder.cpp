#include "tools/libregio/folder/folder.hpp"

#include <algorithm>

#include "core/os/file.hpp"
#include "core/parts.hpp"
#include "core/text.hpp"
#include "regio/files.hpp"
#include "schema/json.hpp"
#include "tools/libregio/edit/head/classes.hpp"
#include "tools/libregio/edit/head/pooling.hpp"
#include "tools/libregio/folder/readers.hpp"

namespace regio {
namespace {

constexpr int64_t kMostSettingsBytes = 16 << 20;  // the names of ImageNet's 21,843 classes take 2 MiB

/// The flags of sentence-transformers' Pooling, with the names that its later versions and `regio.pooling` have.
constexpr std::pair<const char*, const char*> kPoolingFlags[] = {{"pooling_mode_cls_token", "cls"},
                                                                 {"pooling_mode_max_tokens", "max"},
                                                                 {"pooling_mode_mean_tokens", "mean"},
                                                                 {"pooling_mode_lasttoken", "lasttoken"}};
constexpr std::string_view kHarmlessInPooling[] = {"word_embedding_dimension", "embedding_dimension"};

class FolderReader {
 public:
  FolderReader(const std::vector<std::string>& folders, const GraphFacts& graph, Metadata& metadata)
      : folders_(folders), graph_(graph), metadata_(metadata) {}

  std::vector<std::string> read() {
    Settings config(json_in("config.json"));
    Settings genai(json_in("genai_config.json"));
    Settings genai_model = genai.object("model");
    Settings generation(json_in("generation_config.json"));

    // A fine-tune may have given the file another head, of the same width even.
    if (!records("regio.")) describe_head(config);
    const std::string type = config.word("model_type").value_or(genai_model.word("type").value_or(""));
    if (!type.empty()) metadata_.emplace("regio.model_type", type);
    for (Settings settings : {config, config.object("text_config"), generation, genai_model}) {
      const double pad = settings.number("pad_token_id").value_or(-1);
      if (pad >= 0) metadata_.emplace("regio.pad_token", text("{}", pad));
    }
    describe_inputs(config, type);
    describe_pooling();
    describe_embedded_texts();
    generation.fall_back_on(genai.object("search"));
    if (generation.empty()) generation = generation_settings_in(config);
    Metadata entries =
        kSeveralFilesPart.is_built && graph_.has_encoder ? decoder_entries(generation, config) : Metadata();
    entries.merge(generation_entries(generation));
    add("regio.generation.", entries);
    return files_;
  }

 private:
  /// Empty where no folder has the file.
  std::string json_in(const std::string& name) {
    for (const std::string& folder : folders_) {
      const std::string path = text("{}/{}", folder, name);
      const std::optional<FileStatus> status = path_status(path);
      if (!status || status->kind != FileKind::Regular) continue;
      files_.push_back(path);
      try {
        if (status->size_bytes > kMostSettingsBytes) fail("it has over {} bytes", kMostSettingsBytes);
        const std::string bytes = File::open(path)->start(kMostSettingsBytes);
        JsonReader reader(std::string_view(bytes).substr(bytes.starts_with("\xEF\xBB\xBF") ? 3 : 0));
        const std::string_view value = reader.value_text();
        reader.expect_end();
        return std::string(value);
      } catch (const Error& error) {
        fail(error.kind(), "{} lies beside the model, but {}. Mend it, or keep the two apart", path, error.what());
      }
    }
    return "";
  }

  bool records(const std::string& prefix) const {
    const auto entry = metadata_.lower_bound(prefix);
    return entry != metadata_.end() && entry->first.starts_with(prefix);
  }

  /// A group holds as a whole: what a tuned file lacks of it was left at its default.
  void add(const std::string& prefix, Metadata group) {
    if (!records(prefix)) metadata_.merge(group);
  }

  void describe_head(Settings config) {
    const std::string timm_names = config.json("label_names");
    const std::string stated = config.has("id2label") ? config.json("id2label") : timm_names;
    const ClassNames names = foreign_classes(stated);
    const auto is_placeholder = [&](const std::string& name) { return name == text("LABEL_{}", &name - names.data()); };
    const bool has_names = names.size() > 1 && !std::ranges::all_of(names, is_placeholder);
    const std::optional<std::string> problem = config.word("problem_type");
    if ((!has_names && !problem) || (!names.empty() && !graph_.scores_classes(std::ssize(names)))) return;
    if (problem) metadata_[kProblemTypeKey] = *problem;
    if (has_names && problem != "regression") metadata_[kFolderClassesKey] = classes_json(names);
  }

  void describe_inputs(Settings config, const std::string& model_type) {
    Settings processor(json_in("preprocessor_config.json"));
    if (processor.empty()) {
      Settings combined(json_in("processor_config.json"));
      processor = combined.object(combined.has("image_processor") ? "image_processor" : "feature_extractor");
    }
    const bool is_for_sound = processor.has("sampling_rate");
    if (is_for_sound) add("regio.sound.", processor_sounds(processor));
    add("regio.image.", ultralytics_images(metadata_));
    if (!is_for_sound) add("regio.image.", processor_images(processor, model_type));
    add("regio.image.", timm_images(config.has("pretrained_cfg") ? config.object("pretrained_cfg")
                                    : config.has("architecture") ? config
                                                                 : Settings()));
  }

  /// How sentence-transformers prepares a text.
  void describe_embedded_texts() {
    Settings encoder(json_in("sentence_bert_config.json"));
    const double length = encoder.number("max_seq_length").value_or(0);
    if (length > 0) metadata_.emplace("regio.embedding_tokens", text("{}", length));
    if (encoder.flag("do_lower_case").value_or(false)) metadata_.emplace("regio.embedding_case", "lower");

    Settings model(json_in("config_sentence_transformers.json"));
    const Settings prompts = model.object("prompts");
    const std::string usual = model.word("default_prompt_name").value_or("");
    const std::pair<const char*, const char*> names[] = {{"default", usual.c_str()},
                                                         {"query", "query"},
                                                         {"document", "document"},
                                                         {"document", "passage"},
                                                         {"document", "corpus"}};
    Metadata group;
    for (const auto& [role, name] : names) {
      const std::string prompt = Settings(prompts).word(name).value_or("");
      if (!prompt.empty()) group.emplace(text("regio.prompt.{}", role), prompt);
    }
    if (!group.empty() && !pools_prompt_) metadata_.emplace("regio.embedding_refused", "include_prompt = false");
    add("regio.prompt.", std::move(group));
    if (model.has("truncate_dim")) metadata_.emplace("regio.embedding_refused", "truncate_dim");
  }

  /// The steps that sentence-transformers takes after the encoder. Several are joined with commas.
  void describe_pooling() {
    std::vector<std::string> steps;
    for (const std::string& json : elements_of(json_in("modules.json"))) {
      Settings module(json);
      const std::string type = module.word("type").value_or("");
      const std::string kind = type.substr(type.rfind('.') + 1);
      if (kind == "Pooling") {
        add_pooling_modes(module.word("path").value_or("") + "/config.json", steps);
      } else if (!kind.empty() && kind != "Transformer" && kind != "Normalize") {  // embeddings always have unit length
        steps.push_back(kind);
      }
    }
    if (steps.empty() || !metadata_.emplace(kPoolingKey, joined(steps)).second) return;
    // Optimum exports all the steps, as a second output.
    if (!pooling_named(joined(steps)) && std::ranges::count(graph_.outputs, "sentence_embedding") > 0)
      metadata_.emplace(kScoredOutputKey, "sentence_embedding");
  }

  void add_pooling_modes(const std::string& file, std::vector<std::string>& steps) {
    const bool lies_inside = file.find("..") == std::string::npos;
    Settings pooling(lies_inside ? json_in(file) : "");
    const size_t before = steps.size();
    if (const std::optional<std::string> mode = pooling.word("pooling_mode")) steps.push_back(*mode);
    for (const auto& [flag, mode] : kPoolingFlags) {
      if (pooling.flag(flag).value_or(false)) steps.emplace_back(mode);
    }
    pools_prompt_ = pooling.flag("include_prompt").value_or(true);
    pooling.pass_over(kHarmlessInPooling);
    std::ranges::copy(pooling.rest(), std::back_inserter(steps));
    if (steps.size() == before) steps.push_back(text("that of {} (which is missing or states none)", file));
  }

  const std::vector<std::string>& folders_;
  const GraphFacts& graph_;
  Metadata& metadata_;
  std::vector<std::string> files_;
  bool pools_prompt_ = true;
};

}  // namespace

std::vector<std::string> read_folder(const std::vector<std::string>& folders, const GraphFacts& graph,
                                     Metadata& metadata) {
  return FolderReader(folders, graph, metadata).read();
}

}  // namespace regio
