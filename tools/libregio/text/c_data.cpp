// The functions of regio/data.h.
#include "regio/data.h"
#include "regio/examples.hpp"
#include "regio/options.hpp"
#include "tools/libregio/c/dataset.hpp"
#include "tools/libregio/c/image.hpp"
#include "tools/libregio/c/train_options.hpp"
#include "tools/libregio/data/fail.hpp"
#include "tools/libregio/text/c_api.hpp"

namespace regio::capi {
namespace {

using Settings = std::multimap<std::string, std::string>;

/// A dataset in C's form, with all that it points to.
struct DatasetView : regio_opened {
  DatasetView(std::unique_ptr<Dataset> data, Settings opened_with)
      : regio_opened{std::move(data)},
        settings(std::move(opened_with)),
        class_names(examples->class_names()),
        metadata(examples->metadata()),
        entries(entries_of(metadata)) {
    for (const std::string& name : class_names) names.push_back(name.c_str());
    shown = {.struct_size = sizeof shown,
             .size = examples->size(),
             .augments = examples->augments() ? 1 : 0,
             .class_names = names.data(),
             .class_count = names.size(),
             .metadata = entries.data(),
             .metadata_count = entries.size(),
             .opened = this};
  }

  Settings settings;
  std::vector<std::string> class_names;
  std::vector<const char*> names;
  Metadata metadata;
  std::vector<regio_entry> entries;
  regio_dataset shown{};
  std::string description;
};

/// Those that are given, and the others of `like`, whose split is its own.
Settings settings_of(const regio_dataset_options& given) {
  Settings own;
  for (const regio_entry& entry : listed(given.settings, given.setting_count, "settings"))
    own.emplace(required(entry.key, "the name of a setting"), required(entry.value, "the value of a setting"));
  if (const regio_opened* like = read_sized(given.like).opened) {
    Settings others = static_cast<const DatasetView*>(like)->settings;
    std::erase_if(others, [&](const auto& setting) { return setting.first == "split" || own.contains(setting.first); });
    own.merge(others);
  }
  return own;
}

ExampleOptions example_options_of(const regio_dataset_options& given, const Settings& settings,
                                  const regio_model& model) {
  ExampleOptions options;
  for (const auto& [name, value] : settings) set_option(options, name, value);
  options.like = metadata_of(read_sized(given.like));
  options.class_names = class_names_of(read_sized(given.like));
  if (given.training != nullptr) suit_training(options, train_options_of(read_sized(given.training)));
  if (options.memory_budget_bytes == 0) options.memory_budget_bytes = model.budget_bytes;
  if (given.on_note != nullptr) {
    options.on_note = [given](const std::string& sentence) {
      given.on_note(given.user, with_options_as(OptionStyle::Name, sentence).c_str());
    };
  }
  options.on_progress = [given](int64_t done, int64_t total) {
    if (given.on_progress != nullptr) given.on_progress(given.user, done, total);
    if (given.cancelled != nullptr && given.cancelled(given.user) != 0) data::fail(ErrorKind::Cancelled, "cancelled");
  };
  return options;
}

Use use_of(int64_t use) {
  if (use == REGIO_USE_TRAINING) return Use::Training;
  if (use == REGIO_USE_EVALUATION) return Use::Evaluation;
  if (use != REGIO_USE_PREDICTION) data::fail("use has the unknown value {}", use);
  return Use::Prediction;
}

/// `source` is a path or an ExampleSource.
template <class Source>
regio_dataset* opened_dataset(const Source& source, const regio_model* model, const regio_dataset_options* options) {
  const regio_dataset_options given = read_sized(options);
  const Settings settings = settings_of(given);
  const ExampleOptions chosen = example_options_of(given, settings, *required(model, "model"));
  return &(new DatasetView(open_examples(source, model->model, chosen, use_of(given.use)), settings))->shown;
}

Example example_of(const regio_example& given) {
  Example example;
  if (given.pixels != nullptr) example.pixels = pixels_of(given.pixels);
  for (const regio_labelled_box& box : listed(given.boxes, given.box_count, "boxes"))
    example.boxes.push_back({required(box.name, "the name of a box"), std::to_array(box.edges)});
  if (given.samples != nullptr || given.sample_count > 0 || given.sample_rate != 0 || given.channels != 0) {
    example.samples = Samples{listed(given.samples, given.sample_count, "samples"), given.sample_rate,
                              given.channels != 0 ? given.channels : 1};
  }
  for (const regio_entry& field : listed(given.fields, given.field_count, "fields")) {
    const char* name = required(field.key, "the name of a field");
    if (!example.fields.emplace(name, required(field.value, "the value of a field")).second)
      data::fail("the field \"{}\" is given twice", name);
  }
  example.messages = chat_of(given.messages, given.message_count);
  example.json = text_or_empty(given.json);
  return example;
}

/// `at` gives the caller's example of a row, or null after the last.
ExampleSource source_of(std::function<const regio_example*(size_t row)> at) {
  return [at = std::move(at), row = size_t{0}]() mutable -> std::optional<Example> {
    const regio_example* given = at(row++);
    if (given == nullptr) return std::nullopt;
    try {
      return example_of(read_sized(given));
    } catch (const Error& failure) {
      data::fail(failure.kind(), "example {}: {}", row - 1, failure.what());
    }
  };
}

}  // namespace
}  // namespace regio::capi

namespace capi = regio::capi;

regio_status regio_dataset_open(const char* path, const regio_model* model, const regio_dataset_options* options,
                                regio_dataset** data, regio_error* error) {
  return capi::create(data, error,
                      [&] { return capi::opened_dataset(std::string(capi::required(path, "path")), model, options); });
}

regio_status regio_dataset_from_examples(const regio_example* examples, size_t count, const regio_model* model,
                                         const regio_dataset_options* options, regio_dataset** data,
                                         regio_error* error) {
  return capi::create(data, error, [&] {
    const auto at = [&](size_t row) -> const regio_example* {
      if (row >= count) return nullptr;
      // The caller's release decides how far apart they lie.
      const size_t size = capi::required(examples, "examples")->struct_size;
      const auto* one = reinterpret_cast<const regio_example*>(reinterpret_cast<const char*>(examples) + row * size);
      if (one->struct_size != size) regio::data::fail("example {} has another struct_size than the first", row);
      return one;
    };
    return capi::opened_dataset(capi::source_of(at), model, options);
  });
}

regio_status regio_dataset_from_callback(regio_example_callback next, void* user, const regio_model* model,
                                         const regio_dataset_options* options, regio_dataset** data,
                                         regio_error* error) {
  return capi::create(data, error, [&] {
    capi::required(next, "next");
    const auto at = [&](size_t row) {
      const regio_example* example = nullptr;
      regio_error reported;
      reported.message[0] = '\0';
      capi::throw_if_failed(next(user, &example, &reported), reported, fmt::format("reading example {} failed", row));
      return example;
    };
    return capi::opened_dataset(capi::source_of(at), model, options);
  });
}

void regio_dataset_free(regio_dataset* data) {
  if (data != nullptr) delete static_cast<capi::DatasetView*>(data->opened);
}

regio_status regio_dataset_describe(const regio_dataset* data, int64_t row, const char** description,
                                    regio_error* error) {
  return capi::guarded(error, [&] {
    auto* view = static_cast<capi::DatasetView*>(capi::read_sized(capi::required(data, "the dataset")).opened);
    if (view == nullptr) regio::data::fail("only a dataset that regio has opened describes its rows");
    const int64_t size = view->examples->size();
    if (row < 0 || row >= size) regio::data::fail("there is no row {} among {}", row, size);
    view->description = view->examples->describe(row);
    *capi::required(description, "description") = view->description.c_str();
  });
}

regio_status regio_draw_boxes(const char* photo, const regio_box* boxes, size_t count, const char* path,
                              regio_error* error) {
  return capi::guarded(error, [&] {
    std::vector<regio::FoundBox> found;
    for (const regio_box& box : capi::listed(boxes, count, "boxes")) {
      found.push_back(
          {{box.index, capi::required(box.name, "the name of a box"), box.probability}, std::to_array(box.edges)});
    }
    regio::data::draw_boxes(capi::required(photo, "photo"), found, capi::required(path, "path"));
  });
}
