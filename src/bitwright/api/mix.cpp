#include "bitwright/api/mix.h"

#include <set>

#include "bitwright/base/text.h"
#include "bitwright/plan/forms.h"

namespace bitwright {

Mix mix_of(const Job& job, const Graph& graph, const Choices& choices) {
  if (job.recipe.mix.empty()) return {};
  std::vector<std::string> names;
  std::map<std::string, std::vector<NodeId>> nodes;
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    nodes[names.emplace_back(graph.label(graph.nodes[id]).name)].push_back(id);
  }
  Mix mix;
  for (const std::string& rule : job.recipe.mix) {
    const size_t sign = rule.rfind('=');
    const std::string name = rule.substr(0, sign);
    const std::string word = lower_case(trim(rule.substr(sign + 1)));
    const auto found = nodes.find(name);
    if (found == nodes.end()) {
      throw error("the mix is of another model, as {} has no node '{}'{}", job.model.name, name,
                  suggestion(name, names));
    }
    const std::string precision = word == kFloat ? word : job.target.precision(word).name;
    for (const NodeId id : found->second) {
      if (!is_named(choices, id)) mix[id] = {precision, "the recipe's mix says so"};
    }
  }
  return mix;
}

std::vector<std::string> to_rules(const Mix& mix, const Graph& graph) {
  std::vector<std::string> rules;
  std::set<std::string> listed;  // Nodes in two branches may have one name.
  for (const auto& [id, decision] : mix) {
    const std::string rule = fmt::format("{}={}", graph.label(graph.nodes[id]).name, decision.precision);
    if (listed.insert(rule).second) rules.push_back(rule);
  }
  return rules;
}

}  // namespace bitwright
