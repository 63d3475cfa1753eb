#include "bitwright/api/quantized.h"

#include "bitwright/api/module_model.h"
#include "bitwright/api/module_plan.h"
#include "bitwright/base/text.h"
#include "bitwright/formats/onnx/opset.h"
#include "bitwright/nn/checks.h"
#include "bitwright/nn/fake_quantized.h"
#include "bitwright/numerics/blocks.h"

namespace bitwright::nn {
namespace {

constexpr const char* kBatches = "batches";

Tracking tracking_of(const std::string& ranges) {
  static const std::map<std::string, Tracking> known{
      {"moving-average", Tracking::MovingAverage}, {"maximum", Tracking::Maximum}, {"learned", Tracking::Learned}};
  const auto found = known.find(lower_case(trim(ranges)));
  if (found == known.end()) throw usage_error("ranges must be moving-average, maximum or learned, not '{}'", ranges);
  return found->second;
}

ParameterPtr zeros(const Shape& shape) { return std::make_shared<Parameter>(Tensor::zeros(DType::Float32, shape)); }

/// LSQ's first step is twice the mean magnitude over the root of the highest code. It is not made coarser than the one
/// that covers every weight.
ParameterPtr first_weight_steps(const Tensor& weight, const WeightSite& site) {
  const std::vector<Range> ranges = block_ranges(weight, site.scheme.granularity);
  std::vector<double> sums(ranges.size());
  for_each_run(weight.shape(), site.scheme.granularity, [&](int64_t first, int64_t count, int64_t block) {
    for (const float x : weight.values<float>().subspan(first, count)) sums[block] += std::abs(x);
  });
  std::vector<float> logarithms;
  for (size_t i = 0; i < sums.size(); ++i) {
    const double mean = sums[i] * static_cast<double>(sums.size()) / static_cast<double>(weight.size());
    const double share = 2 * mean * std::sqrt(site.scheme.highest()) / ranges[i].magnitude();
    logarithms.push_back(share < 1 ? static_cast<float>(std::log(share)) / kStepPace : 0);
  }
  return std::make_shared<Parameter>(Tensor(site.axis < 0 ? Shape{} : Shape{site.channels}, std::move(logarithms)));
}

/// A quantized model as a part of one that is being exported.
Terms as_integers(Trace& trace, const OpenModel& model, Terms inputs) {
  const bool is_onnx = model.format->is_onnx();
  const Graph view = is_onnx ? model.stored.graph : whole_onnx_view(model, "cannot be a part of an ONNX model");
  const std::vector<Value> declared = input_values(view);
  for (size_t i = 0; i < inputs.size(); ++i) {
    inputs[i] = as_declared(trace, inputs[i], declared.at(i));
    // ONNX Runtime merges two pairs of conversions in a row into one with a scale of its own. A Sum keeps them apart.
    if (declared[i].dtype == DType::Float32) inputs[i] = training::op("Sum", {inputs[i]});
  }
  return trace.splice(onnx_format::raise_opset(view, training::kOpset), inputs);
}

}  // namespace

Quantized::Quantized(ModulePtr module, Quantization options, std::vector<Value> inputs)
    : Cloneable("Quantized"),
      options_(std::move(options)),
      tracking_(tracking_of(options_.ranges)),
      inputs_(std::move(inputs)) {
  require_within("weight_bits", options_.weight_bits, 2, 8);
  require_within("activation_bits", options_.activation_bits, 2, 8);
  require_within("the momentum of ranges", options_.momentum, 0, 1);
  const ModulePlan planned = plan_module(*module, inputs_, options_);
  sites_ = planned.sites;
  if (sites_.weights.empty() && sites_.grids.empty()) {
    throw error("{} has no layer that the target {} can quantize", planned.job.model.name, planned.job.target.name);
  }
  train(module->training());
  add_child("model", std::move(module));
  add_buffer(kBatches, zeros({}));
  for (const auto& [id, grid] : sites_.grids) {
    if (grid.fixed) continue;
    add_buffer(range_name(grid), zeros({2}));
    if (tracking_ == Tracking::Learned) add_parameter(step_name(grid), zeros({}));
  }
  if (tracking_ != Tracking::Learned) return;
  for (const WeightSite& site : sites_.weights) {
    add_parameter(step_name(site), first_weight_steps(planned_weight(planned, site), site));
  }
}

Module& Quantized::inner() const {
  if (!child("model") || !parameter(kBatches)) throw error("it has lost its 'model' or its '{}'", kBatches);
  return *child("model");
}

void Quantized::require_ranges() const {
  if (sites_.grids.empty() || parameter(kBatches)->values()[0] > 0) return;
  throw error(
      "the ranges of the activations are not known yet; first train the module, or call it on some batches in "
      "training mode");
}

Terms Quantized::forward(Trace& trace, const Terms& operands) {
  if (operands.size() != inputs_.size()) {
    throw error("it takes {}, not {}", counted(inputs_.size(), "input"), operands.size());
  }
  Terms inputs;
  std::vector<Value> given;
  for (size_t i = 0; i < operands.size(); ++i) {
    inputs.push_back(as_declared(trace, operands[i], inputs_[i]));
    given.push_back(trace.describe(inputs[i]));
    given[i].name = inputs_[i].name;
  }
  if (trace.options().constants && !trace.training()) return as_integers(trace, model(), inputs);

  Traced traced = nn::trace(inner(), given, trace.options());
  std::optional<RangeRule> rule;
  if (trace.training()) {
    rule = {tracking_, options_.momentum};
    trace.update(parameter(kBatches), trace.read(parameter(kBatches)) + 1);
  } else {
    require_ranges();
  }
  return trace.splice(fake_quantized(std::move(traced), sites_, *this, rule), inputs);
}

OpenModel Quantized::model() const {
  Module& module = inner();
  require_ranges();
  ModulePlan planned = plan_module(module, inputs_, options_);
  Graph lowered = lower_module(planned, *this);
  planned.job.model.stored.graph = std::move(lowered);
  return std::move(planned.job.model);
}

ModulePtr quantized(ModulePtr module, const Quantization& options, const std::vector<Tensor>& examples) {
  if (!module) throw usage_error("there is no module to quantize");
  Named<ModulePtr> all = module->descendants();
  all.emplace_back("", module);
  for (const auto& [path, part] : all) {
    if (dynamic_cast<const Quantized*>(part.get()) == nullptr) continue;
    throw usage_error("{} is quantized already; start from the float module",
                      path.empty() ? "the module" : "'" + path + "'");
  }
  std::vector<Value> inputs = inputs_of(*module, examples);
  return std::make_shared<Quantized>(std::move(module), options, std::move(inputs));
}

ModulePtr quantized_conv(int64_t in_channels, int64_t out_channels, const ConvOptions& conv,
                         const Quantization& options) {
  return quantized(std::make_shared<Conv>(in_channels, out_channels, conv), options);
}

ModulePtr quantized_conv(const Tensor& weight, const Tensor& bias, ConvOptions conv, const Quantization& options) {
  const Shape& shape = weight.shape();
  if (shape.size() != 4 || (bias && bias.shape() != Shape{shape[0]})) {
    throw usage_error("a convolution has weights [out,in/groups,height,width] and a bias [out], not {} and {}",
                      to_text(shape), bias ? to_text(bias.shape()) : "none");
  }
  conv.kernel = {shape[2], shape[3]};
  conv.bias = static_cast<bool>(bias);
  conv.weight_init = [&](const Shape&) { return weight; };
  conv.bias_init = [&](const Shape&) { return bias; };
  return quantized_conv(conv.depthwise ? shape[0] : shape[1] * conv.groups, shape[0], conv, options);
}

}  // namespace bitwright::nn
