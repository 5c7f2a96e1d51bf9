#include "core/parts.hpp"
#include "schema/onnx/onnx_source.hpp"
#include "tools/libregio/edit/graph/coded_weight.hpp"
#include "tools/libregio/edit/lora/lora.hpp"
#include "tools/libregio/edit/lora/low_rank.hpp"
#include "tools/libregio/session/feeds.hpp"

namespace regio {
namespace {

template <class T>
void merge_into(const Tensor& weight, const LoraSite& site, const Adapter& adapter) {
  const auto& [down, up, scale] = adapter;
  const int64_t rank = down.shape()[0];
  const std::vector<T> by_input = down.to_vector<T>();
  const std::vector<T> by_rank = up.to_vector<T>();
  std::vector<T> by_output(by_rank.size());
  for (size_t i = 0; i < by_rank.size(); ++i) by_output[i % rank * site.outputs + i / rank] = by_rank[i];
  const bool inputs_first = site.stores_inputs_first();
  add_low_rank(weight.values<T>(), inputs_first ? by_input : by_output, inputs_first ? by_output : by_input, rank,
               static_cast<T>(scale));
}

/// One row of the change is made at a time, so it takes no more than the codes do.
Tensor merged_codes(const CodedWeight& codes, const LoraSite& site, const Adapter& adapter) {
  const std::vector<float> down = adapter.down.to_vector<float>();
  std::vector<float> change;
  return codes.with_change([&](int64_t output) {
    change.assign(site.inputs, 0);
    add_low_rank<float>(change, adapter.up.rows(output, output + 1).to_vector<float>(), down, adapter.down.shape()[0],
                        static_cast<float>(adapter.scale));
    return std::span<const float>(change);
  });
}

}  // namespace

Adapter adapter_at(const LoraSite& site, const Tensor& down, const Tensor& up) {
  return site.is_turned ? Adapter{transposed(up), transposed(down), site.scale} : Adapter{down, up, site.scale};
}

Tensor merged_weight(const LoraSite& site, const Tensor& weight, const Tensor& down, const Tensor& up) {
  require_built<kLoraPart>();
  const DType type = computed_type(weight.dtype());
  Tensor merged = type == weight.dtype() ? weight.clone() : weight.cast(type);
  if (type == DType::Float64) {
    merge_into<double>(merged, site, adapter_at(site, down, up));
  } else {
    merge_into<float>(merged, site, adapter_at(site, down, up));
  }
  return merged;
}

bool is_coarse(const TunedNetwork& tuned, const LoraSite& site) {
  const DType stored = tuned.network.graph.initializers.at(site.weight.name).dtype();
  return site.weight.quantised || computed_type(stored) != stored ||
         computed_type(site.weight.type) != site.weight.type;
}

void requantise_adapters(TunedNetwork& tuned) {
  require_built<kRequantisePart>();
  const Graph before = tuned.network.graph;
  const GraphIndex index(before);
  const auto is_merged = [&](const LoraSite& site) { return is_coarse(tuned, site) && !site.weight.shared; };
  const auto source = std::make_shared<OnnxSource>(*tuned.source);  // it gains the new weights
  source->start_new_scratch_file();
  Names done;
  for (const LoraSite& site : tuned.adapters) {
    if (!is_merged(site) || !done.insert(site.weight.name).second) continue;
    const Tensor& stored = before.initializers.at(site.weight.name);
    const Tensor& down = before.initializers.at(site.down());
    const Tensor& up = before.initializers.at(site.up());
    // A float weight is rounded by its type, or by the graph.
    const Tensor merged = is_float(stored.dtype())
                              ? merged_weight(site, stored, down, up).cast(stored.dtype())
                              : merged_codes(CodedWeight(index, site), site, adapter_at(site, down, up));
    source->release_all();
    tuned.set_weight(site.weight.name, source->on_disk(merged));
  }
  tuned.source = source;
  release_pages_through(source, tuned.network);
  tuned.drop_adapters(is_merged);
}

}  // namespace regio
