#include "backend_cpu/weight_decoder.hpp"

#include <cstring>

#include "core/convert.hpp"

namespace regio::cpu {
namespace {

/// Of the lists that live on the stack.
constexpr int64_t kListLength = 256;

WidenKernel widen_kernel_for(DType type, const WideningKernels& kernels) {
  switch (type) {
    case DType::Float16:
      return kernels.from_float16;
    case DType::BFloat16:
      return kernels.from_bfloat16;
    case DType::UInt8:
      return kernels.from_uint8;
    case DType::Int8:
      return kernels.from_int8;
    case DType::UInt4:
      return kernels.from_uint4;
    case DType::Int4:
      return kernels.from_int4;
    default:
      ensure(type == DType::Float32, "an encoding has types that kernels read");
      return nullptr;
  }
}

template <class Code>
void collect_codes(const std::byte* codes, int64_t first, int64_t stride, int64_t count, std::byte* out) {
  for (int64_t i = 0; i < count; ++i)
    std::memcpy(out + i * sizeof(Code), codes + (first + i * stride) * int64_t{sizeof(Code)}, sizeof(Code));
}

}  // namespace

const Encoding* kept_encoding(const Buffer& buffer) {
  return buffer.size * int64_t{sizeof(float)} > WeightStore::kSmallCopyBytes ? buffer.encoding() : nullptr;
}

WeightDecoder::WeightDecoder(const Encoding& encoding, const Kernels& kernels)
    : encoding_(encoding), kernels_(*kernels.widening) {}

void WeightDecoder::widen(const Tensor& elements, int64_t first, int64_t count, float* out) const {
  if (const WidenKernel kernel = widen_kernel_for(elements.dtype(), kernels_))
    return kernel(elements.data(), first, count, out);
  std::memcpy(out, elements.data() + first * sizeof(float), count * sizeof(float));
}

void WeightDecoder::read_parameters(int64_t position, int64_t count, float* scales, float* zero_points) const {
  widen(encoding_.scales, encoding_.scale_of(position), count, scales);
  if (encoding_.zero_points.size() > 1)
    return widen(encoding_.zero_points, encoding_.zero_point_of(position), count, zero_points);
  float common = 0;
  if (encoding_.zero_points.size() == 1) widen(encoding_.zero_points, 0, 1, &common);
  std::fill_n(zero_points, count, common);
}

void WeightDecoder::scale(int64_t first, int64_t count, float* numbers) const {
  const int64_t block = encoding_.block_columns;
  float scales[kListLength];
  float zero_points[kListLength];
  for (int64_t done = 0, length = 0; done < count; done += length) {
    const int64_t column = (first + done) % encoding_.columns;
    const int64_t skipped = column % block;
    length = std::min({count - done, encoding_.columns - column, kListLength * block - skipped});
    read_parameters(first + done, ceil_div(skipped + length, block), scales, zero_points);
    if (block == 1) {
      kernels_.scale_columns(numbers + done, 1, length, scales, zero_points);
    } else {
      kernels_.scale_runs(numbers + done, length, block - skipped, block, scales, zero_points);
    }
  }
}

void WeightDecoder::decode_run(int64_t first, int64_t count, float* out) const {
  widen(encoding_.codes, first, count, out);
  if (encoding_.is_scaled()) scale(first, count, out);
}

/// If so, all the codes between them have it too.
bool WeightDecoder::share_a_block(int64_t position, int64_t other) const {
  return position / encoding_.columns == other / encoding_.columns &&
         encoding_.scale_of(position) == encoding_.scale_of(other);
}

void WeightDecoder::decode_and_pick(int64_t first, int64_t stride, int64_t count, float* out) const {
  float run[kListLength];
  const int64_t per_run = stride > 0 ? (kListLength - 1) / stride + 1 : 1;
  for (int64_t done = 0; done < count; done += per_run) {
    const int64_t picked = std::min(per_run, count - done);
    decode_run(first + done * stride, (picked - 1) * stride + 1, run);
    for (int64_t i = 0; i < picked; ++i) out[done + i] = run[i * stride];
  }
}

void WeightDecoder::decode(int64_t first, int64_t stride, int64_t count, float* out) const {
  if (count <= 0) return;
  if (stride == 1) return decode_run(first, count, out);
  const DType type = encoding_.codes.dtype();
  if (is_four_bit(type) || (encoding_.is_scaled() && !share_a_block(first, first + (count - 1) * stride))) {
    return decode_and_pick(first, stride, count, out);
  }
  std::byte collected[kListLength * sizeof(uint16_t)];
  const auto collect = is_float(type) ? collect_codes<uint16_t> : collect_codes<uint8_t>;
  for (int64_t done = 0; done < count; done += kListLength) {
    const int64_t length = std::min(kListLength, count - done);
    collect(encoding_.codes.data(), first + done * stride, stride, length, collected);
    widen_kernel_for(type, kernels_)(collected, 0, length, out + done);
  }
  if (!encoding_.is_scaled()) return;
  float block_scale = 0;
  float zero_point = 0;
  read_parameters(first, 1, &block_scale, &zero_point);
  kernels_.scale_runs(out, count, count, count, &block_scale, &zero_point);
}

}  // namespace regio::cpu
