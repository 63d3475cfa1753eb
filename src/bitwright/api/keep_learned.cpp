#include "bitwright/api/keep_learned.h"

#include "bitwright/algorithms/feedback.h"
#include "bitwright/algorithms/round_weights.h"
#include "bitwright/api/calibration.h"
#include "bitwright/api/check.h"
#include "bitwright/api/learned_job.h"
#include "bitwright/api/spell_roundings.h"
#include "bitwright/base/text.h"
#include "bitwright/formats/onnx/lift_roundings.h"
#include "bitwright/plan/apply.h"
#include "bitwright/plan/assign.h"
#include "bitwright/plan/forms.h"
#include "bitwright/plan/learned_ranges.h"
#include "bitwright/plan/learned_weights.h"
#include "bitwright/plan/verify.h"
#include "bitwright/runtime/session.h"

namespace bitwright {
namespace {

/// Whether the target's kernels absorb a clamp by saturating, which needs a zero point that can move.
bool saturates(const Job& job, const Scheme& scheme) {
  return !scheme.symmetric &&
         std::ranges::any_of(job.target.ops, [](const auto& op) { return !op.second.fuses.empty(); });
}

/// Whether the file has its weights as integers and meets the target's rules, with no layer that samples could add.
bool is_finished(const Job& job, const Learned& learned, bool has_data) {
  if (learned.rounds_constants || !learned.ledger.lost.empty() || learned.grids.empty()) return false;
  const Graph typed = job.format().lift(job.original());
  const auto is_float_layer = [&](const Node& node) {
    const Traits traits = job.format().traits(typed, node);
    const auto is_real = [&](Role role) { return !typed.values[node.inputs[traits.find(role)]].encoding; };
    return traits.weighted() && (is_real(Role::Data) || is_real(Role::Weight));
  };
  return !(has_data && std::ranges::any_of(typed.nodes, is_float_layer)) &&
         violations(typed, job.format(), job.target).empty();
}

/// Plans around the roundings until every activation has a range.
class GapPlanner {
 public:
  GapPlanner(Job& job, const Learned& learned, const Samples& samples, bool saturates)
      : job_(job), learned_(learned), graph_(learned.graph), samples_(samples), saturates_(saturates) {}

  Plan run(Stats& stats) {
    Choices choices = choices_for(job_, graph_);
    if (std::ranges::none_of(graph_.nodes, is_rounding))
      prefer_float_outputs(choices, graph_, job_.format(), job_.target);
    while (true) {
      for (NodeId id = 0; id < graph_.node_count(); ++id) {
        if (is_rounding(graph_.nodes[id])) choices.nodes[id] = {job_.report.precision};
      }
      Plan plan = assign(graph_, job_.format(), job_.target, choices);
      if (job_.target.integer_only) require_integer(job_, graph_, plan);
      if (store_float_layers(choices, plan)) continue;
      pin_to_roundings(plan, graph_, job_.format(), saturates_);
      if (!(samples_.count > 0 ? calibrate_gaps(choices, plan, stats) : avoid_gaps(choices, plan))) return plan;
    }
  }

 private:
  Decision weights_only(std::string_view reason) const {
    return {std::string(job_.target.has_precision("w8") ? "w8" : kFloat), std::string(reason)};
  }

  /// A layer that the target computes in float still has its learned weights stored as integers.
  bool store_float_layers(Choices& choices, const Plan& plan) const {
    bool changed = false;
    for (NodeId id = 0; id < graph_.node_count(); ++id) {
      const Node& node = graph_.nodes[id];
      if (plan.decisions[id].precision != kFloat || is_named(choices, id)) continue;
      const Traits traits = job_.format().traits(graph_, node);
      const Decision wanted = weights_only(plan.decisions[id].reason);
      const int slot = traits.weighted() ? traits.find(Role::Weight) : traits.table_slot;
      if (!learned_.grids.contains(node.input(slot)) || choices.nodes[id].precision == wanted.precision) continue;
      choices.nodes[id] = wanted;
      changed = true;
    }
    return changed;
  }

  /// Both return whether the choices have changed.
  bool calibrate_gaps(Choices& choices, Plan& plan, Stats& stats) {
    Needs needs;
    for (const ValueId id : observed_values(graph_, plan)) {
      needs[graph_.values[id].name].histogram = range_method(job_.recipe).needs_histograms();
    }
    needs = unmet(std::move(needs), stats);
    if (!needs.empty()) {
      const Graph view = job_.format().to_onnx(roundings_as_clamps(graph_, job_.target));
      Stats seen = calibrate(job_, view, samples_, needs);
      seen.values.merge(stats.values);
      stats = std::move(seen);
    }
    const std::vector<std::string> avoided = avoid_unusable_values(choices, graph_, plan, stats);
    std::ranges::copy(avoided, std::back_inserter(job_.report.warnings));
    if (!avoided.empty()) return true;
    pin_to_roundings(plan, graph_, job_.format(), saturates_,
                     observed_ranges(plan, graph_, stats, range_method(job_.recipe)));
    return false;
  }

  bool avoid_gaps(Choices& choices, Plan& plan) const {
    pin_within_roundings(plan, graph_, job_.format());
    const std::vector<ValueId> gaps = observed_values(graph_, plan);
    if (!gaps.empty() && job_.target.integer_only) {
      throw error("{} has no range for '{}', and the target {} is integer throughout; give --data", job_.model.name,
                  graph_.values[gaps[0]].name, job_.target.name);
    }
    return leave_gaps(choices, graph_, job_.format(), plan, weights_only(kNoRange));
  }

  Job& job_;
  const Learned& learned_;
  const Graph& graph_;
  const Samples& samples_;
  bool saturates_;
};

void describe_gaps(Job& job, const Graph& graph, const Plan& plan) {
  if (const size_t gaps = observed_values(graph, plan).size(); gaps > 0) {
    job.report.notes.push_back(
        fmt::format("calibrated {} that the model had no range for", counted(gaps, "activation")));
  }
  if (const auto nodes = std::ranges::count(plan.decisions, kNoRange, &Decision::reason); nodes > 0) {
    job.report.warnings.push_back(
        fmt::format("the model lacks ranges for {}, which compute in float; give --data to calibrate them",
                    counted(nodes, "node")));
  }
}

/// On ONNX Runtime's integer kernels the input model may saturate, so it is held to what its nodes say.
std::vector<OutputReport> compare_with_input(const Job& job, const Graph& lowered, const Samples& samples) try {
  const TemporaryFolder folder;
  const LoadedModel result = load_result(job, write_result(job, lowered, folder));
  LoadedModel input{job.model.name,
                    std::make_shared<Session>(job.original(), SessionOptions{.integer_kernels = false}, job.model.name),
                    input_values(job.original()), output_values(job.original())};
  return compare_in_use(Reference(std::move(input), samples), result, job.workers);
} catch (const Error& failure) {
  if (failure.kind() != Error::Kind::Input) throw;
  return {};  // check() meets the same fault, and tells whose it is.
}

}  // namespace

Built with_learned_scales(Job& job, const SampleSplit& samples) {
  const Format& format = job.format();
  const bool has_data = samples.calibration().count > 0;
  Learned learned = prepare_learned(job, has_data);
  const Scheme scheme = job.target.precision(job.report.precision).activations.value_or(Scheme{});
  learned.graph = merge_roundings(std::move(learned.graph), format, !scheme.symmetric);
  if (hold_roundings(learned, format, scheme, saturates(job, scheme)) && is_finished(job, learned, has_data)) {
    throw error("{} is already quantized as the target {} wants it; use it as it is, or start from the float model",
                job.model.name, job.target.name);
  }

  job.target.ops[std::string(kRoundingOp)] = {.when = OpRule::When::Always};
  Stats stats;
  Plan pinned = GapPlanner(job, learned, samples.calibration(), saturates(job, scheme)).run(stats);
  job.target.ops.erase(std::string(kRoundingOp));
  pin_to_grids(pinned, learned, format, job.target);
  Graph& graph = learned.graph;
  describe_gaps(job, graph, pinned);
  samples.describe(job.report, !stats.values.empty());
  std::ranges::copy(dead_values(graph, pinned, stats), std::back_inserter(job.report.warnings));
  describe_decisions(job, graph, pinned, {});

  Plan fitted = fit(pinned, graph, stats, range_method(job.recipe));
  round_weights(graph, fitted, format, job.workers);
  count_raised_scales(learned, pinned, fitted);
  describe(job.report, learned.ledger, job.target);
  if (!learned.ledger.saturating.empty()) {  // It has been warned of, so the verifier need not refuse it.
    for (Precision& precision : job.target.precisions) precision.pair_limit = 0;
  }
  Graph lowered = format.lower(spell_roundings(apply(std::move(graph), fitted), format, job.target), job.target);
  if (format.is_onnx()) {
    if (job.target.requantizes_float_layers) lowered = onnx_format::clip_codes(std::move(lowered));
    if (samples.evaluation().count > 0 && !job.recipe.no_check) {
      job.report.outputs = compare_with_input(job, lowered, samples.evaluation());
    }
  }
  return {.lowered = std::move(lowered), .report = job.report};
}

}  // namespace bitwright
