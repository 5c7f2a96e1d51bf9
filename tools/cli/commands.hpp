// The commands. Each throws what goes wrong.
#pragma once

#include "arguments.hpp"

namespace regio::cli {

void run_command(const Arguments& arguments);
void grad_command(const Arguments& arguments);
void bench_command(const Arguments& arguments);
void merge_command(const Arguments& arguments);
void finetune_command(const Arguments& arguments);
void eval_command(const Arguments& arguments);
void predict_command(const Arguments& arguments);
void inspect_command(const Arguments& arguments);
void tokenize_command(const Arguments& arguments);
void generate_command(const Arguments& arguments);
void demo_command(const Arguments& arguments);

}  // namespace regio::cli
