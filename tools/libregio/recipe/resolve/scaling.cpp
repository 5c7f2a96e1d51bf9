#include "tools/libregio/recipe/resolve/scaling.hpp"

#include <algorithm>

#include "tools/libregio/edit/graph/scaling.hpp"
#include "tools/libregio/recipe/loss_terms.hpp"
#include "tools/libregio/recipe/probe/fixed_tensors.hpp"
#include "tools/libregio/recipe/probe/weight_uses.hpp"
#include "tools/libregio/session/feeds.hpp"

namespace regio {
namespace {

/// Of fewer examples, only an order of magnitude is stored.
constexpr double kLeastDescribed = 10;
/// Fewer weights may look untrained by chance.
constexpr double kLeastTelling = 16;
/// Numbers within this factor of 1 train as they are.
constexpr double kNearUnit = 4;

/// The nearest, or 0 for 0.
double power_of_two(double x) {
  return x == 0 ? 0 : std::copysign(std::exp2(std::clamp(std::round(std::log2(std::abs(x))), -60.0, 60.0)), x);
}

/// Where a column's numbers lie. Its scale is a power of two, so dividing by it rounds nothing.
struct Unit {
  double centre = 0;
  double scale = 1;

  bool is_near_one() const {
    return scale >= 1 / kNearUnit && scale < kNearUnit && std::abs(centre) <= kNearUnit * scale;
  }
};

/// Zeros do not shrink the scale, so that a rare event or a pixel at the border is not blown up.
Unit unit_of(const Moments& column) {
  const double sparsity = std::sqrt(column.count / std::max(column.nonzero, 1.0));
  const bool is_described = column.nonzero >= kLeastDescribed && column.squares > 0;  // copies count as one
  const double scale = power_of_two(sparsity * (is_described ? column.deviation() : column.rms()));
  if (!is_described && scale >= 1.0 / 64 && scale < kNearUnit) return {};  // so few numbers may be small by chance
  if (!is_described) return {sparsity == 1 ? power_of_two(column.mean) : 0, scale};
  return {std::round(16 * column.mean / scale) * scale / 16, scale};
}

/// A column that is nearly always zero tells little of its scale, so it gets at least the usual one.
std::vector<Unit> units_of(const Columns& columns) {
  std::vector<Unit> units;
  std::vector<double> scales;
  for (const Moments& column : columns.moments) {
    units.push_back(unit_of(column));
    if (column.nonzero >= kLeastDescribed) scales.push_back(units.back().scale);
  }
  std::ranges::sort(scales);
  const double usual = scales.empty() ? 1 : scales[scales.size() / 2];
  for (size_t k = 0; k < units.size(); ++k) {
    const Moments& column = columns.moments[k];
    if (column.nonzero < std::min(kLeastDescribed, column.count)) units[k].scale = std::max(units[k].scale, usual);
  }
  return units;
}

bool are_near_one(const std::vector<Unit>& units) { return std::ranges::all_of(units, &Unit::is_near_one); }

/// The root of the mean square of a figure over the columns.
double pooled(const Columns& columns, double (Moments::*figure)() const) {
  Moments all;
  for (const Moments& column : columns.moments) all.add((column.*figure)());
  return all.rms();
}

/// By how many octaves a layer's results, and their spread over the examples, miss 1.
double octaves_off(const Columns& results) {
  const auto octaves = [](double x) { return std::abs(std::log2(std::max(x, 1e-30))); };
  const bool has_spread = results.moments.at(0).count >= kLeastDescribed;
  return octaves(pooled(results, &Moments::rms)) + (has_spread ? octaves(pooled(results, &Moments::deviation)) : 0);
}

/// Whether the weights of all layers fill the interval that PyTorch, or else Keras, draws them from. Even a little
/// training takes some of them outside it.
bool are_weights_as_drawn(const Network& network, const GraphIndex& index) {
  const auto fills = [&](double (*bound_of)(const Layer&)) {
    Moments shares;  // of their bounds
    for (const Node* node : index.nodes()) {
      for (const Layer& layer : layers_at(index, *node)) {
        const Tensor& weight = *index.initializer(layer.weight.name);
        const double bound = bound_of(layer);
        for (int64_t row = 0; row < weight.shape()[0]; ++row) {
          for (const double value : weight.rows(row, row + 1).to_vector<double>()) {
            if (std::abs(value) > bound * (1 + 1e-6)) return false;
            shares.add(value / bound);
          }
        }
        if (network.release_pages) network.release_pages(weight);
      }
    }
    return shares.count >= kLeastTelling && shares.rms() > 0.45;  // it is 0.58 for a uniform draw
  };
  return fills([](const Layer& layer) { return 1 / std::sqrt(layer.inputs); }) ||
         fills([](const Layer& layer) { return std::sqrt(6.0 / (layer.inputs + layer.outputs)); });
}

/// Other ways of drawing the weights leave the biases at zero.
bool looks_untrained(const TunedNetwork& model) {
  if (!model.adapters.empty() || !recorded_loss(model.network.metadata).terms.empty()) return false;
  const GraphIndex index(model.network.graph);
  double zero_biases = 0;
  for (const auto& [name, use] : weight_uses(model.network, index, {})) {
    if (!use.is_bias) continue;
    if (!is_filled_with(*index.initializer(name), 0)) return are_weights_as_drawn(model.network, index);
    zero_biases += index.initializer(name)->size();
  }
  return zero_biases >= kLeastTelling || are_weights_as_drawn(model.network, index);
}

/// Where numbers that come from the inputs alone first meet weights. Whatever the graph does to them before, such as
/// a scaling of its own or picking out indices, is so left as it is.
struct Entry {
  Scaling scaling;
  std::string value;
  std::string result;  ///< Of the layer that it leads to.
  std::string weight;  ///< Likewise.
};

class EntrySearch {
 public:
  EntrySearch(const Network& network, const GraphIndex& index) : index_(index) {
    for (const auto& [name, use] : weight_uses(network, index, {})) {
      if (use.is_parameter) weighted_.insert(name);
    }
    weighted_ = index.computed_from(std::move(weighted_));
  }

  std::vector<Entry> find() {
    for (const Node* node : index_.nodes()) {
      for (const Layer& layer : layers_at(index_, *node)) {
        if (layer.slot != 0 && int_attribute(*node, "transA", 0) == 0) walk_back(layer);
      }
    }
    return entries_;
  }

 private:
  void walk_back(const Layer& layer) {
    for (std::vector<std::pair<const Node*, size_t>> pending{{index_.producer(layer.node), 0}}; !pending.empty();) {
      const auto [node, slot] = pending.back();
      pending.pop_back();
      const std::string& value = input_of(*node, slot);
      if (!index_.is_activation(value) || !seen_.emplace(node, slot).second) continue;
      const Node* producer = index_.producer(value);
      const bool drops_out = is_view(producer) && role_of(*producer, 1) == OperandRole::Setting;
      if (!weighted_.contains(value) && !drops_out) {
        const Scaling place{node->outputs[0], static_cast<int64_t>(slot)};
        if (can_scale(index_, place)) entries_.push_back({place, value, layer.result, layer.weight.name});
      } else if (first_role_is(producer, {OperandRole::Joined})) {
        for (size_t piece = 0; piece < producer->inputs.size(); ++piece) pending.emplace_back(producer, piece);
      } else if (is_view(producer) || normalises_without_units(producer)) {
        pending.emplace_back(producer, 0);
      }
    }
  }

  /// A normalisation whose running mean has been measured knows the units.
  bool normalises_without_units(const Node* node) const {
    if (node == nullptr || !has_operand(*node, OperandRole::Gain)) return false;
    const Tensor* mean = index_.stored_behind(input_of(*node, OperandRole::Statistic));
    return mean == nullptr || is_filled_with(*mean, 0);
  }

  const GraphIndex& index_;
  Names weighted_;  ///< The parameters, and what is computed from them.
  std::set<std::pair<const Node*, size_t>> seen_;
  std::vector<Entry> entries_;
};

class ScalingChoice {
 public:
  ScalingChoice(const Request& request, Recipe recipe, const Tuning& tuning, DataSample& sample, const Backend& backend)
      : request_(request),
        recipe_(std::move(recipe)),
        tuning_(tuning),
        network_(tuning.network->tuned().network),
        index_(network_.graph),
        sample_(sample),
        backend_(backend) {}

  std::vector<Scaling> make(const Note& note) {
    if (!takes_table()) return {};
    term_ = sample_.loss();
    std::vector<Entry> entries = far_entries();
    const Columns targets = has_target_columns() ? sample_.labels() : Columns();
    const std::optional<ScaledValue> old = scaled_value(index_, term_.output);
    const std::string& result = old ? old->unscaled : term_.output;
    const std::vector<Unit> units = result_units(result, targets);
    const bool restates_output = old || !are_near_one(units);
    if (entries.empty() && !restates_output) return {};
    sample_.check();

    const bool untrained = looks_untrained(request_.base->tuned());
    // Under other classes or another head, the outputs cannot tell what the layers before have learnt.
    const bool is_opaque = recipe_.edits.head || recipe_.edits.kept.old_count > 0;
    const bool has_learnt = !is_opaque && shows_learning(untrained, targets);
    if (has_learnt || (!untrained && (is_opaque || !can_start_over(entries)))) entries.clear();
    std::vector<Scaling> scalings = scalings_of(entries);
    const bool scales_targets = restates_output && !units.empty() && !has_learnt && is_small(result, scalings);
    if (scales_targets) {
      scalings.push_back(into_units(units));
    } else if (old && !term_.is_regression()) {  // it gives logits from now on
      scalings.push_back(into_units(std::vector<Unit>(index_.initializer(old->divisors)->size())));
    }
    if (!entries.empty() || scales_targets) {
      note(
          text("The model has not learnt in the data's units, which are far from 1, so fixed nodes now scale {}. The "
               "tuned model takes and gives the data's own units.",
               entries.empty()  ? "its results"
               : scales_targets ? "its inputs and its results"
                                : "its inputs"));
    }
    return scalings;
  }

 private:
  bool takes_table() const {
    const auto is_row = [](const Port* input) { return input->shape && input->shape->size() <= 2; };
    const bool broadcasts = network_.opsets.contains("") && network_.opsets.at("") >= 7;
    return broadcasts && std::ranges::all_of(required_inputs(network_.graph), is_row) && dense_type(index_);
  }

  bool has_target_columns() const {
    const ScoreLayout& scores = term_.scores;
    return term_.is_regression() && term_.dense && scores.holds != OutputMeaning::Kind::Distribution &&
           scores.class_axis == -1 && scores.order.empty() && can_scale(index_, {term_.output});
  }

  static std::vector<std::string> names_in(const std::vector<Entry>& entries, std::string Entry::*name) {
    std::vector<std::string> names(entries.size());
    std::ranges::transform(entries, names.begin(), name);
    return names;
  }

  static std::vector<Scaling> scalings_of(const std::vector<Entry>& entries) {
    std::vector<Scaling> scalings(entries.size());
    std::ranges::transform(entries, scalings.begin(), &Entry::scaling);
    return scalings;
  }

  Tuning tuned_with(std::vector<Scaling> scalings) {
    recipe_.edits.scalings = std::move(scalings);
    return tune(request_.base, recipe_, backend_);
  }

  /// Those with a column that is far from unit scale, each with the scaling that standardises it.
  std::vector<Entry> far_entries() const {
    std::vector<Entry> entries = EntrySearch(network_, index_).find();
    const std::vector<Columns> columns = sample_.columns(tuning_, names_in(entries, &Entry::value));
    for (size_t k = 0; k < entries.size(); ++k) {
      const std::vector<Unit> units = units_of(columns[k]);
      if (columns[k].rank != 2 || !std::isfinite(pooled(columns[k], &Moments::rms)) || are_near_one(units)) continue;
      for (const Unit& unit : units) {
        entries[k].scaling.offsets.push_back(static_cast<float>(unit.centre));
        entries[k].scaling.divisors.push_back(static_cast<float>(unit.scale));
      }
    }
    std::erase_if(entries, [](const Entry& entry) { return entry.scaling.offsets.empty(); });
    return entries;
  }

  /// Weights that look untrained must halve the errors of guessing. Of others, any sign counts, since the data may have
  /// drifted from what they learnt on.
  bool shows_learning(bool untrained, const Columns& targets) const {
    const Evaluation found = sample_.evaluation(tuning_);
    if (term_.classifies()) {
      const double error = 1 - found.accuracy.value();
      const double guess = 1 - found.guess_accuracy.value();
      const double even_loss = std::log(term_.kind == Loss::CrossEntropy ? term_.scores.classes : 2);
      return untrained ? error < guess / 2 : error < guess - 0.1 || error == 0 || found.loss < 0.9 * even_loss;
    }
    const double error = found.rmse.value();
    const double guess = found.guess_rmse.value();
    if (untrained) return error < guess / 2;
    const Columns results = sample_.columns(tuning_, {term_.output})[0];
    if (results.moments.size() != targets.moments.size()) return true;  // nothing can be told
    Moments biases;
    for (size_t k = 0; k < targets.moments.size(); ++k) biases.add(results.moments[k].mean - targets.moments[k].mean);
    const bool is_in_range = error < pooled(targets, &Moments::rms) / 2;
    const bool follows = guess > 0 && error * error - std::pow(biases.rms(), 2) < 0.8 * guess * guess;
    return is_in_range || follows;
  }

  /// Whether each first layer trains whole, and its weights suit standardised columns clearly better than these.
  bool can_start_over(const std::vector<Entry>& entries) {
    const auto trains = [&](const Entry& entry) { return recipe_.edits.trained.contains(entry.weight); };
    if (!std::ranges::all_of(entries, trains)) return false;
    const std::vector<std::string> results = names_in(entries, &Entry::result);
    const std::vector<Columns> given = sample_.columns(tuning_, results);
    const std::vector<Columns> scaled = sample_.columns(tuned_with(scalings_of(entries)), results);
    const auto gains = [](const Columns& a, const Columns& b) { return octaves_off(b) + 2 < octaves_off(a); };
    return std::ranges::equal(given, scaled, gains);
  }

  /// What a result of 0 should stand for, and one of 1 beyond that.
  std::vector<Unit> result_units(const std::string& result, const Columns& targets) const {
    using enum OperandRole;
    std::vector<Unit> units = units_of(targets);
    if (std::ssize(units) != term_.scores.classes) return {};
    const Node* last = index_.producer(result);
    while (is_view(last)) last = index_.producer(input_of(*last, 0));
    const bool is_linear = last != nullptr && (has_operand(*last, Weight) || first_role_is(last, {Added, Joined}));
    for (size_t k = 0; k < units.size(); ++k) {
      const Moments& column = targets.moments[k];
      Unit& unit = units[k];
      // The model's noise must not show in a constant.
      if (column.squares == 0 && column.nonzero >= kLeastDescribed) unit = {column.mean, unit.scale / 256};
      if (first_role_is(last, {Squashed})) {
        const bool is_out_of_range = std::pow(column.rms(), 2) > 1.001 * column.mean;  // as no numbers in [0, 1] are
        unit = is_out_of_range ? Unit{unit.centre - 4 * unit.scale, 8 * unit.scale} : Unit{};
      } else if (!is_linear) {  // after a ReLU or a Tanh, the result keeps its zero and all of its range
        unit = {0, std::max(power_of_two(2 * std::hypot(unit.centre, unit.scale)), 1.0)};
      }
    }
    return units;
  }

  /// Whether the model's own results, with these scalings, can stand for standardised targets.
  bool is_small(const std::string& result, const std::vector<Scaling>& scalings) {
    return pooled(sample_.columns(tuned_with(scalings), {result})[0], &Moments::rms) < kNearUnit * kNearUnit;
  }

  Scaling into_units(const std::vector<Unit>& units) const {
    Scaling scaling{term_.output};
    for (const Unit& unit : units) {
      scaling.offsets.push_back(static_cast<float>(-unit.centre / unit.scale));
      scaling.divisors.push_back(static_cast<float>(1 / unit.scale));
    }
    return scaling;
  }

  const Request& request_;
  Recipe recipe_;
  const Tuning& tuning_;
  const Network& network_;
  const GraphIndex index_;
  DataSample& sample_;
  const Backend& backend_;
  LossTerm term_;
};

}  // namespace

std::vector<Scaling> resolve_scalings(const Request& request, const Recipe& recipe, const Tuning& tuning,
                                      DataSample& sample, const Backend& backend, const Note& note) {
  // A run that is spelt out, or has a loss of its own, does as PyTorch would.
  const TrainOptions& options = request.options;
  const bool is_spelt_out =
      options.learning_rate && (options.schedule != Schedule::Auto || options.optimizer == Optimizer::Sgd);
  if (is_spelt_out || has_own_loss(options.loss) || options.loss.kind == Loss::Ctc) return {};
  return ScalingChoice(request, recipe, tuning, sample, backend).make(note);
}

}  // namespace regio
