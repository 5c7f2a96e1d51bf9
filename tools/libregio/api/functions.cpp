// Custom operators that are defined by the ONNX functions of another file.
#include "core/parts.hpp"
#include "core/text.hpp"
#include "schema/onnx/onnx_reader.hpp"
#include "tools/libregio/api/model_state.hpp"

namespace regio {

Model Model::with_functions(const std::string& path) const {
  require_built<kCustomPart>();
  TunedNetwork tuned = state_->network->tuned();
  const Network library = read_onnx_file(path, {tuned.limits}).network;
  if (library.functions.empty()) fail("{} defines no ONNX function. Add one to the `functions` of its model", path);
  std::vector<Function>& functions = tuned.network.functions;
  for (Function function : library.functions) {
    function.opsets.insert(library.opsets.begin(), library.opsets.end());
    std::erase_if(functions, [&](const Function& earlier) {
      return earlier.name == function.name && earlier.domain == function.domain &&
             earlier.overload == function.overload;
    });
    functions.push_back(std::move(function));
  }
  return edited_model(*this, std::move(tuned), path);
}

}  // namespace regio
