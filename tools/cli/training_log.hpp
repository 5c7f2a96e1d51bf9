// The record of a run: the JSON Lines log and the loss curve.
#pragma once

#include <cstdio>
#include <memory>

#include "json.hpp"
#include "loss_curve.hpp"
#include "regio/trainer.hpp"

namespace regio::cli {

/// The log is written as the run goes, from its first record on. A resumed run keeps the records that lead up to it.
class TrainingLog {
 public:
  /// An empty path is not written.
  TrainingLog(std::string log_path, std::string curve_path)
      : log_path_(std::move(log_path)), curve_path_(std::move(curve_path)) {}

  void add(const StepReport& report);
  void add_validation(int64_t step, const Evaluation& evaluation);
  /// Draws the curve. Throws if a record could not be written, which is no reason to stop a run before that.
  void finish();

 private:
  void write(const Json& record);
  void resume_before(const Json& record);
  void plot(const Json& record);

  std::string log_path_;
  std::string curve_path_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_{nullptr, std::fclose};
  int first_errno_ = 0;
  LossCurve curve_;
};

}  // namespace regio::cli
