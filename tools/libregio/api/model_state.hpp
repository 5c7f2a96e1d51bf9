#pragma once

#include <mutex>

#include "regio/runner.hpp"
#include "regio/train_options.hpp"
#include "tools/libregio/edit/ready_network.hpp"
#include "tools/libregio/recipe/probe/output_meaning.hpp"
#include "tools/libregio/session/session.hpp"

namespace regio {

struct [[gnu::visibility("hidden")]] Model::State {
  explicit State(TunedNetwork tuned);

  /// A backend that shares its prepacked weights with every other that this model has given out.
  std::unique_ptr<Backend> shared_backend(int threads) const;
  /// A session on such a backend. Messages call its budget `budget_option`. Throws if the model cannot run.
  Session session(const RunOptions& options, const char* budget_option = "RunOptions::memory_budget_bytes") const;
  OutputMeaning meaning_of(const std::string& output, const Tensors& given) const;
  /// For stand-in inputs. Nothing where the model does not take their sizes, which are guesses.
  std::optional<OutputMeaning> guessed_meaning(const std::string& output) const;

  std::shared_ptr<const ReadyNetwork> network;
  std::vector<TensorSpec> inputs;
  std::vector<TensorSpec> outputs;
  std::vector<std::string> files;

 private:
  mutable std::mutex mutex_;
  mutable std::unique_ptr<Backend> first_backend_;
};

/// With what the exporter's metadata says, and the folder of the file at `path`, unless that is empty.
Model model_in_folder(TunedNetwork tuned, const std::string& path);
/// Throws if `path` leads to one of the model's files.
void require_no_file_of(const Model& model, const std::string& path);
/// `model` after an edit, for which the file or the adapter's folder at `read` was read.
Model edited_model(const Model& model, TunedNetwork tuned, const std::string& read = {});
/// For a text encoder without a head, the model that scores the embedding of each text. Any other stands for itself.
Model with_embedding(const Model& model);

/// The one place that picks a backend.
std::unique_ptr<Backend> make_backend(int threads);

}  // namespace regio
