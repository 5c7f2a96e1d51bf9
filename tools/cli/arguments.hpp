// What the command line asks for.
#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#include "regio/examples.hpp"
#include "regio/regio.hpp"

namespace regio::cli {

struct Arguments {
  /// Null when the help or the version was asked for, and has been printed.
  void (*command)(const Arguments&) = nullptr;

  std::string model;
  std::string adapter;
  bool any_base = false;
  std::vector<std::string> functions;
  LoadOptions load;
  int threads = 0;
  bool json = false;

  std::string inputs;
  std::string output_gradients;
  std::string data;
  std::string validation;
  std::vector<std::string> files;
  ExampleOptions data_options;
  TrainOptions train;

  std::string prompt;
  std::optional<std::string> system;
  bool raw = false;
  GenerateOptions generate;

  std::string out;
  std::string adapter_out;
  bool peft_format = false;
  bool requantise = false;
  std::string log;
  std::string curve;
  std::string drawings;

  bool operators = false;
  bool lowered = false;
  std::string after_pass;
  bool profile = false;
  double seconds = 1;
  int64_t top = 1;
};

struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

Arguments parse_arguments(int count, const char* const* words);

}  // namespace regio::cli
