#include "bitwright/nn/sites.h"

#include "bitwright/base/text.h"

namespace bitwright::nn {
namespace {

/// Without the number that Builder::free_name() may have put after it.
std::string stem_of(const std::string& name) {
  const size_t last = name.find_last_not_of("0123456789");
  return last != std::string::npos && last + 1 < name.size() && name[last] == '_' ? name.substr(0, last) : name;
}

}  // namespace

std::string site_name(const Node& node) {
  // A BatchNorm module's node is named after its op, which depends on the mode.
  constexpr std::string_view kInEvaluation = "/BatchNormalization";
  std::string name = node.name.substr(0, node.name.rfind(kShareMark));
  if (const size_t at = name.rfind(kInEvaluation); at != std::string::npos) {
    name.replace(at, kInEvaluation.size(), "/BatchNorm");
  }
  return name;
}

std::map<std::string, int> name_counts(const Graph& graph) {
  std::map<std::string, int> counts;
  for (const Node& node : graph.nodes) {
    if (node.name.find(kShareMark) == std::string::npos) ++counts[stem_of(site_name(node))];
  }
  return counts;
}

void require_same_nodes(const Sites& sites, const Graph& graph) {
  const std::map<std::string, int> counts = name_counts(graph);
  const auto require = [&](const std::string& node) {
    const auto found = counts.find(stem_of(node));
    if (found == counts.end() || found->second == sites.names.at(found->first)) return;
    throw error(
        "it emits {} named '{}' here, and {} when it was quantized, so they cannot be told apart; move what depends "
        "on the mode or on shapes into a module of its own",
        counted(found->second, "node"), found->first, sites.names.at(found->first));
  };
  for (const ActivationSite& site : sites.activations) {
    if (site.side != Port::Side::BodyInput) require(site.node);
  }
  for (const WeightSite& site : sites.weights) require(site.node);
}

}  // namespace bitwright::nn
