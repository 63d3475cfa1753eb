#include "bitwright/plan/choices.h"

#include <set>

#include "bitwright/base/text.h"
#include "bitwright/plan/unreached.h"

namespace bitwright {
namespace {

constexpr std::string_view kOpPrefix = "op:";

class Selector {
 public:
  explicit Selector(std::string_view text)
      : by_op_(text.starts_with(kOpPrefix)), pattern_(text.substr(by_op_ ? kOpPrefix.size() : 0)) {}

  bool matches(const Label& label) const {
    return by_op_ ? matches_glob(lower_case(pattern_), lower_case(label.op)) : matches_glob(pattern_, label.name);
  }

  bool matches(const Graph& graph, const Node& node) const {
    return matches(graph.label(node)) || std::ranges::any_of(node.absorbed, [&](const Label& l) { return matches(l); });
  }

  std::string reason() const { return fmt::format("excluded by {}'{}'", by_op_ ? "op type " : "", pattern_); }

  Error no_match(const Graph& graph) const {
    std::vector<std::string> names;
    for (const Node& node : graph.nodes) {
      names.push_back(by_op_ ? node.op : graph.label(node).name);
      for (const Label& label : node.absorbed) names.push_back(by_op_ ? label.op : label.name);
    }
    return error("no node has the {} '{}'{} `bitwright inspect --json` lists the nodes", by_op_ ? "op type" : "name",
                 pattern_, names.empty() ? ";" : suggestion(pattern_, names));
  }

 private:
  bool by_op_;
  std::string pattern_;
};

/// Splits at the last '=', as names may hold one. The first part is empty when there is none.
std::pair<std::string, std::string> split_rule(const std::string& rule) {
  const size_t sign = rule.rfind('=');
  return {sign == std::string::npos ? "" : rule.substr(0, sign), lower_case(trim(rule.substr(sign + 1)))};
}

/// Why no scale can be fitted to a value; empty if one can.
std::string flaw_of(const Value& value, const Stats& stats) {
  const auto found = stats.values.find(value.name);
  if (found == stats.values.end()) return "";
  const ValueStats& seen = found->second;
  if (seen.count == 0) return fmt::format("{}'{}'", kUnreached, value.name);
  if (!seen.infinite_in.empty()) return fmt::format("'{}' is infinite for {}", value.name, seen.infinite_in);
  if (seen.range.magnitude() > kMaskMagnitude) return fmt::format("'{}' holds a mask's huge values", value.name);
  return "";
}

}  // namespace

void select_layers(Choices& choices, const Graph& graph, const Graph& original, const std::vector<std::string>& rules) {
  for (const std::string& rule : rules) {
    const auto [pattern, precision] = split_rule(rule);
    const Selector selector(pattern);
    bool matched = std::ranges::any_of(original.nodes, [&](const Node& n) { return selector.matches(original, n); });
    for (NodeId id = 0; id < graph.node_count(); ++id) {
      if (!selector.matches(graph, graph.nodes[id])) continue;
      choices.nodes[id] = precision == kFloat || precision == "fp32" ? Decision{std::string(kFloat), selector.reason()}
                                                                     : Decision{precision};
      choices.float32.erase(id);
      if (precision == "fp32") choices.float32.insert(id);
      choices.named.resize(graph.nodes.size());
      choices.named[id] = matched = true;
    }
    if (!matched) throw selector.no_match(original);
  }
}

std::map<ValueId, DType> select_types(const Graph& graph, const std::vector<ValueId>& ports,
                                      const std::vector<std::string>& rules) {
  std::vector<std::string> names;
  for (const ValueId id : ports) names.push_back(graph.values[id].name);
  std::map<ValueId, DType> types;
  for (const std::string& rule : rules) {
    const auto [name, type_name] = split_rule(rule);
    const DType type = dtype_named(type_name).value_or(DType::Unknown);
    if (!name.empty() && std::ranges::count(names, name) == 0) {
      throw error("'{}' names no such input or output{}", rule, suggestion(name, names));
    }
    bool applied = false;
    for (const ValueId id : ports) {
      const Value& value = graph.values[id];
      if (!name.empty() && value.name != name) continue;
      if (value.dtype == DType::Float32) types[id] = type;
      applied = applied || value.dtype == DType::Float32 || value.dtype == type;
    }
    if (!applied) throw error("'{}': only a float32 input or output can change its type; leave the option out", rule);
  }
  return types;
}

std::vector<std::string> avoid_unusable_values(Choices& choices, const Graph& graph, const Plan& plan,
                                               const Stats& stats) {
  const std::vector<std::string> unreached = unreached_bodies(graph, stats);
  std::vector<std::string> flaws(plan.quantizers.size());
  std::vector<std::string> branches(flaws.size());
  for (size_t id = 0; id < flaws.size(); ++id) {
    const auto* observed = std::get_if<Observed>(&plan.quantizers[id].source);
    if (observed == nullptr) continue;
    for (const ValueId value : observed->values) {
      if (!flaws[id].empty()) break;
      flaws[id] = flaw_of(graph.values[value], stats);
      branches[id] = unreached[graph.values[value].body];
    }
  }

  std::vector<std::string> warnings;
  std::set<std::string> told;
  for (const auto& [port, id] : plan.at) {
    if (flaws[id].empty()) continue;
    if (port.is_end()) {
      throw error("{}, so it cannot be an integer input or output; leave its type as it is", flaws[id]);
    }
    const bool whole_body = !branches[id].empty();
    const std::string reason = whole_body ? std::string(kUnreached) + branches[id] : flaws[id];
    choices.nodes[port.owner] = {std::string(kFloat), reason};
    if (!told.insert(reason).second) continue;
    if (branches[id].starts_with("the signature")) {
      warnings.push_back(reason +
                         ", as --data feeds only the first, so its activations stay float; to make them integer, "
                         "export it as a model of its own");
    } else {
      warnings.push_back(reason + (whole_body ? ", so it is not calibrated; add samples that do"
                                              : ", so the nodes around it stay float"));
    }
  }
  // All of such a body at once, or the next plan would find its other nodes and warn again.
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    const std::string reason = std::string(kUnreached) + unreached[graph.nodes[id].body];
    if (told.contains(reason) && choices.nodes[id].quantized()) choices.nodes[id] = {std::string(kFloat), reason};
  }
  return warnings;
}

}  // namespace bitwright
