#include "bitwright/formats/tflite/to_onnx.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "bitwright/base/text.h"
#include "bitwright/formats/tflite/onnx_rules.h"
#include "bitwright/formats/tflite/tensors.h"
#include "bitwright/ir/tidy.h"
#include "bitwright/ir/uses.h"

namespace bitwright::tflite_format {
namespace {

constexpr int64_t kOpset = 21;
/// A WHILE becomes two levels of bodies, and an LSTM inside it one more.
constexpr int kMaxCallDepth = kMaxNesting / 2 - 1;
/// A body is copied for each call, so a small file could ask for any number of nodes.
constexpr int64_t kMaxRepeatedNodes = 1'000'000;

const Rule& rule_for(const Node& node) {
  static const Rules rules = [] {
    Rules all;
    for (const auto family : {arithmetic_rules, control_rules, layer_rules, lstm_rules, move_rules, reduction_rules,
                              slice_rules, spatial_rules}) {
      all.merge(family());
    }
    return all;
  }();
  const auto found = rules.find(node.domain.empty() ? node.op : node.domain + ":" + node.op);
  if (found != rules.end()) return found->second;
  throw Refusal{fmt::format("{}{} has no counterpart in ONNX", node.domain.empty() ? "" : "the custom op ", node.op)};
}

/// Whether QuantizeLinear and DequantizeLinear can express the value's encoding.
bool fits_onnx(const Value& value, const Encoding& encoding) {
  if (encoding.scale.size() > 1 && encoding.scheme.granularity.channel_axis() < 0) return false;
  if (bits_of(value.dtype) <= 16) return true;
  return value.dtype == DType::Int32 && value.data && std::ranges::all_of(encoding.zero_point, std::logical_not{});
}

Value described(const Value& value) {
  Value result{.name = value.name, .dtype = value.dtype, .shape = value.shape};
  if (is_integer(value.dtype)) result.encoding = value.encoding;
  return result;
}

/// The value as the ONNX graph holds it.
Value translated(const Value& value) {
  if (is_packed(value)) {
    throw Refusal{fmt::format("the constant '{}' is sparse, compressed or not made of numbers", value.name)};
  }
  Value result = described(value);
  result.data = value.data;
  if (result.encoding && !fits_onnx(result, *result.encoding)) {
    if (result.data) result.data = dequantize(result.data, *result.encoding);
    result.dtype = DType::Float32;
    result.encoding.reset();
  }
  return result;
}

class Translator final : public Context {
 public:
  /// `target` starts with no values, or with one for each of the source's, whose ids are then kept.
  Translator(const Graph& source, Graph& target)
      : Context(target), source_(source), unclaimed_(target.values.size(), true) {}

  void translate_main() {
    Scope scope;
    for (const ValueId id : source_.feeds()) graph().main().inputs.push_back(scope[id] = claim(id));
    Values last;
    for (const Node* node : members(kMainBody)) {
      if (attempt(*node, scope).empty()) continue;
      std::ranges::copy_if(node->inputs, std::back_inserter(last), [&](ValueId id) { return scope.contains(id); });
    }
    Values& outputs = graph().main().outputs;
    for (const ValueId id : source_.main().outputs) {
      if (scope.contains(id) || source_.constant(id) != nullptr) outputs.push_back(read(id, scope));
    }
    std::set<ValueId> returned(outputs.begin(), outputs.end());
    for (const ValueId id : last) {
      if (!is_constant(id) && returned.insert(id).second) outputs.push_back(id);
    }
  }

  std::string obstacle(const Node& node) {
    Scope scope;
    for (const ValueId id : node.inputs) {
      if (id != kNone && source_.constant(id) == nullptr) scope[id] = claim(id);
    }
    return attempt(node, scope);
  }

  Values call(BodyId id, const Values& arguments) override {
    const Body& body = source_.bodies[id];
    if (depth_ == kMaxCallDepth) throw Refusal{fmt::format("subgraphs nest deeper than {}", kMaxCallDepth)};
    if (arguments.size() != body.inputs.size() || std::ranges::count(arguments, kNone) > 0) {
      throw Refusal{fmt::format("subgraph {} takes {}", id, counted(body.inputs.size(), "input"))};
    }
    if (!called_.insert(id).second) repeated_nodes_ += 1 + std::ssize(members(id));
    if (repeated_nodes_ > kMaxRepeatedNodes) {
      throw Refusal{fmt::format("repeated calls of subgraphs add more than {} nodes", kMaxRepeatedNodes)};
    }
    ++depth_;
    Scope scope;
    for (size_t i = 0; i < arguments.size(); ++i) {
      const ValueId input = body.inputs[i];
      if (source_.constant(input) == nullptr) scope[input] = assign(claim(input), arguments[i]);
    }
    for (const Node* node : members(id)) translate(*node, scope);
    Values results;
    for (const ValueId output : body.outputs) results.push_back(read(output, scope));
    --depth_;
    return results;
  }

 private:
  /// From the source's values that have been computed in one call of a body to the target's.
  using Scope = std::unordered_map<ValueId, ValueId>;

  const std::vector<const Node*>& members(BodyId body) {
    if (members_.empty()) {
      members_.resize(source_.bodies.size());
      for (const Node& node : source_.nodes) {
        if (!node.op.empty()) members_[node.body].push_back(&node);
      }
    }
    return members_[body];
  }

  /// The target's value with the same id and name, or a copy once that is taken.
  ValueId claim(ValueId id) {
    Value own = translated(source_.values[id]);
    if (own.dtype == DType::Unknown) throw Refusal{fmt::format("'{}' is not a tensor of numbers", own.name)};
    if (id >= std::ssize(unclaimed_) || !unclaimed_[id]) return builder().add(std::move(own));
    unclaimed_[id] = false;
    own.body = builder().body();
    value(id) = std::move(own);
    return id;
  }

  ValueId read(ValueId id, const Scope& scope) {
    if (id == kNone) return kNone;
    if (const auto found = scope.find(id); found != scope.end()) return found->second;
    if (const auto found = constants_.find(id); found != constants_.end()) return found->second;
    const Value& stored = source_.values[id];
    // An empty constant has no bytes that would mark it as one.
    const Shape shape = stored.static_shape().value_or(Shape{});
    if (!stored.data && std::ranges::count(shape, 0) == 0) {
      throw Refusal{fmt::format("it reads '{}', which cannot be computed", stored.name)};
    }
    const ValueId constant = claim(id);
    if (!stored.data) value(constant).data = Tensor::zeros(value(constant).dtype, shape);
    value(constant).body = kMainBody;
    return constants_[id] = constant;
  }

  void translate(const Node& stored, Scope& scope) {
    const Rule& rule = rule_for(stored);
    if (stored.outputs.empty() || std::ranges::count(stored.outputs, kNone) > 0) throw Refusal{"an output is missing"};
    Node node = stored;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const bool is_state = node.op.ends_with("LSTM") && (i == 18 || i == 19) && node.inputs[i] != kNone;
      node.inputs[i] = is_state ? claim(node.inputs[i]) : read(node.inputs[i], scope);
    }
    for (ValueId& id : node.outputs) id = claim(id);
    if (const ValueId result = rule(*this, node); result != kNone) assign(node.outputs[0], result);
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (value(node.outputs[i]).body == builder().body() || is_constant(node.outputs[i])) {
        scope[stored.outputs[i]] = node.outputs[i];
      }
    }
  }

  /// Translates a node of the main body, or leaves no node behind and says why.
  std::string attempt(const Node& node, Scope& scope) {
    const size_t nodes = graph().nodes.size();
    const size_t bodies = graph().bodies.size();
    try {
      translate(node, scope);
      return {};
    } catch (const Refusal& refusal) {
      graph().nodes.resize(nodes);
      std::fill(graph().bodies.begin() + static_cast<ptrdiff_t>(bodies), graph().bodies.end(), Body{});
      builder().enter(kMainBody);
      depth_ = 0;
      return refusal.why;
    }
  }

  const Graph& source_;
  std::vector<bool> unclaimed_;
  std::vector<std::vector<const Node*>> members_;  ///< By body of the source.
  Scope constants_;
  std::set<BodyId> called_;
  int64_t repeated_nodes_ = 0;
  int depth_ = 0;
};

}  // namespace

Graph to_onnx(Graph graph) {
  Graph result{.opsets = {{"", kOpset}}};
  result.main().name = graph.main().name;
  std::ranges::transform(graph.values, std::back_inserter(result.values), described);
  try {
    Translator(graph, result).translate_main();
  } catch (const Refusal& refusal) {
    throw error("the model's inputs and outputs cannot be expressed in ONNX: {}", refusal.why);
  }
  const Uses uses(result);
  for (ValueId id = 0; id < std::ssize(result.values); ++id) {
    if (!uses.used(id)) result.values[id].data = {};
  }
  return sorted(std::move(result));
}

std::string onnx_obstacle(const Graph& graph, const Node& node) {
  Graph scratch;
  try {
    return Translator(graph, scratch).obstacle(node);
  } catch (const Refusal& refusal) {
    return refusal.why;
  }
}

}  // namespace bitwright::tflite_format
