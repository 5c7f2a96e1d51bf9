// Winograd's F(4, 3): four results of a three-tap window take six products, not twelve. The rewritten sum still has
// the window of the other axis, so the same rewrite gives F(4 x 4, 3 x 3).
//
// A convolution and both its gradients are one sum of signal[o + k] * filter[k] * response[o], with a different one of
// the three as the result. Each of the three is taken to six points by a small matrix, the sum runs point by point,
// and the result comes back by its matrix. The transforms are themselves sums of products.
//
//   y[o] = sum(x[o + k - 1] * w[k]) over k      ->      u[t, p] = sum(B[p, e] * x[4 * t + e - 1]) over e
//                                                       v[p] = sum(G[p, k] * w[k]) over k
//                                                       y[4 * t + e] = sum(A[p, e] * (u[t, p] * v[p])) over p
#include <algorithm>
#include <map>
#include <utility>

#include "core/arithmetic.hpp"
#include "geometry/passes/passes.hpp"
#include "geometry/passes/rewrite/editing.hpp"

namespace regio {
namespace {

constexpr int64_t kTile = 4;
constexpr int64_t kTaps = 3;
constexpr int64_t kPoints = kTile + kTaps - 1;

// For the points 0, a, -a, b, -b and infinity; one row for each. With these, the errors of the products come back 2.2
// times as large, where the usual 1 and 2 give 3.3.
constexpr float kA = 0.625F;
constexpr float kB = 1.5F;
constexpr float kAA = kA * kA;
constexpr float kBB = kB * kB;
// What the rows of the signal's matrix leave out of Lagrange's polynomials.
constexpr float kOf0 = 1 / (kAA * kBB);
constexpr float kOfA = 1 / (2 * kAA * (kAA - kBB));
constexpr float kOfB = 1 / (2 * kBB * (kBB - kAA));
// clang-format off
constexpr float kSignalMatrix[] = {kAA * kBB,  0,         -kAA - kBB,  0,         1, 0,
                                   0,         -kA * kBB,  -kBB,        kA,        1, 0,
                                   0,          kA * kBB,  -kBB,       -kA,        1, 0,
                                   0,         -kB * kAA,  -kAA,        kB,        1, 0,
                                   0,          kB * kAA,  -kAA,       -kB,        1, 0,
                                   0,          kAA * kBB,  0,         -kAA - kBB, 0, 1};
constexpr float kFilterMatrix[] = {kOf0,  0,         0,
                                   kOfA,  kOfA * kA, kOfA * kAA,
                                   kOfA, -kOfA * kA, kOfA * kAA,
                                   kOfB,  kOfB * kB, kOfB * kBB,
                                   kOfB, -kOfB * kB, kOfB * kBB,
                                   0,     0,         1};
constexpr float kResponseMatrix[] = {1,  0,  0,    0,
                                     1,  kA, kAA,  kA * kAA,
                                     1, -kA, kAA, -kA * kAA,
                                     1,  kB, kBB,  kB * kBB,
                                     1, -kB, kBB, -kB * kBB,
                                     0,  0,  0,    1};
// clang-format on

/// One of the three tensors of the sum, and how its window axis goes to the points and back.
struct WindowOperand {
  Access* access = nullptr;
  size_t axis = 0;
  std::span<const float> matrix;
  int64_t tiles = 1;
  int64_t start = 0;  ///< Of the first tile.
  bool reversed = false;
};

struct ThreeTapWindow {
  Loop position;
  Loop tap;
  WindowOperand signal;
  WindowOperand filter;
  WindowOperand response;
};

/// The operand that has `loop` as a whole axis and lacks `other`.
std::optional<WindowOperand> operand_with(Access& access, const Loop& loop, const Loop& other, const Program& program) {
  const auto axis = std::ranges::find(access.at, Index(loop));
  if (axis == access.at.end() || uses(access, other)) return std::nullopt;
  const size_t number = axis - access.at.begin();
  const bool once = std::ranges::count_if(access.at, [&](const Index& each) { return each.factor_of(loop) != 0; }) == 1;
  return once && program.values[access.value].shape[number] == loop.extent
             ? std::optional(WindowOperand{&access, number})
             : std::nullopt;
}

std::optional<ThreeTapWindow> window_on(const Program& program, Reduce& reduce, size_t factor, size_t axis) {
  Access& signal = reduce.factors[factor];
  const Index& coordinate = signal.at[axis];
  if (coordinate.terms().size() != 2) return std::nullopt;
  const bool tap_first = coordinate.terms()[0].loop.extent == kTaps;
  const Index::Term tap = coordinate.terms()[tap_first ? 0 : 1];
  const Index::Term position = coordinate.terms()[tap_first ? 1 : 0];
  if (tap.loop.extent != kTaps || std::abs(tap.factor) != 1 || position.factor != 1) return std::nullopt;
  const auto names_window = [&](const Index& index) {
    return index.factor_of(tap.loop) != 0 || index.factor_of(position.loop) != 0;
  };
  const Guard inside{coordinate, 0, program.values[signal.value].shape[axis]};
  if (std::ranges::count_if(signal.at, names_window) != 1 ||
      std::ranges::any_of(reduce.guards,
                          [&](const Guard& guard) { return names_window(guard.index) && guard != inside; })) {
    return std::nullopt;
  }
  const bool sums_taps = contains(reduce.over, tap.loop);
  Access& other = reduce.factors[1 - factor];
  const auto filter = operand_with(sums_taps ? other : reduce.target, tap.loop, position.loop, program);
  const auto response = operand_with(sums_taps ? reduce.target : other, position.loop, tap.loop, program);
  if (!filter || !response) return std::nullopt;
  const int64_t tiles = ceil_div(position.loop.extent, kTile);
  return ThreeTapWindow{position.loop, tap.loop, WindowOperand{&signal, axis, kSignalMatrix, tiles, coordinate.min()},
                        WindowOperand{filter->access, filter->axis, kFilterMatrix, 1, 0, tap.factor < 0},
                        WindowOperand{response->access, response->axis, kResponseMatrix, tiles}};
}

/// Makes the sum run point by point. Its operands are still to be replaced by their transforms.
void restate(Reduce& reduce, const ThreeTapWindow& window, const Target& target) {
  const Index tile = index(window.signal.tiles).simplified();
  const Index point = index(kPoints);
  for (const WindowOperand* operand : {&window.signal, &window.filter, &window.response})
    operand->access->at[operand->axis] = operand == &window.filter ? point : tile * kPoints + point;
  const bool sums_tiles = contains(reduce.over, window.position);
  reduce.over = without(reduce.over, {window.position, window.tap});
  if (sums_tiles) collect_loops(tile, reduce.over);
  std::erase_if(reduce.guards, [&](const Guard& guard) { return guard.index.factor_of(window.tap) != 0; });
  // The way back would magnify the errors of bfloat16 beyond those of a plain product.
  if (!target.rounds_finely) reduce.precision = Precision::Float32;
}

double multiply_adds(const Program& program, const Reduce& reduce) {
  return static_cast<double>(element_count(program.values[reduce.target.value].shape)) *
         static_cast<double>(element_count(extents_of(reduce.over)));
}

/// The share of the taps that a direct product takes: the two padded ones cost nothing.
double taken_taps(const ThreeTapWindow& window) {
  return 1 - 2 / (kTaps * static_cast<double>(window.position.extent));
}

/// The time of a multiply-add of the product, in those of float32.
double unit_time(const Program& program, const Reduce& reduce, const Target& target) {
  return reduce.precision == Precision::Mixed ? std::min(rounded_share(program, reduce, target), 1.0) : 1;
}

/// `window` is on `trial`, a copy of the product that this uses up. `source` is the filter before any transform.
bool pays(const Program& program, Reduce& trial, const ThreeTapWindow& window, ValueId source, const Target& target) {
  // A transformed filter is float32, and twice as long. Large encoded ones keep their own size instead.
  constexpr int64_t kLargestEncodedFilter = 160 << 10;
  const auto size = [&](const WindowOperand& operand) {
    return static_cast<double>(element_count(program.values[operand.access->value].shape));
  };
  const ValueInfo& filter = program.values[source];
  if (filter.weight && filter.weight->encoding && size(window.filter) > kLargestEncodedFilter) return false;
  const auto positions = static_cast<double>(window.position.extent);
  const double growth = static_cast<double>(kPoints * window.signal.tiles) / positions;
  // Each transform is written once and read once. That of a filter has twice its size.
  const double tiles = growth * (size(window.signal) + size(window.response));
  // Tiles that stay in the last cache move at a quarter of the cost (Zen 5).
  constexpr double kCachedBands = 26;
  const double uncached = tiles * sizeof(float) / (kCachedBands * static_cast<double>(target.band_bytes));
  const double moved_tiles = 2 * tiles * std::clamp(uncached * uncached, 0.25, 1.0);
  const double moved_filter = size(window.filter) * (filter.role == Role::Constant ? 1 : 5);

  const double products = multiply_adds(program, trial);
  window.filter.access->value = source;
  const double before = products * taken_taps(window) * unit_time(program, trial, target);
  restate(trial, window, target);
  const double after = products * growth / kTaps * unit_time(program, trial, target);
  return before - after > target.move_cost * (moved_tiles + moved_filter);
}

/// The four results of a tile share six inputs, so a huge value or a NaN reaches results whose own taps miss it. Along
/// a sequence those are earlier frames, and the value may be padding. So only centred windows over an image are taken.
bool is_centred(const Program& program, const ThreeTapWindow& window) {
  const int64_t extent = program.values[window.signal.access->value].shape[window.signal.axis];
  return window.signal.start == -1 && window.position.extent == extent;
}

bool is_image(const Access& signal) {
  return std::ranges::count_if(signal.at, [](const Index& each) { return !each.simplified().is_injective(); }) > 1;
}

/// Otherwise, as in a depthwise convolution, each transform would serve a single product.
bool has_several_filters(const ThreeTapWindow& window) {
  return std::ranges::any_of(loops_of(window.response.access->at),
                             [&](const Loop& loop) { return !uses(*window.signal.access, loop); });
}

class WinogradRewriter {
 public:
  WinogradRewriter(Program& program, std::vector<Command>& commands, Command& site, const Target& target)
      : program_(program), commands_(commands), site_(site), reduce_(*site.as<Reduce>()), target_(target) {}

  /// Appends the product, between the transforms along up to so many axes. A third would cost too many digits.
  void rewrite(int axes = 2) {
    std::optional<ThreeTapWindow> window = axes > 0 ? best_window() : std::nullopt;
    if (!window) return commands_.push_back(site_);
    taken_share_ *= taken_taps(*window);
    const bool is_first = source_filter_ == kNoValue;
    if (is_first) source_filter_ = window->filter.access->value;
    if (is_first && program_.values[source_filter_].role == Role::Constant)
      order_axes(window->filter, *window->signal.access);
    const ValueId result = reduce_.target.value;
    const WindowOperand* back = nullptr;
    for (const WindowOperand* operand : {&window->signal, &window->filter, &window->response}) {
      Access& access = *operand->access;
      const ValueId plain =
          std::exchange(access.value, with_extent(access.value, operand->axis, operand->tiles * kPoints));
      if (&access == &reduce_.target) {
        back = operand;
      } else {
        to_points(*operand, plain, access.value);
      }
    }
    const ValueId at_points = reduce_.target.value;
    restate(reduce_, *window, target_);
    rewrite(axes - 1);
    from_points(*back, at_points, result);
  }

  /// As `taken_taps`, along the axes that were rewritten.
  double taken_share() const { return taken_share_; }

 private:
  struct Transform {
    Access matrix;
    Access plain;
    Access at_points;
    Loop point;
    Loop entry;
  };

  /// The outermost in memory that pays, so that the transforms work on long contiguous rows.
  std::optional<ThreeTapWindow> best_window() const {
    for (size_t factor = 0; factor < 2; ++factor) {
      if (source_filter_ == kNoValue && !is_image(reduce_.factors[factor])) continue;
      for (const int64_t axis : program_.values[reduce_.factors[factor].value].layout) {
        Reduce trial = reduce_;
        const std::optional<ThreeTapWindow> window = window_on(program_, trial, factor, axis);
        if (!window || !is_centred(program_, *window) || !has_several_filters(*window)) continue;
        const bool has_rows = stride_along(program_, *window->signal.access, window->position) > 1;
        const ValueId filter = source_filter_ != kNoValue ? source_filter_ : window->filter.access->value;
        if (has_rows && pays(program_, trial, *window, filter, target_))
          return window_on(program_, reduce_, factor, axis);
      }
    }
    return std::nullopt;
  }

  /// A constant is folded in row-major order. So a copy of it gets the axes in the order in which the product reads
  /// them, which gives the transform and the packing long rows.
  void order_axes(WindowOperand& filter, const Access& signal) {
    Access& access = *filter.access;
    std::multimap<int64_t, size_t> by_stride;
    for (size_t axis = 0; axis < access.at.size(); ++axis) {
      const Loops loops = loops_of({access.at[axis]});
      by_stride.emplace(loops.empty() ? INT64_MIN : -std::abs(stride_along(program_, signal, loops.back())), axis);
    }
    const Access source{access.value, varying_indices(program_.values[access.value].shape)};
    Access copy;
    Indices at;
    const size_t window_axis = filter.axis;
    for (const auto& [stride, axis] : by_stride) {
      if (axis == window_axis) filter.axis = at.size();
      copy.at.push_back(source.at[axis]);
      at.push_back(access.at[axis]);
    }
    copy.value = add_value(program_, DType::Float32, extents_of(copy.at), iota(std::ssize(at)));
    access = {copy.value, at};
    emit(Map{Op::Cast, {source}, copy});
  }

  ValueId with_extent(ValueId model, size_t axis, int64_t extent) {
    Shape shape = program_.values[model].shape;
    shape[axis] = extent;
    return add_value(program_, DType::Float32, shape, program_.values[model].layout);
  }

  Transform transform(const WindowOperand& operand, ValueId plain, ValueId at_points) {
    const Loop point = new_loop(kPoints);
    const Loop entry = new_loop(std::ssize(operand.matrix) / kPoints);
    const ValueId matrix = add_constant(
        program_, Tensor::of<float>({kPoints, entry.extent}, {operand.matrix.begin(), operand.matrix.end()}));
    const Indices at = varying_indices(program_.values[plain].shape);
    Transform result{Access{matrix, {point, operand.reversed ? entry.extent - 1 - Index(entry) : entry}},
                     Access{plain, at}, Access{at_points, at}, point, entry};
    const Index tile = index(operand.tiles).simplified();
    result.plain.at[operand.axis] = tile * kTile + entry + operand.start;
    result.at_points.at[operand.axis] = tile * kPoints + point;
    return result;
  }

  void to_points(const WindowOperand& operand, ValueId plain, ValueId at_points) {
    const Transform t = transform(operand, plain, at_points);
    const Guard inside{t.plain.at[operand.axis], 0, program_.values[plain].shape[operand.axis]};
    emit(Reduce{Combine::Sum, {t.matrix, t.plain}, t.at_points, {t.entry}, {inside}});
  }

  void from_points(const WindowOperand& operand, ValueId at_points, ValueId result) {
    const int64_t extent = operand.tiles * std::ssize(operand.matrix) / kPoints;
    const bool overhangs = extent != program_.values[result].shape[operand.axis];
    const Transform t = transform(operand, overhangs ? with_extent(result, operand.axis, extent) : result, at_points);
    emit(Reduce{Combine::Sum, {t.matrix, t.at_points}, t.plain, {t.point}});
    if (!overhangs) return;
    const Indices at = varying_indices(program_.values[result].shape);
    emit(Raster{{Copy{Access{t.plain.value, at}, Access{result, at}}}, false, true});
  }

  void emit(decltype(Command::body) body) { commands_.push_back({std::move(body), site_.origin, site_.phase}); }

  Program& program_;
  std::vector<Command>& commands_;
  Command& site_;
  Reduce& reduce_;
  const Target& target_;
  ValueId source_filter_ = kNoValue;  ///< Known from the first axis on.
  double taken_share_ = 1;
};

}  // namespace

bool apply_winograd(Program& program, const Target& target) {
  std::vector<Command> commands;
  commands.reserve(program.commands.size());
  for (Command& command : program.commands) {
    const auto* reduce = command.as<Reduce>();
    if (reduce != nullptr && multiplies_floats(program, *reduce)) {
      const double direct = multiply_adds(program, *reduce);
      WinogradRewriter rewriter(program, commands, command, target);
      rewriter.rewrite();
      const double spared = direct * rewriter.taken_share() - multiply_adds(program, *reduce);
      program.spared_flops += static_cast<int64_t>(2 * spared);
    } else {
      commands.push_back(std::move(command));
    }
  }
  const bool changed = commands.size() != program.commands.size();
  program.commands = std::move(commands);
  return changed;
}

}  // namespace regio
