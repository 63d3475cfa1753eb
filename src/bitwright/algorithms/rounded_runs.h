// Running a quantized model in float32, with its rounding done here, so that any value can be seen and replaced.
#pragma once

#include "bitwright/algorithms/compare.h"
#include "bitwright/algorithms/layer_pairs.h"
#include "bitwright/runtime/session.h"

namespace bitwright {

/// An ONNX graph with the same value names, whose constants are dequantized and whose nodes all compute in float32.
/// `halves` gets the type of each value that was float16 or bfloat16.
Graph float32_view(TypedModel model, std::map<std::string, DType>* halves = nullptr);

/// Replaces the probed values by what `encoding` holds of them.
void round_to(const Encoding& encoding, const Probed& probed);

class RoundedRuns {
 public:
  /// Called for each pair's result. `probed.values` is what the layer computed, and `probed.replacement` starts as
  /// what the model holds of that.
  using Visit = std::function<void(size_t pair, const Probed& probed)>;

  RoundedRuns(const TypedModel& quantized, const std::vector<LayerPair>& pairs);

  /// `sample` was read for `inputs`. Unless it `rounds`, only the weights and the clamps have an effect.
  /// May be called from several threads at once.
  void run(const std::vector<Value>& inputs, const Sample& sample, bool rounds, const Visit& visit) const;

 private:
  struct Stop {
    std::optional<Encoding> encoding;
    DType half = DType::Unknown;
    std::optional<size_t> pair;
    Range clamp = Range::unbounded();
  };

  std::vector<Stop> stops_;  ///< By probe.
  LoadedModel model_;
};

}  // namespace bitwright
