#include "bitwright/api/planning.h"

#include "bitwright/algorithms/choose_forms.h"
#include "bitwright/algorithms/round_weights.h"
#include "bitwright/api/activation_ranges.h"
#include "bitwright/api/calibration.h"
#include "bitwright/api/halves.h"
#include "bitwright/api/recipe_names.h"
#include "bitwright/base/random.h"
#include "bitwright/base/text.h"
#include "bitwright/plan/assign.h"
#include "bitwright/plan/forms.h"
#include "bitwright/plan/masks.h"
#include "bitwright/plan/smooth.h"
#include "bitwright/plan/tails.h"
#include "bitwright/plan/unreached.h"

namespace bitwright {
namespace {

void append(std::vector<std::string>& lines, const std::vector<std::string>& more) {
  lines.insert(lines.end(), more.begin(), more.end());
}

class Planner {
 public:
  Planner(Job& job, const Samples& samples) : job_(job), samples_(samples) {}

  Planned draft() {
    own_.stats = stored_stats(job_);
    job_.report.calibration_samples = own_.stats.samples;
    const RangeMethod method = range_method(job_.recipe);
    const bool has_data = samples_.count > 0 || own_.stats.samples > 0;
    // A method that the user names is about the tensors as they are, and so is a table.
    const bool has_table = !job_.recipe.range_table.empty() || !job_.recipe.save_range_table.empty();
    const bool smooths = has_data && !has_table && method.kind == RangeMethod::Kind::Auto &&
                         job_.recipe.placement != "full" && !job_.target.integer_only;
    const bool refines =
        job_.recipe.effort != "fast" && !has_only_floats(job_) && (samples_.count > 0 || !own_.stats.patches.empty());
    own_.graph = refines ? with_biases(prepare(job_), job_.format()) : prepare(job_);
    require_names(job_, own_.graph);
    widen_for_masks(own_.stats, own_.graph, job_.format());
    ranges_ = std::make_unique<ActivationRanges>(job_, own_.graph, has_data);

    settle(Stages{method.needs_histograms(), smooths, refines && samples_.count > 0});
    if (smooths && !dense_groups(own_.graph, job_.format(), own_.plan).empty()) {
      own_.graph = smooth(std::move(own_.graph), job_.format(), own_.plan, own_.stats, job_.workers);
      settle(std::nullopt);
      append(notes_, choose_forms(own_.choices, own_.graph, job_.format(), job_.target, own_.plan, own_.stats,
                                  a_few(job_, samples_, samples_.count), refines, job_.workers));
      own_.plan = assign(own_.graph, job_.format(), job_.target, own_.choices);
    } else if (!has_data && !has_table && job_.target.precision(job_.report.precision).dynamic) {
      own_.graph = smooth_by_gains(std::move(own_.graph), job_.format(), own_.plan, job_.workers);
      settle(std::nullopt);
    }
    append(job_.report.warnings, warnings_);
    append(job_.report.notes, notes_);
    return std::move(own_);
  }

  Planned finish(Planned draft, const Mix& mix) {
    own_ = std::move(draft);
    ranges_ = std::make_unique<ActivationRanges>(job_, own_.graph, samples_.count > 0 || own_.stats.samples > 0);
    if (!mix.empty()) lay_over(mix);
    ranges_->finish(own_, samples_, job_.report);
    append(job_.report.warnings, mixed_scale_warnings(own_.graph, job_.format(), own_.plan, own_.stats));
    plan_halves(job_, own_, samples_);
    return std::move(own_);
  }

 private:
  /// Plans, and plans again while the statistics speak against it. With `stages` it calibrates what they need.
  void settle(std::optional<Stages> stages) {
    warnings_ = notes_ = {};
    own_.choices = choices_for(job_, own_.graph);
    prefer_float_outputs(own_.choices, own_.graph, job_.format(), job_.target);
    const Choices wanted = own_.choices;
    for (bool settled = false; !settled;) {
      own_.plan = ranges_->assign(own_.graph, own_.choices);
      if (job_.target.integer_only) require_integer(job_, own_.graph, own_.plan);
      if (stages) complete(unmet(needs_of(own_.graph, job_.format(), own_.plan, *stages), own_.stats));
      const auto avoided = avoid_unusable_values(own_.choices, own_.graph, own_.plan, own_.stats);
      const auto mixed = avoid_mixed_scales(own_.choices, own_.graph, job_.format(), own_.plan, own_.stats);
      serve_unreached(own_.choices, wanted, own_.graph, job_.format(), job_.target, own_.stats);
      append(warnings_, avoided);
      append(notes_, mixed);
      settled = avoided.empty() && mixed.empty();
    }
  }

  void lay_over(const Mix& mix) {
    for (const auto& [id, decision] : mix) {
      own_.choices.nodes[id] = decision;
      if (!decision.quantized() && job_.target.precision(job_.report.precision).computes)
        own_.choices.float32.insert(id);
    }
    const Stages stages{range_method(job_.recipe).needs_histograms(), false, !own_.stats.patches.empty()};
    for (bool settled = false; !settled;) {
      own_.plan = ranges_->assign(own_.graph, own_.choices);
      if (job_.target.integer_only) require_integer(job_, own_.graph, own_.plan);
      Needs needs = needs_of(own_.graph, job_.format(), own_.plan, stages);
      std::erase_if(needs, [&](const auto& need) { return own_.stats.values.contains(need.first); });
      for (auto& [name, need] : needs) need.patches.clear();  // refining gathers those that it lacks
      complete(needs);
      const auto avoided = avoid_unusable_values(own_.choices, own_.graph, own_.plan, own_.stats);
      append(job_.report.warnings, avoided);
      settled = avoided.empty();
    }
  }

  void complete(const Needs& needs) {
    if (needs.empty() || (samples_.count == 0 && ranges_->at_run_time())) return;
    if (samples_.count == 0) {
      throw error("{}: the range of '{}' is not known; give samples with --data, or choose --precision w8",
                  job_.model.name, needs.begin()->first);
    }
    Stats seen = calibrate(job_, job_.format().to_onnx(own_.graph), samples_, needs);
    widen_for_masks(seen, own_.graph, job_.format());
    seen.values.merge(own_.stats.values);
    seen.patches.merge(own_.stats.patches);
    own_.stats = std::move(seen);
    own_.calibrated = true;
  }

  Job& job_;
  const Samples& samples_;
  Planned own_;
  std::unique_ptr<ActivationRanges> ranges_;
  std::vector<std::string> warnings_;
  std::vector<std::string> notes_;
};

}  // namespace

void require_integer(const Job& job, const Graph& graph, const Plan& plan) {
  std::vector<std::string> floats;
  bool int8_would_do = job.report.precision != "int8";
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    if (plan.decisions[id].precision != kFloat || job.target.runs_as_it_is(graph.nodes[id])) continue;
    if (is_further_signature(graph, graph.nodes[id].body) && plan.decisions[id].reason.starts_with(kUnreached)) {
      throw error(
          "the target {} is integer throughout, but {}, as --data feeds only the first; export each signature as a "
          "model of its own, or choose --target {}",
          job.target.name, plan.decisions[id].reason, job.format().default_target);
    }
    const OpRule* rule = job.target.rule(graph.nodes[id]);
    int8_would_do = int8_would_do && rule != nullptr && rule->has(DType::Int8) && !rule->types.empty();
    const Label label = graph.label(graph.nodes[id]);
    floats.push_back(fmt::format("{} '{}' ({})", label.op, label.name, plan.decisions[id].reason));
  }
  if (floats.empty()) return;
  throw error(
      "the target {} is integer throughout, but {} would stay float: {}; {}cut them off with --outputs, or choose "
      "--target {}",
      job.target.name, counted(floats.size(), "op"), join(floats), int8_would_do ? "try --precision int8, " : "",
      job.format().default_target);
}

Planned draft_plan(Job& job, const Samples& samples) { return Planner(job, samples).draft(); }

Planned finish_plan(Job& job, Planned draft, const Mix& mix, const Samples& samples) {
  return Planner(job, samples).finish(std::move(draft), mix);
}

Samples a_few(const Job& job, const Samples& samples, size_t most) {
  std::vector<size_t> order = Random(job.recipe.seed + 2).permutation(samples.count);
  order.resize(std::min(most, order.size()));
  return select(samples, std::move(order));
}

}  // namespace bitwright
