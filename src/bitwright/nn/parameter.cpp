#include "bitwright/nn/parameter.h"

#include <algorithm>

#include "bitwright/base/text.h"

namespace bitwright::nn {
namespace {

Tensor conformed(const Tensor& tensor, const Shape& shape) {
  if (tensor.shape() != shape) {
    throw error("a parameter of shape {} cannot take values of shape {}", to_text(shape), to_text(tensor.shape()));
  }
  return tensor.cast(DType::Float32);
}

}  // namespace

Parameter::Parameter(const Tensor& values, bool trainable)
    : shape_(values.shape()), values_(values.to_vector<float>()), trainable_(trainable) {}

void Parameter::assign(const Tensor& values) {
  const Tensor floats = conformed(values, shape_);
  std::ranges::copy(floats.values<float>(), values_.begin());
}

void Parameter::add_gradient(const Tensor& gradient) {
  const Tensor added = conformed(gradient, shape_);
  if (!gradient_) {
    gradient_ = added;
    return;
  }
  std::vector<float> total(values_.size());
  std::ranges::transform(gradient_.values<float>(), added.values<float>(), total.begin(), std::plus());
  gradient_ = Tensor(shape_, std::move(total));
}

}  // namespace bitwright::nn
