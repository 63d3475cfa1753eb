// Targets as JSON: the built-in ones and users' files.
#include <set>

#include "bitwright/base/files.h"
#include "bitwright/base/text.h"
#include "bitwright/numerics/halves.h"
#include "bitwright/plan/costs.h"
#include "bitwright/plan/json_text.h"
#include "bitwright/plan/target_fields.h"

namespace bitwright {
namespace {

using target_file::Fields;
using target_file::Json;

constexpr int kVersion = 1;
constexpr size_t kMostBytes = 1'000'000;  // Merging searches an object for each key.

const std::map<std::string, std::string_view>& builtin_texts() {
  static const std::map<std::string, std::string_view> texts{
#include "builtin_targets.inc"
  };
  return texts;
}

DType type_named(const std::string& name) {
  if (const auto type = dtype_named(lower_case(name))) return *type;
  throw error("'{}' is not a type; use one such as int8, uint8 or float32", name);
}

Scheme scheme_of(const Json& json, const std::string& where) {
  Fields fields(json, where);
  Scheme scheme = Scheme::of(type_named(fields.get<std::string>("type")));
  scheme.bits = fields.get("bits", scheme.bits);
  scheme.symmetric = fields.get("symmetric", false);
  scheme.narrow = fields.get("narrow", false);
  fields.finish();
  if (is_half(scheme.type)) return scheme;
  if (!is_integer(scheme.type) || bits_of(scheme.type) > 16 || scheme.bits < 2 || scheme.bits > bits_of(scheme.type)) {
    throw error("{} need an integer type of at most 16 bits, of which at least 2 are used", where);
  }
  return scheme;
}

Precision precision_of(const std::string& name, const Json& json) {
  Fields fields(json, fmt::format("precision '{}'", name));
  Precision precision{.name = lower_case(name)};
  if (const Json* activations = fields.find("activations")) {
    precision.activations = scheme_of(*activations, fmt::format("the activations of '{}'", name));
  }
  for (const Json& other : fields.get<std::vector<Json>>("other_activations")) {
    const Scheme& scheme =
        precision.other_activations.emplace_back(scheme_of(other, fmt::format("the other_activations of '{}'", name)));
    if (bits_of(scheme.type) != 8) throw error("the other_activations of '{}' must be int8 or uint8", name);
  }
  if (!precision.activations) precision.other_activations.clear();
  precision.weights = scheme_of(fields.get<Json>("weights"), fmt::format("the weights of '{}'", name));
  precision.computes = fields.get("computes", false);
  precision.any_weights = fields.get("any_weights", false);
  precision.dynamic = fields.get("dynamic", false);
  precision.ops = fields.get<std::vector<std::string>>("ops");
  precision.otherwise = fields.get<std::string>("otherwise");
  precision.ends = fields.get<std::string>("ends");
  precision.head = fields.get<std::string>("head");
  precision.tables = fields.get<std::string>("tables");
  precision.forms = fields.get<std::vector<std::string>>("forms");
  precision.cost = fields.get("cost", 1.0F);
  precision.block_ops = fields.get<std::vector<std::string>>("block_ops");
  precision.block_sizes = fields.get<std::vector<int64_t>>("block_sizes");
  precision.ragged_blocks = fields.get("ragged_blocks", false);
  precision.block_scale = type_named(fields.get<std::string>("block_scale", "float32"));
  precision.per_channel = fields.get("per_channel", true);
  precision.pair_limit = fields.get("pair_limit", 0);
  precision.bias = type_named(fields.get<std::string>("bias", "float32"));
  precision.opset = fields.get<int64_t>("opset");
  fields.finish();
  if (precision.bias != DType::Float32 && precision.bias != DType::Int32 && precision.bias != DType::Int64) {
    throw error("the bias of '{}' must be float32, int32 or int64", name);
  }
  if (!(precision.cost > 0)) throw error("the cost of '{}' must be positive", name);
  if (std::ranges::any_of(precision.block_sizes, [](int64_t size) { return size < 2; })) {
    throw error("the block_sizes of '{}' must be 2 or more", name);
  }
  const Scheme& weights = precision.weights;
  if (precision.computes && !is_float(weights.type)) {
    throw error("'computes' of '{}' needs weights of float16 or bfloat16", name);
  }
  if (precision.pair_limit != 0 &&
      !(weights.symmetric && is_signed(weights.type) && precision.pair_limit >= weights.highest())) {
    throw error("the pair_limit of '{}' needs signed, symmetric weights whose highest code is within it", name);
  }
  if (precision.activations && (precision.dynamic || is_float(precision.activations->type) || is_float(weights.type))) {
    throw error("the activations of '{}' need an integer type and integer weights, and cannot also be dynamic", name);
  }
  return precision;
}

/// Adds those of w2a8 to w7a8 that the target does not spell out, as fewer bits of its w4a8 or its int8.
void add_weight_widths(std::vector<Precision>& precisions) {
  const auto named = [&](const std::string& name) { return std::ranges::find(precisions, name, &Precision::name); };
  for (int bits = 2; bits < 8; ++bits) {
    const std::string name = fmt::format("w{}a8", bits);
    const auto base = named(bits <= 4 ? "w4a8" : "int8");
    if (named(name) != precisions.end() || base == precisions.end()) continue;
    if (!base->activations || base->weights.bits < bits) continue;
    Precision narrower = *base;
    narrower.name = name;
    narrower.weights.bits = bits;
    narrower.forms.clear();
    if (bits > 4) narrower.ends = base->name;
    if (-2 * narrower.weights.lowest() <= narrower.pair_limit) narrower.pair_limit = 0;
    precisions.push_back(std::move(narrower));
  }
}

OpRule rule_of(const std::string& op, const Json& json) {
  Fields fields(json, fmt::format("op '{}'", op));
  OpRule rule;
  rule.when = fields.choice("when", {"always", "between", "full"}, rule.when);
  rule.scale = fields.choice("scale", {"own", "same", "shared"}, rule.scale);
  for (const auto& type : fields.get<std::vector<std::string>>("types")) rule.types.push_back(type_named(type));
  rule.float_output = fields.get("float_output", false);
  rule.skip_input_only = fields.get("skip_input_only", false);
  rule.per_channel = fields.get("per_channel", true);
  rule.min_channels = fields.get<int64_t>("min_channels");
  rule.fuses = fields.get<std::vector<std::string>>("fuses");
  for (const auto& [type, fixed] : fields.get<std::map<std::string, std::pair<float, int64_t>>>("fixed_output")) {
    if (!std::isnormal(fixed.first) || fixed.first < 0) throw error("the fixed scale of op '{}' must be positive", op);
    rule.fixed_output[type_named(type)] = fixed;
  }
  rule.data_inputs = fields.get<std::vector<int>>("data_inputs");
  rule.bias_input = fields.get("bias_input", -1);
  fields.finish();
  if (std::ranges::any_of(rule.data_inputs, [](int index) { return index < 1; })) {
    throw error("the data_inputs of op '{}' must be 1 or more", op);
  }
  if (rule.bias_input != -1 && (rule.bias_input < 2 || rule.data_inputs != std::vector{1})) {
    throw error("the bias_input of op '{}' must be 2 or more, and needs the data_inputs [1]", op);
  }
  return rule;
}

/// Those with a condition come last, so that they win.
std::vector<HalfRule> half_rules_of(const std::map<std::string, std::vector<std::string>>& lists) {
  std::vector<HalfRule> rules;
  std::set<std::string> listed;
  for (const auto& [list, selectors] : lists) {
    for (const std::string& selector : selectors) {
      if (!listed.insert(selector).second) throw error("'{}' is in 'half_ops' twice; keep it in one list", selector);
      rules.push_back(half_rule(selector, list));
    }
  }
  std::ranges::stable_partition(rules, [](const HalfRule& rule) { return rule.attribute.empty(); });
  return rules;
}

void require_known_precisions(const Target& target) {
  std::vector<std::string> known;
  for (const Precision& precision : target.precisions) known.push_back(precision.name);
  for (const auto& [alias, name] : target.aliases) known.push_back(alias);
  for (const Precision& own : target.precisions) {
    std::vector<std::pair<std::string, std::string>> named{
        {"otherwise", own.otherwise}, {"ends", own.ends}, {"head", own.head}, {"tables", own.tables}};
    for (const std::string& form : own.forms) named.emplace_back("forms", form);
    for (const auto& [key, name] : named) {
      if (name.empty() || std::ranges::count(known, name) > 0) continue;
      throw error("'{}' of precision '{}' names '{}', which the target does not have; use one of {}", key, own.name,
                  name, join(known));
    }
    const Precision* next = &own;
    for (size_t steps = 0; !next->otherwise.empty(); next = &target.precision(next->otherwise)) {
      if (++steps > known.size()) throw error("'otherwise' of precision '{}' leads in a circle", own.name);
    }
  }
}

Costs costs_of(const Json& target) {
  const Json json = Fields(target, "the target").get("costs", Json::object());
  Fields fields(json, "'costs'");
  Costs costs;
  costs.conversion = fields.get("conversion", costs.conversion);
  costs.element = fields.get("element", costs.element);
  costs.nodes = fields.get("nodes", costs.nodes);
  costs.dense = fields.get("dense", costs.dense);
  fields.finish();
  std::vector<double> all{costs.conversion, costs.element};
  for (const auto* times : {&costs.nodes, &costs.dense}) {
    for (const auto& [name, time] : *times) all.push_back(time);
  }
  if (std::ranges::min(all) < 0 || std::ranges::max(all) > 1e6) throw error("the 'costs' must be from 0 to 1000000");
  return costs;
}

Target target_of(const Json& json) {
  Fields fields(json, "the target");
  fields.find("version");
  if (fields.find("costs") != nullptr) costs_of(json);
  Target target;
  target.name = fields.get<std::string>("name");
  target.description = fields.get<std::string>("description");
  target.note = fields.get<std::string>("note");
  target.format = lower_case(fields.get<std::string>("format"));
  const auto precisions = fields.get("precisions", Json::object());
  for (const auto& [name, own] : precisions.items()) target.precisions.push_back(precision_of(name, own));
  add_weight_widths(target.precisions);
  target.aliases = fields.get<std::map<std::string, std::string>>("aliases");
  const auto ops = fields.get("ops", Json::object());
  for (const auto& [op, own] : ops.items()) target.ops[op] = rule_of(op, own);
  target.half_ops = half_rules_of(fields.get<std::map<std::string, std::vector<std::string>>>("half_ops"));
  target.forbidden_ops = fields.get<std::vector<std::string>>("forbidden_ops");
  for (const auto& type : fields.get<std::vector<std::string>>("io_types", {"float32"})) {
    target.io_types.push_back(type_named(type));
  }
  target.max_opset = fields.get<int64_t>("max_opset");
  target.static_shapes = fields.get("static_shapes", false);
  target.integer_only = fields.get("integer_only", false);
  target.float_fallback = fields.get("float_fallback", false);
  target.requantizes_float_layers = fields.get("requantizes_float_layers", false);
  target.exact_products = fields.get("exact_products", false);
  target.microcontroller = fields.get("microcontroller", false);
  target.limits = target_file::limits_of(fields.get("limits", Json::object()));
  if (fields.find("other_ops") != nullptr) target.other_ops = fields.get<std::vector<std::string>>("other_ops");
  target.open_batch = fields.choice("open_batch", {"refused", "fixed", "accepted"}, target.open_batch);
  target.max_bytes = fields.get<int64_t>("max_bytes");
  target.mask_value = fields.get<float>("mask_value");
  target.runtime = fields.choice("runtime", {"own", "openvino"}, target.runtime);
  fields.finish();
  if (target.runtime == Target::Runtime::OpenVino && target.format != "onnx") {
    throw error("the 'runtime' openvino is only for the format onnx");
  }
  if (target.max_bytes < 0) throw error("'max_bytes' cannot be negative");
  if (target.mask_value > 0 || !std::isfinite(target.mask_value)) throw error("'mask_value' must be a negative number");
  if (target.format.empty() || target.precisions.empty() || target.io_types.empty()) {
    throw error("a target needs a 'format', 'precisions' and 'io_types'; start from `bitwright targets onnxruntime`");
  }
  require_known_precisions(target);
  return target;
}

std::string_view builtin_text(const std::string& name) {
  const auto found = builtin_texts().find(lower_case(name));
  if (found != builtin_texts().end()) return found->second;
  throw error("there is no target '{}'{} `bitwright targets` lists them", name, suggestion(name, builtin_targets()));
}

Json resolved(std::string_view text, const std::string& name) {
  Json own = parse_json(text, kMostBytes);
  Fields fields(own, "the target");
  if (const int version = fields.get("version", kVersion); version > kVersion) {
    throw error("its format version {} is newer than {}; upgrade bitwright", version, kVersion);
  }
  const auto base = fields.get<std::string>("extends");
  Json whole = base.empty() ? Json{{"version", kVersion}} : resolved(builtin_text(base), base);
  whole["name"] = name;
  own.erase("extends");
  if (const Json* lists = fields.find("half_ops"); lists != nullptr && lists->is_string()) {
    const auto lender = lists->get<std::string>();
    own["half_ops"] = resolved(builtin_text(lender), lender).value("half_ops", Json::object());
  }
  whole.merge_patch(own);
  return whole;
}

std::pair<Json, Target> load(const std::string& name_or_path) {
  const Path path = name_or_path;
  const bool is_file = path.has_extension() || path.has_parent_path();
  const std::string text = is_file ? read_plain_text(path, kMostBytes) : std::string(builtin_text(name_or_path));
  try {
    const Json json = resolved(text, is_file ? path.stem().string() : lower_case(name_or_path));
    return {json, target_of(json)};
  } catch (const std::exception& failure) {
    throw error("{}: {}", name_or_path, failure.what());
  }
}

}  // namespace

std::vector<std::string> builtin_targets() {
  std::vector<std::string> names;
  for (const auto& [name, text] : builtin_texts()) names.push_back(name);
  return names;
}

Target load_target(const std::string& name_or_path) { return load(name_or_path).second; }

Costs load_costs(const std::string& name_or_path) { return costs_of(load(name_or_path).first); }

std::string resolved_target_json(const std::string& name_or_path) {
  return load(name_or_path).first.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace bitwright
