// An ONNX graph as a module.
#pragma once

#include <optional>

#include "bitwright/nn/module.h"

namespace bitwright::nn {

/// Its parameters and buffers have the names of the constants that they replace. In training mode the main body's
/// BatchNormalization and Dropout nodes train, each at its own rate.
///
/// A graph that is fixed to one batch size takes others too. Where it cannot be rebatched, it is repeated for each
/// share of the batch: the outputs are joined along axis 0, and batch norms keep to their running statistics.
class GraphModule : public Module {
 public:
  /// `graph` is tidy, and in the opset of train/term.h. `learned` are constants of its main body.
  GraphModule(std::string type, Graph graph, const std::vector<ValueId>& learned, bool freeze_statistics = false);

  Terms forward(Trace& trace, const Terms& inputs) override;

  /// As the graph declares them.
  std::vector<Value> inputs() const;

 private:
  Terms emit_for_batch(Trace& trace, Terms inputs);
  /// One copy of `graph`, which has the ids of graph_.
  Terms emit(Trace& trace, Graph graph, Terms inputs, bool batch_statistics) const;
  Terms emit_in_shares(Trace& trace, const Terms& inputs, const std::vector<Value>& given) const;

  Graph graph_;
  std::vector<ValueId> state_;
  bool freeze_statistics_;
  bool tried_rebatching_ = false;
  std::optional<Graph> rebatched_;
};

}  // namespace bitwright::nn
