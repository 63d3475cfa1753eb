#include "bitwright/api/learned_job.h"

#include "bitwright/algorithms/fold_learned.h"
#include "bitwright/algorithms/prepare_onnx.h"
#include "bitwright/api/budget.h"
#include "bitwright/api/options.h"
#include "bitwright/api/recipe_names.h"
#include "bitwright/api/target_rules.h"
#include "bitwright/base/text.h"
#include "bitwright/formats/onnx/lift_roundings.h"
#include "bitwright/formats/tflite/lift_roundings.h"
#include "bitwright/formats/tflite/prepare.h"

namespace bitwright {
namespace {

bool only_converts(const OpenModel& model, const Node& node) {
  const auto test = model.format->is_onnx() ? onnx_format::only_converts : tflite_format::only_converts;
  return test(model.stored.graph, node);
}

void require_lifted(const Job& job, const Graph& graph) {
  for (const Node& node : graph.nodes) {
    if (!job.format().is_quantized(graph, node)) continue;
    throw error(
        "{} is already quantized: {} '{}' does not only round float32 values to one constant scale, or one per "
        "channel; start from the float or the fake-quantized model",
        job.model.name, node.op, graph.label(node).name);
  }
}

Learned lifted(Job& job, std::vector<std::string>& notes) {
  if (job.format().is_onnx()) {
    Learned learned = onnx_format::lift_roundings(simplify_onnx(job.original(), opset_for(job), notes, job.workers));
    require_lifted(job, learned.graph);
    return fold_learned(std::move(learned), job.workers);
  }
  Learned learned = tflite_format::lift_roundings(tflite_format::prepare(job.original()));
  require_lifted(job, learned.graph);
  learned.split_constants();
  if (job.target.precision(job.report.precision).activations && job.target.ops.contains("MEAN")) {
    learned.graph = tflite_format::global_pools_as_means(std::move(learned.graph), notes);
  }
  return learned;
}

/// The bits of the widest rounding of an activation; 0 if there is none.
int widest_rounding(const Graph& graph) {
  int bits = 0;
  for (const Node& node : graph.nodes) {
    if (is_rounding(node)) bits = std::max(bits, rounding_encoding(node).scheme.bits);
  }
  return bits;
}

std::string quoted(std::vector<std::string> names) {
  for (std::string& name : names) name = "'" + name + "'";
  return join_some(names, 2);
}

bool has_learned_scales(const OpenModel& model) {
  const Graph& graph = model.stored.graph;
  bool rounds = false;
  for (const Node& node : graph.nodes) {
    const bool converts = only_converts(model, node);
    if (!converts && model.format->is_quantized(graph, node)) return false;
    rounds = rounds || converts;
  }
  return rounds;
}

/// The first option that cannot keep learned scales; empty if there is none.
std::string option_against_learned(const Job& job) {
  for (const char* name : {"stats", "range_table", "save_range_table", "mix", "tune_speed", "convert_at_run_time",
                           "min_snr", "max_flips", "max_drop", "max_size"}) {
    const Option& option = option_named(name);
    if (option_values(job.recipe, option) != option_values({}, option)) return option.flag();
  }
  if (job.recipe.float_type == "fp16") return "--float-type";
  if (job.recipe.effort == "max") return "--effort max";
  if (job.recipe.ranges == "entropy" || job.recipe.ranges == "run-time") return "--ranges " + job.recipe.ranges;
  if (job.recipe.activation_type == "auto") return "--activation-type auto";
  Job named = job;
  if (named.recipe.precision.empty()) named.recipe.precision = "int8";
  for (const Precision* precision : named_precisions(named)) {
    if (is_float(precision->weights.type)) return "the precision " + precision->name;
  }
  return "";
}

}  // namespace

bool keeps_learned_scales(Job& job) {
  if (!has_learned_scales(job.model)) return false;
  std::string option = option_against_learned(job);
  const auto holds_codes = [&](const Node& node) { return job.format().is_quantized(job.original(), node); };
  const bool searches = has_budget(job.recipe) || job.recipe.tune_speed || job.recipe.effort == "max";
  if (searches || job.target.integer_only || std::ranges::any_of(job.original().nodes, holds_codes)) {
    if (option.empty()) return true;
    throw usage_error(
        "{} is already quantized with scales of its own, which are kept; leave out {}, or start from the float model",
        job.model.name, option);
  }
  const std::string& precision = job.recipe.precision;
  if (!precision.empty() && !job.target.precision(precision).activations) option = "the precision " + precision;
  if (option.empty()) return true;
  job.report.warnings.push_back(
      fmt::format("with {}, the ranges of FAKE_QUANT are not kept as scales, and it stays a float op", option));
  return false;
}

Learned prepare_learned(Job& job, bool has_data) {
  std::vector<std::string> notes;
  Learned learned = lifted(job, notes);
  const int bits = widest_rounding(learned.graph);
  const std::string suited = bits > 8 ? "int16" : "w8";
  if (job.replay.precision.empty() && (bits > 8 || (bits == 0 && !has_data)) && job.target.has_precision(suited)) {
    job.report.precision = job.recipe.precision = suited;
    notes.clear();
    if (bits == 0) notes.emplace_back("without --data only the weights are quantized, which is not faster");
    learned = lifted(job, notes);  // It may need another opset.
  }
  if (bits > 0 && !job.target.precision(job.report.precision).activations) {
    throw usage_error(
        "{} is already quantized with scales for its activations, which {} cannot keep; leave out "
        "--precision, or start from the float model",
        job.model.name, job.report.precision);
  }
  const auto& activations = job.target.precision(job.report.precision).activations;
  if (job.target.integer_only && bits > 0 && bits <= 8 && activations->bits > 8) {
    throw usage_error("{} rounds its activations to 8 bits, which 16-bit kernels keep badly; leave out --precision",
                      job.model.name);
  }
  std::ranges::move(notes, std::back_inserter(job.report.notes));
  require_names(job, learned.graph);
  learned.graph = within_rules(job, std::move(learned.graph));
  return learned;
}

void describe(Report& report, const Ledger& ledger, const Target& target) {
  size_t all = ledger.activations + ledger.constants;
  for (const auto& [reason, names] : ledger.lost) {
    all += names.size();
    report.warnings.push_back(
        fmt::format("{} not kept, as {}: {}", counted(names.size(), "learned scale"), reason, quoted(names)));
  }
  std::vector<std::string> notes{fmt::format("kept {} of {}: those of {} and {}", ledger.activations + ledger.constants,
                                             counted(all, "learned scale"), counted(ledger.activations, "activation"),
                                             counted(ledger.constants, "constant"))};
  for (const auto& [type, names] : ledger.retyped) {
    const bool by_pairs = type == to_text(DType::UInt8) && target.precision(report.precision).pair_limit > 0;
    notes.push_back(
        fmt::format("the learned weights of {} pass this target's limits for {}, so they are stored exactly as {}{}",
                    counted(names.size(), "layer"), report.precision, type,
                    by_pairs ? ", which is slower; on CPUs with VNNI, choose --target onnxruntime-vnni" : ""));
  }
  if (!ledger.rescaled.empty()) {
    notes.push_back(fmt::format("the weight scales of {} are multiplied by the batch norm or factors folded into them",
                                counted(ledger.rescaled.size(), "layer")));
  }
  if (!ledger.saturating.empty()) {
    report.warnings.push_back(fmt::format(
        "the learned weights of {} may saturate on x86 CPUs without VNNI; for those, train with 7-bit weights or "
        "activations, or start from the float model",
        counted(ledger.saturating.size(), "layer")));
  }
  if (!ledger.nudged.empty()) {
    report.warnings.push_back(fmt::format("{} moved to the nearest that the target {} allows, in {}",
                                          counted(ledger.nudged_codes, "learned weight code"), report.target,
                                          quoted(ledger.nudged)));
  }
  report.notes.insert(report.notes.begin(), notes.begin(), notes.end());
}

}  // namespace bitwright
