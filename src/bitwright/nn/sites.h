// Where a module is fake-quantized, in terms that hold for its graph in either mode and at any batch size.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "bitwright/nn/activation_grid.h"
#include "bitwright/plan/plan.h"

namespace bitwright::nn {

/// The least magnitude that a channel of weights is taken to have.
inline constexpr float kLeastWeight = 1e-6F;

/// Ends the name of a node in each further copy of a graph that runs in shares; the copy's number follows.
inline constexpr std::string_view kShareMark = " in share ";

/// The name by which sites know a node. It is the same in both modes, and in all shares.
std::string site_name(const Node& node);

/// How many nodes have each name, leaving aside the numbers that tell them apart.
std::map<std::string, int> name_counts(const Graph& graph);

struct ActivationSite {
  Port::Side side;  ///< Input, Output, or BodyInput for one of the module's own inputs, which has no node.
  std::string node;
  int index;
  QuantizerId grid;
};

struct WeightSite {
  std::string node;
  int index;
  Scheme scheme;     ///< Symmetric and narrow.
  int axis;          ///< The one with a scale per index, in the traced graph; or -1.
  int rank;          ///< Of the weight.
  int64_t channels;  ///< Along `axis`; 1 without it.
  /// The grid of the layer's input, if the bias is rounded to the product of the two scales.
  QuantizerId input_grid = kNone;
  /// How many nodes after the layer fold into it.
  int folded = 0;
  QuantizerId planned = kNone;
};

/// Grids go by the ids of the Plan's quantizers that they stand for.
struct Sites {
  std::map<QuantizerId, ActivationGrid> grids;
  std::vector<ActivationSite> activations;
  std::vector<WeightSite> weights;
  std::map<std::string, int> names;  ///< name_counts() of the graph in evaluation mode.
};

/// Throws if the graph's nodes are numbered otherwise than those that the sites were found among.
void require_same_nodes(const Sites& sites, const Graph& graph);

}  // namespace bitwright::nn
