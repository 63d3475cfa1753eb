// Which nodes of a module's graph each node of its prepared model stands for.
#pragma once

#include <optional>
#include <vector>

#include "bitwright/ir/uses.h"
#include "bitwright/plan/plan.h"

namespace bitwright::nn {

/// The node that reads a layer's weight or picks from a table.
struct TracedLayer {
  NodeId node;
  int index;            ///< Of the weight among its inputs.
  int axis = 0;         ///< The weight's, that counts output channels.
  int folded = 0;       ///< How many nodes after it shift or scale its channels, and are part of the prepared layer.
  bool scaled = false;  ///< Whether one of those scales.
};

/// Values correspond by name. A prepared node stands for all that lies between its inputs and its outputs: a batch
/// norm that was folded in, or the changes of layout around the ONNX form of a TFLite op.
class Counterparts {
 public:
  struct Writer {
    Port::Side side;
    NodeId node;  ///< kNone for an input.
    int index;
  };

  /// Both graphs must outlive it.
  Counterparts(const Graph& prepared, const Graph& traced);

  /// The arguments are ids of the prepared graph, and the results of the traced one.
  Writer writer(ValueId value) const;
  std::vector<Use> readers(NodeId node, ValueId input) const;
  std::optional<TracedLayer> layer(NodeId node) const;

 private:
  /// From the outputs backwards.
  std::vector<NodeId> region(NodeId node) const;

  const Graph& prepared_;
  const Graph& traced_;
  Uses prepared_uses_;
  Uses traced_uses_;
  std::vector<ValueId> twins_;  ///< By prepared value.
  std::vector<bool> kept_;      ///< By traced value: whether it is a twin.
};

}  // namespace bitwright::nn
