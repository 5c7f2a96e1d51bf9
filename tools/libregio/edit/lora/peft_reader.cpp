#include <algorithm>
#include <cmath>

#include "core/os/file.hpp"
#include "core/parts.hpp"
#include "schema/safetensors.hpp"
#include "tools/libregio/edit/graph/coded_weight.hpp"
#include "tools/libregio/edit/lora/lora.hpp"
#include "tools/libregio/edit/lora/peft.hpp"
#include "tools/libregio/edit/lora/peft_config.hpp"
#include "tools/libregio/edit/lora/peft_modules.hpp"

namespace regio {
namespace {

/// An export may have wrapped the model in more modules, or in fewer. That changes all paths alike.
struct Wrapping {
  std::string in_file;
  std::string in_model;

  /// Empty for what lies outside the exported part.
  std::string model_path(const std::string& path) const {
    return path.starts_with(in_file) ? in_model + path.substr(in_file.size()) : "";
  }
};

/// The wrappings under which `path` is one of the modules, the least first.
std::vector<Wrapping> wrappings_for(const std::string& path, const PeftModules& modules) {
  std::vector<Wrapping> found;
  for (const auto& [other, module] : modules) {
    if (other == path || other.ends_with("." + path))
      found.push_back({"", other.substr(0, other.size() - path.size())});
    if (path.ends_with("." + other)) found.push_back({path.substr(0, path.size() - other.size()), ""});
  }
  std::ranges::sort(found, {}, [](const Wrapping& one) { return one.in_file.size() + one.in_model.size(); });
  return found;
}

/// The one that gives each path a module. Nothing if there is none.
std::optional<Wrapping> wrapping_of(const Names& paths, const PeftModules& modules, const Names& scopes) {
  // A path that the model has as it is does not stand for a namesake.
  const bool is_exact = std::ranges::any_of(paths, [&](const std::string& path) { return scopes.contains(path); });
  std::optional<Wrapping> chosen;
  for (const Wrapping& one : wrappings_for(*paths.begin(), modules)) {
    const auto has_module = [&](const std::string& path) {
      return path.starts_with(one.in_file) && modules.contains(one.model_path(path));
    };
    if (is_exact && one.in_file != one.in_model) break;
    if (!std::ranges::all_of(paths, has_module)) continue;
    if (chosen && !(one.in_file.starts_with(chosen->in_file) && one.in_model.starts_with(chosen->in_model))) {
      const std::string& path = *paths.begin();
      fail("its module \"{}\" could be the model's \"{}\" or \"{}\"", path, chosen->model_path(path),
           one.model_path(path));
    }
    if (!chosen) chosen = one;
  }
  return chosen;
}

/// Whether each row of `a` is that of `b`, up to this share of its length, or of the mean length.
bool has_same_rows(const Tensor& a, const Tensor& b, double tolerance) {
  if (a.shape() != b.shape() || a.rank() == 0) return false;
  const int64_t rows = a.shape()[0];
  std::vector<double> lengths(rows);
  std::vector<double> errors(rows);
  double mean = 0;
  for (int64_t row = 0; row < rows; ++row) {
    const std::vector<double> x = a.rows(row, row + 1).to_vector<double>();
    const std::vector<double> y = b.rows(row, row + 1).to_vector<double>();
    for (size_t k = 0; k < x.size(); ++k) {
      lengths[row] += x[k] * x[k];
      errors[row] += (x[k] - y[k]) * (x[k] - y[k]);
    }
    mean += lengths[row] / static_cast<double>(rows);
  }
  return std::ranges::equal(errors, lengths, [&](double error, double length) {
    return error <= tolerance * tolerance * std::max(length, mean);
  });
}

class PeftReader {
 public:
  PeftReader(TunedNetwork& tuned, const std::string& folder)
      : tuned_(tuned),
        config_(folder + kPeftConfig),
        graph_(tuned.network.graph),
        index_(graph_),
        sites_(lora_sites(graph_)) {
    if (!path_status(folder + kPeftTensors) && path_status(folder + "/adapter_model.bin"))
      fail(ErrorKind::Unsupported, "its adapter_model.bin is a pickle; save it again with safe_serialization=True");
    for (auto& [name, tensor] : read_safetensors(folder + kPeftTensors).tensors) {
      if (!name.starts_with(kPeftPrefix)) fail("the model has no layer for its tensor \"{}\"", name);
      const std::string path = name.substr(std::string_view(kPeftPrefix).size());
      if (path.ends_with(kPeftDown)) paths_.insert(path.substr(0, path.rfind(kPeftDown)));
      tensors_[path] = std::move(tensor);
    }
  }

  void apply() {
    for (const auto& [name, tensor] : tensors_) {
      const bool is_matrix = name.ends_with(kPeftDown) || name.ends_with(kPeftUp);
      if (!is_matrix && name.find(".lora_") != std::string::npos)
        fail(ErrorKind::Unsupported, "its tensor \"{}\" is not of plain LoRA on a product or a convolution", name);
    }
    if (paths_.empty()) fail("it holds no LoRA matrices");
    find_modules();
    for (const std::string& path : paths_) take_matrices(path);
    for (const auto& [name, tensor] : tensors_) take_parameter(name, tensor);
    attach();
  }

 private:
  /// Some rows of a module's adapter, which are the site's from `site_row` on.
  struct Part {
    Adapter adapter;
    int64_t site_row = 0;
  };

  /// The adapter's own names tell the family, where the model does not. Those that regio once wrote are all Llama's.
  void find_modules() {
    const Names scopes = is_from_builder(sites_) ? Names() : scopes_in(index_);
    std::vector<std::string> families = possible_families(tuned_.network, sites_);
    if (is_from_builder(sites_)) families.emplace_back("llama");
    Names unmatched = paths_;
    for (const std::string& family : families) {
      modules_ = peft_modules(index_, sites_, family);
      if (const std::optional<Wrapping> found = wrapping_of(paths_, modules_, scopes)) {
        wrapping_ = *found;
        return;
      }
      std::erase_if(unmatched, [&](const std::string& path) { return !wrappings_for(path, modules_).empty(); });
    }
    fail("the model has no layer for its tensor \"{}{}{}\"", kPeftPrefix,
         *(unmatched.empty() ? paths_ : unmatched).begin(), kPeftDown);
  }

  void take_matrices(const std::string& path) {
    const PeftModule& module = modules_.at(wrapping_.model_path(path));
    if (!module.problem.empty()) fail(ErrorKind::Unsupported, "module \"{}\": {}", path, module.problem);
    if (!tensors_.contains(path + kPeftUp)) fail("module \"{}\" has only one of its two matrices", path);
    const Tensor down = tensors_.extract(path + kPeftDown).mapped();
    const Tensor up = tensors_.extract(path + kPeftUp).mapped();
    const int64_t rank = down.rank() >= 2 && up.rank() >= 2 ? down.shape()[0] : 0;
    for (const auto& [site, site_row, module_row, rows] : module.pieces) {
      if (rank == 0 || down.size() != rank * site->inputs || up.size() != module.outputs * rank ||
          up.shape()[1] != rank)
        fail("the matrices of \"{}\" do not fit a layer of {} inputs and {} outputs", path, site->inputs,
             module.outputs);
      const Tensor own_rows = up.reshaped({module.outputs, rank}).rows(module_row, module_row + rows);
      parts_[site].push_back({{down, own_rows, config_.scale_of(path)}, site_row});
    }
    if (static_cast<double>(rank) != config_.rank_of(path))
      fail("module \"{}\" has rank {}, but its settings r and rank_pattern say {}", path, rank, config_.rank_of(path));
  }

  /// The adapters of a site's parts become one. Those that have the same first matrix share its ranks.
  static Adapter joined(const LoraSite& site, const std::vector<Part>& parts) {
    const double scale = std::ranges::max(parts, {}, [](const Part& part) { return part.adapter.scale; }).adapter.scale;
    std::vector<float> down;
    std::vector<float> up_by_rank;
    std::vector<float> last_down;
    for (const auto& [adapter, site_row] : parts) {
      const int64_t rank = adapter.down.shape()[0];
      if (std::vector<float> own = adapter.down.to_vector<float>(); own != last_down) {
        last_down = std::move(own);
        down.insert(down.end(), last_down.begin(), last_down.end());
        up_by_rank.resize(up_by_rank.size() + rank * site.outputs);
      }
      const std::span<float> target = std::span(up_by_rank).last(rank * site.outputs).subspan(site_row);
      const auto factor = static_cast<float>(adapter.scale == scale ? 1 : adapter.scale / scale);
      const std::vector<float> up = adapter.up.to_vector<float>();
      for (size_t k = 0; k < up.size(); ++k) target[k % rank * site.outputs + k / rank] = up[k] * factor;
    }
    const int64_t rank = std::ssize(down) / site.inputs;
    return {Tensor::of({rank, site.inputs}, down), transposed(Tensor::of({rank, site.outputs}, up_by_rank)), scale};
  }

  /// The calls of a module share an adapter. Two modules with one weight do not.
  void attach() {
    std::map<std::pair<std::string, std::string>, std::string> names;  // by the weight's adapter and the module
    Adapters adapters;
    for (LoraSite& site : sites_) {
      rename_adapter(site, names.try_emplace({site.name, site.module}, site.own_name).first->second);
      if (parts_.contains(&site)) adapters[site.name] = joined(site, parts_[&site]);
    }
    attach_adapters(tuned_, sites_, adapters);
  }

  /// Beside the matrices, PEFT saves the modules and biases that it trained whole, and copies of adapted embeddings and
  /// heads.
  void take_parameter(const std::string& name, const Tensor& value) {
    constexpr std::string_view kAdapted = ".base_layer";
    std::string path = wrapping_.model_path(name);
    if (const size_t at = path.rfind(kAdapted); at != std::string::npos) path.erase(at, kAdapted.size());
    const bool is_weight = path.ends_with(".weight");
    const auto module = is_weight ? modules_.find(path.substr(0, path.rfind('.'))) : modules_.end();
    const LoraSite* site = module == modules_.end() ? nullptr : module->second.pieces[0].site;
    if (site != nullptr && !module->second.problem.empty())
      fail(ErrorKind::Unsupported, "its tensor \"{}\": {}", name, module->second.problem);
    const std::string& stored_name = site != nullptr ? site->weight.name : path;
    const Tensor* stored = index_.initializer(stored_name);
    // GenAI's builder changes the gains of some normalisations.
    if (stored == nullptr || (stored->rank() < 2 && is_from_builder(sites_)) ||
        (site == nullptr && !is_float(stored->dtype()))) {
      fail("the model has no weight for its tensor \"{}\"", name);
    }

    const bool is_coded = !is_float(stored->dtype());
    // A weight that has lost its name is that of a Linear, whose outputs come first.
    const bool is_turned =
        site != nullptr && !is_coded && stored_name != path && value.rank() == 2 && site->stores_inputs_first();
    const Tensor as_stored = is_turned ? transposed(value) : value;
    if (is_weight && !config_.trains_whole(name)) {
      const bool is_narrow = element_bytes(stored->dtype()) == 2 || element_bytes(value.dtype()) == 2;
      const double tolerance = is_coded ? 0.25 : (is_narrow ? 1.0 / 128 : 1e-6);  // four bits err by about a tenth
      if (has_same_rows(as_stored, is_coded ? CodedWeight(index_, *site).decoded() : *stored, tolerance)) return;
      fail("its copy \"{}\" differs from the model's weight; export the model that it was trained on", name);
    }
    if (is_coded || !is_only_of(site, stored_name)) {
      fail(ErrorKind::Unsupported, "its tensor \"{}\" (of modules_to_save or bias) would replace a weight that is {}",
           name, is_coded ? "quantised" : "shared");
    }
    if (as_stored.shape() != stored->shape() || !is_float(value.dtype())) {
      fail("its tensor \"{}\" has shape {}, which does not fit the model's {}", name, to_string(value.shape()),
           to_string(stored->shape()));
    }
    tuned_.set_weight(stored_name, as_stored.cast(stored->dtype()).clone());
  }

  /// Whether the weight serves one module alone, and is the only one that does.
  bool is_only_of(const LoraSite* site, const std::string& weight) const {
    if (site == nullptr) return index_.is_read_once(weight);
    return !site->weight.shared && std::ranges::all_of(sites_, [&](const LoraSite& other) {
      return (other.weight.name == weight) == (other.module == site->module);
    });
  }

  TunedNetwork& tuned_;
  const PeftConfig config_;
  const Graph graph_;
  const GraphIndex index_;
  std::vector<LoraSite> sites_;
  Tensors tensors_;  ///< Those that are not yet taken, without the prefix.
  Names paths_;      ///< Of the modules with an adapter.
  PeftModules modules_;
  Wrapping wrapping_;
  std::map<const LoraSite*, std::vector<Part>> parts_;
};

}  // namespace

void apply_peft_folder(TunedNetwork& tuned, const std::string& folder) {
  require_built<kPeftPart>();
  PeftReader(tuned, folder).apply();
}

}  // namespace regio
