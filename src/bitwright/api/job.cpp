#include "bitwright/api/job.h"

#include "bitwright/algorithms/prepare_onnx.h"
#include "bitwright/api/checkpoints.h"
#include "bitwright/api/halves.h"
#include "bitwright/api/learned_job.h"
#include "bitwright/api/recipe_names.h"
#include "bitwright/api/target_options.h"
#include "bitwright/api/target_rules.h"
#include "bitwright/base/text.h"
#include "bitwright/formats/onnx/fused_ops.h"
#include "bitwright/formats/tflite/prepare.h"
#include "bitwright/plan/ends.h"
#include "bitwright/plan/verify.h"

namespace bitwright {
namespace {

std::map<ValueId, DType> end_types(const Job& job, const Graph& graph, const std::vector<ValueId>& ends,
                                   const std::vector<std::string>& rules) {
  std::map<ValueId, DType> types = select_types(graph, ends, rules);
  const auto& activations = job.target.precision(job.recipe.precision).activations;
  if (activations && std::ranges::count(job.target.io_types, DType::Float32) == 0) {
    for (const ValueId id : ends) {
      if (graph.values[id].dtype == DType::Float32) types.try_emplace(id, activations->type);
    }
  }
  for (const ValueId id : ends) {
    const Value& end = graph.values[id];
    if (end.data || !is_float(end.dtype) || bits_of(end.dtype) != 16) continue;
    if (std::ranges::count(job.target.io_types, end.dtype) > 0) continue;
    throw error(
        "'{}' is {}, which the target {} takes for no input or output; export the model with float32 ones, or "
        "choose --target {}",
        end.name, to_text(end.dtype), job.target.name, job.format().default_target);
  }
  for (const auto& [id, type] : types) require_end_type(job.target, graph.values[id].name, type);
  return types;
}

/// Among integer layers, blocks serve only to keep outliers apart, and long ones run a quarter faster.
int64_t default_block_size(const Job& job) {
  constexpr int64_t kShort = 32;
  constexpr int64_t kLong = 128;
  const auto is_integer = [](const Precision* own) { return own->activations.has_value(); };
  const auto takes_long = [&](const Precision& own) {
    return own.block_sizes.empty() || std::ranges::count(own.block_sizes, kLong) > 0;
  };
  const bool is_long =
      std::ranges::all_of(named_precisions(job), is_integer) && std::ranges::all_of(job.target.precisions, takes_long);
  return is_long ? kLong : kShort;
}

int64_t block_size(const Job& job) {
  const int64_t size = job.recipe.block_size;
  if (size == 0) return job.recipe.granularity.empty() ? default_block_size(job) : 0;
  for (const Precision* precision : named_precisions(job)) {
    const std::vector<int64_t>& sizes = precision->block_sizes;
    if (sizes.empty() || std::ranges::count(sizes, size) > 0) continue;
    throw error("the target {} has no blocks of {} for {}; choose one of {}", job.target.name, size, precision->name,
                to_text(sizes));
  }
  return size;
}

/// The recipe's precision, and those of rules that end in `=PRECISION`.
std::vector<const Precision*> precisions_with(const Job& job, const std::vector<std::string>& rules) {
  std::vector<const Precision*> named{&job.target.precision(job.recipe.precision)};
  for (const std::string& rule : rules) {
    const std::string name = lower_case(trim(rule.substr(rule.rfind('=') + 1)));
    if (name != kFloat && name != "fp32") named.push_back(&job.target.precision(name));
  }
  return named;
}

/// ONNX has no op of its own for a convolution of w8: its weights are codes behind a Cast and a Mul.
void mind_widened_weights(Job& job) {
  const Graph& graph = job.original();
  const auto widens = [&](const Node& node) {
    return node.is("Cast") && graph.constant(node.input(0)) != nullptr &&
           is_integer(graph.values[node.inputs[0]].dtype);
  };
  if (job.learned || std::ranges::none_of(graph.nodes, widens)) return;
  const std::vector<NodeReport> nodes = describe_nodes(job.format().lift(graph), job.format());
  const auto layer =
      std::ranges::find_if(nodes, [](const NodeReport& node) { return matches_glob("w?", node.precision); });
  if (layer == nodes.end()) return;
  const std::string found = fmt::format("{} is already quantized ({} '{}' has {} weights)", job.model.name, layer->op,
                                        layer->name, layer->precision);
  if (layer->precision == job.report.precision)
    throw error("{}; use it as it is, or start from the float model", found);
  job.report.warnings.push_back(found + ", so the errors add up; start from the float model if you have it");
}

}  // namespace

std::vector<const Precision*> named_precisions(const Job& job) { return precisions_with(job, job.recipe.layer); }

void require_float(const OpenModel& model) {
  const Graph& graph = model.stored.graph;
  for (const Node& node : graph.nodes) {
    if (!model.format->is_quantized(graph, node)) continue;
    throw error("{} is already quantized ({} '{}'); start from the float model", model.name, node.op,
                graph.label(node).name);
  }
}

Job open_job(const Model& model, const Recipe& recipe, bool has_data, const Monitor& monitor, bool takes_learned) {
  validate(recipe);
  return job_for(open_model(model, recipe), recipe, has_data, monitor, takes_learned);
}

Job job_for(OpenModel model, const Recipe& recipe, bool has_data, const Monitor& monitor, bool takes_learned) {
  Job job{recipe, Workers(static_cast<int>(recipe.threads), monitor), std::move(model)};
  job.replay = recipe;
  job.files = job.model.stored.files;
  job.target = target_for(job.model, recipe.target);
  job.recipe.ranges = lower_case(trim(recipe.ranges));
  job.recipe.activation_type = lower_case(trim(recipe.activation_type));
  job.learned = takes_learned && keeps_learned_scales(job);
  if (!job.learned) require_float(job.model);
  require_end_names(job);
  job.model = with_interface(std::move(job.model), recipe);
  fix_open_batches(job);
  Target rules = job.target;
  if (job.model.checkpoint && has_data) rules.static_shapes = false;  // The samples will fix them.
  if (const auto broken = structural_violations(as_written(job.model), rules); !broken.empty()) {
    throw error("{} cannot meet the rules of the target {}: {}", job.model.name, job.target.name, join_some(broken));
  }
  if (recipe.precision.empty() && (job.learned || has_own_ranges(job.recipe))) job.recipe.precision = "int8";
  if (job.recipe.precision.empty()) {
    if (!has_data && job.target.integer_only) throw error("the target {} needs samples; give --data", job.target.name);
    job.recipe.precision = has_data ? "int8" : "w8";
    if (!has_data) job.report.notes.emplace_back("without --data only the weights are quantized, which is not faster");
  }
  take_half_options(job);
  job.target = with_options(job.target, job.recipe, named_precisions(job));
  job.report.model = job.model.name;
  job.report.target = job.target.name;
  job.report.precision = job.target.precision(job.recipe.precision).name;
  job.report.size_before = job.model.stored.size;
  mind_widened_weights(job);
  job.device = device_for(recipe);
  job.cluster = cluster_for(recipe, job.device);
  return job;
}

Graph prepare(Job& job) {
  if (!job.format().is_onnx()) {
    Graph graph = tflite_format::prepare(job.original());
    const bool integer = job.target.precision(job.recipe.precision).activations.has_value();
    if (integer && job.target.ops.contains("MEAN")) {
      graph = tflite_format::global_pools_as_means(std::move(graph), job.report.notes);
    }
    return within_rules(job, std::move(graph));
  }
  Graph graph = prepare_onnx(job.original(), opset_for(job), job.report.notes, job.workers);
  // A fused op can compute in 16-bit floats as it is.
  if (!std::ranges::all_of(named_precisions(job), &Precision::computes)) {
    graph = onnx_format::unpack_fused_layers(std::move(graph));
  }
  return within_rules(job, std::move(graph));
}

int64_t opset_for(const Job& job) {
  int64_t opset = 0;
  for (const auto* rules : {&job.recipe.layer, &job.recipe.mix}) {
    for (const Precision* precision : precisions_with(job, *rules)) opset = std::max(opset, precision->opset);
  }
  for (const auto* rules : {&job.recipe.input_type, &job.recipe.output_type}) {
    // QuantizeLinear has 16-bit codes from this opset on.
    if (std::ranges::any_of(*rules, [](const auto& rule) { return lower_case(rule).ends_with("int16"); })) {
      opset = std::max<int64_t>(opset, 21);
    }
  }
  return opset;
}

Choices choices_for(const Job& job, const Graph& graph) {
  const Recipe& recipe = job.recipe;
  Choices choices{.nodes = default_decisions(graph, job.format(), job.target.precision(job.report.precision)),
                  .full_placement = recipe.placement == "full" || job.target.integer_only,
                  .per_channel = recipe.granularity != "tensor",
                  .block_size = block_size(job),
                  .input_types = end_types(job, graph, graph.feeds(), recipe.input_type),
                  .output_types = end_types(job, graph, graph.main().outputs, recipe.output_type)};
  std::vector<std::string> rules;
  for (const std::string& op : recipe.exclude_op) rules.push_back(fmt::format("op:{}={}", op, kFloat));
  for (const std::string& glob : recipe.exclude) rules.push_back(fmt::format("{}={}", glob, kFloat));
  rules.insert(rules.end(), recipe.layer.begin(), recipe.layer.end());
  select_layers(choices, graph, job.original(), rules);
  const bool is_half = job.target.precision(job.report.precision).computes;
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    Decision& own = choices.nodes[id];
    if (is_half && !own.quantized()) choices.float32.insert(id);
    if (own.quantized()) own.precision = job.target.precision(own.precision).name;  // not an alias
  }
  return choices;
}

RangeMethod range_method(const Recipe& recipe) {
  using enum RangeMethod::Kind;
  static const std::map<std::string, RangeMethod::Kind> kinds{
      {"auto", Auto},       {"mse", LeastError},        {"minmax", MinMax},
      {"entropy", MinMax},  // These two leave fit() no activation to decide.
      {"run-time", MinMax}, {"percentile", Percentile}, {"moving-average", MovingAverage}};
  const std::vector<std::string> parts = split(lower_case(recipe.ranges), ':');
  RangeMethod method{kinds.at(parts[0])};
  if (parts.size() > 1) method.percentile = number_in<decltype(method.percentile)>(parts[1]).value();
  return method;
}

Stats stored_stats(const Job& job) {
  Stats merged;
  if (!job.recipe.stats.empty()) merged.model = fingerprint(job.original());
  for (const std::string& path : job.recipe.stats) {
    const Stats stats = read_stats(path);
    if (stats.model != merged.model) {
      throw error("{} was calibrated on other weights than {}, or with other --outputs; calibrate again", path,
                  job.model.name);
    }
    merged.merge(stats);
  }
  return merged;
}

void require_reportable(const Recipe& recipe, const std::vector<Path>& inputs) {
  for (const std::string& path : recipe.report) {
    require_distinct(path, inputs);
    require_writable(path);
  }
}

void conclude(Report& report, const Recipe& recipe) {
  for (const std::string& path : recipe.report) {
    write_text(path, suffix_of(path) == ".html" ? to_html(report) : to_json(report));
  }
  if (!report.passed() && !recipe.keep_failed) throw Rejected(report);
}

Rejected::Rejected(Report report)
    : Error(printable(fmt::format("{} failed its check: {}", report.model, join_some(report.failures, 1))),
            Kind::Rejected),
      report_(std::make_shared<const Report>(std::move(report))) {}

}  // namespace bitwright
