#include "regio/mul.hpp"

#include "core/text.hpp"
#include "geometry/builder/ops.hpp"
#include "tools/libregio/api/model_state.hpp"
#include "tools/libregio/session/feeds.hpp"
#include "tools/libregio/session/output_gradients.hpp"

namespace regio {
namespace {

/// The product of two tensors, lowered.
struct FlatProduct {
  FlatProduct(const Tensor& left, const Tensor& right, int64_t x_num_col_dims, int64_t y_num_col_dims, int threads)
      : backend(make_backend(threads)), builder(*backend), type(left.dtype()) {
    if (right.dtype() != type) fail("mul: x is {}, but y is {}", to_string(type), to_string(right.dtype()));
    x = input("x", left);
    y = input("y", right);
    product = mul(x, y, x_num_col_dims, y_num_col_dims);
  }

  Value input(const char* name, const Tensor& tensor) {
    inputs.push_back(converted(tensor, computed_type(type), name));
    return builder.input(name, inputs.back().dtype(), tensor.shape());
  }

  std::vector<Tensor> compute(const Values& values) const {
    std::vector<Tensor> results = Executable(builder, values).run(inputs);
    for (Tensor& result : results) result = result.cast(type);
    return results;
  }

  std::unique_ptr<Backend> backend;
  Builder builder;
  DType type;
  std::vector<Tensor> inputs;
  Value x;
  Value y;
  Value product;
};

}  // namespace

Tensor mul(const Tensor& x, const Tensor& y, int64_t x_num_col_dims, int64_t y_num_col_dims, int threads) {
  const FlatProduct flat(x, y, x_num_col_dims, y_num_col_dims, threads);
  return flat.compute({flat.product})[0];
}

MulGradients mul_gradients(const Tensor& x, const Tensor& y, int64_t x_num_col_dims, int64_t y_num_col_dims,
                           const Tensor& gradient, MulOperands wanted, int threads) {
  FlatProduct flat(x, y, x_num_col_dims, y_num_col_dims, threads);
  Values targets;
  if (wanted != MulOperands::Y) targets.push_back(flat.x);
  if (wanted != MulOperands::X) targets.push_back(flat.y);
  const Seed seed = checked_seed("mul", flat.product, flat.input("the gradient", gradient));
  const std::vector<Tensor> results = flat.compute(gradients({seed}, targets));
  MulGradients result;
  if (wanted != MulOperands::Y) result.dx = results.front();
  if (wanted != MulOperands::X) result.dy = results.back();
  return result;
}

}  // namespace regio
