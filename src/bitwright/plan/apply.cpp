#include "bitwright/plan/apply.h"

#include "bitwright/base/files.h"
#include "bitwright/base/spill.h"
#include "bitwright/ir/builder.h"
#include "bitwright/ir/tidy.h"
#include "bitwright/ir/uses.h"

namespace bitwright {
namespace {

constexpr std::string_view kDomain = "bitwright";

bool same(const Encoding* a, const Encoding* b) { return a == nullptr || b == nullptr ? a == b : a->same_meaning(*b); }

class Applier {
 public:
  Applier(Graph& graph, const Plan& plan)
      : graph_(graph), plan_(plan), uses_(graph), builder_(graph), forms_(graph.values.size()) {}

  void run() {
    const NodeId count = graph_.node_count();
    for (BodyId body = 0; body < std::ssize(graph_.bodies); ++body) {
      const std::vector<ValueId>& inputs = graph_.bodies[body].inputs;
      for (int i = 0; i < std::ssize(inputs); ++i) define(inputs[i], plan_.encoding_at(Port::body_input(body, i)));
    }
    for (NodeId id = 0; id < count; ++id) {
      for (int i = 0; i < std::ssize(graph_.nodes[id].outputs); ++i) {
        define(graph_.nodes[id].outputs[i], plan_.encoding_at(Port::output(id, i)));
      }
    }
    for (BodyId body = 0; body < std::ssize(graph_.bodies); ++body) {
      for (int i = 0; i < std::ssize(graph_.bodies[body].outputs); ++i) serve_output(body, i);
    }
    for (NodeId id = 0; id < count; ++id) {
      for (int i = 0; i < std::ssize(graph_.nodes[id].inputs); ++i) {
        const Node& node = graph_.nodes[id];
        const ValueId form = form_of(node.inputs[i], plan_.encoding_at(Port::input(id, i)), node.body);
        graph_.nodes[id].inputs[i] = form;
      }
    }
  }

 private:
  /// One way in which a value is held. A value's first form is the one that its producer writes.
  struct Form {
    ValueId value;
    const Encoding* encoding;
  };

  void hold(ValueId id, const Encoding* encoding) {
    Value& value = graph_.values[id];
    value.dtype = encoding != nullptr ? encoding->scheme.type : DType::Float32;
    value.encoding.reset();
    if (is_integer(value.dtype) && encoding != nullptr) value.encoding = *encoding;
  }

  void define(ValueId id, const Encoding* encoding) {
    if (id == kNone || graph_.constant(id) != nullptr) return;
    forms_[id].push_back({id, encoding});
    if (encoding != nullptr) hold(id, encoding);
  }

  void serve_output(BodyId body, int index) {
    const ValueId id = graph_.bodies[body].outputs[index];
    const Encoding* wanted = plan_.encoding_at(Port::body_output(body, index));
    const NodeId producer = uses_.producer(id);
    if (producer == kNone || forms_[id].size() > 1 || same(forms_[id][0].encoding, wanted)) {
      graph_.bodies[body].outputs[index] = form_of(id, wanted, body);
      return;
    }
    builder_.enter(graph_.values[id].body);
    const ValueId raw = builder_.add_like(id, "_raw");
    std::ranges::replace(graph_.nodes[producer].outputs, id, raw);
    hold(id, wanted);
    builder_.add(conversion(raw, id));
    forms_[id] = {{raw, forms_[id][0].encoding}, {id, wanted}};
  }

  ValueId form_of(ValueId id, const Encoding* wanted, BodyId body) {
    if (id == kNone) return id;
    if (const Encoding* stored = plan_.encoding_at(Port::constant(id))) return cast_constant(id, *stored, wanted, body);
    if (wanted == nullptr && forms_[id].empty()) return id;
    if (graph_.constant(id) != nullptr) return quantized_constant(id, *wanted);
    // Nothing writes a variable but the node that reads it.
    if (forms_[id].empty()) define(id, wanted);
    for (const Form& form : forms_[id]) {
      const bool visible = &form == forms_[id].data() || graph_.values[form.value].body == body;
      if (visible && same(form.encoding, wanted)) return form.value;
    }
    builder_.enter(body);
    const ValueId converted = builder_.add_like(id, wanted != nullptr ? "_q" : "_dq");
    hold(converted, wanted);
    builder_.add(conversion(forms_[id][0].value, converted));
    forms_[id].push_back({converted, wanted});
    return converted;
  }

  /// The wanted form of a constant that is stored in `encoding`.
  ValueId cast_constant(ValueId id, const Encoding& encoding, const Encoding* wanted, BodyId body) {
    const ValueId stored = quantized_constant(id, encoding);
    const auto [entry, is_new] = cast_.try_emplace({stored, wanted, body});
    if (is_new) {
      builder_.enter(body);
      entry->second = builder_.add_like(stored, wanted != nullptr ? "_q" : "_dq");
      hold(entry->second, wanted);
      builder_.add(conversion(stored, entry->second));
    }
    return entry->second;
  }

  ValueId quantized_constant(ValueId id, const Encoding& encoding) {
    const Tensor codes = quantize(graph_.values[id].data, encoding);
    set_aside(graph_.values[id].data);
    const BodyId home = graph_.values[id].body;
    std::vector<Form>& twins = stored_[std::hash<std::string_view>{}(as_text(codes.bytes()))];
    for (const Form& twin : twins) {
      const Value& value = graph_.values[twin.value];
      const bool visible = value.body == home || value.body == kMainBody;
      if (!visible || *twin.encoding != encoding || value.data != codes) continue;
      set_aside(value.data);
      return twin.value;
    }
    // The float value gives way if nothing else needs it, so that the name stays.
    builder_.enter(home);
    const ValueId own = uses_.readers(id).size() == 1 && !uses_.returned(id) ? id : builder_.add_like(id, "_q");
    graph_.values[own].set_data(spilled(codes));
    hold(own, &encoding);
    twins.push_back({own, &encoding});
    return own;
  }

  Graph& graph_;
  const Plan& plan_;
  Uses uses_;
  Builder builder_;
  std::vector<std::vector<Form>> forms_;        ///< By original value.
  std::map<size_t, std::vector<Form>> stored_;  ///< Quantized constants, by a hash of their codes.
  std::map<std::tuple<ValueId, const Encoding*, BodyId>, ValueId> cast_;
};

}  // namespace

Node conversion(ValueId from, ValueId to) {
  return {.op = "Convert", .inputs = {from}, .outputs = {to}, .domain = std::string(kDomain)};
}

bool is_conversion(const Node& node) { return node.domain == kDomain && node.op == "Convert"; }

Graph apply(Graph graph, const Plan& plan) {
  Applier(graph, plan).run();
  return tidy(std::move(graph));
}

}  // namespace bitwright
