// A trainer's state in a checkpoint directory.
#pragma once

#include "schema/checkpoint.hpp"
#include "tools/libregio/recipe/resolve.hpp"
#include "tools/libregio/train/state.hpp"

namespace regio {

/// Holds the directory's lock. Opening it reads what is there, so nothing foreign is ever overwritten.
class Checkpoints {
 public:
  /// `backend` serves to migrate an older version.
  Checkpoints(const std::string& directory, const Request& request, const Backend& backend);

  /// That of the checkpoint that was found, if it was made for such a request.
  const std::optional<Recipe>& recipe() const { return recipe_; }
  /// Throws unless the directory is empty or its checkpoint is of this request, and of `data` and `edits` where given.
  void require_compatible(const std::string& data = {}, const Edits* edits = nullptr) const;
  /// Of a checkpoint that has a recipe.
  Progress progress() const;
  /// Restores weights, optimiser and progress. `state` must have the recipe's edits, and gets `stages`: the recipe's,
  /// with any choice of memory that has been made since.
  void restore(TrainState& state, std::vector<Stage> stages) const;
  void save(const TrainState& state);

 private:
  std::optional<std::string> read_recipe(const Request& request, const Backend& backend);

  std::string path_;
  CheckpointDirectory directory_;
  Metadata identity_;
  std::optional<TensorFile> found_;
  std::optional<Recipe> recipe_;
  std::optional<std::string> mismatch_;  ///< Such as "is of another model".
};

// The parts of the format that a migration writes too.
constexpr const char* kStateVersionKey = "state version";
constexpr const char* kDataKey = "data";
constexpr std::string_view kWeightPrefix = "weight/";
/// A checkpoint holds its numbers as tensors.
int64_t stored_count(const TensorFile& file, const char* name);
/// What tells one file or rule for the loss from another; empty without one.
std::string callers_loss_identity(const LossOptions& options);

/// For a file of state version 1 or 2: sets `recipe` to what its run followed, and adds the tensors that it lacks.
/// Returns why it is not of this request instead, if it is not.
std::optional<std::string> migrate(TensorFile& file, const Request& request, const Backend& backend, Recipe& recipe);

}  // namespace regio
