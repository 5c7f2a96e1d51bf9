#include "job.hpp"

#include <filesystem>
#include <set>

#include "terminal.hpp"

namespace regio::cli {

Model load_model(const Arguments& arguments) {
  const Model model = Model::load(arguments.model, arguments.load);
  return arguments.adapter.empty() ? model : model.with_adapter(arguments.adapter);
}

Tensors load_inputs(const Arguments& arguments) {
  return arguments.inputs.empty() ? Tensors() : data::read_arrays(arguments.inputs);
}

data::Options reporting_data_options(const Arguments& arguments) {
  data::Options options = arguments.data_options;
  options.on_note = say;
  options.on_progress = [bar = std::make_shared<ProgressBar>()](int64_t done, int64_t total) {
    bar->show("image", done, total, "");
  };
  return options;
}

void check_outputs(const Arguments& arguments, const Model& model) {
  std::vector<std::string> inputs{arguments.model};
  inputs.insert(inputs.end(), {arguments.adapter, arguments.inputs, arguments.output_gradients, arguments.data,
                               arguments.validation});
  std::set<std::filesystem::path> outputs;
  for (const std::string& output : {arguments.out, arguments.adapter_out, arguments.log, arguments.curve}) {
    if (output.empty()) continue;
    model.check_destination(output);
    std::error_code absent;
    if (std::filesystem::is_other(output, absent)) continue;  // such as /dev/null
    for (const std::string& input : inputs) {
      if (std::filesystem::equivalent(output, input, absent)) {
        throw Error(ErrorKind::Invalid,
                    fmt::format("cannot write {}: it is the input {}. Choose another name.", output, input));
      }
    }
    if (!outputs.insert(std::filesystem::weakly_canonical(std::filesystem::absolute(output))).second) {
      throw UsageError(fmt::format("{} is named for two results", output));
    }
  }
}

}  // namespace regio::cli
