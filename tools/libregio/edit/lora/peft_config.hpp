// PEFT's adapter_config.json.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace regio {

/// Modules go by their paths in the adapter's file.
class PeftConfig {
 public:
  /// Throws on a setting that is neither honoured nor harmless.
  explicit PeftConfig(const std::string& path);

  double rank_of(const std::string& module) const { return ranks_.of(module); }
  double scale_of(const std::string& module) const;
  /// Whether the parameter is of a module that was trained whole.
  bool trains_whole(const std::string& parameter) const;

 private:
  /// A number for all modules but those that a pattern matches. The first pattern wins.
  struct PerModule {
    double usual = 8;
    std::vector<std::pair<std::function<bool(const std::string&)>, double>> exceptions;

    void read_exceptions(std::string_view json);
    double of(const std::string& module) const;
  };

  void read(const std::string& key, std::string_view json);

  PerModule ranks_;
  PerModule alphas_;
  bool is_rank_stabilised_ = false;
  std::vector<std::string> whole_modules_;
};

}  // namespace regio
