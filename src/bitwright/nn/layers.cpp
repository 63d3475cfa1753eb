#include "bitwright/nn/layers.h"

#include <algorithm>

#include "bitwright/base/text.h"
#include "bitwright/nn/checks.h"
#include "bitwright/nn/window.h"
#include "bitwright/train/ops.h"

namespace bitwright::nn {
namespace {

using training::op;

std::shared_ptr<Lambda> pool(const std::string& type, const PoolOptions& options, const Attributes& own) {
  const Window window{options.kernel, options.stride.value_or(options.kernel), options.padding};
  window.check(type);
  for (size_t side = 0; side < 4; ++side) {
    if (window.padding.sides[side] >= window.kernel[side % 2]) {
      throw usage_error("{}: the padding must be smaller than the kernel", type);
    }
  }
  return std::make_shared<Lambda>(type, [=](Trace& trace, Term x) {
    Attributes attributes = window.attributes(checked_sizes(trace, x, 4, 4, kImages));
    attributes.insert(attributes.end(), own.begin(), own.end());
    return op(type, {x}, attributes);
  });
}

std::shared_ptr<Lambda> single_op(const std::string& type, const Attributes& attributes = {}) {
  return std::make_shared<Lambda>(type, [=](Trace&, Term x) { return op(type, {x}, attributes); });
}

}  // namespace

Linear::Linear(int64_t in_features, int64_t out_features, const LinearOptions& options) : Cloneable("Linear") {
  require_size("Linear: the number of input features", in_features);
  require_size("Linear: the number of output features", out_features);
  add_parameter("weight",
                std::make_shared<Parameter>(initial_values(options.weight_init, {out_features, in_features})));
  if (options.bias)
    add_parameter("bias", std::make_shared<Parameter>(initial_values(options.bias_init, {out_features})));
}

Term Linear::apply(Trace& trace, Term x) {
  Shape sizes = checked_sizes(trace, x, 1, INT32_MAX, "[...,features]");
  const ParameterPtr weight = checked_weight(*this, 2);
  const int64_t out = weight->shape()[0];
  const int64_t in = weight->shape()[1];
  require_axis(sizes, -1, in, "feature");
  const Term rows = sizes.size() == 2 ? x : reshape(x, {-1, in});
  const Term y = op("Gemm", {rows, trace.read(weight), trace.read(parameter("bias"))}, {{"transB", int64_t{1}}});
  if (sizes.size() == 2) return y;
  if (!sizes.empty()) sizes.back() = out;
  if (!sizes.empty() && std::ranges::count(sizes, -1) <= 1) return reshape(y, sizes);
  const Term leading = op("Shape", {x}, {{"end", int64_t{-1}}});
  return op("Reshape", {y, training::concat({leading, x.integers({out})})});
}

Dropout::Dropout(float rate) : Cloneable("Dropout"), rate_(rate) {
  if (!(rate >= 0 && rate < 1)) throw usage_error("Dropout: the rate must be at least 0 and below 1, not {}", rate);
}

Term Dropout::apply(Trace& trace, Term x) {
  return trace.training() && rate_ > 0 ? training::dropout(x, rate_, trace.seed()) : x;
}

BatchNorm::BatchNorm(int64_t channels, BatchNormOptions options) : Cloneable("BatchNorm"), options_(options) {
  require_size("BatchNorm: the number of channels", channels);
  require_within("BatchNorm: epsilon", options.epsilon, 1e-30);
  require_within("BatchNorm: the momentum", options.momentum, 0, 1);
  const auto filled = [&](float value) { return std::make_shared<Parameter>(init::constant(value)({channels})); };
  add_parameter("weight", filled(1));
  add_parameter("bias", filled(0));
  add_buffer("running_mean", filled(0));
  add_buffer("running_var", filled(1));
}

Term BatchNorm::apply(Trace& trace, Term x) {
  const Shape sizes = checked_sizes(trace, x, 2, 4, "[batch,channels] and up to two more axes");
  const Shape channels = checked_weight(*this, 1)->shape();
  require_axis(sizes, 1, channels[0], "channel");
  Terms operands{x};
  for (const char* name : {"weight", "bias", "running_mean", "running_var"}) {
    const ParameterPtr part = parameter(name);
    if (!part || part->shape() != channels) throw error("it needs a '{}' of shape {}", name, to_text(channels));
    operands.push_back(trace.read(part));
  }
  if (!trace.training()) return op("BatchNormalization", operands, {{"epsilon", options_.epsilon}});

  if (const auto shape = x.value().static_shape(); shape && element_count(*shape) <= channels[0]) {
    throw error(
        "training needs more than one value per channel, and its input has shape {}; use a larger batch, or "
        "eval()",
        to_text(*shape));
  }
  const auto [output, mean, variance] = training::batch_norm(x, operands[1], operands[2], options_.epsilon);
  const float share = options_.momentum;
  trace.update(parameter("running_mean"), (1 - share) * operands[3] + share * mean);
  trace.update(parameter("running_var"), (1 - share) * operands[4] + share * variance);
  return output;
}

Sequential::Sequential(const std::vector<ModulePtr>& modules) : Cloneable("Sequential") {
  for (const ModulePtr& module : modules) add_child(std::to_string(children().size()), module);
}

Terms Sequential::forward(Trace& trace, const Terms& inputs) {
  Terms terms = inputs;
  for (const auto& [name, module] : children()) terms = trace.call(*module, terms);
  return terms;
}

Lambda::Lambda(std::string type, std::function<Term(Trace&, Term)> formula)
    : Cloneable(std::move(type)), formula_(std::move(formula)) {}

Term Lambda::apply(Trace& trace, Term x) { return formula_(trace, x); }

std::shared_ptr<Lambda> relu() { return single_op("Relu"); }

std::shared_ptr<Lambda> relu6() {
  return std::make_shared<Lambda>("Relu6", [](Trace&, Term x) { return activate(x, Activation::Relu6); });
}

std::shared_ptr<Lambda> softmax(int64_t axis) { return single_op("Softmax", {{"axis", axis}}); }

std::shared_ptr<Lambda> flatten() { return single_op("Flatten"); }

std::shared_ptr<Lambda> max_pool(const PoolOptions& options) { return pool("MaxPool", options, {}); }

std::shared_ptr<Lambda> average_pool(const PoolOptions& options) {
  return pool("AveragePool", options, {{"count_include_pad", int64_t{1}}});
}

std::shared_ptr<Lambda> global_average_pool() { return single_op("GlobalAveragePool"); }

}  // namespace bitwright::nn
