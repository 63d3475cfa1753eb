#include "bitwright/plan/verify.h"

#include <set>

#include "bitwright/base/text.h"
#include "bitwright/ir/uses.h"
#include "bitwright/ir/weight_matrix.h"
#include "bitwright/plan/apply.h"
#include "bitwright/plan/limits.h"
#include "bitwright/plan/precisions.h"
#include "bitwright/plan/roundings.h"

namespace bitwright {
namespace {

const Encoding* encoding_of(const Graph& graph, ValueId id) {
  if (id == kNone) return nullptr;
  const std::optional<Encoding>& encoding = graph.values[id].encoding;
  return encoding ? &*encoding : nullptr;
}

ValueId operand(const Node& node, const Traits& traits, Role role) { return node.input(traits.find(role)); }

bool fits(const Encoding& encoding, const Scheme& scheme) {
  return encoding.scheme.type == scheme.type && std::ranges::all_of(encoding.zero_point, [&](int64_t zero) {
           return scheme.symmetric ? zero == scheme.middle() : scheme.lowest() <= zero && zero <= scheme.highest();
         });
}

bool takes_activations(const Precision& precision, const Encoding& encoding) {
  return (precision.activations && fits(encoding, *precision.activations)) ||
         std::ranges::any_of(precision.other_activations, [&](const Scheme& other) { return fits(encoding, other); });
}

bool codes_fit(const Tensor& codes, const Scheme& scheme) {
  if (scheme.bits == bits_of(scheme.type) && !scheme.narrow) return true;
  const auto inside = [low = scheme.lowest(), high = scheme.highest()](auto code) {
    return low <= code && code <= high;
  };
  return codes.dtype() == DType::Int8 ? std::ranges::all_of(codes.values<int8_t>(), inside)
                                      : std::ranges::all_of(codes.to_vector<int32_t>(), inside);
}

std::string describe(const Scheme& scheme) {
  return fmt::format("{}{} in {}..{}", scheme.symmetric ? "symmetric " : "", to_text(scheme.type), scheme.lowest(),
                     scheme.highest());
}

class Verifier {
 public:
  Verifier(const Graph& graph, const Format& format, const Target& target)
      : graph_(graph), format_(format), target_(target), uses_(graph) {}

  std::vector<std::string> run() {
    found_ = structural_violations(graph_, target_);
    std::ranges::copy(limit_violations(graph_, format_, target_, true), std::back_inserter(found_));
    if (target_.max_bytes > 0) check_size();
    for (const auto* ends : {&graph_.main().inputs, &graph_.main().outputs}) {
      for (const ValueId id : *ends) check_end(id);
    }
    for (ValueId id = 0; id < std::ssize(graph_.values); ++id) {
      if (uses_.used(id)) check_value(id);
    }
    const std::vector<std::string> precisions = precisions_of(graph_, format_);
    for (NodeId id = 0; id < graph_.node_count(); ++id) {
      if (!is_conversion(graph_.nodes[id])) check_node(graph_.nodes[id], precisions[id]);
    }
    return found_;
  }

 private:
  void report(const Value& value, std::string_view rule) {
    found_.push_back(fmt::format("tensor '{}': {}", value.name, rule));
  }
  void report(const Node& node, std::string_view rule) {
    found_.push_back(fmt::format("{} '{}': {}", node.op, graph_.label(node).name, rule));
  }

  void check_size() {
    uint64_t bytes = 0;
    const Value* largest = nullptr;
    for (ValueId id = 0; id < std::ssize(graph_.values); ++id) {
      const Value& value = graph_.values[id];
      if (!value.data || !uses_.used(id)) continue;
      bytes += value.data.size() * bits_of(value.dtype) / 8;
      if (largest == nullptr || value.data.size() > largest->data.size()) largest = &value;
    }
    if (largest == nullptr || std::cmp_less_equal(bytes, target_.max_bytes)) return;
    found_.push_back(
        fmt::format("the constants take {}, and the target holds at most {}; the largest is '{}'; choose a --precision "
                    "with fewer bits",
                    size_text(bytes), size_text(target_.max_bytes), largest->name));
  }

  void check_end(ValueId id) {
    const Value& value = graph_.values[id];
    ends_.insert(id);
    if (!value.data && (value.encoding || is_float(value.dtype)) && value.dtype != DType::Float64 &&
        std::ranges::count(target_.io_types, value.dtype) == 0) {
      report(value, fmt::format("the target has no {} inputs or outputs", to_text(value.dtype)));
    }
  }

  void check_value(ValueId id) {
    const Value& value = graph_.values[id];
    if (!value.encoding || value.encoding->dynamic()) return;
    const Encoding& encoding = *value.encoding;
    // A block's scale only ever multiplies, and quantizers give it the sign of the block's largest weight.
    const bool any_sign = value.data && target_.float_fallback &&
                          (encoding.scheme.granularity.blockwise() || value.dtype == DType::UInt4);
    const auto is_valid = [&](float scale) { return std::isfinite(scale) && (scale > 0 || any_sign); };
    if (!std::ranges::all_of(encoding.scale, is_valid)) {
      report(value, "its scale is not a positive, finite number");
    }
    if (value.data) {
      const int64_t blocks = element_count(encoding.scheme.granularity.blocks(value.data.shape()));
      if (blocks != std::ssize(encoding.scale)) {
        report(value, fmt::format("it has {} for {} channels", counted(encoding.scale.size(), "scale"), blocks));
      }
    } else if (encoding.scale.size() != 1) {
      report(value, "an activation must have one scale");
    } else if (!ends_.contains(id) && uses_.producer(id) != kNone &&
               std::ranges::none_of(target_.precisions, [&](const Precision& precision) {
                 return takes_activations(precision, encoding);
               })) {
      const bool has_type = std::ranges::any_of(target_.precisions, [&](const Precision& precision) {
        return precision.activations && precision.activations->type == encoding.scheme.type;
      });
      report(value, fmt::format("the target has no activations of {}{}", to_text(encoding.scheme.type),
                                has_type ? " with its zero point" : ""));
    }
  }

  void check_node(const Node& node, const std::string& precision) {
    const Traits traits = format_.traits(graph_, node);
    const OpRule* rule = target_.rule(node);
    // Such a node is taken as it is, or has been reported as an op that the target lacks.
    if (target_.other_ops && rule == nullptr && !traits.weighted()) return;
    if (target_.integer_only && (precision == kFloat || precision.starts_with("float"))) {
      report(node, "it computes in float, which the target cannot");
    }
    const auto has_bfloat16 = [](const Precision& own) { return own.computes && own.weights.type == DType::BFloat16; };
    if (precision == to_text(DType::BFloat16) && traits.weighted() &&
        std::ranges::none_of(target_.precisions, has_bfloat16)) {
      report(node, "the target has no bfloat16 kernel for it");
    }
    if (traits.kind == OpKind::Layer && encoding_of(graph_, operand(node, traits, Role::Weight)) != nullptr) {
      check_layer(node, traits, rule);
    }
    if (traits.kind == OpKind::Recurrent) check_recurrent(node, traits);
    if (!target_.float_fallback) check_kernel(node, traits, rule);
  }

  void check_layer(const Node& node, const Traits& traits, const OpRule* rule) {
    const Value& weight = graph_.values[operand(node, traits, Role::Weight)];
    const Encoding& encoding = weight.encoding.value();
    const Encoding* input = encoding_of(graph_, operand(node, traits, Role::Data));
    std::vector<std::string> allowed;
    std::set<DType> types;
    const Precision* match = nullptr;
    for (const Precision& precision : target_.precisions) {
      const auto& activations = precision.activations;
      const bool is_dynamic = input != nullptr && input->dynamic();
      const bool is_static = input != nullptr && !is_dynamic && !is_weight_only(node, traits);
      if (is_float(precision.weights.type) || precision.dynamic != is_dynamic) continue;
      if (match == nullptr && !is_static && precision.any_weights && !activations &&
          bits_of(weight.dtype) == bits_of(precision.weights.type)) {
        match = &precision;
      }
      if (activations ? input == nullptr || is_dynamic || !takes_activations(precision, *input) : is_static) continue;
      const Scheme scheme =
          precision.any_weights ? Scheme::of(precision.weights.type) : accepted(precision.weights, target_);
      // Fewer bits of a type that is listed already allow nothing more.
      if (types.insert(scheme.type).second || scheme.bits == bits_of(scheme.type)) allowed.push_back(describe(scheme));
      if (match == nullptr && fits(encoding, scheme) && codes_fit(weight.data, scheme)) match = &precision;
    }
    if (allowed.empty()) return report(node, "the target has no precision with this type of input");
    if (match == nullptr) {
      return report(node, fmt::format("its {} weights must be {}", to_text(weight.dtype), join(allowed, " or ")));
    }

    if (encoding.scale.size() > 1) {
      if (!match->per_channel || (match->activations && rule != nullptr && !rule->per_channel)) {
        report(node, "its weights must have one scale");
      } else if (const int axis = encoding.scheme.granularity.channel_axis();
                 axis >= 0 && axis != traits.weight_axis && (input != nullptr || traits.weight_axis >= 0)) {
        report(node, fmt::format("its weights have scales along axis {}, not along the output channels", axis));
      }
    }
    if (encoding.scheme.granularity.blockwise()) check_blocks(node, traits, weight, *match);
    if (input == nullptr || (!match->dynamic && (!match->activations || is_weight_only(node, traits)))) return;
    if (is_signed(weight.dtype) && !pairs_fit(weight.data, traits, match->pair_limit) &&
        !(is_narrow(operand(node, traits, Role::Data)) && pairs_fit(weight.data, traits, 2 * match->pair_limit))) {
      report(node,
             fmt::format("neighbouring weights sum past {}, which saturates on CPUs without VNNI", match->pair_limit));
    }
    if (match->dynamic) return;
    check_bias(node, operand(node, traits, Role::Bias), *input, encoding, match->bias);
    // One that was lifted from several ops had a kernel of its own.
    if (!node.absorbed.empty() && target_.float_fallback) return;
    if (rule != nullptr && !rule->float_output && output_encoding(node, *rule) == nullptr) {
      report(node, "the target's integer kernel needs a quantized output");
    }
  }

  /// Whether a clamp keeps the value's codes to half of their range.
  bool is_narrow(ValueId id) {
    if (limits_.empty()) limits_ = value_limits(graph_, format_);
    return spares_top_bit(graph_.values[id].encoding.value(), limits_[id]);
  }

  void check_blocks(const Node& node, const Traits& traits, const Value& weight, const Precision& precision) {
    if (std::ranges::count(precision.block_ops, qualified_op(node)) == 0 || traits.weight_order.size() != 2) {
      // It is dequantized first, and runs in float.
      if (!target_.float_fallback) report(node, "its weights cannot have a scale per block");
      return;
    }
    std::vector<int64_t> block = weight.encoding.value().scheme.granularity.block;
    block.resize(2);
    const int axis = traits.weight_order[1];
    const std::vector<int64_t>& sizes = precision.block_sizes;
    if (block[traits.weight_order[0]] != 1) {
      report(node, "its blocks must lie along the input channels");
    } else if (!sizes.empty() && std::ranges::count(sizes, block[axis]) == 0) {
      report(node, fmt::format("its blocks of {} must have one of the sizes {}", block[axis], to_text(sizes)));
    } else if (!precision.ragged_blocks && weight.data.shape()[axis] % block[axis] != 0) {
      report(node,
             fmt::format("blocks of {} do not divide its {} input channels", block[axis], weight.data.shape()[axis]));
    }
  }

  /// Unless the target says so, recurrent kernels take no zero point for their weights, whatever their input is.
  void check_recurrent(const Node& node, const Traits& traits) {
    for (const int i : traits.all(node, Role::Weight)) {
      const Encoding* encoding = encoding_of(graph_, node.inputs[i]);
      if (encoding == nullptr) continue;
      const auto takes = [&](const Precision& own) {
        if (own.any_weights && !own.activations) return bits_of(own.weights.type) == bits_of(encoding->scheme.type);
        return own.weights.symmetric && fits(*encoding, own.weights);
      };
      if (std::ranges::any_of(target_.precisions, takes)) continue;
      return report(node, fmt::format("its {} weights must be signed and symmetric", to_text(encoding->scheme.type)));
    }
  }

  /// Whether a layer that reads codes is one that computes in float between conversions.
  bool is_weight_only(const Node& node, const Traits& traits) const {
    return target_.float_fallback && target_.rule(node) == nullptr && traits.kind == OpKind::Layer;
  }

  void check_bias(const Node& node, ValueId id, const Encoding& input, const Encoding& weight, DType type) {
    if (id == kNone) return;
    const Value& bias = graph_.values[id];
    if (bias.dtype != type)
      return report(node, fmt::format("its bias is {}, not {}", to_text(bias.dtype), to_text(type)));
    if (!bias.encoding) return;
    const std::vector<float>& scale = bias.encoding->scale;
    bool right = std::ranges::count(bias.encoding->zero_point, 0) == std::ssize(scale) &&
                 (scale.size() == weight.scale.size() || weight.scale.size() == 1);
    for (size_t i = 0; right && i < scale.size(); ++i) {
      const float product = input.scale.at(0) * weight.scale[i % weight.scale.size()];
      right = std::abs(scale[i] - product) <= 1e-5F * product;
    }
    if (!right) report(node, "its bias must have zero point 0 and the input's scale times the weight's");
  }

  /// That of the output, or of a clamp that the kernel absorbs.
  const Encoding* output_encoding(const Node& node, const OpRule& rule) const {
    const ValueId output = node.outputs.at(0);
    const NodeId next = uses_.only_reader(output);
    const bool fused = next != kNone && std::ranges::count(rule.fuses, graph_.nodes[next].op) > 0;
    return encoding_of(graph_, fused && !graph_.values[output].encoding ? graph_.nodes[next].outputs.at(0) : output);
  }

  /// Where nothing falls back to float, a node that reads codes needs a kernel for exactly those.
  void check_kernel(const Node& node, const Traits& traits, const OpRule* rule) {
    const std::vector<int> inputs = traits.all(node, Role::Data);
    const auto reads_codes = [&](int i) {
      const Encoding* encoding = encoding_of(graph_, node.inputs[i]);
      return encoding != nullptr && !encoding->dynamic() && graph_.constant(node.inputs[i]) == nullptr;
    };
    const auto first = std::ranges::find_if(inputs, reads_codes);
    if (first == inputs.end() || !node.domain.empty()) return;
    const DType type = graph_.values[node.inputs[*first]].dtype;
    if (rule == nullptr || !rule->has(type)) {
      return report(node, fmt::format("the target has no {} kernel for it", to_text(type)));
    }
    if (std::ranges::any_of(inputs, [&](int i) { return graph_.values[node.inputs[i]].dtype != type; })) {
      return report(node, "its inputs must be of one type");
    }
    for (const int i : rule->data_inputs) {
      if (node.input(i) == kNone || !is_float(graph_.values[node.inputs[i]].dtype)) continue;
      return report(node, fmt::format("its input {} must be quantized too", i));
    }
    check_scales(node, traits, *rule);
  }

  void check_scales(const Node& node, const Traits& traits, const OpRule& rule) {
    for (const ValueId output : node.outputs) {
      const Encoding* out = encoding_of(graph_, output);
      if (out == nullptr) continue;
      const auto fixed = rule.fixed_output.find(out->scheme.type);
      if (fixed != rule.fixed_output.end() &&
          !out->same_meaning({out->scheme, {fixed->second.first}, {fixed->second.second}})) {
        return report(node, fmt::format("its output must have scale {} and zero point {}", fixed->second.first,
                                        fixed->second.second));
      }
      for (size_t i = 0; rule.scale == OpRule::Scale::Same && i < node.inputs.size(); ++i) {
        const Encoding* in = encoding_of(graph_, node.inputs[i]);
        if (traits.roles[i] == Role::Data && in != nullptr && !in->same_meaning(*out)) {
          return report(node, "its inputs and outputs must share one scale and zero point");
        }
      }
    }
  }

  const Graph& graph_;
  const Format& format_;
  const Target& target_;
  Uses uses_;
  std::set<ValueId> ends_;
  std::vector<Range> limits_;  ///< Found when first needed.
  std::vector<std::string> found_;
};

}  // namespace

Scheme accepted(Scheme weights, const Target& target) {
  if (target.float_fallback && weights.bits == bits_of(weights.type)) weights.narrow = false;
  return weights;
}

bool pairs_fit(const Tensor& weight, const Traits& traits, int limit) {
  if (limit == 0 || traits.depthwise() || traits.weight_order.empty()) return true;
  const Tensor codes = weight.cast(DType::Int8);
  const WeightMatrix matrix(codes.shape(), traits);
  std::vector<int> row(matrix.columns());
  for (int64_t r = 0; r < matrix.rows(); ++r) {
    matrix.read_row(codes.values<int8_t>(), r, std::span(row));
    for (size_t i = 0; i + 1 < row.size(); i += 2) {
      if (std::abs(row[i] + row[i + 1]) > limit) return false;
    }
  }
  return true;
}

std::vector<std::string> violations(const Graph& typed, const Format& format, const Target& target) {
  return Verifier(typed, format, target).run();
}

bool has_only_open_batch(const Value& value) {
  const Shape sizes = sizes_of(value.shape.value_or(Dims{}));
  return sizes.size() > 1 && sizes[0] < 0 && std::ranges::count(sizes, -1) == 1;
}

std::vector<std::string> structural_violations(const Graph& graph, const Target& target) {
  std::vector<std::string> found;
  const auto opset = graph.opsets.find("");
  if (target.max_opset > 0 && opset != graph.opsets.end() && opset->second > target.max_opset) {
    found.push_back(fmt::format("opset {} is past the target's highest, {}", opset->second, target.max_opset));
  }
  for (const ValueId id : graph.feeds()) {
    const Value& input = graph.values[id];
    const bool accepted = target.open_batch == Target::OpenBatch::Accepted && has_only_open_batch(input);
    if (target.static_shapes && !input.static_shape() && !accepted) {
      found.push_back(fmt::format("input '{}': the target needs a fixed shape; give --input-shape", input.name));
    }
  }
  for (const Node& node : graph.nodes) {
    // Lifting keeps the file's own ops among those that a node absorbed.
    std::vector<Label> labels = node.absorbed;
    labels.push_back({graph.label(node).name, qualified_op(node)});
    for (const auto& [name, op] : labels) {
      if (!target.allows(op)) found.push_back(fmt::format("{} '{}': the target does not have this op", op, name));
    }
  }
  return found;
}

}  // namespace bitwright
