#include "backend_cpu/integer/packed_weights.hpp"

#include <cstring>

namespace regio::cpu {
namespace {

/// The positive weights of a 16-bit sum may add up to this, and so may the negative ones: 255 * 128 < 2^15.
constexpr int kSafeWeightSum = 128;
/// A kernel is worth a repeat for every so many steps. On Zen 3, each of AVX2's is a quarter faster than the next.
constexpr int64_t kStepsPerRepeat = 5;
constexpr int64_t kHeaderBytes = 64;

LoopSet matrix_loops(const ReduceStep& step) {
  return (loops_moving(step.factors.back()) | loops_moving(step.zero_points.back())) &
         loop_range(0, step.target_loops - 1);
}

int byte_at(const Tensor& bytes, int64_t offset) {
  const auto byte = static_cast<uint8_t>(bytes.data()[offset]);
  return bytes.dtype() == DType::Int8 ? static_cast<int8_t>(byte) : byte;
}

/// Where each tap of the first column goes, if `group` taps of each of `columns` columns lie side by side.
std::vector<int32_t> places_of_taps(int64_t taps, int64_t columns, int64_t group) {
  std::vector<int32_t> places(taps);
  for (int64_t tap = 0; tap < taps; ++tap)
    places[tap] = static_cast<int32_t>(tap / group * group * columns + tap % group);
  return places;
}

/// The bytes of a step that a kernel adds in 16 bits are two neighbours, and perhaps two more, `distance` further on.
struct ShortSums {
  explicit ShortSums(const GemmKernel& kernel)
      : step_bytes(kernel.columns * kStepTaps), distance(kernel.short_sum == 4 ? step_bytes / 2 : step_bytes) {}

  /// Nearly all steps are, so this is written for the compiler to vectorise.
  bool are_safe(const int8_t* step) const {
    constexpr int64_t kSums = 16;
    int16_t worst = 0;
    for (int64_t first = 0; first < distance; first += 2 * kSums) {
      int16_t positive[kSums] = {};
      int16_t negative[kSums] = {};
      for (const int8_t* pairs = step + first; pairs < step + step_bytes; pairs += distance) {
        for (int64_t i = 0; i < kSums; ++i) {
          const int16_t zero = 0;
          const int16_t a = pairs[2 * i];      // NOLINT(bugprone-signed-char-misuse): a number
          const int16_t b = pairs[2 * i + 1];  // NOLINT(bugprone-signed-char-misuse)
          positive[i] = static_cast<int16_t>(positive[i] + std::max(a, zero) + std::max(b, zero));
          negative[i] = static_cast<int16_t>(negative[i] - std::min(a, zero) - std::min(b, zero));
        }
      }
      for (int64_t i = 0; i < kSums; ++i) worst = std::max(worst, std::max(positive[i], negative[i]));
    }
    return worst <= kSafeWeightSum;
  }

  /// Leaves what is safe in `step`, and moves the rest to `excess`.
  void cut_down(int8_t* step, int8_t* excess) const {
    for (int64_t first = 0; first < distance; first += 2) {
      int positive = 0;
      int negative = 0;
      for (int64_t pair = first; pair < step_bytes; pair += distance) {
        for (const int64_t i : {pair, pair + 1}) {
          const int kept = std::clamp<int>(step[i], -kSafeWeightSum - negative, kSafeWeightSum - positive);
          (kept < 0 ? negative : positive) += kept;
          excess[i] = static_cast<int8_t>(step[i] - kept);
          step[i] = static_cast<int8_t>(kept);
        }
      }
    }
  }

  int64_t step_bytes;
  int64_t distance;
};

}  // namespace

WeightMatrices::WeightMatrices(const ReduceStep& step, Tensor codes, Tensor zero_points)
    : step_(step),
      codes_(std::move(codes)),
      zero_points_(std::move(zero_points)),
      columns_(step.sizes[step.target_loops - 1]) {
  const Span whole = Span::of(step.sizes);
  Point point{};
  do {
    corners_.push_back(point);
  } while (whole.advance(point, matrix_loops(step)));
  const Strided& factor = step.factors.back();
  do {
    tap_offsets_.push_back(offset_of(factor, point) - factor.offset);
  } while (whole.advance(point, loop_range(step.target_loops, whole.loops)));
}

int64_t WeightMatrices::matrix_at(const ReduceStep& step, const Point& point) {
  const LoopSet loops = matrix_loops(step);
  int64_t number = 0;
  for (int loop = 0; loop < step.target_loops; ++loop) {
    if ((loops & loop_bit(loop)) != 0) number = number * step.sizes[loop] + point[loop];
  }
  return number;
}

int WeightMatrices::centre() const {
  // Signed codes stay as they are, since their zero points are mostly 0, which saves work.
  if (codes_.dtype() == DType::Int8) return 0;
  uint8_t least = UINT8_MAX;
  uint8_t most = 0;
  for (const Tensor* bytes : {&codes_, &zero_points_}) {
    for (const uint8_t code : bytes->values<const uint8_t>()) {
      least = std::min(least, code);
      most = std::max(most, code);
    }
  }
  return std::clamp(zero_point(0, 0), most - INT8_MAX, least - INT8_MIN);
}

int WeightMatrices::zero_point(int64_t matrix, int64_t column) const {
  const Strided& operand = step_.zero_points.back();
  return byte_at(zero_points_, offset_of(operand, corners_[matrix]) + column * operand.strides[step_.target_loops - 1]);
}

template <class Packed>
int32_t WeightMatrices::copy_column(int64_t matrix, int64_t column, int centre, const int32_t* places,
                                    Packed* to) const {
  const Strided& factor = step_.factors.back();
  const int64_t start = offset_of(factor, corners_[matrix]) + column * factor.strides[step_.target_loops - 1];
  const auto* bytes = reinterpret_cast<const uint8_t*>(codes_.data());
  const auto size = static_cast<uint64_t>(codes_.size());
  const int sign_bit = codes_.dtype() == DType::Int8 ? 0x80 : 0;
  const int zero = zero_point(matrix, column);
  int32_t sum = 0;
  for (const int64_t tap_offset : tap_offsets_) {
    // A tap that is guarded out may lie outside the factor.
    const auto offset = static_cast<uint64_t>(start + tap_offset);
    const int code = offset < size ? (bytes[offset] ^ sign_bit) - sign_bit : zero;
    to[*places++] = static_cast<Packed>(code - centre);
    sum += code - zero;
  }
  return sum;
}

PackedPanels::PackedPanels(const Header& header, const GemmKernel* kernels, std::byte* bytes)
    : header_(header), kernel_(kernels + header.kernel_number), size_bytes_(kHeaderBytes) {
  const auto carve = [&]<class T>(T*& part, int64_t count) {
    if (bytes != nullptr) part = reinterpret_cast<T*>(bytes + size_bytes_);
    size_bytes_ += count * int64_t{sizeof(T)};
  };
  const int64_t columns = header.matrices * header.columns;
  carve(panels_, columns * header.steps * kStepTaps);
  carve(column_sums_, columns);
  carve(zero_points_, columns);
  carve(first_repeats_, round_up(columns / kernel_->columns + 1, kByteLanes));
  carve(repeated_steps_, round_up(header.most_repeats, kByteLanes));
  carve(repeats_, header.most_repeats * kernel_->columns * kStepTaps);  // last, so that unused pages stay untouched
}

PackedPanels::PackedPanels(std::byte* packing, const GemmKernel* kernels)
    : PackedPanels(*reinterpret_cast<const Header*>(packing), kernels, packing) {}

Tensor PackedPanels::pack(const WeightMatrices& weights, const GemmKernel* kernels) {
  static_assert(sizeof(Header) <= kHeaderBytes);
  const int centre = weights.centre();
  for (int64_t number = 0;; ++number) {
    const GemmKernel& kernel = kernels[number];
    Header header{number, weights.count(), round_up(weights.columns(), kernel.columns),
                  ceil_div(weights.taps(), kStepTaps)};
    if (kernel.short_sum != 0)
      header.most_repeats = header.matrices * header.columns / kernel.columns * header.steps / kStepsPerRepeat;
    Tensor packing(DType::UInt8, {PackedPanels(header, kernels, nullptr).size_bytes_});
    PackedPanels panels(header, kernels, packing.data());
    if (!panels.fill(weights, centre)) continue;
    std::memcpy(packing.data(), &panels.header_, sizeof header);
    return packing;
  }
}

bool PackedPanels::fill(const WeightMatrices& weights, int centre) {
  const int64_t width = kernel_->columns;
  const std::vector<int32_t> places = places_of_taps(weights.taps(), width, kernel_->group);
  for (int64_t place = 0; place < header_.matrices * header_.columns; place += width) {
    const int64_t matrix = place / header_.columns;
    const int64_t column = place % header_.columns;
    int8_t* panel = panels_ + place * header_.steps * kStepTaps;
    for (int64_t j = 0; j < std::min(width, weights.columns() - column); ++j) {
      column_sums_[place + j] =
          weights.copy_column(matrix, column + j, centre, places.data(), panel + j * kernel_->group);
      zero_points_[place + j] = weights.zero_point(matrix, column + j) - centre;
      header_.has_zero_points |= zero_points_[place + j] != 0;
    }
    if (kernel_->short_sum != 0 && !add_repeats(place / width, panel)) return false;
  }
  return true;
}

bool PackedPanels::add_repeats(int64_t panel_number, int8_t* panel) {
  const ShortSums sums(*kernel_);
  int32_t count = first_repeats_[panel_number];
  for (int32_t step = 0; step < header_.steps; ++step) {
    for (int8_t* weights = panel + step * sums.step_bytes; !sums.are_safe(weights); ++count) {
      if (count == header_.most_repeats) return false;
      int8_t* excess = repeats_ + count * sums.step_bytes;
      sums.cut_down(weights, excess);
      repeated_steps_[count] = step;
      weights = excess;
    }
  }
  first_repeats_[panel_number + 1] = count;
  return true;
}

void PackedPanels::select(int64_t matrix, int64_t column, GemmTile& tile) const {
  const int64_t place = place_of(matrix, column);
  const int32_t* first_repeat = first_repeats_ + static_cast<uint32_t>(place) / static_cast<uint32_t>(kernel_->columns);
  tile.panel = panels_ + place * header_.steps * kStepTaps;
  tile.steps = header_.steps;
  tile.repeats = repeats_ + *first_repeat * (kernel_->columns * kStepTaps);
  tile.repeated_steps = repeated_steps_ + *first_repeat;
  tile.repeat_count = first_repeat[1] - first_repeat[0];
}

int32_t* PackedFilters::column_sums(int64_t matrix, int64_t column) const {
  return reinterpret_cast<int32_t*>(bytes_ + kHeaderBytes) + matrix * header_.columns + column;
}

std::byte* PackedFilters::blocks(int64_t matrix, int64_t column) const {
  auto* first = reinterpret_cast<std::byte*>(column_sums(header_.matrices, 0));
  return first + (matrix * header_.columns + column) * header_.column_bytes;
}

Tensor PackedFilters::pack(const WeightMatrices& weights, const DepthwiseKernel& kernel,
                           const std::vector<int32_t>& places, int64_t terms) {
  const int64_t columns = round_up(weights.columns(), kByteLanes);
  const int64_t block_size = terms * kByteLanes * kernel.group;
  std::vector<int32_t> sums(weights.count() * columns);
  std::vector<int16_t> words(std::ssize(sums) / kByteLanes * block_size);
  for (int64_t matrix = 0; matrix < weights.count(); ++matrix) {
    for (int64_t column = 0; column < weights.columns(); ++column) {
      const int64_t place = matrix * columns + column;
      int16_t* to = &words[place / kByteLanes * block_size + place % kByteLanes * kernel.group];
      sums[place] = weights.copy_column(matrix, column, weights.zero_point(matrix, column), places.data(), to);
    }
  }

  const bool takes_words = kernel.format == LhsFormat::Int16;
  const auto [least, most] = std::ranges::minmax(words);
  const int64_t parts = takes_words ? 1
                                    : std::max<int64_t>({1, ceil_div(std::max<int>(most, 0), INT8_MAX),
                                                         ceil_div(std::max(-least, 0), -INT8_MIN)});
  const Header header{weights.count(), columns, parts * terms, parts * terms * kernel.group * (takes_words ? 2 : 1)};
  Tensor packing(DType::UInt8, {kHeaderBytes + std::ssize(sums) * (int64_t{sizeof(int32_t)} + header.column_bytes)});
  std::memcpy(packing.data(), &header, sizeof header);
  const PackedFilters filters(packing.data());
  std::ranges::copy(sums, filters.column_sums(0, 0));
  if (takes_words) {
    std::ranges::copy(words, reinterpret_cast<int16_t*>(filters.blocks(0, 0)));
    return packing;
  }
  auto* to = reinterpret_cast<int8_t*>(filters.blocks(0, 0));
  for (int64_t block = 0; block < std::ssize(words); block += block_size) {
    for (int64_t part = 0; part < parts; ++part) {
      for (int16_t& word : std::span(words).subspan(block, block_size)) {
        *to = static_cast<int8_t>(std::clamp<int>(word, INT8_MIN, INT8_MAX));
        word = static_cast<int16_t>(word - *to++);
      }
    }
  }
  return packing;
}

}  // namespace regio::cpu
