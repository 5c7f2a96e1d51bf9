// The commands that turn files into one file.
#include "commands.hpp"
#include "evaluation.hpp"
#include "job.hpp"
#include "results.hpp"

namespace regio::cli {

void run_command(const Arguments& arguments) {
  const Model model = load_model(arguments);
  check_outputs(arguments, model);
  Runner runner(model, run_options(arguments));
  data::write_npz(arguments.out, runner.run(load_inputs(arguments)));
}

void grad_command(const Arguments& arguments) {
  const Model model = load_model(arguments);
  check_outputs(arguments, model);
  Runner runner(model, run_options(arguments));
  const Tensors inputs = load_inputs(arguments);
  const Tensors arriving = load_arrays(arguments.output_gradients, arguments);
  data::write_npz(arguments.out, runner.gradients(inputs, arriving, arguments.train.train.pattern));
}

void merge_command(const Arguments& arguments) {
  const Model model = load_model(arguments);
  check_outputs(arguments, model);
  if (!arguments.requantise) return model.save(arguments.out);
  std::unique_ptr<Dataset> examples;
  if (!arguments.data.empty()) examples = open_examples(arguments.data, model, reporting_data_options(arguments));
  requantise(model, examples.get(), arguments).first.save(arguments.out);
}

}  // namespace regio::cli
