#include "bitwright/train/gradient_rules.h"

namespace bitwright::training {

Rule rule_for(const Node& node) {
  static const Rules rules = [] {
    Rules all;
    for (const auto table : {kernel_rules, elementwise_rules}) all.merge(table());
    return all;
  }();
  const auto found = rules.find(node.domain.empty() ? node.op : node.domain + "." + node.op);
  return found == rules.end() ? nullptr : found->second;
}

}  // namespace bitwright::training
