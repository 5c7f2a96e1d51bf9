#include "commands.hpp"
#include "job.hpp"
#include "json.hpp"
#include "regio/text.hpp"
#include "terminal.hpp"

namespace regio::cli {

void tokenize_command(const Arguments& arguments) {
  const auto show = [](const language::Tokens& tokens) {
    Json row{{"ids", tokens.ids}};
    if (!tokens.trains.empty()) row["trains"] = tokens.trains;
    print(to_line(row));
  };
  language::tokenize_rows(arguments.data, language::Tokenizer::load(arguments.data_options.tokenizer), show,
                          reporting_data_options(arguments));
}

}  // namespace regio::cli
