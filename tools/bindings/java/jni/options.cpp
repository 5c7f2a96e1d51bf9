#include "options.hpp"

#include <cstring>

#include "listener.hpp"
#include "regio/options.hpp"

namespace regio::java {
namespace {

[[noreturn]] void refuse(const std::string& reason) { raise("java/lang/IllegalArgumentException", reason); }

/// Writes one TrainOptions.Option into the C struct, as the kind of value that the table says it is.
class OptionWriter {
 public:
  OptionWriter(jobject given, const TrainOption& option, regio_train_options& options, Storage& storage)
      : given_(given),
        option_(option),
        address_(reinterpret_cast<char*>(&options) + option.c_offset),
        storage_(storage) {}

  template <class Integer>
  void operator()(Integer* /*kind*/) const {
    write(integers_of(one("integers", "[J", "an integer or a boolean").get())[0]);
  }
  void operator()(double* /*kind*/) const { write(numbers_of(one("numbers", "[D", "a number").get())[0]); }
  void operator()(std::optional<double>* /*kind*/) const { (*this)(static_cast<double*>(nullptr)); }
  void operator()(std::string* /*kind*/) const { write(storage_.keep(text())); }
  void operator()(std::vector<double>* /*kind*/) const {
    write_list(storage_.keep(numbers_of(form("numbers", "[D", "numbers").get())));
  }
  void operator()(std::vector<std::string>* /*kind*/) const {
    write_list(storage_.keep(texts_of(form("texts", kStrings, "texts").get(), option_.name)));
  }
  void operator()(ChoiceField /*kind*/) const {
    const std::optional<int> chosen = option_.choice_named(text());
    if (!chosen) refuse_value(std::string("one of ") + option_.takes);
    write(int64_t{*chosen});
  }

 private:
  [[noreturn]] void refuse_value(const std::string& wanted) const { refuse(option_.name + (" takes " + wanted)); }

  Ref form(const char* name, const char* signature, const char* wanted) const {
    Ref values = field(given_, name, signature);
    if (!values) refuse_value(wanted);
    return values;
  }
  Ref one(const char* name, const char* signature, const char* wanted) const {
    Ref values = form(name, signature, wanted);
    if (length_of(values.get()) != 1) refuse_value(wanted);
    return values;
  }
  std::string text() const { return texts_of(one("texts", kStrings, "a text").get(), option_.name)[0]; }

  template <class Value>
  void write(Value value, size_t offset = 0) const {
    std::memcpy(address_ + offset, &value, sizeof(Value));
  }
  /// The count follows the pointer.
  template <class Element>
  void write_list(std::span<Element> list) const {
    write(list.data());
    write(list.size(), sizeof(void*));
  }

  jobject given_;
  const TrainOption& option_;
  char* address_;
  Storage& storage_;
};

struct NamedLimit {
  const char* name;
  int64_t regio_load_options::*value;
};

constexpr NamedLimit kLimits[] = {
    {"max_rank", &regio_load_options::max_rank},
    {"max_nodes", &regio_load_options::max_nodes},
    {"max_subgraph_depth", &regio_load_options::max_subgraph_depth},
    {"max_call_depth", &regio_load_options::max_call_depth},
    {"max_functions", &regio_load_options::max_functions},
    {"max_loop_iterations", &regio_load_options::max_loop_iterations},
    {"max_tensor_bytes", &regio_load_options::max_tensor_bytes},
};

template <class Entry>
const Entry& entry_named(const std::string& name, std::span<const Entry> table, const std::string& kind) {
  std::string known;
  for (const Entry& entry : table) {
    if (name == entry.name) return entry;
    known.append(" ").append(entry.name);
  }
  refuse("there is no " + kind + " \"" + name + "\"; these are known:" + known);
}

/// Takes a field of the type Long or Double, unless it is null.
void take_if_set(jobject options, const char* name, int64_t& value) {
  if (const Ref set = field(options, name, "Ljava/lang/Long;"))
    value = call(&JNIEnv::CallLongMethod, set.get(), "longValue", "()J");
}

void take_if_set(jobject options, const char* name, double& value) {
  if (const Ref set = field(options, name, "Ljava/lang/Double;"))
    value = call(&JNIEnv::CallDoubleMethod, set.get(), "doubleValue", "()D");
}

void tell_token(void* receiver, int64_t token, const char* text) {
  guarded([&] {
    call(&JNIEnv::CallVoidMethod, static_cast<jobject>(receiver), "onToken", "(JLjava/lang/String;)V", token,
         to_java(text).get());
  });
}

}  // namespace

regio_load_options load_options_of(jobject options, Storage& storage) {
  required(options, "options");
  const auto folder = [&](const char* name) {
    const Ref path = field(options, name, "Ljava/lang/String;");
    return path ? storage.keep(text_of(path.get(), name)) : nullptr;
  };
  regio_load_options result;
  regio_load_options_init(&result, sizeof result);
  result.memory_budget_bytes = integer_field(options, "memoryBudgetBytes");
  result.data_directory = folder("dataDirectory");
  result.scratch_directory = folder("scratchDirectory");
  const std::vector<std::string> names = texts_from(options, "limitNames", "the name of a limit");
  const std::vector<int64_t> values =
      integers_of(call(&JNIEnv::CallObjectMethod, options, "limitValues", "()[J").get());
  for (size_t k = 0; k < names.size(); ++k)
    result.*entry_named<NamedLimit>(names[k], kLimits, "limit").value = values.at(k);
  return result;
}

regio_run_options run_options_of(jobject options) {
  regio_run_options result;
  regio_run_options_init(&result, sizeof result);
  result.threads = integer_field(required(options, "options"), "threads");
  result.memory_budget_bytes = integer_field(options, "memoryBudgetBytes");
  result.precision = integer_field(options, "mixed") != 0 ? REGIO_PRECISION_MIXED : REGIO_PRECISION_FLOAT32;
  result.cancelled = ask_whether_cancelled;
  return result;
}

regio_generate_options generate_options_of(jobject options, jobject receiver, Storage& storage) {
  regio_generate_options result;
  regio_generate_options_init(&result, sizeof result);
  take_if_set(required(options, "options"), "maxTokens", result.max_tokens);
  take_if_set(options, "temperature", result.temperature);
  take_if_set(options, "topP", result.top_p);
  take_if_set(options, "topK", result.top_k);
  take_if_set(options, "repetitionPenalty", result.repetition_penalty);
  result.seed = integer_field(options, "seed");
  result.context_length = integer_field(options, "contextLength");
  result.ignore_unsupported = integer_field(options, "ignoreUnsupported");
  const std::span end_tokens = storage.keep(integers_of(field(options, "endTokens", "[J").get()));
  result.end_tokens = end_tokens.data();
  result.end_token_count = end_tokens.size();
  result.on_token = receiver == nullptr ? nullptr : tell_token;
  result.user = receiver;
  return result;
}

regio_image_options image_options_of(jobject options, Storage& storage) {
  required(options, "options");
  const auto integer = [&](const char* name) { return integer_field(options, name); };
  const std::span mean = storage.keep(numbers_of(field(options, "mean", "[D").get()));
  const std::span deviation = storage.keep(numbers_of(field(options, "deviation", "[D").get()));
  return {sizeof(regio_image_options),
          integer("height"),
          integer("width"),
          integer("resize"),
          integer("stretch"),
          mean.data(),
          mean.size(),
          deviation.data(),
          deviation.size(),
          integer("flip"),
          integer("crop")};
}

regio_train_options train_options_of(jobject options, Storage& storage) {
  regio_train_options result;
  regio_train_options_init(&result, sizeof result);
  result.cancelled = ask_whether_cancelled;
  result.on_step = tell_step;
  result.on_validation = tell_validation;
  result.on_message = tell_message;
  TrainOptions kinds;
  for (jsize k = 0; k < length_of(options); ++k) {
    const Ref given = element_of(options, k);
    const std::string name = text_of(field(given.get(), "name", "Ljava/lang/String;").get(), "the name of an option");
    const TrainOption& option = entry_named(name, train_option_table(), "option");
    std::visit(OptionWriter(given.get(), option, result, storage), option.in(kinds));
  }
  return result;
}

}  // namespace regio::java
