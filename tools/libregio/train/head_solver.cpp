#include "tools/libregio/train/head_solver.hpp"

#include <algorithm>
#include <cmath>

#include "core/arithmetic.hpp"
#include "tools/libregio/session/feeds.hpp"
#include "tools/libregio/train/head_problem.hpp"

namespace regio {
namespace {

/// The solver holds some twenty copies of the head. Steps on a larger one take less memory.
constexpr int64_t kMostHeadValues = 2 << 20;
constexpr int kIterationsOnPath = 30;
/// Few, since the bias of a class without examples falls for ever.
constexpr int kBiasIterations = 10;
constexpr int kFinalIterations = 100;

/// Cross-validation tries penalties that fall by this factor, until two in a row gain nothing.
constexpr double kPathFactor = 4;
constexpr int kPathLength = 10;
constexpr double kLeastGain = 0.01;
/// A cross-entropy falls for ever once the classes are apart, and a head that is too sure makes others hard to add. So
/// the path ends at this share of what the bias alone leaves.
constexpr double kLeastEntropyShare = 0.035;
/// Where it cannot: the place on that path that suited most pretrained models.
constexpr int kUsualPlace = 3;
/// The loss favours a stronger penalty than the accuracy does.
constexpr double kFinalWeakening = 2;
/// Fewer held-out examples tell nothing, and more do not change the choice.
constexpr int64_t kLeastInFolds = 10;
constexpr int64_t kEnoughHeldOut = 400;

/// Without a record, the share of the new examples that is taken from the absent classes. More costs those more than
/// it gains.
constexpr double kCautiousShare = 0.85;
constexpr double kCautiousFactor = 1.3;
constexpr int kCautiousLength = 32;

/// What lies between the head's features and the loss.
struct Tail {
  bool reads_inputs = false;
  bool reshapes = false;  ///< It may have a batch size baked in.
};

Tail tail_of(const TrainStep& step, const Objective& objective) {
  const GraphIndex index(step.tuning().network->graph());
  Tail tail;
  Names seen{step.tuning().head.value().features};
  for (std::vector<std::string> pending = objective.values(); !pending.empty();) {
    const std::string name = std::move(pending.back());
    pending.pop_back();
    if (!seen.insert(name).second) continue;
    const Node* node = index.producer(name);
    tail.reads_inputs |= node == nullptr && index.is_activation(name);
    if (node == nullptr) continue;
    tail.reshapes |= operands_of(*node) == nullptr || has_operand(*node, OperandRole::Extents);
    visit_nested(*node,
                 [&](const Node& inner) { pending.insert(pending.end(), inner.inputs.begin(), inner.inputs.end()); });
  }
  return tail;
}

/// How many folds are held out in turn. Many classes have many examples, so the bound on memory costs them nothing.
int64_t most_folds(const TrainStep& step) {
  return std::min<int64_t>(ceil_div(kFolds * kEnoughHeldOut, 2 * solved_rows(step)), kFolds);
}
int folds_to_hold_out(const TrainStep& step, const FeatureFolds& folds) {
  int count = 0;
  int64_t held_out = 0;
  while (count < most_folds(step) && held_out < kEnoughHeldOut && folds.size_of(count) > 0)
    held_out += folds.size_of(count++);
  return held_out >= kLeastInFolds ? count : 0;
}

class HeadSolver {
 public:
  /// No penalty should hold a blank head back from the classes' shares, or any head from the targets' mean.
  HeadSolver(const HeadProblem& problem, const LossTerm& term, bool is_blank)
      : problem_(problem), start_(problem.origin()) {
    Point biased = start_;
    fit_bias(biased);
    Point gradient(start_.size());
    const double loss = problem_.loss(biased, gradient, -1);
    if (!std::isfinite(loss) || !std::isfinite(dot(gradient, gradient)))
      fail("the head cannot be solved, since the loss or its gradient is not finite{}",
           problem_.place_not_finite(start_));
    strongest_ = loss == 0 ? 0 : dot(gradient, gradient) / std::abs(loss);
    if (term.classifies()) enough_ = kLeastEntropyShare * loss;
    if (is_blank || term.is_regression()) start_ = std::move(biased);
  }

  double usual_penalty() const { return strongest_ / std::pow(kPathFactor, kUsualPlace); }

  Point solved(double penalty) const {
    Point x = start_;
    descend(x, penalty, -1, kFinalIterations);
    return x;
  }

  /// Lowers the penalty from where it allows next to no change, and stops as soon as `is_enough`.
  Point solved_cautiously(const std::function<bool(const Point&)>& is_enough) const {
    Point x = start_;
    for (int place = 0; place < kCautiousLength && (place == 0 || !is_enough(x)); ++place)
      descend(x, 2 * strongest_ / std::pow(kCautiousFactor, place), -1, kIterationsOnPath);
    return x;
  }

  /// Sets `penalty` to the one that does best on held-out folds, and gives that result. With `may_stay`, a head that no
  /// change improves gets one that allows next to none.
  Evaluation cross_validate(int64_t folds, bool may_stay, double& penalty) const {
    std::vector<Point> points(folds, start_);
    std::optional<Evaluation> best;
    if (may_stay) best = problem_.evaluate(points);
    penalty = strongest_ * std::pow(kPathFactor, kUsualPlace);
    for (int place = 1, misses = 0; place <= kPathLength && misses < 2 && !(best && best->loss < enough_); ++place) {
      const double tried = strongest_ / std::pow(kPathFactor, place);
      for (int fold = 0; fold < folds; ++fold) descend(points[fold], tried, fold, kIterationsOnPath);
      Evaluation found = problem_.evaluate(points);
      if (best && !(found.loss < best->loss - kLeastGain * std::abs(best->loss))) {
        ++misses;
        continue;
      }
      misses = 0;
      penalty = found.loss < enough_ ? tried : tried / kFinalWeakening;
      best = std::move(found);
    }
    return best.value();
  }

 private:
  void fit_bias(Point& point) const {
    const auto by_bias = [&](const Point& x, Point& gradient) {
      const double loss = problem_.loss(x, gradient, -1);
      for (size_t k = 0; k < x.size(); ++k) gradient[k] *= problem_.is_bias(k) ? 1 : 0;
      return loss;
    };
    minimise(by_bias, point, kBiasIterations, 0);
  }

  void descend(Point& x, double penalty, int left_out, int iterations) const {
    const auto penalised = [&](const Point& at, Point& gradient) {
      const double loss = problem_.loss(at, gradient, left_out);
      Point change = at;
      add_scaled(change, -1, start_);
      add_scaled(gradient, penalty, change);
      return loss + penalty / 2 * dot(change, change);
    };
    minimise(penalised, x, iterations, penalty);
  }

  const HeadProblem& problem_;
  Point start_;
  /// Under this penalty, the tangent at the start promises to take away the whole loss. It makes the others
  /// independent of the units of the loss.
  double strongest_ = 0;
  double enough_ = -INFINITY;  ///< A loss that ends the path.
};

/// Whether the absent classes have lost enough of the examples: of those of the added classes, if there are any.
bool wins_enough(const HeadProblem& problem, const Point& x, const KeptClasses& kept,
                 const std::vector<int32_t>& classes) {
  const int64_t first = std::ranges::max(classes) >= kept.old_count ? kept.old_count : 0;
  double examples = 0;
  double won = 0;
  problem.visit_winners(x, [&](int64_t position, int64_t winner) {
    if (classes[position] < first) return;
    ++examples;
    won += std::ranges::binary_search(kept.absent, winner) ? 0 : 1;
  });
  return won >= kCautiousShare * examples;
}

}  // namespace

bool can_solve_head(TrainStep& step, const Objective& objective, const Batch& sample) {
  const std::optional<LinearHead>& head = step.tuning().head;
  if (!head || !step.recipe().edits.trained.contains(head->weight) || objective.compares_views()) return false;
  if (solved_rows(step) * head->width > kMostHeadValues || !has_feature_vectors(step, objective, sample)) return false;
  const Names needed = GraphIndex(step.tuning().network->graph()).needed_for(objective.values());
  return needed.contains(head->weight) && !tail_of(step, objective).reads_inputs &&
         step.probe().facts(sample.inputs, {}).mixing.kind != Mixing::Certain;
}

int64_t solver_bytes(const TrainStep& step) {
  const LinearHead& head = step.tuning().head.value();
  const int64_t points = kLbfgsPoints + most_folds(step) + 3;  // the start, the distance from it, and a plan's result
  constexpr int64_t kHeadsInArena = 4;
  constexpr int64_t kPlanningBytes = 2 << 20;
  constexpr int64_t kChunks = kFolds + 4;
  const int64_t values = (points * solved_rows(step) + kHeadsInArena * head.classes) * (head.width + 1) +
                         kChunks * most_chunk_rows(head) * (head.width + head.classes);
  return values * int64_t{sizeof(float)} + kSmallShelfBytes + kPlanningBytes;
}

Solution solve_head(TrainStep& step, const Objective& objective, StageRun& run, const FeatureVisitor& also,
                    const CancelCheck& cancelled) {
  const Edits& edits = step.recipe().edits;
  const std::vector<int32_t>& classes = run.data().survey.classes;
  const int64_t file_rows = step.session().batch_layout().fixed_size;
  std::optional<int64_t> fixed_rows;
  if (tail_of(step, objective).reshapes) fixed_rows = file_rows > 0 ? file_rows : step.recipe().training.batch_size;
  const FeatureFolds folds(step, objective, run, fixed_rows, also, cancelled);
  // Nothing tells what the absent classes' examples are like, so the rows only grow along the new ones.
  const bool is_cautious = !edits.kept.absent.empty() && !edits.kept.are_recorded && !classes.empty();
  const HeadProblem problem(step, objective, folds, is_cautious, cancelled);
  const bool is_blank = !edits.new_head.empty() && !step.state().is_trained;
  const HeadSolver solver(problem, objective.measured(), is_blank);

  Solution solution{.copies = folds.copies()};
  if (is_cautious) {
    problem.apply(
        solver.solved_cautiously([&](const Point& x) { return wins_enough(problem, x, edits.kept, classes); }));
  } else {
    double penalty = step.stage().penalty.value_or(solver.usual_penalty());
    const int fold_count = folds_to_hold_out(step, folds);
    if (!step.stage().penalty && fold_count > 0)
      solution.estimate = solver.cross_validate(fold_count, !is_blank, penalty);
    problem.apply(solver.solved(penalty));
    step.stage().penalty = penalty;
  }
  step.state().is_trained = true;
  step.session().release_memory();
  return solution;
}

}  // namespace regio
