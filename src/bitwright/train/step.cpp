#include "bitwright/train/step.h"

#include "bitwright/ir/builder.h"
#include "bitwright/ir/tidy.h"
#include "bitwright/runtime/session.h"
#include "bitwright/train/cancel_transposes.h"
#include "bitwright/train/differentiate.h"
#include "bitwright/train/ops.h"
#include "bitwright/train/own_kernels.h"

namespace bitwright::training {

Step::Step(Graph graph, const std::vector<ValueId>& parameters, int threads)
    : output_count_(graph.main().outputs.size()) {
  graph = fuse_clamps(cancel_transposes(tidy(std::move(graph))));
  if (parameters.empty()) {
    graph = with_shapes(std::move(graph));
  } else {
    const ValueId loss = graph.main().outputs.at(0);
    Derivative derivative = differentiate(std::move(graph), loss, parameters);
    graph = std::move(derivative.graph);
    stops_ = std::move(derivative.stops);
    for (const ValueId gradient : derivative.gradients) {
      reached_.push_back(gradient != kNone);
      if (gradient != kNone) graph.main().outputs.push_back(gradient);
    }
  }
  // One value may be several outputs, or an input too, and the runtime wants a node and a name for each.
  Builder builder(graph);
  for (ValueId& output : graph.main().outputs) output = builder.op("Identity", {output});
  session_ = std::make_shared<Session>(on_own_kernels(tidy(std::move(graph)), threads),
                                       SessionOptions{.threads = threads, .training = true}, "the training graph");
}

Step::Result Step::run(const std::vector<Tensor>& inputs) const {
  Result result{session_->run(inputs)};
  size_t next = output_count_;
  for (const bool reached : reached_) result.gradients.push_back(reached ? result.outputs[next++] : Tensor{});
  result.outputs.resize(output_count_);
  return result;
}

}  // namespace bitwright::training
