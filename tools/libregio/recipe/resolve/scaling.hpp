// Whether a table is scaled on its way into the model and out of it, and by how much.
#pragma once

#include "regio/trainer.hpp"
#include "tools/libregio/recipe/moments.hpp"
#include "tools/libregio/recipe/resolve.hpp"
#include "tools/libregio/recipe/tuning.hpp"

namespace regio {

/// A value's numbers over some examples.
struct Columns {
  int64_t rank = 0;
  std::vector<Moments> moments;  ///< One for each element of an example.
};

/// Some of the examples of a first fit. It is asked only for what a decision needs.
class DataSample {
 public:
  virtual ~DataSample() = default;
  virtual const LossTerm& loss() = 0;
  /// Throws on any example that is wrong, as the fit would.
  virtual void check() = 0;
  virtual Columns labels() = 0;
  /// Of these values of the network.
  virtual std::vector<Columns> columns(const Tuning& tuning, const std::vector<std::string>& values) = 0;
  virtual Evaluation evaluation(const Tuning& tuning) = 0;
};

/// `tuning` is that of `recipe`, which has no scalings yet. `backend` is as for `tune`.
std::vector<Scaling> resolve_scalings(const Request& request, const Recipe& recipe, const Tuning& tuning,
                                      DataSample& sample, const Backend& backend, const Note& note);

}  // namespace regio
