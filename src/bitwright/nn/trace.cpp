#include "bitwright/nn/trace.h"

#include <algorithm>

#include "bitwright/base/random.h"
#include "bitwright/base/text.h"
#include "bitwright/train/ops.h"

namespace bitwright::nn {
namespace {

/// An error that already names the innermost module.
struct Located : Error {
  using Error::Error;
};

std::string title_of(const Module& module, const std::string& path) {
  const std::string& name = module.name().empty() ? path : module.name();
  return name.empty() ? module.type() : fmt::format("{} '{}'", module.type(), name);
}

}  // namespace

Trace::Trace(const Module& root, TraceOptions options)
    : root_(&root), options_(options), training_(options.training.value_or(root.training())) {
  traced_.graph.opsets[""] = training::kOpset;
  index_tree();
}

void Trace::index_tree() {
  paths_[root_] = "";
  for (const auto& [path, module] : root_->descendants()) paths_[module.get()] = path;
  for (const auto& [path, parameter] : root_->state()) paths_[parameter.get()] = path;
}

void Trace::name_nodes(NodeId first) {
  for (Node& node : std::span(traced_.graph.nodes).subspan(first)) {
    if (node.name.empty()) node.name = builder_.free_name(path_ + "/" + node.op);
  }
}

Terms Trace::call(Module& module, const Terms& inputs) {
  const std::pair caller{path_, training_};
  // A module from outside the tree, such as one that forward() has just made, counts as a part of its caller.
  if (!paths_.contains(&module)) index_tree();
  if (const auto found = paths_.find(&module); found != paths_.end()) {
    path_ = found->second;
    training_ = options_.training.value_or(module.training());
  }
  const NodeId first = traced_.graph.node_count();
  Terms outputs;
  try {
    outputs = module.forward(*this, inputs);
    if (outputs.empty() || !std::ranges::all_of(outputs, [&](Term y) { return y && y.builder == &builder_; })) {
      throw error("forward() must return one or more terms that it computed");
    }
  } catch (const Located&) {
    throw;
  } catch (const Error& cause) {
    throw Located(printable(title_of(module, path_)) + ": " + cause.what(), cause.kind());
  }
  name_nodes(first);
  std::tie(path_, training_) = caller;
  return outputs;
}

Term Trace::call(Module& module, Term x) {
  const Terms outputs = call(module, Terms{x});
  if (outputs.size() != 1) throw error("{} gives {} outputs where 1 is expected", module.type(), outputs.size());
  return outputs[0];
}

Term Trace::read(const ParameterPtr& parameter) {
  if (!parameter) return {};
  if (const auto known = latest_.find(parameter.get()); known != latest_.end()) return known->second;
  if (!paths_.contains(parameter.get())) index_tree();
  if (!paths_.contains(parameter.get())) {
    throw error(
        "it uses a parameter that {} does not own, so nothing would train or save it; add it, or its module, "
        "to the tree",
        root_->type());
  }
  const std::string& name = paths_.at(parameter.get());
  const ValueId id = options_.constants ? builder_.constant(name, parameter->tensor())
                                        : builder_.input(name, DType::Float32, to_dims(parameter->shape()));
  traced_.reads.push_back({parameter, id});
  return latest_[parameter.get()] = {&builder_, id};
}

void Trace::update(const ParameterPtr& buffer, Term value) {
  read(buffer);
  if (!buffer || buffer->trainable()) throw error("only a buffer can be updated");
  if (std::ranges::count(traced_.updated, buffer) == 0) traced_.updated.push_back(buffer);
  latest_[buffer.get()] = value;
}

Term Trace::seed() {
  if (traced_.seed == kNone) traced_.seed = builder_.input("seed", DType::Int64, Dims{});
  const Term drawn{&builder_, traced_.seed};
  // Both are below 2^62.
  return drawn + drawn.constant(Tensor::scalar(static_cast<int64_t>(Random(seeds_++).next() >> 2U)));
}

Value Trace::describe(Term x) {
  if (!x.value().static_shape() && described_ < traced_.graph.node_count()) {
    traced_.graph = training::with_shapes(std::move(traced_.graph));
    described_ = traced_.graph.node_count();
  }
  return x.value();
}

Term Trace::input(const Value& model) { return {&builder_, builder_.input(model.name, model.dtype, model.shape)}; }

Traced Trace::finish(const Terms& outputs) {
  name_nodes(0);
  std::vector<ValueId>& ends = traced_.graph.main().outputs;
  for (const Term& output : outputs) ends.push_back(output.id);
  for (const ParameterPtr& buffer : traced_.updated) ends.push_back(read(buffer).id);
  traced_.graph = training::with_shapes(std::move(traced_.graph));
  return std::move(traced_);
}

Traced trace(Module& module, const std::vector<Value>& inputs, const TraceOptions& options) {
  Trace own(module, options);
  Terms terms;
  for (const Value& input : inputs) terms.push_back(own.input(input));
  return own.finish(own.call(module, terms));
}

}  // namespace bitwright::nn
