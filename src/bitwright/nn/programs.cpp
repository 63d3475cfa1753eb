#include "bitwright/nn/programs.h"

#include <algorithm>
#include <atomic>

#include "bitwright/base/text.h"
#include "bitwright/base/workers.h"
#include "bitwright/formats/onnx/shapes.h"
#include "bitwright/nn/initializers.h"
#include "bitwright/nn/trainer.h"

namespace bitwright::nn {
namespace {

/// Each holds the memory of a run. Four cover whole batches and a last smaller one, in both modes.
constexpr size_t kKept = 4;

std::atomic<int> chosen_threads = 0;

/// Modules compute in float32, and NumPy's default is float64.
DType fed_type(const Tensor& input) { return input.dtype() == DType::Float64 ? DType::Float32 : input.dtype(); }

std::vector<uint64_t> key_of(const Module& module, const std::vector<Tensor>& inputs, size_t targets) {
  std::vector<uint64_t> key{static_cast<uint64_t>(chosen_threads), inputs.size(), targets};
  for (const Tensor& input : inputs) {
    key.insert(key.end(), {static_cast<uint64_t>(fed_type(input)), input.shape().size()});
    key.insert(key.end(), input.shape().begin(), input.shape().end());
  }
  std::ranges::copy(module.fingerprint(), std::back_inserter(key));
  return key;
}

}  // namespace

void set_threads(int threads) {
  if (threads < 0 || threads > 1024) throw usage_error("threads must be from 0 to 1024, not {}", threads);
  chosen_threads = threads;
}

Program::Program(Trace& trace, Terms outputs, bool differentiated, int threads) : output_count_(outputs.size()) {
  for (const auto& [message, condition] : trace.requirements()) {
    requirements_.push_back(message);
    outputs.push_back(condition);
  }
  Traced traced = trace.finish(outputs);
  feeds_ = traced.graph.feeds();
  seed_ = traced.seed;
  updated_ = traced.updated;
  std::vector<ValueId> trained;
  for (const auto& [parameter, value] : traced.reads) {
    reads_[value] = parameter;
    if (!differentiated || !parameter->trainable()) continue;
    trained_.push_back(parameter);
    trained.push_back(value);
  }
  if (differentiated && trained.empty()) throw error("the module uses no trainable parameter, so it cannot be trained");
  // A step and its gradient rules trust their nodes, and these may be a user's. The schemas check their operands, and
  // loading the forward graph checks their types and shapes.
  if (const auto faults = onnx_format::schema_faults(traced.graph); !faults.empty()) throw error("{}", faults[0]);
  if (differentiated) step_.emplace(traced.graph, std::vector<ValueId>{});
  step_.emplace(std::move(traced.graph), trained, threads);
}

Program::Result Program::run(const std::vector<Tensor>& inputs) const {
  std::vector<Tensor> fed;
  auto input = inputs.begin();
  for (const ValueId id : feeds_) {
    if (const auto read = reads_.find(id); read != reads_.end()) {
      fed.push_back(training::borrowed(read->second->shape(), read->second->values()));
    } else if (id == seed_) {
      fed.push_back(Tensor::scalar(draw_seed()));
    } else {
      fed.push_back(input->cast(fed_type(*input)));
      ++input;
    }
  }
  const training::Step::Result computed = step_->run(fed);

  auto next = computed.outputs.begin() + static_cast<ptrdiff_t>(output_count_);
  Result result{{computed.outputs.begin(), next}};
  for (const std::string& message : requirements_) {
    if (std::ranges::count((next++)->bytes().view, std::byte{0}) > 0) throw error("{}", message);
  }
  result.updates.assign(next, computed.outputs.end());
  for (size_t i = 0; i < trained_.size(); ++i) {
    if (computed.gradients[i]) result.gradients.emplace_back(trained_[i], computed.gradients[i]);
  }
  return result;
}

void Program::update_buffers(const Result& result) const {
  for (size_t i = 0; i < updated_.size(); ++i) updated_[i]->assign(result.updates[i]);
}

std::shared_ptr<const Program> Programs::find(const Module& module, const std::vector<Tensor>& inputs, size_t targets,
                                              const Emit& emit) {
  if (inputs.size() == targets) throw usage_error("{} was given no input", module.type());
  const std::scoped_lock lock(mutex_);
  const std::vector<uint64_t> key = key_of(module, inputs, targets);
  if (const auto found = std::ranges::find(recent_, key, &decltype(recent_)::value_type::first);
      found != recent_.end()) {
    recent_.splice(recent_.begin(), recent_, found);
    return found->second;
  }

  Trace trace(module);
  Terms terms;
  for (const Tensor& input : inputs) {
    const bool is_target = terms.size() + targets >= inputs.size();
    terms.push_back(trace.input({is_target ? "target" : "input", fed_type(input), to_dims(input.shape())}));
  }
  const Terms outputs = emit(trace, terms);
  auto program = std::make_shared<const Program>(trace, outputs, differentiated_, Workers(chosen_threads).threads());
  if (recent_.size() == kKept) recent_.pop_back();
  // The key is taken again, as forward() may have changed its module.
  recent_.emplace_front(key_of(module, inputs, targets), program);
  return program;
}

}  // namespace bitwright::nn
