// Temporaries share one arena, and a result takes the place of an operand that ends where it begins.
//
//   a = exp(x);  b = sum(a * w);  c = relu(b)      ->      a at 0;  b behind it;  c over b
#include <algorithm>

#include "core/arithmetic.hpp"
#include "geometry/passes/passes.hpp"
#include "geometry/passes/schedule/arena.hpp"
#include "geometry/passes/schedule/in_place.hpp"

namespace regio {
namespace {

/// A constant with its elements in the order that the layout pass chose.
SharedWeight weight_in_layout(const ValueInfo& value) {
  SharedWeight weight = weight_of(value);
  if (strides_of(value.shape, value.layout) == strides_of(value.shape, iota(std::ssize(value.shape)))) return weight;
  return derived_weight(
      {weight}, "laid out " + to_string(value.layout),
      [weight, layout = value.layout](const WeightStore& store) { return laid_out(store.borrow(*weight), layout); });
}

/// If `step` is a raster that starts by copying elements of `old` to the same places, and reads no more of it, drops
/// that copy. The others must then be made into `old` itself.
bool reduce_to_edits(Step& step, BufferId old) {
  auto* raster = std::get_if<RasterStep>(&step.body);
  if (raster == nullptr || raster->starts_at_zero || raster->regions.size() < 2) return false;
  const Region& first = raster->regions.front();
  const bool is_plain = first.combine == Combine::Assign && first.indirections.empty() && !first.tested;
  const bool keeps_places = first.source.offset == first.target.offset && first.source.strides == first.target.strides;
  if (first.source.buffer != old || !is_plain || !keeps_places) return false;
  int reads = 0;
  for_each_operand(step, [&](const Strided& operand, const Shape&, bool) { reads += operand.buffer == old ? 1 : 0; });
  if (reads > 1) return false;
  raster->regions.erase(raster->regions.begin());
  return true;
}

class Placer {
 public:
  Placer(const Program& program, std::vector<Step> steps) : program_(program), lives_(program.values.size()) {
    plan_.steps = std::move(steps);
    for (const ValueInfo& value : program.values) plan_.buffers.push_back({value.type, element_count(value.shape)});
    for (size_t number = 0; number < plan_.steps.size(); ++number) note_uses(number);
    for (Buffer& buffer : plan_.buffers) buffer.room_bytes = buffer.size * element_bytes(buffer.type);
    for (const Step& step : plan_.steps) {
      const auto* bands = std::get_if<BandStep>(&step.body);
      if (bands == nullptr) continue;
      for (const BufferId id : bands->locals)
        plan_.buffers[id].room_bytes = band_bytes(plan_.buffers[id], bands->count);
    }
  }

  Plan finish() {
    for (size_t i = 0; i < program_.inputs.size(); ++i) bind(program_.inputs[i], Storage::Input, i);
    for (size_t i = 0; i < program_.outputs.size(); ++i) bind(program_.outputs[i], Storage::Output, i);
    if (program_.updates.empty()) skip_copies_to_outputs();
    plan_.first_update = plan_.steps.size();
    for (const Update& update : program_.updates) place_update(update);
    for (size_t id = 0; id < lives_.size(); ++id) bind_stored(static_cast<BufferId>(id));
    fill_arena();
    return std::move(plan_);
  }

 private:
  struct Life {
    size_t first = SIZE_MAX;
    size_t last = 0;
  };

  void note_uses(size_t number) {
    for_each_operand(plan_.steps[number], [&](const Strided& operand, const Shape&, bool) {
      lives_[operand.buffer] = {std::min(lives_[operand.buffer].first, number), number};
    });
  }

  bool is_used(BufferId id) const { return lives_[id].first != SIZE_MAX; }

  void bind(BufferId id, Storage storage, size_t place) {
    if (!is_used(id) || plan_.buffers[id].size == 0) return;
    plan_.buffers[id].storage = storage;
    plan_.buffers[id].place = static_cast<int64_t>(place);
  }

  /// An output that only renames a temporary, as a reshape does, has that computed in its own memory.
  void skip_copies_to_outputs() {
    const size_t skipped = std::erase_if(plan_.steps, [&](const Step& step) {
      const auto* tiles = std::get_if<TileProgram>(&step.body);
      const std::optional<Region> copy = tiles != nullptr ? plain_copy_of(*tiles) : std::nullopt;
      if (!copy || copy->source.strides != copy->target.strides || copy->source.offset != copy->target.offset)
        return false;
      const BufferId source = copy->source.buffer;
      const Buffer& target = plan_.buffers[copy->target.buffer];
      const bool is_temporary = is_loose(source) && program_.values[source].role == Role::Computed;
      if (target.storage != Storage::Output || !is_temporary || plan_.buffers[source].size != target.size) return false;
      bind(source, Storage::Output, target.place);
      return true;
    });
    if (skipped == 0) return;
    std::ranges::fill(lives_, Life());
    for (size_t number = 0; number < plan_.steps.size(); ++number) note_uses(number);
  }

  void bind_stored(BufferId id) {
    const ValueInfo& value = program_.values[id];
    Buffer& buffer = plan_.buffers[id];
    if (!is_used(id) || buffer.storage != Storage::Unused) return;
    if (value.role == Role::Variable) {
      buffer.storage = Storage::Variable;
      buffer.variable = value.variable;
    } else if (value.role == Role::Constant) {
      buffer.storage = Storage::Constant;
      buffer.weight = weight_in_layout(value);
    }
  }

  /// Computes the new contents in the variable itself where nothing needs the old ones any more; else copies last.
  void place_update(const Update& update) {
    const int64_t size = plan_.buffers[update.value].size;
    if (size == 0) return;
    const size_t writer = lives_[update.value].first;
    const Life old = lives_[update.variable];
    if (!is_used(update.variable) || old.last < writer ||
        (old.last == writer && (may_overwrite(plan_.steps[writer], update.value, update.variable) ||
                                reduce_to_edits(plan_.steps[writer], update.variable)))) {
      plan_.buffers[update.value].storage = Storage::Variable;
      plan_.buffers[update.value].variable = program_.values[update.variable].variable;
      plan_.first_update = std::min(plan_.first_update, writer);
      return;
    }
    Region all;
    all.sizes = {size};
    all.source = {update.value, 0, {1}};
    all.target = {update.variable, 0, {1}};
    all.expected.strides = {0};
    plan_.steps.push_back({RasterStep{update.variable, false, {all}}});
    note_uses(plan_.steps.size() - 1);
  }

  bool is_loose(BufferId id) const { return is_used(id) && plan_.buffers[id].storage == Storage::Unused; }

  /// A buffer that ends in the step where `result` begins, and that `result` can be written over; or -1.
  BufferId predecessor_of(BufferId result, const std::vector<bool>& overwritten) const {
    const size_t number = lives_[result].first;
    const Step& step = plan_.steps[number];
    if (tile_program_of(step) == nullptr) return -1;
    BufferId found = -1;
    for_each_operand(step, [&](const Strided& operand, const Shape&, bool) {
      const BufferId old = operand.buffer;
      const bool alike = plan_.buffers[old].size == plan_.buffers[result].size &&
                         plan_.buffers[old].type == plan_.buffers[result].type;
      if (found >= 0 || !alike || !is_loose(old) || overwritten[old] || lives_[old].last != number) return;
      if (may_overwrite(step, result, old)) found = old;
    });
    return found;
  }

  void fill_arena() {
    std::vector<Lease> leases;
    std::vector<int64_t> lease_of(lives_.size(), -1);
    std::vector<bool> overwritten(lives_.size());
    for (const Step& step : plan_.steps) {
      for_each_operand(step, [&](const Strided& operand, const Shape&, bool) {
        const BufferId id = operand.buffer;
        if (!is_loose(id) || lease_of[id] >= 0) return;
        const BufferId old = predecessor_of(id, overwritten);
        if (old >= 0 && lease_of[old] >= 0) {
          overwritten[old] = true;
          lease_of[id] = lease_of[old];
          leases[lease_of[id]].last = lives_[id].last;
        } else {
          lease_of[id] = std::ssize(leases);
          leases.push_back({plan_.buffers[id].room_bytes, lives_[id].first, lives_[id].last});
        }
      });
    }
    plan_.arena_bytes = pack_leases(leases);
    for (size_t id = 0; id < lives_.size(); ++id) {
      if (lease_of[id] < 0) continue;
      plan_.buffers[id].storage = Storage::Arena;
      plan_.buffers[id].place = leases[lease_of[id]].offset_bytes;
    }
  }

  const Program& program_;
  Plan plan_;
  std::vector<Life> lives_;
};

}  // namespace

Plan place(const Program& program, std::vector<Step> steps) { return Placer(program, std::move(steps)).finish(); }

}  // namespace regio
