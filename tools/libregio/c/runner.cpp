#include "tools/libregio/c/boundary.hpp"

using namespace regio::capi;

struct regio_runner {
  regio::Model model;
  regio::Runner runner;
  regio::CancelCheck cancelled;
  Descriptions outputs;
};

namespace {

regio_run_options default_run_options() {
  const regio::RunOptions options;
  return {.threads = options.threads, .cached_plans = options.cached_plans};
}

}  // namespace

std::pair<regio::RunOptions, regio::CancelCheck> regio::capi::run_options_of(const regio_run_options* given) {
  const regio_run_options options = read_sized(given, default_run_options());
  if (options.precision < REGIO_PRECISION_AUTO || options.precision > REGIO_PRECISION_MIXED)
    refuse("precision has the unknown value " + std::to_string(options.precision));
  const Precision precision = options.precision == REGIO_PRECISION_MIXED ? Precision::Mixed : Precision::Float32;
  return {{thread_count(options.threads), options.cached_plans, options.eval_mode != 0, options.memory_budget_bytes,
           precision},
          cancel_check(options.cancelled, options.user)};
}

void regio_run_options_init(regio_run_options* options, size_t struct_size) {
  write_sized(default_run_options(), options, struct_size);
}

regio_status regio_runner_create(const regio_model* model, const regio_run_options* options, regio_runner** runner,
                                 regio_error* error) {
  return create(runner, error, [&] {
    const regio::Model& loaded = required(model, "model")->model;
    const auto [chosen, cancelled] = run_options_of(options);
    return new regio_runner{loaded, regio::Runner(loaded, chosen), cancelled};
  });
}

void regio_runner_free(regio_runner* runner) { delete runner; }

regio_status regio_runner_describe_outputs(regio_runner* runner, const regio_tensor* inputs, size_t input_count,
                                           const regio_tensor** outputs, size_t* output_count, regio_error* error) {
  return guarded(error, [&] {
    const regio::Tensors given = borrowed(inputs, input_count, required(runner, "runner")->model.inputs());
    runner->outputs = Descriptions(runner->runner.output_specs(given, runner->cancelled));
    *required(outputs, "outputs") = runner->outputs.list(output_count);
  });
}

regio_status regio_runner_run(regio_runner* runner, const regio_tensor* inputs, size_t input_count,
                              const regio_tensor* outputs, size_t output_count, regio_error* error) {
  return guarded(error, [&] {
    const regio::Model& model = required(runner, "runner")->model;
    runner->runner.run_into(borrowed(inputs, input_count, model.inputs()),
                            borrowed(outputs, output_count, model.outputs()), runner->cancelled);
  });
}
