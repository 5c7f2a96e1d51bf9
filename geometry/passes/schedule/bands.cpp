// Attention scores and widened channels are written by one step and read by the next few, and are far larger than the
// cache. Run for one head or one example at a time, those steps keep them in it, and need room for one band of them.
//
//   s = q * k;  p = softmax(s);  y = p * v      ->      for each head: s = q * k;  p = softmax(s);  y = p * v
#include <algorithm>
#include <map>
#include <set>

#include "core/arithmetic.hpp"
#include "geometry/passes/passes.hpp"
#include "geometry/passes/schedule/band_loops.hpp"
#include "geometry/passes/schedule/in_place.hpp"

namespace regio {
namespace {

/// How far a group reaches from its first step.
constexpr size_t kWindow = 16;
/// Bounds the search for a number of bands, however large a tensor is.
constexpr int64_t kMostBands = 4096;
/// What every band reads anew, such as weights, must be this many times smaller than a band.
constexpr int64_t kSharedShare = 4;

/// For a tensor of this many cache-sized bands, memory comes before speed.
constexpr int64_t kHugeBands = 32;

/// What the search knows of the buffers.
struct Usage {
  const Program& program;
  std::vector<std::vector<size_t>> steps;  ///< That touch each, in order. An output ends with SIZE_MAX.
  std::set<BufferId> updates;              ///< Their steps stay alone, where they can write the variable itself.
  int64_t band_bytes;
  std::vector<bool> has_run;  ///< For each step, whether a group has taken it ahead of its turn.

  int64_t size_of(BufferId id) const { return element_count(program.values[id].shape); }
  int64_t bytes_of(BufferId id) const { return size_of(id) * element_bytes(program.values[id].type); }
};

/// Roughly the room in the arena that is taken at each step, without bands.
class Occupancy {
 public:
  Occupancy(const Usage& usage, size_t steps) : usage_(usage), before_(steps + 1), added_(steps) {
    for (BufferId id = 0; id < std::ssize(usage.steps); ++id) {
      const std::vector<size_t>& users = usage.steps[id];
      const bool is_computed = usage.program.values[id].role == Role::Computed;
      if (users.empty() || !is_computed || users.back() == SIZE_MAX || usage.updates.contains(id)) continue;
      added_[users.front()] += usage.bytes_of(id);
      before_[users.front() + 1] += usage.bytes_of(id);
      before_[users.back() + 1] -= usage.bytes_of(id);
    }
    for (size_t number = 0; number < steps; ++number) {
      before_[number + 1] += before_[number];
      peak_bytes_ = std::max(peak_bytes_, before_[number] + added_[number]);
    }
  }

  /// Bands hold all that their steps read and write at once, but for their locals. That must not raise the peak much.
  bool has_room_for(const std::vector<size_t>& members, const BandStep& band) const {
    int64_t total_bytes = before_[members.front()];
    for (const size_t member : members) total_bytes += added_[member];
    for (const BufferId id : band.locals) total_bytes -= usage_.bytes_of(id) - usage_.bytes_of(id) / band.count;
    return total_bytes <= peak_bytes_ + peak_bytes_ / 4;
  }

 private:
  const Usage& usage_;
  std::vector<int64_t> before_;  ///< The bytes that are live as each step begins.
  std::vector<int64_t> added_;   ///< Those of its results.
  int64_t peak_bytes_ = 0;
};

/// The largest buffer that the step writes, or -1.
BufferId largest_result(const Step& step, const Usage& usage) {
  BufferId largest = -1;
  for_each_operand(step, [&](const Strided& operand, const Shape&, bool writes) {
    if (writes && (largest < 0 || usage.bytes_of(operand.buffer) >= usage.bytes_of(largest))) largest = operand.buffer;
  });
  return largest;
}

/// The steps from one on that can run in a given number of bands. Those between them that cannot wait until after, but
/// for small ones that need nothing of the group, such as a mask. These go first.
class BandGroup {
 public:
  BandGroup(const std::vector<Step>& steps, const Usage& usage, size_t first, int64_t count)
      : usage_(&usage), large_bytes_(usage.bytes_of(largest_result(steps[first], usage)) / 2), band_{count} {
    band_.is_huge = one_band_bytes() > kHugeBands * usage.band_bytes;
    size_t useful = 0;
    size_t reach = first;
    for (size_t number = first; number <= reach && number < steps.size(); ++number) {
      if (usage.has_run[number]) continue;
      const int64_t before = passed_bytes_;
      const bool joins = take(steps[number]);
      if (!joins && number > first && can_go_first(steps[number])) {
        forerunners_.push_back(number);
        continue;
      }
      if (joins) members_.push_back(number);
      if (passed_bytes_ > before) useful = members_.size();
      for_each_operand(steps[number], [&](const Strided& operand, const Shape&, bool writes) {
        if (!writes) return;
        writer_[operand.buffer] = joins ? std::ssize(members_) - 1 : kWaits;
        if (!joins || !is_large(operand.buffer)) return;
        for (const size_t reader : usage.steps[operand.buffer])
          reach = reader < first + kWindow ? std::max(reach, reader) : reach;
      });
    }
    members_.resize(useful);
    band_.steps.resize(useful);
    band_.loops.resize(useful);
    for (const auto& [id, member] : writer_) {
      if (member != kWaits && member < std::ssize(members_) && is_local(id)) band_.locals.push_back(id);
    }
    std::erase_if(forerunners_, [&](size_t number) { return members_.empty() || number > members_.back(); });
  }

  /// About the bytes that no longer go through main memory.
  int64_t merit() const {
    if (stays_in_cache()) return 2 * passed_bytes_;
    const bool saves_room = std::ranges::any_of(band_.locals, [&](BufferId id) { return is_large(id); });
    return saves_room ? passed_bytes_ : 0;
  }

  /// Finer bands often fit the cache only by leaving out a step that sums over them. What that step reads then needs
  /// room for all bands, which a huge tensor must not have.
  bool is_better_than(const BandGroup& other) const {
    if (merit() == 0) return false;
    if (is_huge_tensor() && local_bytes() != other.local_bytes()) return local_bytes() > other.local_bytes();
    return merit() > other.merit() || (merit() == other.merit() && !other.stays_in_cache());
  }

  const std::vector<size_t>& forerunners() const { return forerunners_; }
  const std::vector<size_t>& members() const { return members_; }
  BandStep& band() { return band_; }

 private:
  static constexpr int64_t kWaits = -1;

  /// Of the first step's largest result.
  int64_t one_band_bytes() const { return 2 * large_bytes_ / band_.count; }
  bool stays_in_cache() const { return one_band_bytes() <= 2 * usage_->band_bytes; }
  bool is_huge_tensor() const { return 2 * large_bytes_ > kHugeBands * usage_->band_bytes; }
  bool is_large(BufferId id) const { return usage_->bytes_of(id) >= large_bytes_; }

  int64_t local_bytes() const {
    int64_t total_bytes = 0;
    for (const BufferId id : band_.locals) total_bytes += is_large(id) ? usage_->bytes_of(id) : 0;
    return total_bytes;
  }

  bool can_go_first(const Step& step) const {
    bool can = true;
    for_each_operand(step, [&](const Strided& operand, const Shape&, bool writes) {
      const BufferId id = operand.buffer;
      can &= writes ? !is_large(id) && !usage_->updates.contains(id) : !writer_.contains(id);
    });
    return can;
  }

  bool take(const Step& original) {
    if (result_loops(original).empty()) return false;
    std::set<BufferId> passed;
    bool updates = false;
    for_each_operand(original, [&](const Strided& operand, const Shape&, bool writes) {
      if (writer_.contains(operand.buffer)) passed.insert(operand.buffer);
      updates |= writes && usage_->updates.contains(operand.buffer);
    });
    if (updates || std::ranges::any_of(passed, [&](BufferId id) { return writer_[id] == kWaits; })) return false;
    const BufferId guide = passed.empty() ? largest_result(original, *usage_) : *passed.begin();
    if (passed.empty() && !is_large(guide)) return false;
    Step step = original;
    const std::optional<Axes> loops = band_loops_of(step, guide, usage_->size_of(guide), band_.count);
    if (!loops || rereads_much(step, *loops)) return false;
    for (const BufferId id : passed) {
      if (!keeps_to_band(step, *loops, id, usage_->size_of(id)) || !keeps(writer_[id], id)) return false;
    }
    for (const BufferId id : passed) passed_bytes_ += is_large(id) ? usage_->bytes_of(id) : 0;
    band_.steps.push_back(std::move(step));
    band_.loops.push_back(*loops);
    return true;
  }

  bool keeps(size_t member, BufferId id) const {
    return keeps_to_band(band_.steps[member], band_.loops[member], id, usage_->size_of(id));
  }

  /// The most that every band may read anew.
  int64_t most_shared_bytes() const {
    // Bands that leave the cache anyway are formed for their room, and a mask as large as one is no reason against.
    const bool is_for_room = !stays_in_cache() && is_huge_tensor();
    return is_for_room ? one_band_bytes() : one_band_bytes() / kSharedShare;
  }

  bool rereads_much(const Step& step, const Axes& loops) const {
    bool much = false;
    for_each_operand(step, [&](const Strided& operand, const Shape& sizes, bool) {
      const bool shared = std::ranges::all_of(loops, [&](int64_t loop) { return operand.strides[loop] == 0; });
      const int64_t read = std::min(points_of(operand, sizes), usage_->size_of(operand.buffer));
      much |= shared && read * element_bytes(usage_->program.values[operand.buffer].type) > most_shared_bytes();
    });
    return much;
  }

  bool is_local(BufferId id) const {
    return std::ranges::all_of(usage_->steps[id], [&](size_t number) {
      const auto member = std::ranges::find(members_, number);
      return member != members_.end() && keeps(member - members_.begin(), id);
    });
  }

  const Usage* usage_;
  int64_t large_bytes_;
  BandStep band_;
  std::vector<size_t> members_;
  std::vector<size_t> forerunners_;
  std::map<BufferId, int64_t> writer_;  ///< The member that writes a buffer.
  int64_t passed_bytes_ = 0;
};

/// Each band that cuts the rows of a product packs its RHS again. In a batch of products, such as attention scores, a
/// band so keeps results of twice that size.
int64_t most_bands_for(const Step& step) {
  const auto* product = std::get_if<ReduceStep>(&step.body);
  if (!kBuildsAttention || product == nullptr || product->factors.size() != 2) return kMostBands;
  int64_t batch = 1;
  int64_t rows = 1;
  for (int loop = 0; loop < product->target_loops; ++loop) {
    if (product->factors.front().strides[loop] == 0) continue;
    (product->factors.back().strides[loop] == 0 ? rows : batch) *= product->sizes[loop];
  }
  const bool has_columns = product->factors.front().strides[product->target_loops - 1] == 0;
  const int64_t taps = element_count({product->sizes.begin() + product->target_loops, product->sizes.end()});
  if (batch == 1 || !has_columns || !has_all_points(*product)) return kMostBands;
  return std::min(batch * std::max<int64_t>(rows / (2 * taps), 1), kMostBands);
}

/// The numbers of bands that the outer loops of the first steps suggest, as far as the first whose bands fit the cache.
std::set<int64_t> likely_counts(std::span<const Step> steps, int64_t enough) {
  const int64_t most = 4 * enough;
  std::set<int64_t> counts;
  for (const Step& step : steps) {
    int64_t outer = 1;  // the bands that the loops so far give when taken whole
    for (const int64_t extent : result_loops(step)) {
      if (outer >= enough) break;
      int64_t parts = std::min(extent, ceil_div(enough, outer));
      while (extent % parts != 0 && parts * outer <= most) ++parts;
      if (parts > 1 && parts * outer <= most) counts.insert(outer * parts);
      outer *= extent;
    }
  }
  return counts;
}

/// Where nothing else needs a reduction's plain sums, they are taken in the place of its last result of their type.
void sum_in_result(Step& step, const Usage& usage, std::vector<BufferId>& locals) {
  auto* reduce = std::get_if<ReduceStep>(&step.body);
  if (reduce == nullptr || !reduce->epilogue || reduce->target_escapes) return;
  const BufferId sums = reduce->target.buffer;
  BufferId result = -1;
  for (const Instruction& line : reduce->epilogue->code) {
    if (line.kind == Instruction::Kind::Store && line.type == usage.program.values[sums].type)
      result = reduce->epilogue->operands[line.operand].buffer;
  }
  if (!may_overwrite(step, result, sums)) return;
  for (Strided* operand : operands_of(step)) operand->buffer = operand->buffer == sums ? result : operand->buffer;
  std::erase(locals, sums);
}

}  // namespace

std::vector<Step> form_bands(const Program& program, std::vector<Step> steps, int64_t band_bytes) {
  Usage usage{program, std::vector<std::vector<size_t>>(program.values.size()), {}, band_bytes};
  usage.has_run.resize(steps.size());
  for (size_t number = 0; number < steps.size(); ++number) {
    for_each_operand(steps[number], [&](const Strided& operand, const Shape&, bool) {
      usage.steps[operand.buffer].push_back(number);
    });
  }
  for (const ValueId output : program.outputs) usage.steps[output].push_back(SIZE_MAX);
  for (const Update& update : program.updates) usage.updates.insert(update.value);

  std::optional<Occupancy> occupancy;
  if constexpr (kFastPathsPart.is_built) occupancy.emplace(usage, steps.size());

  std::vector<Step> banded;
  for (size_t first = 0; first < steps.size(); ++first) {
    if (usage.has_run[first]) continue;
    const int64_t size_bytes =
        result_loops(steps[first]).empty() ? 0 : usage.bytes_of(largest_result(steps[first], usage));
    std::optional<BandGroup> best;
    if (size_bytes >= 3 * band_bytes) {
      const bool has_second = first + 1 < steps.size() && !usage.has_run[first + 1];
      const auto leaders = std::span(steps).subspan(first, has_second ? 2 : 1);
      for (const int64_t count :
           likely_counts(leaders, std::min(size_bytes / band_bytes, most_bands_for(steps[first])))) {
        BandGroup group(steps, usage, first, count);
        const bool is_better = best ? group.is_better_than(*best) : group.merit() > 0;
        if (is_better && (!kFastPathsPart.is_built || occupancy->has_room_for(group.members(), group.band())))
          best = std::move(group);
      }
    }
    if (!best) {
      banded.push_back(std::move(steps[first]));
      continue;
    }
    for (Step& step : best->band().steps) sum_in_result(step, usage, best->band().locals);
    for (const size_t number : best->forerunners()) {
      banded.push_back(std::move(steps[number]));
      usage.has_run[number] = true;
    }
    banded.push_back({std::move(best->band()), steps[first].origin});
    // The steps that wait between the members may form bands of their own.
    for (const size_t member : best->members()) usage.has_run[member] = true;
  }
  return banded;
}

}  // namespace regio
