// The actions of Samsung ONE's circle-quantizer. Each takes and returns a graph as a Circle file stores it. Not
// installed.
#pragma once

#include <functional>

#include "bitwright/plan/one_plan.h"

namespace bitwright::one {

using Warn = std::function<void(const std::string&)>;

const Format& circle();

/// Whatever its name. Throws for a file of another format.
Graph read_circle(const Path& path);

Graph quantize_dequantize_weights(Graph graph, LayerType type, const Config& config);

struct MinMaxOptions {
  LayerType type;
  Config config;
  std::vector<DType> input_types;  ///< As in Settings.
  std::vector<DType> output_types;
  bool tf_style_maxpool = false;
  bool save_min_max = false;
};

/// Throws if the result fails ONE's verifier.
Graph quantize_with_minmax(Graph graph, const MinMaxOptions& options, const Warn& warn);

Graph quantize_weights(Graph graph, DType type);
Graph requantize_to_uint8(Graph graph);
Graph to_fake_quantized(Graph graph);

struct Forced {
  std::string name;
  float scale;
  int64_t zero_point;
};

/// These two throw if the result breaks one of the verifier's rules that `graph` kept.
Graph force_quantparams(Graph graph, const std::vector<Forced>& forced);
Graph copy_quantparams(Graph graph, const std::vector<std::pair<std::string, std::string>>& copies);

}  // namespace bitwright::one
