// A recipe as JSON. Each struct lists its fields once, for writing and for reading.
#include <algorithm>
#include <charconv>

#include "core/decimal.hpp"
#include "core/parts.hpp"
#include "core/text.hpp"
#include "schema/json.hpp"
#include "tools/libregio/recipe/options.hpp"
#include "tools/libregio/recipe/recipe.hpp"

namespace regio {
namespace {

constexpr const char* kLossRecordKey = "regio.loss";
constexpr int64_t kLossRecordVersion = 1;

struct LossRecord {
  int64_t version = kLossRecordVersion;
  LossRecipe loss;
};

using Words = std::vector<std::string>;
Words names_of(Loss /*tag*/) { return option_named("loss").choices(); }
Words names_of(Optimizer /*tag*/) { return option_named("optimizer").choices(); }
Words names_of(Schedule /*tag*/) { return option_named("schedule").choices(); }
Words names_of(Precision /*tag*/) { return {"float32", "mixed"}; }
Words names_of(TaskKind /*tag*/) {
  return {"classification", "multi_label", "regression", "transcription", "detection", "embedding"};
}
Words names_of(LossTerm::Source /*tag*/) { return {"labels", "file", "rule", "output", "gradients", "replay"}; }
Words names_of(OutputMeaning::Kind /*tag*/) { return {"scores", "distribution", "probabilities"}; }
Words names_of(HeadEdit::Kind /*tag*/) {
  return {"resize",         "on_vector",     "on_token_mean", "on_spatial_mean",
          "on_first_token", "on_last_token", "on_token_max",  "on_anchors"};
}
Words names_of(Stage::Method /*tag*/) { return {"steps", "solve"}; }

/// The members of one object, on their way to or from JSON. An empty or absent field is left out.
class Fields {
 public:
  Fields() = default;
  explicit Fields(std::string_view json) : reads_(true) {
    JsonReader reader(json);
    reader.object([&](const std::string& key) { unread_[key] = reader.value_text(); });
    reader.expect_end();
  }

  template <class T>
  void operator()(const char* key, T& value);
  bool reads() const { return reads_; }

  void add(std::string_view key, const std::string& json) {
    if (!json.empty()) written_ += text("{}{}: {}", written_.empty() ? "" : ", ", json_quoted(key), json);
  }
  std::string json() const { return written_.empty() ? "" : "{" + written_ + "}"; }
  Metadata& unread() { return unread_; }

 private:
  bool reads_ = false;
  Metadata unread_;
  std::string written_;
};

// clang-format off
#define REGIO_FIELD(member) field(#member, x.member)
void list_fields(Fields& field, HeadEdit& x) {
  REGIO_FIELD(kind), REGIO_FIELD(classes), REGIO_FIELD(features), REGIO_FIELD(output), REGIO_FIELD(order);
}
[[maybe_unused]] void list_fields(Fields& field, Scaling& x) {
  REGIO_FIELD(node), REGIO_FIELD(slot), REGIO_FIELD(offsets), REGIO_FIELD(divisors);
}
void list_fields(Fields& field, KeptClasses& x) {
  REGIO_FIELD(old_count), REGIO_FIELD(absent), REGIO_FIELD(are_recorded);
}
void list_fields(Fields& field, Edits& x) {
  REGIO_FIELD(output), REGIO_FIELD(classes), REGIO_FIELD(head), REGIO_FIELD(head_grows), REGIO_FIELD(new_head);
  REGIO_FIELD(adapters), REGIO_FIELD(lora_rank), REGIO_FIELD(lora_scale), REGIO_FIELD(trained), REGIO_FIELD(tied);
  REGIO_FIELD(trains_body), REGIO_FIELD(train_mode), REGIO_FIELD(kept), REGIO_FIELD(metadata);
  if constexpr (kTablesPart.is_built) REGIO_FIELD(scalings);
}
void list_fields(Fields& field, Hyperparameters& x) {
  REGIO_FIELD(optimizer), REGIO_FIELD(momentum), REGIO_FIELD(weight_decay), REGIO_FIELD(clip_norm);
  REGIO_FIELD(batch_size), REGIO_FIELD(shuffle), REGIO_FIELD(seed);
  REGIO_FIELD(validation_split), REGIO_FIELD(splits_by_content), REGIO_FIELD(keep_best), REGIO_FIELD(precision);
}
[[maybe_unused]] void list_fields(Fields& field, AnchorLayout& x) {
  if (!field.reads() && x.grids.empty()) return;
  REGIO_FIELD(grids), REGIO_FIELD(strides), REGIO_FIELD(boxes), REGIO_FIELD(distances), REGIO_FIELD(bins);
}
void list_fields(Fields& field, ScoreLayout& x) {
  if (!field.reads() && x.value.empty()) return;
  REGIO_FIELD(value), REGIO_FIELD(holds), REGIO_FIELD(takes_logits), REGIO_FIELD(order), REGIO_FIELD(class_axis);
  REGIO_FIELD(classes), REGIO_FIELD(frames), REGIO_FIELD(is_image);
  if (field.reads() || x.gives_amounts) REGIO_FIELD(gives_amounts);
  if (kSpeechPart.is_built && (field.reads() || x.blank != 0)) REGIO_FIELD(blank);
  if constexpr (kBoxesPart.is_built) REGIO_FIELD(anchors);
}
void list_fields(Fields& field, LossTerm& x) {
  REGIO_FIELD(source), REGIO_FIELD(output), REGIO_FIELD(weight);
  if (x.source != LossTerm::Source::Labels) return;
  REGIO_FIELD(kind), REGIO_FIELD(labels), REGIO_FIELD(dense), REGIO_FIELD(label_smoothing), REGIO_FIELD(ignore_index);
  REGIO_FIELD(balances_classes), REGIO_FIELD(class_weights), REGIO_FIELD(scores);
}
void list_fields(Fields& field, LossRecipe& x) {
  if (field.reads() || !x.terms.empty()) REGIO_FIELD(task), REGIO_FIELD(terms);
}
void list_fields(Fields& field, LossRecord& x) {
  REGIO_FIELD(version);
  if (x.version != kLossRecordVersion) fail("its version needs a later regio");
  list_fields(field, x.loss);
}
void list_fields(Fields& field, MemoryChoice& x) {
  REGIO_FIELD(budget_bytes), REGIO_FIELD(micro_batch), REGIO_FIELD(arena_target_bytes), REGIO_FIELD(skips_cache);
  if (x.budget_bytes > 0) REGIO_FIELD(is_fast), REGIO_FIELD(is_ample), REGIO_FIELD(start_bytes);
}
void list_fields(Fields& field, Stage& x) {
  REGIO_FIELD(method), REGIO_FIELD(held_out_share), REGIO_FIELD(memory);
  if (x.method == Stage::Method::Solve) return REGIO_FIELD(views), REGIO_FIELD(penalty);
  REGIO_FIELD(steps), REGIO_FIELD(learning_rate), REGIO_FIELD(head_rate), REGIO_FIELD(tries_rate);
  REGIO_FIELD(schedule), REGIO_FIELD(warmup_steps), REGIO_FIELD(validation_epochs), REGIO_FIELD(patience);
  REGIO_FIELD(least_gain), REGIO_FIELD(defers_patience), REGIO_FIELD(judges_by_errors);
  if (field.reads() || x.must_win_clearly) REGIO_FIELD(must_win_clearly);
  if (kSequencesPart.is_built && (field.reads() || x.sorts_finely)) REGIO_FIELD(sorts_finely);
}
void list_fields(Fields& field, Recipe& x) {
  REGIO_FIELD(edits), REGIO_FIELD(training), REGIO_FIELD(loss), REGIO_FIELD(stages);
}
#undef REGIO_FIELD
// clang-format on

template <class T>
concept Optional = requires(T value) {
  value.has_value();
};

template <class T>
std::string json_of(T& value) {
  using Plain = std::remove_const_t<T>;
  Fields members;
  if constexpr (std::is_arithmetic_v<Plain>) {
    return text("{}", value);
  } else if constexpr (std::is_enum_v<Plain>) {
    return json_quoted(names_of(value).at(static_cast<size_t>(value)));
  } else if constexpr (std::is_same_v<Plain, std::string>) {
    return json_quoted(value);
  } else if constexpr (Optional<Plain>) {
    return value ? json_of(*value) : "";
  } else if constexpr (std::is_same_v<Plain, Metadata>) {
    for (const auto& [key, entry] : value) members.add(key, json_quoted(entry));
  } else if constexpr (std::ranges::range<Plain>) {
    std::string list;
    for (auto& element : value) list += (list.empty() ? "[" : ", ") + json_of(element);
    return list.empty() ? list : list + "]";
  } else {
    list_fields(members, value);
  }
  return members.json();
}

template <class T>
T from_json(const std::string& json) {
  T value{};
  JsonReader reader(json);
  if constexpr (std::is_same_v<T, bool>) {
    value = json == "true";
    if (!value && json != "false") fail("{} is neither true nor false", json);
  } else if constexpr (std::is_integral_v<T>) {
    const auto [end, error] = std::from_chars(json.data(), json.data() + json.size(), value);
    if (error != std::errc() || end != json.data() + json.size()) fail("{} is no whole number", json);
  } else if constexpr (std::is_same_v<T, float>) {  // a constant of the graph, where a double is a setting
    const std::optional<double> number = decimal_number(json);
    if (!number) fail("{} is no number", json);
    value = static_cast<float>(*number);
  } else if constexpr (std::is_floating_point_v<T>) {
    value = decimal_number(json).value_or(-1);
    if (value < 0) fail("{} is no number of at least 0", json);
  } else if constexpr (std::is_enum_v<T>) {
    const Words names = names_of(value);
    const auto found = std::ranges::find(names, reader.string());
    if (found == names.end()) fail("{} is unknown to this regio", json);
    value = static_cast<T>(found - names.begin());
  } else if constexpr (std::is_same_v<T, std::string>) {
    value = reader.string();
  } else if constexpr (Optional<T>) {
    value = from_json<typename T::value_type>(json);
  } else if constexpr (std::is_same_v<T, Metadata>) {
    reader.object([&](const std::string& key) { value[key] = reader.string(); });
  } else if constexpr (std::ranges::range<T>) {
    reader.array(
        [&] { value.insert(value.end(), from_json<typename T::value_type>(std::string(reader.value_text()))); });
  } else {
    Fields members(json);
    list_fields(members, value);
    if (!members.unread().empty()) fail("\"{}\" is unknown to this regio", members.unread().begin()->first);
  }
  return value;
}

template <class T>
void Fields::operator()(const char* key, T& value) {
  if (!reads_) return add(key, json_of(value));
  if (const auto member = unread_.extract(key)) value = from_json<T>(member.mapped());
}

}  // namespace

std::string to_json(Recipe recipe) { return json_of(recipe); }

Recipe recipe_from_json(std::string_view json) { return from_json<Recipe>(std::string(json)); }

void record_loss(Metadata& metadata, LossRecipe loss) {
  if (loss.terms.empty() && !metadata.contains(kLossRecordKey)) return;
  std::erase_if(loss.terms, [](const LossTerm& term) { return term.source == LossTerm::Source::Replay; });
  for (LossTerm& term : loss.terms) {
    if (term.kind != Loss::Detection) term.scores = {};     // only a detector's do not follow from the graph
    if (term.balances_classes) term.class_weights.clear();  // they would tell how many examples each class had
  }
  LossRecord record{.loss = std::move(loss)};
  metadata[kLossRecordKey] = json_of(record);
}

LossRecipe recorded_loss(const Metadata& metadata) {
  try {
    return metadata.contains(kLossRecordKey) ? from_json<LossRecord>(metadata.at(kLossRecordKey)).loss : LossRecipe();
  } catch (const Error& error) {
    fail("the model's metadata \"{}\" cannot be read: {}", kLossRecordKey, error.what());
  }
}

}  // namespace regio
