// A new option is a field of TrainOptions, one at the end of regio_train_options, a row here and a line in the Python
// package's stub.
#include "tools/libregio/recipe/options.hpp"

#include <algorithm>
#include <cctype>

#include "core/parts.hpp"
#include "core/text.hpp"
#include "regio/regio.h"
#include "tools/libregio/recipe/example_options.hpp"
#include "tools/libregio/recipe/loss_terms.hpp"

namespace regio {
namespace {

template <class Value>
OptionField field_at(Value& value) {
  if constexpr (std::is_enum_v<Value>) {
    return ChoiceField{&value, [](const void* at) { return static_cast<int>(*static_cast<const Value*>(at)); },
                       [](void* at, int number) { *static_cast<Value*>(at) = static_cast<Value>(number); }};
  } else {
    return &value;
  }
}

template <class Choice, class = std::enable_if_t<std::is_enum_v<Choice>>>
OptionField field_at(std::optional<Choice>& value) {
  using Value = std::optional<Choice>;
  const auto read = [](const void* at) {
    const Value& choice = *static_cast<const Value*>(at);
    return choice ? 1 + static_cast<int>(*choice) : 0;
  };
  const auto write = [](void* at, int number) {
    *static_cast<Value*>(at) = number > 0 ? Value(static_cast<Choice>(number - 1)) : std::nullopt;
  };
  return ChoiceField{&value, read, write};
}

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names
#define REGIO_FIELD(Struct, member, path, name)                                        \
#Struct "::" #member, [](TrainOptions & o) { return field_at(path.member); }, #name, \
                                                                             offsetof(regio_train_options, name)
// NOLINTEND(bugprone-macro-parentheses)
#define REGIO_TRAIN(member) REGIO_FIELD(TrainOptions, member, o, member)
#define REGIO_LOSS(member, name) REGIO_FIELD(LossOptions, member, o.loss, name)
#define REGIO_TRAINS(member, name) REGIO_FIELD(Trainables, member, o.train, name)
#define REGIO_LORA(member, name) REGIO_FIELD(Lora, member, o.lora, name)

using In = TrainOption::Group;
using Is = TrainOption::Values;

// clang-format off
constexpr TrainOption kTrainOptions[] = {
    {REGIO_TRAIN(batch_size), In::Data, "--batch", "N", Is::Positive, "Examples in a batch (default: 16)"},
    {REGIO_TRAIN(scratch_directory), In::Data, "--scratch", "DIR", Is::Path,
     "Where to keep temporary data (default: $TMPDIR or /tmp)"},

    {REGIO_TRAIN(optimizer), In::Recipe, "--optimizer", "adamw|sgd", Is::Any, "The optimiser (default: adamw)"},
    {REGIO_TRAIN(learning_rate), In::Recipe, "--lr", "X", Is::NotNegative,
     "The learning rate (default: found for the model)"},
    {REGIO_TRAIN(head_learning_rate), In::Recipe, "--head-lr", "X", Is::NotNegative,
     "Another rate for the last layer"},
    {REGIO_TRAIN(momentum), In::Recipe, "--momentum", "X", Is::Fraction, "SGD's momentum (default: 0)"},
    {REGIO_TRAIN(weight_decay), In::Recipe, "--weight-decay", "X", Is::NotNegative,
     "Weight decay (default: 0.01 for adamw, 0 for sgd)"},
    {REGIO_TRAIN(schedule), In::Recipe, "--schedule", "auto|constant|cosine|linear", Is::Any,
     "How the rate falls (default: cosine, with a warm-up and clipping)"},
    {REGIO_TRAIN(warmup_steps), In::Recipe, "--warmup", "STEPS", Is::NotNegative,
     "Raise the rate from zero over this many steps"},
    {REGIO_TRAIN(clip_norm), In::Recipe, "--clip", "NORM", Is::NotNegative,
     "Bound the norm of the gradients; 0 does not"},
    {REGIO_TRAIN(epochs), In::Recipe, "--epochs", "N", Is::PositiveIfSet,
     "Passes over the data (default: by its size and the model's)"},
    {REGIO_TRAIN(steps), In::Recipe, "--steps", "N", Is::PositiveIfSet, "Updates, instead of --epochs"},
    {REGIO_TRAIN(shuffle), In::Recipe, "--no-shuffle", "", Is::Any, "Take the examples in their order"},
    {REGIO_TRAIN(train_mode), In::Recipe, "--train-mode", "", Is::Any,
     "Turn Dropout on, and let BatchNormalization use the batch and update its statistics"},
    {REGIO_TRAIN(seed), In::Recipe, "--seed", "N", Is::Any,
     "Seeds shuffling, new weights, Dropout, flips and crops (default: 0)"},

    {REGIO_LOSS(kind, loss), In::Loss, "--loss", "auto|cross_entropy|mse|binary_cross_entropy|l1|ctc|contrastive|detection", Is::Any,
     "The loss, or an ONNX file that computes it (default: by the labels and the model's last node)"},
    {REGIO_LOSS(file, loss_file), In::Unlisted, "--loss FILE", "", Is::Path, ""},
    {REGIO_LOSS(terms, loss_terms), In::Loss, "--loss-term", "output=NAME,labels=ARRAY[,loss=KIND][,weight=X]", Is::Any,
     "A loss on one output; repeat it, and the terms add up"},
    {REGIO_LOSS(minimize, minimize), In::Loss, "--minimize", "OUTPUT", Is::Any, "The output that is the loss"},
    {REGIO_LOSS(output, loss_output), In::Loss, "--loss-output", "NAME", Is::Any,
     "The output that the labels are for (default: the one that was tuned, or the first)"},
    {REGIO_LOSS(label_smoothing, label_smoothing), In::Loss, "--label-smoothing", "X", Is::Fraction,
     "Spread this share of a label over all classes"},
    {REGIO_LOSS(ignore_index, ignore_index), In::Loss, "--ignore-index", "N", Is::Any,
     "Labels of this value do not count (default: -100)"},
    {REGIO_LOSS(class_weights, class_weights), In::Unlisted, "--class-weights", "", Is::NotNegative, ""},
    {REGIO_LOSS(balance_classes, balance_classes), In::Unlisted, "--class-weights balanced", "", Is::Any, ""},

    {REGIO_TRAINS(pattern, train_pattern), In::Trainables, "--train", "REGEX", Is::Any,
     "The weights with a match in their name"},
    {REGIO_TRAINS(head, train_head), In::Trainables, "--train-head", "", Is::Any, "The last layer"},
    {REGIO_TRAINS(biases, train_biases), In::Trainables, "--train-biases", "", Is::Any, "The biases"},
    {REGIO_TRAINS(last_layers, train_last_layers), In::Trainables, "--train-last", "N", Is::PositiveIfSet,
     "The last N layers"},
    {REGIO_TRAINS(freeze, freeze), In::Trainables, "--freeze", "REGEX", Is::Any,
     "Leave the weights with a match in their name out of whatever was chosen"},
    {REGIO_LORA(rank, lora_rank), In::Trainables, "--lora", "RANK", Is::PositiveIfSet,
     "Low-rank adapters on the products and convolutions"},
    {REGIO_LORA(alpha, lora_alpha), In::Trainables, "--lora-alpha", "X", Is::PositiveIfSet,
     "Scale the adapters by X / RANK (default: 2 * RANK)"},
    {REGIO_LORA(pattern, lora_pattern), In::Trainables, "--lora-on", "REGEX", Is::Any,
     "Adapt only the weights with a match in their name, or else in their module's"},
    {REGIO_TRAIN(head_classes), In::Trainables, "--head", "N", Is::PositiveIfSet,
     "Give the model a head for N classes"},
    {REGIO_TRAIN(head_change), In::Trainables, "--head-mode", "auto|replace|grow|attach", Is::Any,
     "Replace the head, grow it and keep the old classes, or attach one to embeddings"},
    {REGIO_TRAIN(keep_classes), In::Trainables, "--forget-classes", "", Is::Any,
     "Do nothing to keep the named classes that the data lacks"},
    {REGIO_TRAIN(record_classes), In::Trainables, "--no-class-record", "", Is::Any,
     "Do not store each class's mean and spread of features in the result"},

    {REGIO_TRAIN(validation_split), In::Validation, "--val-split", "X", Is::Fraction,
     "Hold out this share of --data instead"},
    {REGIO_TRAIN(patience), In::Validation, "--patience", "N", Is::NotNegative,
     "Stop after N validations without gain; 0 never does (default: 3, or 0 in a short run)"},
    {REGIO_TRAIN(keep_best), In::Validation, "--keep-last", "", Is::Any,
     "End with the last weights, not with those that validated best"},

    {REGIO_TRAIN(cache_frozen_prefix), In::Device, "--no-cache", "", Is::Any,
     "Compute the frozen first layers again in each epoch"},
    {REGIO_TRAIN(checkpoint_directory), In::Device, "--checkpoint", "DIR", Is::Path,
     "Save the run there, and resume from there"},
    {REGIO_TRAIN(checkpoint_every), In::Device, "--checkpoint-every", "STEPS", Is::PositiveIfSet,
     "How often to save (default: after each epoch)"},
    {REGIO_TRAIN(memory_budget_bytes), In::Unlisted, "--memory-budget", "", Is::Bytes, ""},
    {REGIO_TRAIN(threads), In::Unlisted, "--threads", "", Is::NotNegative, ""},
    {REGIO_TRAIN(precision), In::Unlisted, "--precision", "auto|float32|mixed", Is::Any,
     "With mixed, large products round their factors (default: mixed in training, else float32)"},
};

/// Short names for the values of choices.
constexpr const char* kChoiceAliases[][2] = {{"ce", "cross_entropy"}, {"bce", "binary_cross_entropy"}};

/// The options of other structs that messages name: in C++, in C and Python, and on the command line.
constexpr const char* kOtherOptions[][3] = {
    {"RunOptions::memory_budget_bytes", "memory_budget_bytes", "--memory-budget"},
    {"EvaluateOptions::memory_budget_bytes", "memory_budget_bytes", "--memory-budget"},
    {"Model::with_foreign_adapter", "with_foreign_adapter", "--any-base"},
    {"InspectOptions::data", "data", "--data"},
    {"InspectOptions::inputs", "inputs", "--inputs"},
    {"data::Options::like", "like", "--val"},
    {"GenerateOptions::ignore_unsupported", "ignore_unsupported", "--ignore-unsupported"},
    {"GenerateOptions::max_tokens", "max_tokens", "--max-tokens"},
    {"Tokenizer::load", "Tokenizer.load", "--tokenizer"},
    {"Limits::rank", "max_rank", "--limit rank=N"},
    {"Limits::nodes", "max_nodes", "--limit nodes=N"},
    {"Limits::subgraph_depth", "max_subgraph_depth", "--limit subgraph-depth=N"},
    {"Limits::call_depth", "max_call_depth", "--limit call-depth=N"},
    {"Limits::functions", "max_functions", "--limit functions=N"},
    {"Limits::loop_iterations", "max_loop_iterations", "--limit loop-iterations=N"},
    {"Limits::tensor_bytes", "max_tensor_bytes", "--limit tensor-bytes=SIZE"},
};

#define REGIO_NAMES(Struct, path, member, flag, read) {#Struct "::" #member, #member, flag},
constexpr const char* kExampleOptionNames[][3] = {REGIO_EXAMPLE_OPTIONS(REGIO_NAMES)};
// clang-format on

#undef REGIO_NAMES
#undef REGIO_FIELD
#undef REGIO_TRAIN
#undef REGIO_LOSS
#undef REGIO_TRAINS
#undef REGIO_LORA

/// What a field holds that has a range.
struct NumbersOf {
  std::vector<double> operator()(std::string* /*text*/) const { return {}; }
  std::vector<double> operator()(std::vector<std::string>* /*texts*/) const { return {}; }
  std::vector<double> operator()(std::vector<double>* numbers) const { return *numbers; }
  std::vector<double> operator()(ChoiceField choice) const { return {static_cast<double>(choice.get())}; }
  template <class Number>
  std::vector<double> operator()(Number* number) const {
    return {static_cast<double>(*number)};
  }
  template <class Number>
  std::vector<double> operator()(std::optional<Number>* number) const {
    return *number ? (*this)(&**number) : std::vector<double>();
  }
};

void check_range(const TrainOption& option, double number) {
  if (option.values == Is::Any) return;
  const double least = option.values == Is::Positive ? 1 : 0;
  const bool is_fraction = option.values == Is::Fraction;
  if (number >= least && number <= (is_fraction ? 1 : 1e30)) return;
  std::string words = option.name;
  std::ranges::replace(words, '_', ' ');
  fail("the {} ({}) is {}, but must {}", words, option.field, number,
       is_fraction ? "lie between 0 and 1" : text("be finite and at least {}", least));
}

void require_at_most(const char* field, int64_t number, int64_t most) {
  if (number > most) fail("{} is {}, but may be {} at most", field, number, most);
}

/// Replaces `field` wherever it stands as a whole word.
void rename_option(std::string& message, std::string_view field, std::string_view name) {
  for (size_t at = 0; (at = message.find(field, at)) != std::string::npos; ++at) {
    const char next = message[at + field.size()];
    if (next != '_' && std::isalnum(static_cast<unsigned char>(next)) == 0) message.replace(at, field.size(), name);
  }
}

}  // namespace

std::vector<std::string> TrainOption::choices() const {
  std::vector<std::string> names(1);
  for (const char letter : std::string_view(takes))
    letter == '|' ? void(names.emplace_back()) : names.back().push_back(letter);
  return names;
}

std::optional<int> TrainOption::choice_named(std::string_view word) const {
  std::string wanted(word);
  for (char& letter : wanted)
    letter = letter == '-' ? '_' : static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  for (const auto& [alias, meant] : kChoiceAliases) {
    if (wanted == alias) wanted = meant;
  }
  const std::vector<std::string> names = choices();
  const auto found = std::ranges::find(names, wanted);
  return found == names.end() ? std::nullopt : std::optional(static_cast<int>(found - names.begin()));
}

std::span<const TrainOption> train_option_table() { return kTrainOptions; }

const TrainOption& option_named(std::string_view name) {
  const auto* found = std::ranges::find_if(kTrainOptions, [&](const TrainOption& one) { return one.name == name; });
  ensure(found != std::end(kTrainOptions), "the table has an option of this name");
  return *found;
}

std::string with_options_as(OptionStyle style, std::string_view message) {
  const bool flags = style == OptionStyle::Flag;
  std::string renamed(message);
  for (const TrainOption& option : kTrainOptions)
    rename_option(renamed, option.field, flags ? option.flag : option.name);
  for (const auto& names : kOtherOptions) rename_option(renamed, names[0], names[flags ? 2 : 1]);
  if constexpr (kDatasetsPart.is_built || kImagesPart.is_built) {
    for (const auto& names : kExampleOptionNames) rename_option(renamed, names[0], names[flags ? 2 : 1]);
  }
  return renamed;
}

std::string option_text(const TrainOption& option, TrainOptions options) {
  const OptionField field = option.in(options);
  if (const auto* choice = std::get_if<ChoiceField>(&field)) return option.choices().at(choice->get());
  if (const auto* words = std::get_if<std::string*>(&field)) return **words;
  if (const auto* seed = std::get_if<uint64_t*>(&field)) return text("{}", **seed);  // a double cannot hold it
  std::string list;
  if (const auto* texts = std::get_if<std::vector<std::string>*>(&field)) {
    for (const std::string& one : **texts) list += text("{}{}", list.empty() ? "" : " ", one);
  }
  for (const double number : std::visit(NumbersOf(), field)) list += text("{}{}", list.empty() ? "" : " ", number);
  return list;
}

void check_options(TrainOptions options) {
  for (const TrainOption& option : kTrainOptions) {
    for (const double number : std::visit(NumbersOf(), option.in(options))) check_range(option, number);
  }
  require_at_most("TrainOptions::batch_size", options.batch_size, 1'000'000'000);
  require_at_most("Lora::rank", options.lora.rank, 4096);
  require_at_most("TrainOptions::head_classes", options.head_classes, 1 << 24);
  check_loss_options(options.loss);
  if (options.epochs > 0 && options.steps > 0) fail("set TrainOptions::epochs or TrainOptions::steps, not both");
  if (options.momentum > 0 && options.optimizer != Optimizer::Sgd) {
    fail("TrainOptions::momentum applies to SGD, not to AdamW; choose SGD with TrainOptions::optimizer");
  }
  if (options.lora.rank == 0 && (options.lora.alpha || !options.lora.pattern.empty())) {
    fail("LoRA needs a rank: set Lora::rank");
  }
}

}  // namespace regio
