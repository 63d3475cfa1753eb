#include "bitwright/train/gradient_rules.h"

#include "bitwright/train/gradient_terms.h"

namespace bitwright::training {
namespace {

Term in_float32(Term x) {
  if (!x || !is_float(x.value().dtype) || x.value().dtype == DType::Float32) return x;
  if (x.value().data) return x.constant(x.value().data.cast(DType::Float32));
  const Term narrow = to_float(x);
  Value& value = x.builder->graph().values[narrow.id];
  value.dtype = DType::Float32;
  value.shape = x.value().shape;
  return narrow;
}

}  // namespace

Term Backward::x(size_t index) const { return in_float32({builder, node.input(index)}); }
Term Backward::y(size_t index) const { return in_float32({builder, node.outputs.at(index)}); }

const Rules& all_rules() {
  static const Rules rules = [] {
    Rules all;
    for (const auto table : {kernel_rules, elementwise_rules, activation_rules, matrix_rules, attention_rules,
                             reduction_rules, norm_rules, shape_rules, resampling_rules}) {
      all.merge(table());
    }
    return all;
  }();
  return rules;
}

Rule rule_for(const Node& node) {
  const auto found = all_rules().find(node.domain.empty() ? node.op : node.domain + "." + node.op);
  return found == all_rules().end() ? nullptr : found->second;
}

}  // namespace bitwright::training
