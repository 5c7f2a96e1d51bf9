#include "training_log.hpp"

#include <cerrno>
#include <filesystem>
#include <fstream>

#include "core/os/path.hpp"
#include "regio/files.hpp"

namespace regio::cli {
namespace {

/// Orders records: a step's validation follows that step.
int64_t position_of(const Json& record) {
  return 2 * record["step"].get<int64_t>() + (record.contains("val_loss") ? 1 : 0);
}

}  // namespace

void TrainingLog::add(const StepReport& report) {
  if (log_path_.empty() && curve_path_.empty()) return;
  write({{"step", report.step},
         {"epoch", report.epoch},
         {"loss", report.loss},
         {"lr", report.learning_rate},
         {"grad_norm", report.gradient_norm},
         {"step_ms", report.step_ms},
         {"skipped", report.skipped}});
}

void TrainingLog::add_validation(int64_t step, const Evaluation& evaluation) {
  write({{"step", step},
         {"val_loss", evaluation.loss},
         {"val_accuracy", evaluation.accuracy ? Json(*evaluation.accuracy) : Json()}});
}

void TrainingLog::plot(const Json& record) {
  const bool validation = record.contains("val_loss");
  const Json loss = record.value(validation ? "val_loss" : "loss", Json());
  if (curve_path_.empty() || !loss.is_number()) return;
  (validation ? curve_.validation : curve_.training).push_back({record["step"].get<int64_t>(), loss.get<double>()});
}

void TrainingLog::resume_before(const Json& record) {
  const std::filesystem::path path = to_path(log_path_);
  std::error_code failed;
  if (!std::filesystem::is_regular_file(path, failed)) return;
  uintmax_t kept_bytes = 0;
  if (position_of(record) > 2) {
    std::ifstream earlier(path, std::ios::binary);
    for (std::string line; std::getline(earlier, line) && !earlier.eof(); kept_bytes += line.size() + 1) {
      const Json old = Json::parse(line, nullptr, false);
      if (!old.contains("step") || !old["step"].is_number_integer() || position_of(old) >= position_of(record)) break;
      plot(old);
    }
  }
  std::filesystem::resize_file(path, kept_bytes);
}

void TrainingLog::write(const Json& record) {
  if (!log_path_.empty() && first_errno_ == 0) {
    if (!file_) {
      resume_before(record);
      file_.reset(std::fopen(log_path_.c_str(), "ab"));
    }
    const std::string line = to_line(record) + "\n";
    if (!file_ || std::fputs(line.c_str(), file_.get()) < 0 || std::fflush(file_.get()) != 0) first_errno_ = errno;
  }
  plot(record);
}

void TrainingLog::finish() {
  if (!curve_path_.empty() && !curve_.training.empty()) {
    OutputFile chart(curve_path_);
    chart.write(to_svg(curve_));
    chart.commit();
  }
  if (first_errno_ != 0) throw std::system_error(first_errno_, std::generic_category(), "cannot write " + log_path_);
}

}  // namespace regio::cli
