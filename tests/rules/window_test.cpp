// Pools, convolutions and reductions against plain loops that share no code with the rules.
#include <algorithm>
#include <cmath>
#include <random>

#include "core/text.hpp"
#include "tests/rules/harness.hpp"
#include "tests/support/catch.hpp"

namespace regio::test {
namespace {

class Dice {
 public:
  int64_t operator()(int64_t least, int64_t most) {
    return least + static_cast<int64_t>(random_() % (most - least + 1));
  }

  /// Whole numbers from -3 to -1: most windows hold a tie, and padding must not win.
  Tensor tied(const Shape& shape) {
    Tensor tensor(DType::Float64, shape);
    for (double& x : tensor.values<double>()) x = static_cast<double>((*this)(-3, -1));
    return tensor;
  }

 private:
  std::mt19937_64 random_{7};
};

Shape point_of(int64_t position, const Shape& shape) {
  Shape point(shape.size());
  for (size_t k = shape.size(); k-- > 0; position /= shape[k]) point[k] = position % shape[k];
  return point;
}

Shape prefixed(int64_t first, int64_t second, Shape shape) {
  shape.insert(shape.begin(), {first, second});
  return shape;
}

struct Geometry {
  Shape image, kernel, strides, dilations, before, after, stops;
  std::string attributes;

  /// The position in the image under a tap at a stop; -1 in the padding, -2 beyond it.
  int64_t under(int64_t stop, int64_t tap) const {
    const Shape o = point_of(stop, stops);
    const Shape t = point_of(tap, kernel);
    int64_t position = 0;
    bool padding = false;
    for (size_t k = 0; k < image.size(); ++k) {
      const int64_t at = o[k] * strides[k] + t[k] * dilations[k] - before[k];
      if (at >= image[k] + after[k]) return -2;
      padding |= at < 0 || at >= image[k];
      position = position * image[k] + at;
    }
    return padding ? -1 : position;
  }
};

Geometry random_geometry(Dice& dice, bool may_ceil) {
  const int64_t rank = dice(1, 3);
  const std::string auto_pad =
      std::vector{"NOTSET", "NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"}[dice(0, 5)];
  const bool ceil_mode = may_ceil && !auto_pad.starts_with("SAME") && dice(0, 1) == 1;
  Geometry g;
  for (int64_t k = 0; k < rank; ++k) {
    const int64_t kernel = g.kernel.emplace_back(dice(1, 3));
    const int64_t stride = g.strides.emplace_back(dice(1, 3));
    const int64_t span = (kernel - 1) * g.dilations.emplace_back(dice(1, 2)) + 1;
    const int64_t image = g.image.emplace_back(span + dice(0, rank == 1 ? 20 : 4));
    int64_t before = auto_pad == "NOTSET" ? dice(0, kernel - 1) : 0;
    int64_t after = auto_pad == "NOTSET" ? dice(0, kernel - 1) : 0;
    while (auto_pad.starts_with("SAME") && (image - 1) / stride * stride + span > image + before + after) {
      ++(before == after ? (auto_pad == "SAME_UPPER" ? after : before) : (before < after ? before : after));
    }
    int64_t stops = 1;
    while (stops * stride + span <= image + before + after) ++stops;
    if (ceil_mode && (stops - 1) * stride + span < image + before + after && stops * stride < image + before) ++stops;
    g.before.push_back(before);
    g.after.push_back(after);
    g.stops.push_back(stops);
  }
  Shape pads = g.before;
  pads.insert(pads.end(), g.after.begin(), g.after.end());
  g.attributes =
      text("kernel_shape={}, strides={}, dilations={}, {}{}", to_string(g.kernel), to_string(g.strides),
           to_string(g.dilations), auto_pad == "NOTSET" ? "pads=" + to_string(pads) : "auto_pad='" + auto_pad + "'",
           ceil_mode ? ", ceil_mode=1" : "");
  return g;
}

/// A result, and the gradients that a random `dy` gives.
struct Expected {
  Expected(const Shape& shape, const Tensors& inputs) : y(DType::Float64, shape), dy(uniform(shape)) {
    for (const auto& [name, x] : inputs) gradients[name] = Tensor(DType::Float64, x.shape());
  }

  /// Says that y[out] holds a term `value`, whose derivative by input[at] is `slope`.
  void add(int64_t out, double value, const char* input, int64_t at, double slope) {
    y.values<double>()[out] += value;
    gradients[input].values<double>()[at] += slope * dy.values<double>()[out];
  }

  Tensor y;
  Tensor dy;
  Tensors gradients;
};

void check_against(const Expected& expected, const std::string& nodes, const Tensors& inputs) {
  INFO(nodes << " on " << to_string(inputs.at("x").shape()));
  for (const DType type : {DType::Float32, DType::Float64}) {
    INFO(to_string(type));
    const double tolerance = type == DType::Float32 ? 2e-5 : 1e-12;
    Tensors typed;
    for (const auto& [name, x] : inputs) typed[name] = x.cast(type);
    REQUIRE(difference(run(nodes, typed), expected.y, tolerance) == kNoDifference);
    for (const auto& [name, gradient] : run_gradients(parse_network(nodes), typed, {expected.dy})) {
      INFO("the gradient of " << name);
      REQUIRE(difference(gradient, expected.gradients.at(name), tolerance) == kNoDifference);
    }
  }
}

/// Returns the position of each window's first maximum.
Tensor check_max_pool(const std::string& nodes, const Geometry& g, const Tensor& x) {
  Expected expected(prefixed(x.shape()[0], x.shape()[1], g.stops), {{"x", x}});
  Tensor winners(DType::Int64, expected.y.shape());
  const auto pixels = x.values<double>();
  for (int64_t out = 0; out < winners.size(); ++out) {
    const int64_t plane = out / element_count(g.stops) * element_count(g.image);
    int64_t best = -1;
    for (int64_t tap = 0; tap < element_count(g.kernel); ++tap) {
      const int64_t at = g.under(out % element_count(g.stops), tap);
      if (at >= 0 && (best < 0 || pixels[plane + at] > pixels[best])) best = plane + at;
    }
    winners.values<int64_t>()[out] = best;
    expected.add(out, pixels[best], "x", best, 1);
  }
  check_against(expected, nodes, {{"x", x}});
  return winners;
}

void check_average_pool(const std::string& nodes, const Geometry& g, const Tensor& x, bool counts_padding) {
  Expected expected(prefixed(x.shape()[0], x.shape()[1], g.stops), {{"x", x}});
  for (int64_t out = 0; out < expected.y.size(); ++out) {
    std::vector<int64_t> inside;
    double count = 0;
    for (int64_t tap = 0; tap < element_count(g.kernel); ++tap) {
      const int64_t at = g.under(out % element_count(g.stops), tap);
      if (at >= 0) inside.push_back(out / element_count(g.stops) * element_count(g.image) + at);
      if (at >= 0 || (at == -1 && counts_padding)) ++count;
    }
    for (const int64_t at : inside) expected.add(out, x.values<double>()[at] / count, "x", at, 1 / count);
  }
  check_against(expected, nodes, {{"x", x}});
}

TEST_CASE("MaxPool gives the gradient to the first maximum of each window", "[rules][pool]") {
  Dice dice;
  for (int trial = 0; trial < 60; ++trial) {
    const Geometry g = random_geometry(dice, true);
    const Tensor x = dice.tied(prefixed(2, trial % 4 == 0 ? 19 : 2, g.image));
    const Tensor winners = check_max_pool(text("y = MaxPool<{}>(x)", g.attributes), g, x);
    REQUIRE(difference(run(text("top, y = MaxPool<{}>(x)", g.attributes), {{"x", x}}), winners) == kNoDifference);
  }
}

TEST_CASE("AveragePool divides each window by the taps that count", "[rules][pool]") {
  Dice dice;
  for (int trial = 0; trial < 60; ++trial) {
    const Geometry g = random_geometry(dice, true);
    check_average_pool(text("y = AveragePool<{}, count_include_pad={}>(x)", g.attributes, trial % 2), g,
                       uniform(prefixed(2, trial % 3 == 0 ? 19 : 2, g.image)), trial % 2 == 1);
  }
}

TEST_CASE("A global pool is one window over the whole image", "[rules][pool]") {
  Dice dice;
  for (const Shape& image : {Shape{300}, Shape{7, 5}, Shape{2, 3, 4}}) {
    const Shape ones(image.size(), 1);
    const Shape zeros(image.size(), 0);
    const Geometry g{image, image, ones, ones, zeros, zeros, ones};
    check_max_pool("y = GlobalMaxPool(x)", g, dice.tied(prefixed(2, 9, image)));
    check_average_pool("y = GlobalAveragePool(x)", g, uniform(prefixed(2, 9, image)), false);
  }
}

/// A transposed convolution has the same products, with the roles of the image and the stops swapped.
void check_convolution(Dice& dice, bool transposed) {
  const Geometry g = random_geometry(dice, false);
  const int64_t groups = dice(1, 3);
  const int64_t ins = dice(0, 5) == 0 ? 9 : dice(1, 3);
  const int64_t outs = dice(0, 5) == 0 ? 9 : dice(1, 3);
  const Shape image = prefixed(2, groups * ins, g.image);
  const Shape stops = prefixed(2, groups * outs, g.stops);
  const Tensors inputs{{"x", uniform(transposed ? stops : image)},
                       {"w", uniform(prefixed(groups * outs, ins, g.kernel))}};
  Expected expected(transposed ? image : stops, inputs);
  const auto x = inputs.at("x").values<double>();
  const auto w = inputs.at("w").values<double>();
  const int64_t taps = element_count(g.kernel);
  for (int64_t stop = 0; stop < element_count(stops); ++stop) {
    const Shape place = point_of(stop, {2, groups, outs, element_count(g.stops)});
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t at = g.under(place[3], tap);
      for (int64_t c = 0; c < ins && at >= 0; ++c) {
        const int64_t pixel = ((place[0] * groups + place[1]) * ins + c) * element_count(g.image) + at;
        const int64_t weight = ((place[1] * outs + place[2]) * ins + c) * taps + tap;
        const auto [from, to] = transposed ? std::pair(stop, pixel) : std::pair(pixel, stop);
        expected.add(to, x[from] * w[weight], "x", from, w[weight]);
        expected.add(to, 0, "w", weight, x[from]);
      }
    }
  }
  if (!transposed) return check_against(expected, text("y = Conv<{}, group={}>(x, w)", g.attributes, groups), inputs);
  Shape pads = g.before;
  Shape extra;
  for (size_t k = 0; k < g.image.size(); ++k) {
    pads.push_back(g.after[k]);
    extra.push_back(g.image[k] + g.before[k] + g.after[k] - (g.stops[k] - 1) * g.strides[k] -
                    (g.kernel[k] - 1) * g.dilations[k] - 1);
  }
  check_against(expected,
                text("y = ConvTranspose<strides={}, dilations={}, pads={}, output_padding={}, group={}>(x, w)",
                     to_string(g.strides), to_string(g.dilations), to_string(pads), to_string(extra), groups),
                inputs);
}

TEST_CASE("Convolutions and their transposes equal plain loops", "[rules][conv]") {
  Dice dice;
  for (int trial = 0; trial < 80; ++trial) check_convolution(dice, trial % 2 == 1);
}

/// The derivative of a reduction of `members` by the one at `position`.
double reduction_slope(const std::string& op, const std::vector<double>& members, size_t position, double result) {
  if (op == "Sum") return 1;
  if (op == "Mean") return 1 / static_cast<double>(members.size());
  if (op != "Prod")
    return members[position] == result ? 1 / static_cast<double>(std::count(members.begin(), members.end(), result))
                                       : 0;
  double others = 1;
  for (size_t k = 0; k < members.size(); ++k) others *= k == position ? 1 : members[k];
  return others;
}

double reduction_of(const std::string& op, const std::vector<double>& members) {
  if (op == "Max") return *std::max_element(members.begin(), members.end());
  if (op == "Min") return *std::min_element(members.begin(), members.end());
  double result = op == "Prod" ? 1 : 0;
  for (const double x : members) result = op == "Prod" ? result * x : result + x;
  return op == "Mean" ? result / static_cast<double>(members.size()) : result;
}

TEST_CASE("Reductions over any axes equal plain loops, at ties and zeros too", "[rules][reduce]") {
  Dice dice;
  const Shape shape{2, 3, 1, 5};
  for (const std::string op : {"Sum", "Mean", "Max", "Min", "Prod"}) {
    for (int mask = 1; mask < 16; ++mask) {
      const int64_t keep = dice(0, 1);
      Shape axes;
      Shape out;
      for (int k = 0; k < 4; ++k) {
        if ((mask >> k & 1) != 0) axes.insert(axes.begin(), k - 4 * dice(0, 1));
        if ((mask >> k & 1) == 0 || keep == 1) out.push_back((mask >> k & 1) != 0 ? 1 : shape[k]);
      }
      const Tensor x = dice.tied(shape);
      x.values<double>()[dice(0, 29)] = x.values<double>()[dice(0, 29)] = 0;
      std::map<Shape, std::vector<int64_t>> groups;
      for (int64_t at = 0; at < x.size(); ++at) {
        Shape point = point_of(at, shape);
        for (const int64_t axis : axes) point[(axis + 4) % 4] = 0;
        groups[point].push_back(at);
      }
      Expected expected(out, {{"x", x}});
      int64_t position = 0;
      for (const auto& [point, places] : groups) {
        std::vector<double> members;
        for (const int64_t at : places) members.push_back(x.values<double>()[at]);
        const double result = reduction_of(op, members);
        for (size_t k = 0; k < places.size(); ++k) {
          expected.add(position, k == 0 ? result : 0, "x", places[k], reduction_slope(op, members, k, result));
        }
        ++position;
      }
      check_against(expected, text("y = Reduce{}<keepdims={}>(x, {})", op, keep, to_string(axes)), {{"x", x}});
    }
  }
}

TEST_CASE("Resize blends alike through a band matrix and through a gather", "[rules]") {
  // A crop of everything has the coordinates of aligned corners, and takes the gather.
  const std::string mode = GENERATE("mode='linear'", "mode='cubic'", "mode='cubic', exclude_outside=1");
  const int64_t size = GENERATE(2, 7, 19, 20, 73);
  const Tensors inputs{{"x", uniform({3, 19})}};
  const auto resized = [&](const char* transform) {
    return run(text("y = Resize<{}, antialias=1, coordinate_transformation_mode='{}'>(x, [0.0, 0, 1, 1], _, [3, {}])",
                    mode, transform, size),
               inputs);
  };
  CHECK(difference(resized("align_corners"), resized("tf_crop_and_resize")) == kNoDifference);
}

TEST_CASE("an infinity spoils only the entries of a Resize that blend it", "[rules]") {
  const Tensor x = reals({6}, {0, 0, HUGE_VAL, 0, 0, 0});
  const std::vector<double> y = run("y = Resize<mode='linear'>(x, _, f32:[2])", {{"x", x}}).to_vector<double>();
  CHECK(y == std::vector<double>{0, 0, 0, HUGE_VAL, HUGE_VAL, HUGE_VAL, HUGE_VAL, 0, 0, 0, 0, 0});
}

TEST_CASE("CumSum of floats adds all earlier entries, and its gradient all later ones", "[rules]") {
  const int64_t length = GENERATE(2, 8, 9, 70);
  const Tensor x = uniform({length, 5});
  const std::string node = GENERATE("y = CumSum(x, 0)", "y = CumSum<reverse=1, exclusive=1>(x, 0)");
  const Tensor floats = x.cast(DType::Float32);
  CHECK(difference(run(node, {{"x", floats}}), run(node, {{"x", x}}).cast(DType::Float32), 1e-5) == kNoDifference);
  const auto slopes = [&](const Tensor& at) { return run_gradients(parse_network(node), {{"x", at}}, {at}).at("x"); };
  CHECK(difference(slopes(floats), slopes(x).cast(DType::Float32), 1e-5) == kNoDifference);
}

}  // namespace
}  // namespace regio::test
