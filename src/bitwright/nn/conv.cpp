#include "bitwright/nn/conv.h"

#include "bitwright/base/text.h"
#include "bitwright/nn/checks.h"
#include "bitwright/nn/window.h"

namespace bitwright::nn {
namespace {

Window window_of(const ConvOptions& options) {
  return {options.kernel, options.stride, options.padding, options.dilation};
}

/// Adds the parameters, and gives the options that are left to keep.
ConvOptions set_up(Module& conv, int64_t in, int64_t out, ConvOptions options, bool transposed) {
  const std::string& type = conv.type();
  require_size(type + ": the number of input channels", in);
  require_size(type + ": the number of output channels", out);
  require_size(type + ": the number of groups", options.groups);
  window_of(options).check(type);
  if (options.depthwise) {
    if (in != out) throw usage_error("{}: a depthwise one has as many outputs as inputs, not {} and {}", type, out, in);
    if (options.groups != 1 && options.groups != in) throw usage_error("{}: give depthwise or groups, not both", type);
    options.groups = in;
  }
  const int64_t groups = options.groups;
  if (in % groups != 0 || out % groups != 0) {
    throw usage_error("{}: {} groups do not divide both its {} input and {} output channels", type, groups, in, out);
  }

  const auto [height, width] = options.kernel;
  Tensor weight = initial_values(options.weight_init, {out, in / groups, height, width});
  if (transposed) {
    weight = weight.reshaped({groups, out / groups, in / groups, height * width})
                 .transposed({0, 2, 1, 3})
                 .reshaped({in, out / groups, height, width});
  }
  conv.add_parameter("weight", std::make_shared<Parameter>(weight));
  if (options.bias) conv.add_parameter("bias", std::make_shared<Parameter>(initial_values(options.bias_init, {out})));
  // An initializer may hold large arrays.
  options.weight_init = init::xavier();
  options.bias_init = init::constant(0);
  return options;
}

Term convolve(Trace& trace, const Module& conv, const ConvOptions& options, Term x, bool transposed) {
  const Shape sizes = checked_sizes(trace, x, 4, 4, kImages);
  const ParameterPtr weight = checked_weight(conv, 4);
  require_axis(sizes, 1, transposed ? weight->shape()[0] : weight->shape()[1] * options.groups, "channel");
  Attributes attributes =
      transposed ? window_of(options).transposed_attributes() : window_of(options).attributes(sizes);
  attributes.emplace_back("group", options.groups);
  const Terms operands{x, trace.read(weight), trace.read(conv.parameter("bias"))};
  return activate(training::op(transposed ? "ConvTranspose" : "Conv", operands, attributes), options.activation);
}

}  // namespace

Term activate(Term x, Activation activation) {
  if (activation == Activation::None) return x;
  return activation == Activation::Relu ? training::op("Relu", {x})
                                        : training::op("Clip", {x, x.scalar(0), x.scalar(6)});
}

Conv::Conv(int64_t in_channels, int64_t out_channels, ConvOptions options)
    : Cloneable("Conv"), options_(set_up(*this, in_channels, out_channels, std::move(options), false)) {}

Term Conv::apply(Trace& trace, Term x) { return convolve(trace, *this, options_, x, false); }

ConvTranspose::ConvTranspose(int64_t in_channels, int64_t out_channels, ConvOptions options)
    : Cloneable("ConvTranspose"), options_(set_up(*this, in_channels, out_channels, std::move(options), true)) {}

Term ConvTranspose::apply(Trace& trace, Term x) { return convolve(trace, *this, options_, x, true); }

}  // namespace bitwright::nn
