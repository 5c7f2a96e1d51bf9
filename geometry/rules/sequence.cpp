// Sequences and optionals. They exist only while a model is lowered, as lists of values.
#include <algorithm>

#include "geometry/rules/common.hpp"

namespace regio::rules {
namespace {

Slot sequence_of(Slots entries) {
  Slot slot;
  slot.sequence = std::make_shared<const Slots>(std::move(entries));
  return slot;
}

const Slots& sequence_input(const Rule& r, size_t number) {
  if (!r.slot(number).sequence) fail("input {} must be a sequence, but is a tensor", number);
  return *r.slot(number).sequence;
}

/// The position in input `number`, or else `last`, which is the largest allowed.
int64_t sequence_position(const Rule& r, size_t number, int64_t last) {
  const int64_t length = std::ssize(sequence_input(r, 0));
  const int64_t position = r.has_input(number) ? r.integer(number) : last;
  if (position < -length || position > last) fail("position {} is outside a sequence of {}", position, length);
  return position < 0 ? position + length : position;
}

Outputs sequence_empty_rule(Rule& /*r*/) { return sequence_of({}); }

Outputs sequence_construct_rule(Rule& r) {
  r.inputs();
  return sequence_of(r.slots());
}

Outputs sequence_length_rule(Rule& r) {
  return r.builder().constant(Tensor::of<int64_t>({}, {std::ssize(sequence_input(r, 0))}));
}

Outputs sequence_at_rule(Rule& r) {
  const Slots& entries = sequence_input(r, 0);
  r.input(1);
  return entries[sequence_position(r, 1, std::ssize(entries) - 1)];
}

Outputs sequence_insert_rule(Rule& r) {
  Slots entries = sequence_input(r, 0);
  r.input(1);
  entries.insert(entries.begin() + sequence_position(r, 2, std::ssize(entries)), r.slot(1));
  return sequence_of(std::move(entries));
}

Outputs sequence_erase_rule(Rule& r) {
  Slots entries = sequence_input(r, 0);
  entries.erase(entries.begin() + sequence_position(r, 1, std::ssize(entries) - 1));
  return sequence_of(std::move(entries));
}

Outputs concat_from_sequence_rule(Rule& r) {
  if (sequence_input(r, 0).empty()) fail("the sequence is empty");
  return joined(sequence_input(r, 0), r.int_attr("axis"), r.bool_attr("new_axis"));
}

Outputs split_to_sequence_rule(Rule& r) {
  const Value x = r.input(0, 1);
  const int64_t axis = normalized_axis(r.int_attr("axis", 0), x.rank());
  const int64_t extent = x.extent(axis);
  Integers sizes = r.has_input(1) ? r.integers(1) : Integers{1};
  if (!r.has_input(1) || r.input(1).rank() == 0) {
    const int64_t each = sizes[0];
    if (each < 1) fail("split = {} must be positive", each);
    if (extent / each > r.builder().limits().nodes)
      fail(ErrorKind::Limit, "{} parts exceed the limit on nodes", extent / each);
    sizes.assign(extent / each, each);
    if (extent % each != 0) sizes.push_back(extent % each);
  }
  const bool drops_axis = !r.has_input(1) && !r.bool_attr("keepdims", true);
  Slots entries;
  for (const Value piece : split(x, axis, sizes))
    entries.emplace_back(drops_axis ? pick(piece, axis, 0) : piece, r.stated_type(0));
  return sequence_of(std::move(entries));
}

Outputs sequence_map_rule(Rule& r) {
  const Graph& body = r.graph_attr("body");
  const size_t length = sequence_input(r, 0).size();
  std::vector<Slots> results(body.outputs.size());
  for (size_t position = 0; position < length; ++position) {
    Slots inputs = r.slots();
    for (Slot& input : inputs) {
      if (!input.sequence) continue;
      require_count("each sequence", input.sequence->size(), length);
      input = Slot((*input.sequence)[position]);
    }
    const Slots outputs = r.inline_graph(body, inputs);
    for (size_t k = 0; k < outputs.size(); ++k) results[k].push_back(outputs[k]);
  }
  Slots outputs;
  for (Slots& entries : results) outputs.push_back(sequence_of(std::move(entries)));
  return outputs;
}

Outputs optional_rule(Rule& r) { return r.has_input(0) ? r.slot(0) : Slot(); }
Outputs optional_has_element_rule(Rule& r) { return r.builder().scalar(r.has_input(0) ? 1 : 0, DType::Bool); }
Outputs optional_get_element_rule(Rule& r) { return r.slot(0); }

}  // namespace

RuleRows sequence_rules() {
  using enum Gradient;
  static constexpr RuleInfo kRows[] = {
      {"ConcatFromSequence", 11, 1, Yes, concat_from_sequence_rule, "axis new_axis"},
      {"Optional", 15, 1, Yes, optional_rule, "type"},
      {"OptionalGetElement", 15, 1, Yes, optional_get_element_rule},
      {"OptionalHasElement", 15, 1, Discrete, optional_has_element_rule},
      {"SequenceAt", 11, 2, Yes, sequence_at_rule},
      {"SequenceConstruct", 11, kVariadic, Yes, sequence_construct_rule},
      {"SequenceEmpty", 11, 0, Constant, sequence_empty_rule, "dtype"},
      {"SequenceErase", 11, 2, Yes, sequence_erase_rule},
      {"SequenceInsert", 11, 3, Yes, sequence_insert_rule},
      {"SequenceLength", 11, 1, Discrete, sequence_length_rule},
      {"SequenceMap", 17, kVariadic, Yes, sequence_map_rule, "body"},
      {"SplitToSequence", 11, 2, Yes, split_to_sequence_rule, "axis keepdims"},
  };
  return built_rows<kRows>();
}

}  // namespace regio::rules
