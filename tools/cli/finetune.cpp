#include "finetune.hpp"

#include "commands.hpp"
#include "evaluation.hpp"
#include "interrupt.hpp"
#include "job.hpp"
#include "regio/files.hpp"
#include "results.hpp"
#include "terminal.hpp"
#include "training_log.hpp"

namespace regio::cli {
namespace {

FitResult fit_in_view(Trainer& trainer, Dataset& training, Dataset* validation, TrainingLog& log) {
  ProgressBar bar;
  std::optional<double> recent_loss;
  FitCallbacks callbacks;
  callbacks.on_step = [&](const StepReport& report) {
    log.add(report);
    if (!report.skipped) recent_loss = 0.9 * recent_loss.value_or(report.loss) + 0.1 * report.loss;
    const double shown = recent_loss.value_or(report.loss);
    bar.show("step", report.step, report.total_steps, fmt::format("epoch {}  loss {:.4f}  ", report.epoch, shown));
    if (report.step == report.total_steps) say(fmt::format("step {0}/{0}  loss {1:.4f}", report.step, shown));
  };
  callbacks.on_validation = [&](int64_t step, const Evaluation& evaluation) {
    log.add_validation(step, evaluation);
    say(fmt::format("step {}  validation {}", step, summary_of(evaluation)));
  };
  callbacks.on_note = [](const std::string& note) { say(with_flags(note)); };
  callbacks.on_warning = [](const std::string& warning) { say("warning: " + with_flags(warning)); };
  callbacks.cancelled = interrupted;
  defer_interrupts();
  return trainer.fit(training, validation, callbacks);
}

void save_adapter(const Arguments& arguments, const Trainer& trainer, const std::string& path) {
  arguments.peft_format ? trainer.save_peft_adapter(path) : trainer.save_adapter(path);
}

/// Keeps the work of an interrupted run, though not under the name of a finished one. Returns what to tell the user.
std::string keep_interrupted(const Arguments& arguments, const Model& model, const Trainer& trainer, int64_t steps) {
  const std::string& directory = arguments.train.checkpoint_directory;
  if (steps == 0) return "interrupted before the first step.";
  if (!directory.empty()) {
    return fmt::format("interrupted after step {}. The same command resumes from {}.", steps, directory);
  }
  const std::string tuned = interrupted_path(arguments.out, arguments, model);
  const std::string adapter = interrupted_path(arguments.adapter_out, arguments, model);
  if (tuned.empty() && adapter.empty()) return fmt::format("interrupted after step {}.", steps);
  if (!adapter.empty()) save_adapter(arguments, trainer, adapter);
  if (!tuned.empty()) trainer.save_model(tuned);
  return fmt::format(
      "interrupted after step {}. The weights so far are in {}{}{}; --checkpoint DIR makes a run resumable.", steps,
      tuned, tuned.empty() || adapter.empty() ? "" : " and ", adapter);
}

}  // namespace

FitResult finetune(const Arguments& arguments) {
  const Model model = load_model(arguments);
  check_outputs(arguments, model);
  const std::unique_ptr<Dataset> training = open_examples(arguments.data, model, reporting_data_options(arguments));
  std::unique_ptr<Dataset> validation = open_validation(arguments, model, *training);
  Trainer trainer(model, arguments.train, *training);
  // What PEFT's format cannot hold is better known now than after the run.
  if (arguments.peft_format && !arguments.adapter_out.empty()) trainer.check_peft_adapter();
  TrainingLog log(arguments.log, arguments.curve);
  FitResult result = fit_in_view(trainer, *training, validation.get(), log);
  if (result.end == FitEnd::Cancelled) {
    const std::string outcome = keep_interrupted(arguments, model, trainer, result.steps);
    log.finish();
    throw Error(ErrorKind::Cancelled, outcome);
  }
  if (!arguments.adapter_out.empty()) save_adapter(arguments, trainer, arguments.adapter_out);
  if (!arguments.out.empty() && arguments.requantise) {
    const Model tuned = Trainer(std::move(trainer)).model();  // the trainer's memory goes before the evaluation
    if (!validation && arguments.train.validation_split == 0) validation = training->open_validation();
    const auto [rounded, evaluation] = requantise(tuned, validation ? validation.get() : training.get(), arguments);
    rounded.save(arguments.out);
    result.after = validation ? evaluation : std::nullopt;  // any other figure is not this file's
  } else if (!arguments.out.empty()) {
    trainer.save_model(arguments.out);
  }
  if (result.steps == 0 && !arguments.curve.empty()) say("There is no curve, since the head was solved without steps.");
  if (result.steps == 0 && !result.before && !arguments.log.empty()) OutputFile(arguments.log).commit();
  log.finish();
  if (interrupted()) throw Error(ErrorKind::Cancelled, "interrupted after the training, whose results are written.");
  return result;
}

void finetune_command(const Arguments& arguments) {
  const FitResult result = finetune(arguments);
  if (arguments.json) {
    return print(to_line({{"steps", result.steps},
                          {"skipped_steps", result.skipped_steps},
                          {"kept_step", result.kept_step},
                          {"stopped_early", result.end == FitEnd::StoppedEarly},
                          {"summary", with_flags(result.summary)},
                          {"before", result.before ? to_json(*result.before) : Json()},
                          {"after", result.after ? to_json(*result.after) : Json()}}));
  }
  if (result.before) print("before: " + summary_of(*result.before));
  if (result.after) {
    print("after:  " + summary_of(*result.after));
    print_classes(*result.after);
  }
  print(with_flags(result.summary));
  if (result.skipped_steps > 0) print(fmt::format("{} steps were skipped.", result.skipped_steps));
  for (const std::string& path : {arguments.out, arguments.adapter_out}) {
    if (!path.empty()) print(fmt::format("Wrote {}.", plain(path)));
  }
}

}  // namespace regio::cli
