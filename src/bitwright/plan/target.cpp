#include "bitwright/plan/target.h"

#include "bitwright/base/text.h"

namespace bitwright {

const Precision& Target::precision(const std::string& wanted) const {
  const auto alias = aliases.find(wanted);
  const auto found = std::ranges::find(precisions, alias == aliases.end() ? wanted : alias->second, &Precision::name);
  if (found != precisions.end()) return *found;
  std::vector<std::string> names;
  for (const Precision& own : precisions) names.push_back(own.name);
  throw error("the target {} has no precision '{}'; choose one of {}, or another target", name, wanted, join(names));
}

const OpRule* Target::rule(const Node& node) const {
  const auto found = ops.find(qualified_op(node));
  return found == ops.end() ? nullptr : &found->second;
}

bool Target::allows(const std::string& op) const {
  return std::ranges::none_of(forbidden_ops, [&](const std::string& glob) { return matches_glob(glob, op); });
}

std::string qualified_op(const Node& node) { return node.domain.empty() ? node.op : node.domain + "." + node.op; }

}  // namespace bitwright
