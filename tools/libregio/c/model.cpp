#include "core/parts.hpp"
#include "tools/libregio/c/boundary.hpp"

using namespace regio::capi;

namespace {

regio_load_options default_load_options() {
  const regio::Limits limits;
  return {.max_rank = limits.rank,
          .max_nodes = limits.nodes,
          .max_subgraph_depth = limits.subgraph_depth,
          .max_call_depth = limits.call_depth,
          .max_functions = limits.functions,
          .max_loop_iterations = limits.loop_iterations,
          .max_tensor_bytes = limits.tensor_bytes};
}

regio::LoadOptions load_options(const regio_load_options& options) {
  regio::LoadOptions result;
  result.data_directory = text_or_empty(options.data_directory);
  if (options.scratch_directory != nullptr) result.scratch_directory = options.scratch_directory;
  result.limits = {.rank = options.max_rank,
                   .nodes = options.max_nodes,
                   .subgraph_depth = options.max_subgraph_depth,
                   .call_depth = options.max_call_depth,
                   .functions = options.max_functions,
                   .loop_iterations = options.max_loop_iterations,
                   .tensor_bytes = options.max_tensor_bytes};
  return result;
}

/// What `open` returns, under a memory budget.
template <class Open>
regio::Model opened_within(int64_t budget_bytes, const Open& open) {
  if constexpr (regio::kCountsPart.is_built) {
    if (budget_bytes < 0) regio::fail("memory_budget_bytes is {}, but must not be negative", budget_bytes);
    std::optional<regio::Model> result;
    regio::open_within_budget(budget_bytes, [&] { result.emplace(open()); });
    return std::move(result).value();
  } else {
    return open();
  }
}

template <class Load>
regio_status load_model(const regio_load_options* given, regio_model** model, regio_error* error, const Load& load) {
  return create(model, error, [&] {
    const regio_load_options options = read_sized(given, default_load_options());
    const int64_t budget_bytes = options.memory_budget_bytes;
    return new regio_model(opened_within(budget_bytes, [&] { return load(load_options(options)); }), budget_bytes);
  });
}

/// Makes of `base` what one of Model's functions does with a file.
regio_status derive_model(const regio_model* base, regio::Model (regio::Model::*with)(const std::string&) const,
                          const char* path, regio_model** model, regio_error* error) {
  return create(model, error, [&] {
    const int64_t budget_bytes = required(base, "base")->budget_bytes;
    const auto derived = [&] { return (base->model.*with)(required(path, "path")); };
    return new regio_model(opened_within(budget_bytes, derived), budget_bytes);
  });
}

}  // namespace

void regio_load_options_init(regio_load_options* options, size_t struct_size) {
  write_sized(default_load_options(), options, struct_size);
}

regio_status regio_model_load(const char* path, const regio_load_options* options, regio_model** model,
                              regio_error* error) {
  return load_model(options, model, error, [&](const regio::LoadOptions& chosen) {
    return regio::Model::load(required(path, "path"), chosen);
  });
}

regio_status regio_model_load_buffer(const void* bytes, size_t size, const regio_load_options* options,
                                     regio_model** model, regio_error* error) {
  return load_model(options, model, error, [&](const regio::LoadOptions& chosen) {
    return regio::Model::from_bytes({static_cast<const std::byte*>(required(bytes, "bytes")), size}, chosen);
  });
}

regio_status regio_model_load_descriptor(int descriptor, int64_t offset, int64_t size,
                                         const regio_load_options* options, regio_model** model, regio_error* error) {
  return load_model(options, model, error, [&](const regio::LoadOptions& chosen) {
    return regio::Model::from_descriptor(descriptor, offset, size, chosen);
  });
}

regio_status regio_model_with_adapter(const regio_model* base, const char* path, regio_model** model,
                                      regio_error* error) {
  return derive_model(base, &regio::Model::with_adapter, path, model, error);
}

regio_status regio_model_with_foreign_adapter(const regio_model* base, const char* path, regio_model** model,
                                              regio_error* error) {
  return derive_model(base, &regio::Model::with_foreign_adapter, path, model, error);
}

regio_status regio_model_with_functions(const regio_model* base, const char* path, regio_model** model,
                                        regio_error* error) {
  return derive_model(base, &regio::Model::with_functions, path, model, error);
}

regio_status regio_model_requantised(const regio_model* adapted, regio_model** model, regio_error* error) {
  return create(model, error, [&] {
    regio::require_built<regio::kRequantisePart>();
    const int64_t budget_bytes = required(adapted, "adapted")->budget_bytes;
    return new regio_model(opened_within(budget_bytes, [&] { return adapted->model.requantised(); }), budget_bytes);
  });
}

regio_status regio_model_check_destination(const regio_model* model, const char* path, regio_error* error) {
  return guarded(error, [&] { required(model, "model")->model.check_destination(required(path, "path")); });
}

regio_status regio_model_save(const regio_model* model, const char* path, regio_error* error) {
  return guarded(error, [&] { required(model, "model")->model.save(required(path, "path")); });
}

void regio_model_free(regio_model* model) { delete model; }

const regio_tensor* regio_model_inputs(const regio_model* model, size_t* count) {
  return model != nullptr ? model->inputs.list(count) : Descriptions().list(count);
}

const regio_tensor* regio_model_outputs(const regio_model* model, size_t* count) {
  return model != nullptr ? model->outputs.list(count) : Descriptions().list(count);
}

const char* regio_model_class_name(const regio_model* model, size_t number) {
  return model != nullptr && number < model->classes.size() ? model->classes[number].c_str() : nullptr;
}

const regio_entry* regio_model_entries(const regio_model* model, size_t* count) {
  return given_out(model != nullptr ? &model->entries : nullptr, count);
}

regio_status regio_model_describe_scores(const regio_model* model, size_t* output, int* are_probabilities,
                                         regio_error* error) {
  return guarded(error, [&] {
    const std::vector<regio::TensorSpec>& outputs = required(model, "model")->model.outputs();
    const auto scored = std::ranges::find(outputs, model->model.scored_output(), &regio::TensorSpec::name);
    *required(output, "output") = scored - outputs.begin();
    *required(are_probabilities, "are_probabilities") = model->model.gives_probabilities() ? 1 : 0;
  });
}

regio_status regio_model_finds_boxes(const regio_model* model, int* finds, regio_error* error) {
  return guarded(error, [&] { *required(finds, "finds") = required(model, "model")->model.finds_boxes() ? 1 : 0; });
}
