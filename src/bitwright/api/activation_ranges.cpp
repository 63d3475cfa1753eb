#include "bitwright/api/activation_ranges.h"

#include "bitwright/algorithms/entropy_ranges.h"
#include "bitwright/api/target_options.h"
#include "bitwright/base/text.h"
#include "bitwright/plan/assign.h"
#include "bitwright/plan/given_ranges.h"
#include "bitwright/plan/range_names.h"

namespace bitwright {
namespace {

/// A row for each value that a range rests on, in the order in which the model computes them.
RangeTable table_of(const Graph& graph, const Plan& plan, const std::vector<Range>& ranges) {
  std::vector<Range> by_value(graph.values.size());
  for (size_t id = 0; id < ranges.size(); ++id) {
    for (const ValueId value : observed_values(graph, plan.quantizers[id])) {
      by_value[value] = by_value[value].hull(ranges[id]);
    }
  }
  RangeTable table;
  const auto list = [&](const std::vector<ValueId>& values) {
    for (const ValueId id : values) {
      if (id != kNone && !by_value[id].empty())
        table.push_back({graph.values[id].name, std::exchange(by_value[id], {})});
    }
  };
  for (const Body& body : graph.bodies) list(body.inputs);
  for (const Node& node : graph.nodes) list(node.outputs);
  // A recurrent layer's state has no producer.
  for (const Node& node : graph.nodes) list(node.inputs);
  return table;
}

/// The first one that the target has for what `--activation-type auto` finds negative.
const Scheme& signed_activations(const Job& job) {
  const Scheme* scheme = activations_of_type(job.target.precision(job.recipe.precision), DType::Int8);
  for (const Precision& own : job.target.precisions) {
    if (scheme == nullptr) scheme = activations_of_type(own, DType::Int8);
  }
  if (scheme == nullptr) throw error("the target {} has no int8 activations", job.target.name);
  return *scheme;
}

}  // namespace

ActivationRanges::ActivationRanges(const Job& job, const Graph& graph, bool has_data)
    : job_(job), at_run_time_(job.recipe.ranges == "run-time" || (!has_data && has_own_ranges(job.recipe))) {
  if (job.recipe.range_table.empty()) return;
  if (!has_data && job.recipe.ranges != "auto" && job.recipe.ranges != "run-time") {
    throw usage_error("--ranges {} needs samples; give --data, or leave it out", job.recipe.ranges);
  }
  table_ = read_range_table(job.recipe.range_table);
  values_ = listed_values(table_, graph, job.original(), job.format());
  for (size_t row = 0; row < table_.size(); ++row) {
    if (values_[row] == kNone || graph.constant(values_[row]) != nullptr) continue;
    Range& range = given_[values_[row]].range;
    range = range.hull(table_[row].range);
  }
  imply_ranges(given_, graph, job.format(), at_run_time_);
}

Plan ActivationRanges::assign(const Graph& graph, Choices& choices) const {
  choices.ranges = given_;
  while (true) {
    Plan plan = bitwright::assign(graph, job_.format(), job_.target, choices);
    if (!given_.empty()) pin_ranges(plan, graph, given_ranges(graph, plan, choices));
    if (!at_run_time_ || !leave_to_run_time(choices, graph, job_.format(), job_.target, plan)) return plan;
  }
}

void ActivationRanges::finish(Planned& planned, const Samples& samples, Report& report) const {
  const Recipe& recipe = job_.recipe;
  const bool saves = !recipe.save_range_table.empty();
  if (recipe.range_table.empty() && !saves && recipe.ranges != "entropy" && recipe.activation_type != "auto") return;
  const Graph& graph = planned.graph;
  Plan& plan = planned.plan = bitwright::assign(graph, job_.format(), job_.target, planned.choices);
  warn_of_unused(planned, report);
  std::vector<Range> ranges = given_ranges(graph, plan, planned.choices);
  if (recipe.activation_type == "auto" && !observed_values(graph, plan).empty()) {
    sign_negative_activations(plan, graph, planned.stats, ranges, signed_activations(job_));
  }
  const Plan unpinned = plan;
  pin_ranges(plan, graph, ranges);

  if (saves || recipe.ranges == "entropy") {
    std::ranges::copy(dead_values(graph, plan, planned.stats), std::back_inserter(report.warnings));
    const std::vector<Range> found =
        recipe.ranges == "entropy"
            ? entropy_ranges(graph, job_.format(), plan, planned.stats, samples, job_.workers, job_.device)
            : observed_ranges(plan, graph, planned.stats, range_method(recipe));
    pin_ranges(plan, graph, found);
    std::ranges::transform(ranges, found, ranges.begin(), &Range::hull);
  }
  if (saves) planned.table = table_of(graph, unpinned, ranges);
  if (recipe.ranges == "auto" && planned.stats.samples > 0 && (saves || !recipe.range_table.empty())) {
    report.notes.emplace_back(
        "a range table is about the tensors as they are, so its tensors are not equalised, and none is smoothed");
  }
}

void ActivationRanges::warn_of_unused(const Planned& planned, Report& report) const {
  const std::vector<bool> used = ranges_in_use(planned.graph, job_.format(), planned.plan, planned.choices);
  std::vector<std::string> unused;
  for (size_t row = 0; row < table_.size(); ++row) {
    if (values_[row] == kNone || !used[values_[row]]) unused.push_back(fmt::format("'{}'", table_[row].name));
  }
  if (unused.empty()) return;
  report.warnings.push_back(
      fmt::format("{} of the table had no effect, as such a tensor is folded away, stays float or has a scale that "
                  "is decided elsewhere: {}",
                  counted(unused.size(), "range"), join_some(unused)));
}

void require_table_saveable(const Job& job) {
  if (job.recipe.save_range_table.empty()) return;
  require_distinct(job.recipe.save_range_table, job.files);
  if (!job.recipe.range_table.empty()) require_distinct(job.recipe.save_range_table, {job.recipe.range_table});
  require_writable(job.recipe.save_range_table);
}

}  // namespace bitwright
