// Data sets: from a path, from examples, from arrays and from a function. regio/_data.py chooses among them.
#include <nanobind/stl/array.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/unique_ptr.h>

#include "bindings.hpp"
#include "regio/callback_dataset.hpp"

namespace regio::python {
namespace {

/// Names and values for regio::set_option. The values are bytes, since a path need not be UTF-8.
using Settings = std::vector<std::pair<std::string, nb::bytes>>;

void make_options(ExampleOptions* place, const Settings& settings, const nb::dict& run_options, const Metadata& like,
                  const std::vector<std::string>& class_names, nb::handle on_note, nb::handle on_progress) {
  ExampleOptions options;
  for (const auto& [name, value] : settings) set_option(options, name, {value.c_str(), value.size()});
  suit_training(options, train_options_of(run_options));
  options.like = like;
  options.class_names = class_names;
  options.on_note = sentence_listener(on_note);
  options.on_progress = [listener = shared(on_progress), pace = Pace()](int64_t done, int64_t total) mutable {
    if (!pace.is_due()) return;
    const WithGil gil;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    if (!listener->is_none()) (*listener)(done, total);
  };
  new (place) ExampleOptions(std::move(options));
}

/// Makes examples of what an iterator over regio._examples.Example gives, and keeps the last one's arrays alive.
class ExampleIterator {
 public:
  explicit ExampleIterator(nb::handle iterator) : iterator_(iterator) {}

  std::optional<Example> operator()() {
    const WithGil gil;
    const nb::object given = nb::steal(PyIter_Next(iterator_.ptr()));
    if (given.is_valid()) return example_of(given);
    if (PyErr_Occurred() != nullptr) throw nb::python_error();
    return std::nullopt;
  }

 private:
  Example example_of(nb::handle given) {
    Example example;
    if (const nb::object pixels = given.attr("pixels"); !pixels.is_none()) {
      array_ = tensor_of(pixels);
      example.pixels = {.bytes = array_.values<uint8_t>(),
                        .height = array_.shape()[0],
                        .width = array_.shape()[1],
                        .channels = array_.shape()[2],
                        .orientation = nb::cast<int64_t>(given.attr("orientation"))};
    } else if (const nb::object samples = given.attr("samples"); !samples.is_none()) {
      array_ = tensor_of(samples);
      example.samples = {array_.values<float>(), nb::cast<int64_t>(given.attr("rate")), array_.shape()[1]};
    }
    for (const nb::handle box : given.attr("boxes")) {
      example.boxes.push_back({nb::cast<std::string>(box[0]), nb::cast<std::array<double, 4>>(box[1])});
    }
    example.fields = nb::cast<std::map<std::string, std::string>>(given.attr("fields"));
    example.json = nb::cast<std::string>(given.attr("json"));
    return example;
  }

  nb::handle iterator_;
  Tensor array_;
};

std::unique_ptr<Dataset> open_source(nb::handle source, const Model& model, const ExampleOptions& options, Use use) {
  Path path;
  const bool is_path = PyIter_Check(source.ptr()) == 0;
  if (is_path && !nb::try_cast(source, path)) throw Error(ErrorKind::Invalid, "a path cannot hold a zero byte");
  ExampleIterator next(source);
  const WithoutGil unlocked;
  return is_path ? open_examples(path, model, options, use) : open_examples(std::ref(next), model, options, use);
}

std::unique_ptr<Dataset> ask_function(const Model& model, const nb::callable& read, int64_t size,
                                      const std::vector<std::string>& class_names, bool augments) {
  const auto reader = [model, kept = shared(read)](int64_t row, uint64_t /*seed*/) {
    const WithGil gil;
    const nb::object given = (*kept)(row);
    return batch_of(model, given[0], given[1]);
  };
  return callback_dataset(model, {.size = size, .read = reader, .augments = augments, .class_names = class_names});
}

}  // namespace

void bind_data(nb::module_& module) {
  using Names = std::vector<std::string>;
  using Owned = std::unique_ptr<Dataset>;
  nb::enum_<Use>(module, "Use")
      .value("training", Use::Training)
      .value("evaluation", Use::Evaluation)
      .value("prediction", Use::Prediction);
  nb::class_<ExampleOptions>(module, "ExampleOptions")
      .def("__init__", make_options, "settings"_a, "run_options"_a, "like"_a, "class_names"_a, "on_note"_a,
           "on_progress"_a.none());
  nb::class_<Dataset>(module, "Dataset", "What a regio.Data holds. One thread at a time may use it.")
      .def_static("open", open_source, "source"_a, "model"_a, "options"_a, "use"_a)
      .def_static(
          "of_arrays",
          [](const Model& model, nb::handle inputs, nb::handle labels, const Names& class_names) -> Owned {
            return std::make_unique<TensorDataset>(model, batch_of(model, inputs, labels), class_names);
          },
          "model"_a, "inputs"_a.none(), "labels"_a.none(), "class_names"_a)
      .def_static("of_function", ask_function, "model"_a, "read"_a, "size"_a, "class_names"_a, "augments"_a)
      .def("__len__", &Dataset::size)
      .def_prop_ro("class_names", [](const Dataset& data) { return texts_of(data.class_names()); })
      .def_prop_ro("metadata", &Dataset::metadata);
  module.def(
      "draw_boxes",
      [](const Path& photo, const std::vector<FoundBox>& boxes, const Path& path) {
        data::draw_boxes(photo, boxes, path);
      },
      "photo"_a, "boxes"_a, "path"_a, nb::call_guard<WithoutGil>(),
      "Writes a photo's file with the boxes that were predicted for it: as PNG if `path` ends so, or else as JPEG.");
}

}  // namespace regio::python
