// Activation checkpointing. The forward pass is cut into segments where few bytes are live. Only the values that cross
// a cut are kept, and the backward pass runs a segment again when it gets there.
//
//   forward:   a = f(x);  b = g(a);  y = h(b)           forward:   a = f(x);  b = g(a);  y = h(b)
//   backward:  db = h'(b, dy);  da = g'(a, db)    ->    backward:  db = h'(b, dy);  r = f(x);  da = g'(r, db)
#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "geometry/passes/passes.hpp"
#include "geometry/passes/rewrite/editing.hpp"

namespace regio {
namespace {

/// A smaller value is kept wherever it lies.
constexpr int64_t kSmallActivationBytes = 4096;

/// The forward pass as memory sees it. A cut has the number of the command that follows it.
class Activations {
 public:
  explicit Activations(const Program& program)
      : program_(program), last_reader_(program.values.size()), read_later_(program.values.size()) {
    while (end_ < program.commands.size() && program.commands[end_].phase == Phase::Forward) ++end_;
    for (size_t number = 0; number < program.commands.size(); ++number) {
      for (const ValueId read : reads_of(program.commands[number])) {
        if (number < end_) last_reader_[read] = number;
        if (number >= end_) read_later_[read] = true;
      }
    }
    measure();
  }

  size_t end() const { return end_; }
  int64_t bytes_of(ValueId value) const {
    return element_count(program_.values[value].shape) * element_bytes(program_.values[value].type);
  }
  bool crosses(ValueId value, size_t cut) const { return last_reader_[value] >= cut; }
  /// What the backward pass needs if nothing is computed again.
  int64_t uncut_bytes() const { return tail_bytes(0); }

  /// Cuts that keep the backward pass within `room_bytes`, if there are any.
  std::optional<std::vector<size_t>> cuts_within(int64_t room_bytes) const {
    std::vector<size_t> cuts;
    for (size_t start = 0; tail_bytes(start) > room_bytes; start = cuts.back()) {
      const size_t cut = next_cut(start, room_bytes);
      if (cut == start) return std::nullopt;
      room_bytes -= crossing_bytes(start, cut);
      cuts.push_back(cut);
    }
    return cuts;
  }

 private:
  void measure() {
    held_before_.resize(end_ + 1);
    live_.resize(end_ + 1);
    largest_.resize(end_ + 1);
    for (size_t number = 0; number < end_; ++number) {
      held_before_[number + 1] = held_before_[number];
      for (const ValueId written : writes_of(program_.commands[number])) {
        if (read_later_[written]) held_before_[number + 1] += bytes_of(written);
        largest_[number] = std::max(largest_[number], bytes_of(written));
        if (!crosses(written, number + 1)) continue;
        live_[number + 1] += bytes_of(written);
        live_[last_reader_[written] + 1] -= bytes_of(written);
      }
    }
    for (size_t cut = 1; cut <= end_; ++cut) live_[cut] += live_[cut - 1];
    largest_from_ = largest_;
    for (size_t cut = end_; cut-- > 0;) largest_from_[cut] = std::max(largest_from_[cut], largest_from_[cut + 1]);
  }

  /// A segment holds its values, and the gradients on both sides of its largest one.
  int64_t segment_bytes(size_t start, size_t cut, int64_t largest_bytes) const {
    return held_before_[cut] - held_before_[start] + 2 * largest_bytes;
  }
  int64_t tail_bytes(size_t start) const { return segment_bytes(start, end_, largest_from_[start]); }

  int64_t crossing_bytes(size_t start, size_t cut) const {
    int64_t total_bytes = 0;
    for (size_t number = start; number < cut; ++number) {
      for (const ValueId written : writes_of(program_.commands[number]))
        total_bytes += crosses(written, cut) ? bytes_of(written) : 0;
    }
    return total_bytes;
  }

  /// The last segment runs only once, so the first cut after which all the rest fits is taken. Otherwise it is the one
  /// that frees the most for what it keeps.
  size_t next_cut(size_t start, int64_t room_bytes) const {
    size_t best = start;
    double best_gain = 0;
    int64_t largest_bytes = 0;
    for (size_t cut = start + 1; cut < end_; ++cut) {
      largest_bytes = std::max(largest_bytes, largest_[cut - 1]);
      if (segment_bytes(start, cut, largest_bytes) > room_bytes) break;
      if (live_[cut] + tail_bytes(cut) <= room_bytes) return cut;
      const double gain =
          static_cast<double>(held_before_[cut] - held_before_[start]) / static_cast<double>(live_[cut] + 1);
      if (gain < best_gain) continue;
      best_gain = gain;
      best = cut;
    }
    return best;
  }

  const Program& program_;
  size_t end_ = 0;
  std::vector<size_t> last_reader_;  ///< In the forward pass.
  std::vector<bool> read_later_;
  // Bytes, for each cut.
  std::vector<int64_t> held_before_;   ///< Of the earlier values that the backward pass reads.
  std::vector<int64_t> live_;          ///< Of the values that cross it.
  std::vector<int64_t> largest_;       ///< Of the next command's largest result.
  std::vector<int64_t> largest_from_;  ///< Of the largest later value.
};

/// The cuts for `room_bytes`, or else for the least room that has any.
std::vector<size_t> choose_cuts(const Activations& activations, int64_t room_bytes) {
  if (std::optional<std::vector<size_t>> cuts = activations.cuts_within(room_bytes)) return std::move(*cuts);
  // More room does not always give a way to cut, so halving would miss some.
  constexpr double kStep = 1.04;
  for (auto room = static_cast<double>(std::max(room_bytes, kSmallActivationBytes));; room *= kStep) {
    if (std::optional<std::vector<size_t>> cuts = activations.cuts_within(static_cast<int64_t>(room)))
      return std::move(*cuts);
  }
}

class SegmentRepeater {
 public:
  SegmentRepeater(Program& program, const Activations& activations, const std::vector<size_t>& cuts)
      : program_(program), producers_(producers_of(program)), dropped_(program.values.size()) {
    size_t number = 0;
    for (const size_t cut : cuts) {
      for (; number < cut; ++number) {
        const Command& command = program.commands[number];
        if (command.as<Host>() != nullptr) continue;  // nothing promises that it gives the same again
        for (const ValueId written : writes_of(command))
          dropped_[written] =
              !activations.crosses(written, cut) && activations.bytes_of(written) >= kSmallActivationBytes;
      }
    }
    for (const ValueId result : results_of(program)) dropped_[result] = false;
  }

  void run(size_t forward_end) {
    std::vector<Command> later;
    for (size_t number = forward_end; number < program_.commands.size(); ++number) {
      Command command = std::move(program_.commands[number]);
      for (const int64_t missing : missing_for(command))
        later.push_back(repeated(program_.commands[missing], command.phase));
      for_each_read(command, [&](ValueId& value) { value = dropped_[value] ? again_.at(value) : value; });
      later.push_back(std::move(command));
    }
    program_.commands.resize(forward_end);
    std::ranges::move(later, std::back_inserter(program_.commands));
  }

 private:
  /// The forward commands that must run again before `reader`.
  std::set<int64_t> missing_for(const Command& reader) const {
    std::set<int64_t> missing;
    for (std::vector<ValueId> pending = reads_of(reader); !pending.empty();) {
      const ValueId value = pending.back();
      pending.pop_back();
      if (!dropped_[value] || again_.contains(value) || !missing.insert(producers_[value]).second) continue;
      for (const ValueId read : reads_of(program_.commands[producers_[value]])) pending.push_back(read);
    }
    return missing;
  }

  Command repeated(Command command, Phase phase) {
    command.phase = phase;
    const auto use = [&](ValueId& value) {
      if (const auto found = again_.find(value); found != again_.end()) value = found->second;
    };
    const auto define = [&](ValueId& value) {
      const ValueInfo& info = program_.values[value];
      const ValueId fresh = add_value(program_, info.type, info.shape, info.layout);
      again_[std::exchange(value, fresh)] = fresh;
    };
    for_each_name(command, use, define);
    return command;
  }

  Program& program_;
  std::vector<int64_t> producers_;
  std::vector<bool> dropped_;
  std::map<ValueId, ValueId> again_;
};

}  // namespace

bool checkpoint(Program& program, int64_t saved_bytes) {
  const Activations activations(program);
  if (activations.end() == program.commands.size()) return false;
  const std::vector<size_t> cuts = choose_cuts(activations, activations.uncut_bytes() - saved_bytes);
  if (cuts.empty()) return false;
  SegmentRepeater(program, activations, cuts).run(activations.end());
  prune(program);
  return true;
}

}  // namespace regio
