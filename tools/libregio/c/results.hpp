// Results in C's form, with all that they point to.
#pragma once

#include "tools/libregio/c/boundary.hpp"

namespace regio::capi {

/// For what points into itself.
struct Pinned {
  Pinned() = default;
  Pinned(const Pinned&) = delete;
  Pinned& operator=(const Pinned&) = delete;
};

/// Sentences of the library, with each option called as C does.
class Sentences : Pinned {
 public:
  explicit Sentences(std::vector<std::string> sentences);
  const char* const* list(size_t* count) const { return given_out(&pointers_, count); }

 private:
  std::vector<std::string> sentences_;
  std::vector<const char*> pointers_;
};

class EvaluationView : public regio_evaluation, Pinned {
 public:
  explicit EvaluationView(const Evaluation& evaluation);

 private:
  std::vector<ClassResult> classes_;
  std::vector<regio_class_result> results_;
  std::vector<double> ap50_;
};

class FitView : public regio_fit_result, Pinned {
 public:
  explicit FitView(const FitResult& result);

 private:
  std::string summary_;
  std::vector<int64_t> validation_rows_;
  std::unique_ptr<EvaluationView> before_;
  std::unique_ptr<EvaluationView> after_;
};

class PredictionView : public regio_prediction, Pinned {
 public:
  explicit PredictionView(Prediction prediction);

 private:
  Prediction found_;
  std::vector<regio_class_probability> classes_;
  std::vector<regio_box> boxes_;
};

}  // namespace regio::capi
