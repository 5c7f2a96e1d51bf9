#include "tools/libregio/train/features.hpp"

#include "core/arithmetic.hpp"
#include "tools/libregio/session/feeds.hpp"

namespace regio {

bool has_feature_vectors(TrainStep& step, const Objective& objective, const Batch& sample) {
  const std::optional<LinearHead>& head = step.tuning().head;
  if (!head || !GraphIndex(step.session().network().graph()).is_activation(head->features)) return false;
  std::vector<std::string> values = objective.values();
  values.push_back(head->features);
  const ModelFacts& facts = step.probe().facts(sample.inputs, values);
  const Shape& shape = facts.values.at(head->features).shape;
  return shape.size() > 1 && shape[0] == facts.rows && element_count(shape) == facts.rows * head->width;
}

void visit_features(TrainStep& step, StageRun& run, const std::vector<int64_t>& order,
                    std::optional<uint64_t> augmentation, const CancelCheck& cancelled, const FeatureVisitor& visit) {
  Session& session = step.session();
  const std::string& name = step.tuning().head.value().features;
  const int64_t batch_size = step.recipe().training.batch_size;
  session.release_memory();
  for (int64_t number = 0; number < ceil_div(std::ssize(order), batch_size); ++number) {
    Positions positions = batch_of(order, batch_size, number);
    for (const Batch& group : run.read(positions, cancelled, augmentation)) {
      const int64_t rows = group.labels.shape()[0];
      for (const MicroBatch& part : step.micro_batching().cut(rows)) {
        stop_if(cancelled);
        const Tensors inputs = part.of_inputs(session.batch_layout(), group.inputs);
        session.set_random_key({.run = static_cast<uint64_t>(positions[part.begin])});
        const Tensor features =
            session.run(session.forward_plan(inputs, {name}, step.precision()), inputs, cancelled)[0];
        if (features.size() != part.rows * step.tuning().head->width)
          fail("the head reads one vector of some examples, and several of others; give them all one length");
        for (int64_t row = part.begin; row < part.end; ++row) {
          Batch example{{{name, features.rows(row - part.begin, row - part.begin + 1)}},
                        group.labels.rows(row, row + 1)};
          if (first_non_finite(example.inputs[name]) >= 0) {
            fail("{}: what the head reads of it, \"{}\", is not finite. Mend or remove it",
                 run.data().training.describer(positions)(row), name);
          }
          for (const auto& [feed, array] : group.inputs) {
            if (feed.starts_with(kArrayPrefix)) example.inputs[feed] = array.rows(row, row + 1);
          }
          visit(positions[row], example);
        }
      }
      positions = positions.subspan(rows);
    }
  }
  session.release_memory();
}

}  // namespace regio
