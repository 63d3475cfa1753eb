#include "bitwright/plan/limits.h"

#include "bitwright/base/text.h"
#include "bitwright/plan/apply.h"
#include "bitwright/plan/roundings.h"

namespace bitwright {
namespace {

using Reading = Bound::Reading;
using Readings = std::vector<Reading>;
/// Sizes as real numbers, whose products cannot overflow.
using Sizes = std::vector<double>;

struct Subject {
  const Graph& graph;
  const Node& node;
  Traits traits;
  int version;  ///< 0 if it is not known.

  /// Empty if not even the rank is known.
  Sizes sizes(ValueId id) const {
    Sizes own;
    for (const Dim& dim : id == kNone ? Dims{} : graph.values[id].shape.value_or(Dims{})) {
      own.push_back(dim.size < 0 ? 1 : static_cast<double>(dim.size));
    }
    return own;
  }
  Sizes input() const { return sizes(node.input(traits.find(Role::Data))); }
  Sizes output() const { return sizes(node.outputs.empty() ? kNone : node.outputs[0]); }

  /// What `read` gives for the sizes of each activation that the node reads or writes.
  Readings each_activation(double (*read)(const Sizes&)) const {
    std::vector<ValueId> ids = node.outputs;
    for (const int i : traits.all(node, Role::Data)) ids.push_back(node.inputs[i]);
    Readings found;
    for (const ValueId id : ids) {
      if (id != kNone && graph.values[id].shape && !graph.values[id].data) found.emplace_back(read(sizes(id)));
    }
    return found;
  }
};

double product_before(const Sizes& sizes, size_t last_axes) {
  double product = 1;
  for (size_t axis = 0; axis + last_axes < sizes.size(); ++axis) product *= sizes[axis];
  return product;
}

/// The factor on each axis that changes, other than by repeating one element. `ends` is 1 to count intervals.
Readings factors(const Subject& own, double ends) {
  const Sizes from = own.input();
  const Sizes to = own.output();
  Readings found;
  for (size_t axis = 0; axis < from.size() && from.size() == to.size(); ++axis) {
    if (from[axis] > 1 && from[axis] != to[axis]) found.emplace_back((to[axis] - ends) / (from[axis] - ends));
  }
  return found;
}

Readings types_of(const Subject& own) {
  Readings found;
  for (const auto* ids : {&own.node.inputs, &own.node.outputs}) {
    for (const ValueId id : *ids) {
      const DType type = id == kNone ? DType::Unknown : own.graph.values[id].dtype;
      if (type != DType::Unknown) found.emplace_back(std::string(to_text(type)));
    }
  }
  return found;
}

Readings numbers(const auto& list) {
  Readings found;
  for (const auto number : list) found.emplace_back(static_cast<double>(number));
  return found;
}

struct Measure {
  std::string_view name;
  std::string_view words;  ///< They follow "its".
  Readings (*read)(const Subject&);
};

const std::vector<Measure>& measures() {
  // clang-format off
  static const std::vector<Measure> all{
    {"rank", "rank", [](const Subject& own) {
       return own.each_activation([](const Sizes& sizes) { return static_cast<double>(sizes.size()); }); }},
    {"size", "longest axis", [](const Subject& own) {
       return own.each_activation([](const Sizes& sizes) { return sizes.empty() ? 1 : std::ranges::max(sizes); }); }},
    {"batch", "batch", [](const Subject& own) {
       return own.each_activation([](const Sizes& sizes) { return product_before(sizes, 3); }); }},
    {"rows", "number of rows", [](const Subject& own) { return Readings{product_before(own.output(), 1)}; }},
    {"channels", "last axis", [](const Subject& own) {
       return own.input().empty() ? Readings{} : Readings{own.input().back()}; }},
    {"kernel", "kernel size", [](const Subject& own) { return numbers(own.traits.window.kernel); }},
    {"groups", "number of groups", [](const Subject& own) { return numbers(Shape{own.traits.groups}); }},
    {"factor", "scale factor", [](const Subject& own) { return factors(own, 0); }},
    {"corner_factor", "scale factor between corners", [](const Subject& own) { return factors(own, 1); }},
    {"types", "type", types_of},
    {"version", "op version", [](const Subject& own) { return own.version > 0 ? numbers(Shape{own.version}) : Readings{}; }},
  };
  // clang-format on
  return all;
}

Readings readings_of(const Attribute& attribute) {
  if (const auto* number = std::get_if<int64_t>(&attribute)) return numbers(Shape{*number});
  if (const auto* number = std::get_if<float>(&attribute)) return {double{*number}};
  if (const auto* list = std::get_if<Shape>(&attribute)) return numbers(*list);
  if (const auto* list = std::get_if<std::vector<float>>(&attribute)) return numbers(*list);
  if (const auto* text = std::get_if<std::string>(&attribute)) return {lower_case(*text)};
  return {};
}

std::string text_of(const Reading& reading) {
  const auto* number = std::get_if<double>(&reading);
  return number != nullptr ? fmt::format("{:.10g}", *number) : std::get<std::string>(reading);
}

std::string text_of(const Readings& readings, std::string_view separator) {
  std::vector<std::string> texts;
  for (const Reading& own : readings) texts.push_back(text_of(own));
  return join(texts, separator);
}

bool admits(const Bound& bound, const Reading& reading) {
  const auto* number = std::get_if<double>(&reading);
  if (bound.most && number != nullptr && *number > *bound.most) return false;
  return bound.choices.empty() || std::ranges::count(bound.choices, reading) > 0;
}

/// Empty if the bound holds.
std::string fault_of(const Bound& bound, std::string_view words, const Readings& readings) {
  if (bound.equal && !readings.empty() && std::ranges::count(readings, readings[0]) < std::ssize(readings)) {
    return fmt::format("its {} is {}, and the target needs them equal", words, text_of(readings, " and "));
  }
  const auto past = std::ranges::find_if_not(readings, [&](const Reading& own) { return admits(bound, own); });
  if (past == readings.end()) return "";
  return fmt::format("its {} is {}, and the target takes {}", words, text_of(*past),
                     bound.most ? "at most " + text_of(*bound.most) : "only " + text_of(bound.choices, ", "));
}

std::string attribute_fault(const Bound& bound, const Node& node) {
  Readings together;
  for (const auto& [name, attribute] : node.attributes) {
    if (!matches_glob(bound.subject, name)) continue;
    const Readings own = readings_of(attribute);
    if (std::string fault = fault_of(bound, name, own); !fault.empty()) return fault;
    together.insert(together.end(), own.begin(), own.end());
  }
  return fault_of(bound, bound.subject, together);
}

std::string input_fault(const Bound& bound, const Subject& own) {
  const ValueId id = own.node.input(std::stoul(bound.subject));
  if (id == kNone) return "";
  const Value& value = own.graph.values[id];
  const std::string words = fmt::format("input {} ('{}')", bound.subject, value.name);
  if (!value.data) return fmt::format("its {} is computed, and the target needs a constant", words);
  if (!bound.most && bound.choices.empty()) return "";
  return fault_of(bound, words, numbers(value.data.to_vector<double>()));
}

std::string fault_of(const Bound& bound, const Subject& own) {
  if (bound.of == Bound::Of::Attribute) return attribute_fault(bound, own.node);
  if (bound.of == Bound::Of::Input) return input_fault(bound, own);
  const auto measure = std::ranges::find(measures(), bound.subject, &Measure::name);
  if (measure == measures().end()) throw error("a target's limits have no measure '{}'", bound.subject);
  return fault_of(bound, measure->words, measure->read(own));
}

bool meets_condition(const Limit& limit, const Node& node) {
  return limit.attribute.empty() || std::ranges::any_of(node.attributes, [&](const auto& own) {
           return own.first == limit.attribute && text_of(readings_of(own.second), ",") == limit.value;
         });
}

/// The op by which the limit selects the node; empty if it does not. A lifted node also goes by the file's own ops.
std::string selected_op(const Limit& limit, const Node& node, bool typed) {
  if (!meets_condition(limit, node)) return "";
  if (matches_glob(limit.op, qualified_op(node))) return qualified_op(node);
  for (const Label& label : node.absorbed) {
    if (typed && matches_glob(limit.op, label.op)) return label.op;
  }
  return "";
}

}  // namespace

std::vector<std::string> measure_names() {
  std::vector<std::string> names;
  for (const Measure& measure : measures()) names.emplace_back(measure.name);
  return names;
}

std::vector<std::string> limit_violations(const Graph& graph, const Format& format, const Target& target, bool typed) {
  std::vector<std::string> found;
  if (target.limits.empty() && !target.other_ops) return found;
  for (const Node& node : graph.nodes) {
    if (is_conversion(node) || is_rounding(node)) continue;
    const std::string name = graph.label(node).name;
    if (target.other_ops && target.rule(node) == nullptr && !target.runs_as_it_is(node)) {
      found.push_back(fmt::format("{} '{}': the target does not have this op", qualified_op(node), name));
      continue;
    }
    const int version = typed && format.op_version != nullptr ? format.op_version(graph, node) : 0;
    const Subject subject{graph, node, format.traits(graph, node), version};
    for (const Limit& limit : target.limits) {
      const std::string op = selected_op(limit, node, typed);
      if (op.empty()) continue;
      for (const Bound& bound : limit.bounds) {
        std::string fault = fault_of(bound, subject);
        if (fault.empty()) continue;
        if (!limit.attribute.empty()) fault += fmt::format(" with {}={}", limit.attribute, limit.value);
        if (!limit.advice.empty()) fault += fmt::format(" ({})", limit.advice);
        found.push_back(fmt::format("{} '{}': {}", op, name, fault));
      }
    }
  }
  return found;
}

bool takes_type(const Target& target, const std::string& op, DType type) {
  const auto refuses = [&](const Bound& bound) {
    return bound.of == Bound::Of::Measure && bound.subject == "types" && !admits(bound, std::string(to_text(type)));
  };
  return std::ranges::none_of(target.limits, [&](const Limit& limit) {
    return limit.attribute.empty() && matches_glob(limit.op, op) && std::ranges::any_of(limit.bounds, refuses);
  });
}

}  // namespace bitwright
