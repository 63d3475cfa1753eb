// The float and the quantized model as ONNX, and where each layer's output lies in both before its activation.
#pragma once

#include "bitwright/plan/format.h"
#include "bitwright/plan/plan.h"

namespace bitwright {

struct LayerTap {
  ValueId bias;  ///< In the model itself. It has one element per channel.
  size_t channels;
  bool channels_last;
  ValueId exact;    ///< In the float view.
  ValueId rounded;  ///< In the quantized view, before it is rounded.
  ValueId gate;     ///< In the float view: what the next clamp reads. That is `exact`, or a sum that it is a term of.
  Range clamp;
};

struct LayerTaps {
  Graph exact;
  Graph rounded;  ///< Rounds activations where the plan does, and takes and computes floats.
  std::vector<LayerTap> layers;
};

/// Taps the integer layers of the main body that have a bias and that ONNX Runtime can reach.
LayerTaps tap_layers(const Graph& rounded, const Graph& exact, const Plan& plan, const Format& format);

}  // namespace bitwright
