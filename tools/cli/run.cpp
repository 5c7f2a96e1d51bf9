// The commands that turn files into one file.
#include "commands.hpp"
#include "job.hpp"

namespace regio::cli {

void run_command(const Arguments& arguments) {
  const Model model = load_model(arguments);
  check_outputs(arguments, model);
  Runner runner(model, {.threads = arguments.threads});
  data::write_npz(arguments.out, runner.run(load_inputs(arguments)));
}

void grad_command(const Arguments& arguments) {
  const Model model = load_model(arguments);
  check_outputs(arguments, model);
  Runner runner(model, {.threads = arguments.threads});
  const Tensors inputs = load_inputs(arguments);
  const Tensors arriving = data::read_arrays(arguments.output_gradients);
  data::write_npz(arguments.out, runner.gradients(inputs, arriving, arguments.train.train.pattern));
}

void merge_command(const Arguments& arguments) {
  const Model model = load_model(arguments);
  check_outputs(arguments, model);
  model.save(arguments.out);
}

}  // namespace regio::cli
