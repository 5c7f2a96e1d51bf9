// Seeded random programs. REGIO_TEST_SEEDS=FIRST:COUNT chooses other ones.
#include <cstdlib>

#include "geometry/builder/scan.hpp"
#include "tests/engine/trial.hpp"
#include "tests/support/catch.hpp"

namespace regio::test {
namespace {

/// Grows a program by one random operation after another, each on the latest value.
class RandomProgram {
 public:
  explicit RandomProgram(Trial& trial) : t_(trial) {}

  Value grow() {
    Shape shape(t_.pick(1, 4));
    for (int64_t& extent : shape) extent = t_.pick(1, 6);
    shape[t_.pick(0, std::ssize(shape) - 1)] = kWidths[t_.pick(0, std::ssize(kWidths) - 1)];
    Value x = t_.input(shape);
    for (int64_t left = t_.pick(2, 7); left > 0; --left) {
      earlier_.push_back(x);
      const Value next = (this->*kMoves[t_.pick(0, std::ssize(kMoves) - 1)])(x.rank() == 0 ? reshape(x, {1}) : x);
      if (next.size() <= 4000) x = next;
    }
    return x;
  }

 private:
  static constexpr int64_t kWidths[] = {2, 4, 8, 12, 16, 19, 32, 35};

  int64_t any_axis(Value x) { return t_.pick(-x.rank(), x.rank() - 1); }
  Value operand(const Shape& shape) {
    const int64_t kind = t_.pick(0, 2);
    return kind == 0 ? t_.weight(shape) : kind == 1 ? t_.variable(shape) : t_.input(shape);
  }

  Value unary(Value x) {
    constexpr Op kOps[] = {Op::Neg, Op::Abs, Op::Tanh, Op::Erf, Op::Sigmoid, Op::Relu, Op::Gelu, Op::Sin};
    switch (t_.pick(0, 6)) {
      case 2:
        return 0.75 * x;
      case 0:
        return log(sqrt(x * x + 1) + exp(tanh(x)));
      case 1:
        return clamp(x, -0.25, 0.5);
      default:
        return apply(kOps[t_.pick(0, std::ssize(kOps) - 1)], {x});
    }
  }

  Value binary(Value x) {
    Shape shape = x.shape();
    for (int64_t& extent : shape) extent = t_.pick(0, 2) != 0 ? extent : extent == 1 ? 3 : 1;
    shape.erase(shape.begin(), shape.begin() + t_.pick(0, 1) * t_.pick(0, x.rank()));
    Value other = earlier_[t_.pick(0, std::ssize(earlier_) - 1)];
    if (other.shape() != x.shape() || t_.pick(0, 1) == 0) other = operand(shape);
    if (t_.pick(0, 1) == 0) std::swap(x, other);
    switch (t_.pick(0, 7)) {
      case 0:
        return x - other;
      case 1:
        return x * other;
      case 2:
        return x / (other * other + 1);
      case 3:
        return maximum(x, other);
      case 4:
        return select(less(t_.weight(shape), 0), x, other);
      case 5:
        return select(apply(Op::Not, {less(t_.input(shape), 0)}), x, other);
      default:
        return x + other;
    }
  }

  Value transposed(Value x) {
    Axes order = iota(x.rank());
    for (int64_t axis = 1; axis < x.rank(); ++axis) std::swap(order[axis], order[t_.pick(0, axis)]);
    return transpose(x, order);
  }

  Value reshaped(Value x) {
    Shape shape;
    int64_t left = x.size();
    for (int64_t axes = t_.pick(0, 3); axes > 0; --axes) {
      int64_t extent = t_.pick(1, 8);
      while (left % extent != 0) --extent;
      left /= shape.emplace_back(extent);
    }
    shape.insert(shape.begin() + t_.pick(0, std::ssize(shape)), left);
    return reshape(x, shape);
  }

  Value sliced(Value x) {
    const int64_t axis = any_axis(x);
    if (t_.pick(0, 2) == 0) return slice(x, axis, t_.pick(0, x.extent(axis) - 1), 1);
    const int64_t step = t_.pick(1, 3);
    const int64_t start = t_.pick(0, (x.extent(axis) - 1) / 2);
    const int64_t count = (x.extent(axis) - 1 - start) / step + 1;
    const Value part = t_.pick(0, 3) == 0 ? slice(x, axis, x.extent(axis) - 1 - start, count, -step)
                                          : slice(x, axis, start, count, step);
    return t_.pick(0, 1) == 0 ? part : concat({part, x}, axis);
  }

  Value gathered(Value x) {
    const int64_t axis = any_axis(x);
    std::vector<int64_t> positions(t_.pick(1, 6));
    for (int64_t& position : positions) position = t_.pick(-x.extent(axis), x.extent(axis) - 1);
    return gather(x, t_.input(Tensor::of<int64_t>({std::ssize(positions)}, positions)), axis);
  }

  Value reduced(Value x) {
    Axes axes{any_axis(x)};
    if (const int64_t other = any_axis(x); (other - axes[0]) % x.rank() != 0) axes.push_back(other);
    switch (t_.pick(0, 5)) {
      case 0:
        return softmax(x, axes[0]);
      case 1:
        return log_softmax(x, axes[0]);
      case 2:
        return standardize(x, axes, 0.1).value;
      case 3:
        return reduce(t_.pick(0, 1) == 0 ? Combine::Max : Combine::Min, x, axes, t_.pick(0, 1) == 0);
      default:
        return mean(x, axes, t_.pick(0, 1) == 0);
    }
  }

  Value multiplied(Value x) {
    Shape shape{x.extent(-1), kWidths[t_.pick(0, std::ssize(kWidths) - 1)] * t_.pick(1, 2)};
    if (x.rank() > 2 && t_.pick(0, 1) == 0) shape.insert(shape.begin(), x.extent(-3));
    const Value other = t_.pick(0, 2) == 0 ? transpose(operand({shape.back(), x.extent(-1)}), {1, 0}) : operand(shape);
    return finished(matmul(x, other), -1, x.extent(-1));
  }

  Value windowed(Value x) {
    if (x.rank() < 3 || x.rank() > 5) return reshaped(x);
    std::vector<Sliding> axes;
    Shape kernel{0, 0};
    for (int64_t axis = 2; axis < x.rank(); ++axis) {
      Sliding window{t_.pick(1, 3), t_.pick(1, 3), t_.pick(1, 2)};
      if (window.dilation * (window.kernel - 1) >= x.extent(axis)) window.dilation = 1;
      window.pad = window.kernel > x.extent(axis) ? window.kernel / 2 : t_.pick(0, window.kernel / 2);
      axes.push_back(window);
      kernel.push_back(window.kernel);
    }
    const int64_t kind = t_.pick(0, 5);
    if (kind < 2) return pooling(kind == 0 ? Combine::Max : Combine::Sum, x, axes);
    const int64_t groups = kind == 2 ? x.extent(1) : kind == 3 && x.extent(1) % 2 == 0 ? 2 : 1;
    kernel[0] = groups * (kind == 2 ? t_.pick(1, 2) : kWidths[t_.pick(0, 5)]);
    kernel[1] = x.extent(1) / groups;
    return finished(convolution(x, operand(kernel), groups, axes), 1, kernel[1] * 3);
  }

  /// A body of random moves, whose result is mixed back into the shape of the state.
  Value scanned(Value x) {
    if (x.size() > 400 || x.rank() > 3 || depth_ == 2) return unary(x);
    const int64_t length = t_.pick(kShortScan + 1, kShortScan + 3);
    Shape shape = x.shape();
    shape.insert(shape.begin(), length);
    const Values outside = earlier_;
    const auto body = [&](const Turn& in) {
      Value y = t_.pick(0, 3) == 0 ? in.states[0] : in.states[0] * in.entries[0] + in.states[1];
      for (int64_t left = t_.pick(0, 2); left > 0; --left) {
        earlier_.push_back(y);
        const Value next = (this->*kMoves[t_.pick(0, std::ssize(kMoves) - 1)])(y.rank() == 0 ? reshape(y, {1}) : y);
        if (next.size() <= 600) y = next;
      }
      const Value mixed = tanh(y.shape() == x.shape() ? y : in.entries[0] + mean(y, iota(y.rank()), false));
      const Value choices[] = {mixed, in.states[0], in.states[1], in.entries[0], x};
      return Turn{Values{mixed, choices[t_.pick(0, 4)]}, Values{y, choices[t_.pick(0, 4)]}};
    };
    ++depth_;
    const Turn end = scan({Values{x, operand(x.shape())}, Values{x * operand(shape)}}, body, t_.pick(0, 1) == 0);
    --depth_;
    earlier_ = outside;
    const Value results[] = {end.states[0], end.entries[0], end.entries[1] + end.states[1]};
    return results[t_.pick(0, 2)];
  }

  /// Often follows a product with what networks follow it with, and keeps its size in check.
  Value finished(Value y, int64_t channel, int64_t length) {
    earlier_.push_back(y);
    Shape bias(y.rank(), 1);
    bias[normalized_axis(channel, y.rank())] = y.extent(channel);
    if (t_.pick(0, 1) == 0) y = y + operand(bias);
    if (t_.pick(0, 2) == 0) y = y + operand(y.shape());
    if (t_.pick(0, 2) == 0) return clamp(y, -1, 2);
    return length > 16 ? y * 0.125 : t_.pick(0, 1) == 0 ? relu(y) : y;
  }

  static constexpr Value (RandomProgram::*kMoves[])(Value) = {
      &RandomProgram::unary,    &RandomProgram::binary,   &RandomProgram::transposed, &RandomProgram::reshaped,
      &RandomProgram::sliced,   &RandomProgram::gathered, &RandomProgram::reduced,    &RandomProgram::multiplied,
      &RandomProgram::windowed, &RandomProgram::windowed, &RandomProgram::binary,     &RandomProgram::scanned};

  Trial& t_;
  Values earlier_;
  int depth_ = 0;  ///< Of scans.
};

TEST_CASE("random programs agree with the interpreter in values, gradients and updates", "[random]") {
  uint32_t first = 0;
  uint32_t count = 300;
  if (char* seeds = std::getenv("REGIO_TEST_SEEDS")) {
    first = std::strtoul(seeds, &seeds, 10);
    count = *seeds == ':' ? std::strtoul(seeds + 1, nullptr, 10) : 1;
  }
  uint32_t close_calls = 0;
  for (uint32_t seed = first; seed < first + count; ++seed) {
    CAPTURE(seed);
    Trial trial(seed);
    CHECK(trial.fault_in(RandomProgram(trial).grow()) == kNoFault);
    close_calls += trial.was_close_call() ? 1 : 0;
  }
  CHECK(close_calls <= count / 10 + 1);
}

}  // namespace
}  // namespace regio::test
