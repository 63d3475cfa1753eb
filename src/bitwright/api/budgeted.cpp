#include "bitwright/api/budgeted.h"

#include <numeric>

#include "bitwright/api/search.h"
#include "bitwright/api/tune_speed.h"
#include "bitwright/base/text.h"
#include "bitwright/data/switches.h"

namespace bitwright {
namespace {

/// A repair goes on to where a result is no longer worth a warning.
constexpr double kRepairedDb = 10;

Samples weighing_samples(const Job& job, const SampleSplit& samples) {
  const Samples& all = samples.calibration().count > 0 ? samples.calibration() : samples.evaluation();
  // Only the first few are weighed, and they should reach both branches of a merged decoder.
  const Samples shuffled = a_few(job, all, all.count);
  std::vector<size_t> order(all.count);
  std::iota(order.begin(), order.end(), 0);
  return select(shuffled, with_each_setting(shuffled, std::move(order), 2));
}

/// The precision of the same kind with the next narrower weights, if the target has one.
const Precision* narrower_precision(const Job& job) {
  const Precision& own = job.target.precision(job.report.precision);
  for (const std::string name : {own.activations ? "int8" : "w8", own.activations ? "w4a8" : "w4"}) {
    const auto found = std::ranges::find(job.target.precisions, name, &Precision::name);
    if (found != job.target.precisions.end() && bits_of(found->weights.type) < bits_of(own.weights.type))
      return &*found;
  }
  return nullptr;
}

/// Whether the layers' weights alone pass the size, which is known before any calibration.
bool is_surely_too_large(const Job& job) {
  const Graph& graph = job.original();
  std::set<ValueId> weights;
  for (const Node& node : graph.nodes) {
    const Traits traits = job.format().traits(graph, node);
    for (const int slot : traits.all(node, Role::Weight)) weights.insert(node.inputs[slot]);
  }
  double count = 0;
  for (const ValueId id : weights) count += static_cast<double>(graph.values[id].data.size());
  return job.recipe.max_size &&
         count * bits_of(job.target.precision(job.report.precision).weights.type) / 8 > *job.recipe.max_size;
}

/// False if there is no narrower precision to start from.
bool start_narrower(Job& job) {
  const Precision* narrower = narrower_precision(job);
  if (narrower == nullptr || job.recipe.convert_at_run_time) return false;
  job.report.notes.push_back(
      fmt::format("{} is too large, so the search starts from {}", job.report.precision, narrower->name));
  job.report.precision = job.recipe.precision = job.replay.precision = narrower->name;
  return true;
}

void add_notes(Report& report, const Standing& standing) {
  report.notes.insert(report.notes.begin(), standing.notes.begin(), standing.notes.end());
}

/// The choice again, with what was too slow to repeat for each trial. That must meet the budget too.
Built polished(Job& job, const SampleSplit& samples, Mixer mixer, Found found, const Examiner& examiner,
               const SlowStep& slow_step) {
  const Recipe searched = job.replay;
  const Mix mix = job.recipe.tune_speed ? tune_speed(job, mixer.draft(), found.built.mix, samples) : found.built.mix;
  Built built = std::move(mixer).build_last(mix, slow_step);
  const Standing standing = examiner.examine(built.lowered);
  if (!standing.misses.empty()) {
    const char* step = job.recipe.tune_speed ? "--tune-speed" : "--effort max";
    found.built.report.warnings.push_back(fmt::format("this is the search's own result, as after {}, {}",
                                                      slow_step ? "training" : step, standing.misses[0]));
    add_notes(found.built.report, found.standing);
    job.replay = searched;
    if (job.replay.effort == "max") job.replay.effort = "default";
    return std::move(found.built);
  }
  std::vector<SearchPoint>& points = built.report.search.emplace(found.built.report.search.value()).points;
  describe(*std::ranges::find_if(points, &SearchPoint::chosen), standing);
  add_notes(built.report, standing);
  return built;
}

}  // namespace

int64_t held_out_for(const Recipe& recipe, const Task& task, size_t count) {
  constexpr int64_t kLeast = 8;
  constexpr int64_t kMost = 512;
  const bool counts_answers = recipe.max_flips || (recipe.max_drop && !task.metric);
  if (recipe.held_out > 0 || !(counts_answers || recipe.min_snr)) return recipe.held_out;
  return std::clamp<int64_t>(static_cast<int64_t>(count) / (counts_answers ? 2 : 4), kLeast, kMost);
}

Built within_budget(Job& job, const SampleSplit& samples, const Scoring& scoring, const SlowStep& slow_step) {
  // The labels of training are those of its own data.
  const bool on_validation = slow_step && job.recipe.max_drop && !scoring.metric;
  const Samples& judging = on_validation ? samples.validation() : samples.evaluation();
  if (judging.count == 0 && (job.recipe.min_snr || job.recipe.max_flips || (job.recipe.max_drop && !scoring.metric))) {
    throw usage_error("this budget needs samples to judge the result on; give --data or --eval-data");
  }
  const Examiner examiner(job, scoring, judging, samples.held_out() ? samples.calibration() : Samples{}, kCollapsedDb);
  const std::string effort = job.recipe.effort;
  if (effort == "max") job.recipe.effort = "default";
  bool narrowed = false;
  while (is_surely_too_large(job) && start_narrower(job)) narrowed = true;

  for (;; narrowed = true) {
    Report before = job.report;
    Mixer mixer(job, samples);
    const Aim aim = narrowed && !has_accuracy_budget(job.recipe) ? Aim::Finest : Aim::Cheapest;
    Found found = search(job, mixer, examiner, weighing_samples(job, samples), aim);
    if (found.standing.too_large) {
      job.report = std::move(before);
      if (start_narrower(job)) continue;
    }
    job.replay.mix = to_rules(found.built.mix, mixer.draft().graph);
    const bool has_more_to_do =
        std::exchange(job.recipe.effort, effort) != effort || slow_step || job.recipe.tune_speed;
    if (found.standing.misses.empty() && has_more_to_do) {
      return polished(job, samples, std::move(mixer), std::move(found), examiner, slow_step);
    }
    add_notes(found.built.report, found.standing);
    if (!on_validation) found.built.report.outputs = found.standing.outputs;
    if (!found.standing.misses.empty()) {
      found.built.report.failures.push_back(
          fmt::format("no mix meets the budget: at best {}; {}", join_some(found.standing.misses, 2), found.obstacle));
    }
    return std::move(found.built);
  }
}

bool may_repair(const Job& job, const Report& report) {
  const Recipe& asked = job.replay;
  return has_collapsed(report.outputs) && asked.precision.empty() && asked.mix.empty() && asked.placement != "full" &&
         asked.range_table.empty() && !has_budget(asked) && !asked.tune_speed;
}

std::optional<Built> repaired(Job& job, const SampleSplit& samples, Report& collapsed) {
  const Examiner examiner(job, {}, samples.evaluation(), {}, kRepairedDb);
  Mixer mixer(job, samples);
  Found found = search(job, mixer, examiner, weighing_samples(job, samples), Aim::Cheapest);
  if (has_collapsed(found.standing.outputs)) {
    collapsed.notes.insert(collapsed.notes.begin(), "raising layers does not repair it: " + found.obstacle);
    return std::nullopt;
  }
  Report& report = found.built.report;
  job.replay.mix = to_rules(found.built.mix, mixer.draft().graph);
  for (SearchPoint& point : report.search.value().points) point.chosen = point.raised == job.replay.mix;
  report.warnings.insert(
      report.warnings.begin(),
      fmt::format("as {} throughout, the result collapsed, so it was repaired by raising {}; check that "
                  "the data is preprocessed as the model expects",
                  report.precision, join_some(job.replay.mix)));
  return std::move(found.built);
}

}  // namespace bitwright
