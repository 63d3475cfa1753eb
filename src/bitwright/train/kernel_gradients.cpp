#include "bitwright/base/text.h"
#include "bitwright/runtime/training_kernels.h"
#include "bitwright/train/gradient_rules.h"
#include "bitwright/train/own_kernels.h"

namespace bitwright::training {
namespace {

/// An op of the own kernels, whose outputs have the types and shapes of `models`.
Gradients kernel(const std::string& name, const std::vector<Term>& inputs, Attributes attributes,
                 const std::vector<Term>& models) {
  const Gradients outputs = op_with_outputs(models.size(), name, inputs, std::move(attributes), kTrainingDomain);
  for (size_t i = 0; i < models.size(); ++i) {
    if (models[i]) inputs[0].builder->graph().values[outputs[i].id].shape = models[i].value().shape;
    inputs[0].builder->graph().values[outputs[i].id].dtype = DType::Float32;
  }
  return outputs;
}

Attributes windows(const Backward& n, int64_t axes) {
  if (axes < 0) throw NoRule{"with a weight of unknown rank"};
  if (axes != 1 && axes != 2) throw NoRule{fmt::format("with {} spatial axes", axes)};
  return window_attributes(n.node, axes);
}

Gradients conv(const Backward& n) {
  Attributes attributes = windows(n, n.x(1).rank() - 2);
  std::vector<Term> models(3);
  int64_t wanted = 0;
  for (size_t i = 0; i < 3; ++i) {
    if (!n.wants(i)) continue;
    models[i] = n.x(i);
    wanted |= int64_t{1} << i;
  }
  attributes.emplace_back("wanted", wanted);
  return kernel("ConvGrad", {n.x(0), n.x(1), n.dy()}, std::move(attributes), models);
}

/// It is the gradient of the convolution from its output to its input, so the two swap roles.
Gradients conv_transpose(const Backward& n) {
  const int axes = n.x(1).rank() - 2;
  Node back{.attributes = windows(n, axes)};
  const Shape strides = back.get<Shape>("strides");
  const Shape extra = n.node.get<Shape>("output_padding", Shape(axes, 0));
  const bool same = back.get<std::string>("auto_pad").starts_with("SAME");
  for (int i = 0; i < axes; ++i) {
    if (extra.at(i) >= strides.at(i) || (same && extra[i] > 0)) throw NoRule{"with this output_padding"};
  }
  if (n.node.find<Shape>("output_shape") != nullptr) throw NoRule{"with output_shape"};

  const Term no_bias = n.x().constant(Tensor::zeros(DType::Float32, {0}));
  const Term dx = kernel("Conv", {n.dy(), n.x(1), no_bias}, back.attributes, {n.x(0)})[0];
  back.set("wanted", int64_t{2});
  const Term dw = kernel("ConvGrad", {n.dy(), n.x(1), n.x(0)}, back.attributes, {{}, n.x(1), {}})[1];
  return {dx, dw, sum(n.dy(), axes == 1 ? Shape{0, 2} : Shape{0, 2, 3})};
}

Gradients max_pool(const Backward& n) {
  const Shape sizes = n.node.get<Shape>("kernel_shape");
  Attributes attributes = windows(n, std::ssize(sizes));
  attributes.emplace_back("kernel_shape", sizes);
  return kernel("MaxPoolGrad", {n.x(), n.dy()}, std::move(attributes), {n.x()});
}

Gradients batch_norm(const Backward& n) {
  if (!n.dy()) return {};
  return kernel("BatchNormGrad", {n.x(0), n.x(1), n.y(1), n.y(2), n.dy()}, n.node.attributes, {n.x(0), n.x(1), n.x(2)});
}

Gradients fake_quantize(const Backward& n) {
  return kernel("FakeQuantizeGrad", {n.x(0), n.x(1), n.x(2), n.x(3), n.dy()}, n.node.attributes, {n.x(0), n.x(1)});
}

Gradients dropout_kernel(const Backward& n) { return kernel("Dropout", {n.dy(), n.x(1)}, n.node.attributes, {n.x()}); }

Gradients nothing(const Backward& /*n*/) { return {}; }

}  // namespace

Rules kernel_rules() {
  const std::string own = std::string(kTrainingDomain) + ".";
  return {{"Conv", conv},
          {"ConvTranspose", conv_transpose},
          {"MaxPool", max_pool},
          {own + "BatchNorm", batch_norm},
          {own + "FakeQuantize", fake_quantize},
          {own + "Dropout", dropout_kernel},
          {own + "Extremes", nothing},
          {own + "Detach", nothing}};
}

}  // namespace bitwright::training
