#include "bitwright/plan/target.h"

#include "bitwright/base/text.h"

namespace bitwright {

const Precision& Target::precision(const std::string& wanted) const {
  const auto alias = aliases.find(wanted);
  const auto found = std::ranges::find(precisions, alias == aliases.end() ? wanted : alias->second, &Precision::name);
  if (found != precisions.end()) return *found;
  if ((wanted == "fp16" || wanted == "bf16") && has_precision("fp16-weights")) {
    throw error("the target {} cannot compute in {}; --precision fp16-weights stores the weights in 16 bits", name,
                wanted);
  }
  std::vector<std::string> names;
  for (const Precision& own : precisions) {
    if (std::count(kChoosablePrecisions.begin(), kChoosablePrecisions.end(), own.name) > 0) names.push_back(own.name);
  }
  throw error("the target {} has no precision '{}'; choose one of {}, or another target", name, wanted, join(names));
}

const OpRule* Target::rule(const Node& node) const {
  const auto found = ops.find(qualified_op(node));
  return found == ops.end() ? nullptr : &found->second;
}

bool Target::allows(const std::string& op) const {
  return std::ranges::none_of(forbidden_ops, [&](const std::string& glob) { return matches_glob(glob, op); });
}

bool Target::runs_as_it_is(const Node& node) const {
  return other_ops && std::ranges::any_of(*other_ops, [op = qualified_op(node)](const std::string& glob) {
           return matches_glob(glob, op);
         });
}

std::optional<OpSelector> op_selector(std::string_view text) {
  const size_t colon = text.find(':');
  const std::string op(trim(text.substr(0, colon)));
  if (op.empty()) return std::nullopt;
  if (colon == std::string_view::npos) return OpSelector{op};
  const std::vector<std::string> parts = split(text.substr(colon + 1), '=');
  if (parts.size() != 2 || trim(parts[0]).empty()) return std::nullopt;
  return OpSelector{op, std::string(trim(parts[0])), std::string(trim(parts[1]))};
}

HalfRule half_rule(std::string_view selector, std::string_view list) {
  static const std::vector<std::string> lists{"low", "float32", "widest", "any"};
  const auto found = std::ranges::find(lists, lower_case(trim(list)));
  if (found == lists.end()) throw error("'{}' is no list of half precision; use one of {}", list, join(lists));
  const std::optional<OpSelector> own = op_selector(selector);
  if (!own) throw error("'{}' selects no op for the list '{}'; write OP or OP:ATTRIBUTE=VALUE", selector, list);
  return {own->op, own->attribute, own->value, static_cast<HalfList>(found - lists.begin())};
}

std::string qualified_op(const Node& node) { return node.domain.empty() ? node.op : node.domain + "." + node.op; }

}  // namespace bitwright
