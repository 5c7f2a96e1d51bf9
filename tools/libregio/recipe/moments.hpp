#pragma once

#include <cmath>

namespace regio {

/// The mean and spread of a stream of numbers, by Welford's method, which a large mean does not spoil.
struct Moments {
  double count = 0;
  double nonzero = 0;  ///< How many of them are not 0.
  double mean = 0;
  double squares = 0;  ///< The sum of the squared distances from the mean.

  void add(double value) {
    const double distance = value - mean;
    mean += distance / ++count;
    squares += distance * (value - mean);
    nonzero += value != 0 ? 1 : 0;
  }
  double deviation() const { return std::sqrt(squares / count); }
  double rms() const { return std::hypot(mean, deviation()); }
};

}  // namespace regio
