#include "bitwright/api/search.h"

#include "bitwright/algorithms/calibrate.h"
#include "bitwright/algorithms/sensitivity.h"
#include "bitwright/api/trials.h"
#include "bitwright/base/text.h"
#include "bitwright/plan/ascent.h"
#include "bitwright/plan/halves.h"

namespace bitwright {
namespace {

/// The size of each value around a quantized node, in one sample. Without samples they all count as 1.
std::function<double(ValueId)> element_counts(const Job& job, const Graph& graph, const Plan& plan,
                                              const Samples& samples) {
  Needs needs;
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    for (const auto* values : {&graph.nodes[id].inputs, &graph.nodes[id].outputs}) {
      for (const ValueId value : *values) {
        if (value == kNone || !plan.decisions[id].quantized()) continue;
        if (const Value& own = graph.values[value]; own.dtype == DType::Float32 && !own.data) needs[own.name];
      }
    }
  }
  std::map<std::string, double> counts;
  if (samples.count > 0 && !needs.empty()) {
    const Stats stats = calibrate(job.format().to_onnx(graph), select(samples, {0}), needs, job.workers);
    for (const auto& [name, seen] : stats.values) counts[name] = static_cast<double>(seen.count);
  }
  return [&graph, counts](ValueId id) {
    return counts.contains(graph.values[id].name) ? counts.at(graph.values[id].name) : 1;
  };
}

class Search {
 public:
  Search(Job& job, Mixer& mixer, const Examiner& examiner, Aim aim)
      : job_(job),
        mixer_(mixer),
        examiner_(examiner),
        aim_(aim),
        graph_(mixer.draft().graph),
        main_(job.target.precision(job.report.precision)),
        given_(mix_of(job, graph_, mixer.draft().choices)) {}

  Found run(const Samples& samples) {
    Built first = mixer_.build(given_, true);
    Candidate start = std::exchange(first.candidate, std::nullopt).value();
    start.plan = with_halves_of(std::move(start.plan), first.plan);
    start.plan.decisions = first.plan.decisions;
    const Costs costs = load_costs(job_.recipe.target.empty() ? job_.format().default_target : job_.recipe.target);
    model_ = trade_off_of(graph_, job_.format(), job_.target, costs, main_, mixer_.draft().choices, start.plan,
                          element_counts(job_, graph_, start.plan, samples));
    if (aim_ == Aim::Finest) keep_activations();
    const Standing standing = examiner_.examine(first.lowered);
    if (!standing.too_large && (aim_ == Aim::Finest || !standing.misses.empty())) {
      const bool by_slice = !has_budget(job_.recipe) || has_collapsed(standing.outputs);
      measure_sensitivity(model_, start, job_.format(), samples, by_slice, job_.workers);
    }
    start = {};
    ascent_ = ascend(model_, prices(standing));
    record(0, std::move(first), standing);
    if (aim_ == Aim::Cheapest && job_.cluster && !standing.too_large && !standing.misses.empty()) {
      close_in_on_cluster();
    } else if (!standing.too_large) {
      aim_ == Aim::Finest ? fill_size() : close_in();
    }
    if (best_point_ > 0 && best_.standing.misses.empty() && !standing.misses.empty() && has_budget(job_.recipe)) {
      best_.standing.notes.push_back("with nothing raised, " + standing.misses[0]);
    }
    return conclude();
  }

 private:
  using Rank = std::tuple<bool, bool, double>;
  static constexpr double kCloseCost = 1.03;

  void keep_activations() {
    for (Site& site : model_.sites) {
      const Rung own = site.rungs[0];
      std::erase_if(site.rungs, [&](const Rung& rung) {
        return rung.write_bits != own.write_bits || rung.weight_bits > std::max(own.weight_bits, 8);
      });
    }
  }

  /// Integer activations are chosen for speed, and narrow weights for size.
  Prices prices(const Standing& start) const {
    constexpr double kLesser = 0.1;
    const bool for_speed = main_.activations || main_.dynamic || main_.computes;
    const bool for_size = !for_speed || bits_of(main_.weights.type) < 8 || job_.recipe.max_size;
    Prices prices{for_speed ? 1 : kLesser, for_size ? 1 : kLesser};
    if (job_.recipe.max_size) prices.most_added_bytes = *job_.recipe.max_size - static_cast<double>(start.size);
    return prices;
  }

  Mix mix_at(size_t step) const {
    Mix mix = given_;
    const char* reason = has_budget(job_.recipe) ? "raised to meet the budget" : "raised, as the result had collapsed";
    for (const auto& [site, rung] : ascent_.rungs_at(step)) {
      for (const NodeId id : model_.sites[site].nodes) mix[id] = {model_.sites[site].rungs[rung].precision, reason};
    }
    return mix;
  }

  Standing try_step(size_t step) {
    Built built = mixer_.build(mix_at(step));
    Standing standing = examiner_.examine(built.lowered);
    record(step, std::move(built), standing);
    return standing;
  }

  SearchPoint point_at(size_t step, const Standing& standing) const {
    SearchPoint point{.cost = ascent_.steps[step].time, .raised = to_rules(mix_at(step), graph_)};
    describe(point, standing);
    return point;
  }

  /// Lower is better.
  Rank rank_of(size_t step, const Standing& standing) const {
    SearchPoint point;
    describe(point, standing);
    const double position = static_cast<double>(step) * (aim_ == Aim::Finest ? -1 : 1);
    // The excess counts a margin too, by which a mix that measured worse could be told as the closest.
    const bool by_snr = job_.recipe.min_snr && !job_.recipe.max_flips && !job_.recipe.max_drop && point.snr_db;
    const double miss = by_snr ? -*point.snr_db : standing.excess;
    return {standing.too_large, !point.met, point.met ? position : miss};
  }

  void record(size_t step, Built built, const Standing& standing) {
    points_.push_back(point_at(step, standing));
    const Rank rank = rank_of(step, standing);
    if (points_.size() > 1 && rank >= best_rank_) return;
    best_rank_ = rank;
    best_point_ = points_.size() - 1;
    best_ = {std::move(built), standing};
  }

  /// Sizes are predicted closely, so the last step nearly always fits.
  void fill_size() {
    for (size_t step = ascent_.steps.size() - 1, back = 1; step > 0; step -= std::min(step, back), back *= 2) {
      if (!try_step(step).too_large) return;
    }
  }

  /// The first step after `low` and before `high` that is predicted to leave at most `error`, or else the last.
  size_t step_with(double error, size_t low, size_t high) const {
    size_t step = low + 1;
    while (step + 1 < high && ascent_.steps[step].error > error) ++step;
    return step;
  }

  /// Each trial corrects the prediction for the next. `low` has missed the budget, and `high` has met it, is too large
  /// or lies past the end.
  void close_in() {
    constexpr double kCloseExcess = 0.85;
    const std::vector<Ascent::Step>& steps = ascent_.steps;
    if (best_.standing.misses.empty()) return;
    size_t low = 0;
    size_t high = steps.size();
    double low_excess = best_.standing.excess;
    double high_excess = 0;
    for (size_t trials = 0; high - low > 1; ++trials) {
      double error = steps[low].error / std::pow(low_excess * 1.15, 1 + 0.5 * static_cast<double>(trials));
      if (best_.standing.misses.empty()) {
        if (trials >= most_trials() || high_excess > kCloseExcess || steps[high].cost < kCloseCost * steps[low].cost)
          return;
        const double share = std::log(low_excess / 0.93) / std::log(low_excess / std::max(high_excess, 1e-9));
        const size_t aimed =
            step_with(steps[low].error * std::pow(steps[high].error / steps[low].error, share), low, high);
        // Where the prediction is poor, at least a quarter of the interval goes.
        error = steps[std::clamp(aimed, low + (high - low) / 4, high - (high - low) / 4)].error;
      }
      const size_t step = step_with(error, low, high);
      const Standing standing = try_step(step);
      if (standing.too_large || standing.misses.empty()) {
        std::tie(high, high_excess) = std::pair(step, standing.excess);
      } else {
        std::tie(low, low_excess) = std::pair(step, standing.excess);
      }
    }
  }

  /// Rounds of evenly spaced steps, side by side, with `low` and `high` as in close_in(). They do not depend on the
  /// size of the cluster, so neither does the result.
  std::map<size_t, Standing> try_in_rounds() const {
    constexpr size_t kWidth = 8;
    constexpr size_t kEnoughRounds = 2;
    const ClusterTrials trials(job_, mixer_, examiner_);
    const std::vector<Ascent::Step>& steps = ascent_.steps;
    std::map<size_t, Standing> tried;
    size_t low = 0;
    size_t high = steps.size();
    for (size_t round = 0; high - low > 1; ++round) {
      const bool met = tried.contains(high) && tried.at(high).misses.empty();
      if (met && (round >= kEnoughRounds || steps[high].cost < kCloseCost * steps[low].cost)) break;
      const size_t open = high - low - 1;
      const size_t count = std::min(kWidth, open);
      std::vector<size_t> chosen;
      std::vector<Mix> mixes;
      for (size_t i = 1; i <= count; ++i) mixes.push_back(mix_at(chosen.emplace_back(low + open * i / count)));
      const std::vector<Standing> standings = trials.examine(mixes);
      for (size_t i = 0; i < count; ++i) {
        tried[chosen[i]] = standings[i];
        if (chosen[i] < high) (standings[i].too_large || standings[i].misses.empty() ? high : low) = chosen[i];
      }
    }
    return tried;
  }

  /// Workers only say how a mix stands, so the best is built again here.
  void close_in_on_cluster() {
    if (examiner_.terms().scoring.metric) {
      close_in();
      best_.standing.notes.emplace_back("a metric is called in this process, so Ray only calibrated");
      return;
    }
    if (ascent_.steps.size() < 2) return;
    const std::map<size_t, Standing> tried = try_in_rounds();
    const auto rank = [&](const auto& trial) { return rank_of(trial.first, trial.second); };
    const auto& [best, standing] = *std::ranges::min_element(tried, {}, rank);
    for (const auto& [step, own] : tried) {
      if (step != best) points_.push_back(point_at(step, own));
    }
    // A mix at the very edge of the budget may miss it on this machine's CPU.
    if (!try_step(best).misses.empty() && standing.misses.empty()) close_in();
  }

  /// After the first, once one has met the budget.
  size_t most_trials() const {
    constexpr double kLargeWork = 1e9;
    double work = 0;
    for (const Site& site : model_.sites) work += site.work;
    return work > kLargeWork ? 4 : 6;
  }

  std::string name_of(const Noise& noise) const {
    if (noise.encoding) return fmt::format("the tensor '{}'", graph_.values[noise.values[0]].name);
    return fmt::format("the weights of '{}'", graph_.label(graph_.nodes[model_.sites[noise.writers[0]].nodes[0]]).name);
  }

  std::string obstacle() const {
    if (best_.standing.too_large)
      return fmt::format("{} is the smallest that the target has for these nodes", main_.name);
    if (ascent_.ran_out_of_room) return "raising more layers would pass --max-size";
    if (model_.noises.empty()) return "no node is quantized, so none can be raised";
    const auto is_held = [&](size_t site) { return model_.sites[site].rungs.size() == 1; };
    const auto is_named = [&](const Noise& noise) {
      return std::ranges::any_of(noise.readers, is_held) || std::ranges::any_of(noise.writers, is_held);
    };
    // What the user can change is worth more to know.
    std::vector<double> errors = ascent_.last_errors;
    for (size_t i = 0; i < errors.size(); ++i)
      errors[i] *= model_.noises[i].at_interface || is_named(model_.noises[i]) ? 4 : 1;
    const Noise& worst = model_.noises[std::ranges::max_element(errors) - errors.begin()];
    const std::string start = fmt::format("much of the remaining error is from rounding {}", name_of(worst));
    if (worst.at_interface) return start + ", which the type of the model's input or output demands";
    if (job_.target.integer_only)
      return fmt::format("{}, and the target {} has nothing finer", start, job_.target.name);
    if (is_named(worst)) return start + ", where --layer has set the precision";
    return start + "; without that, the model would be all float";
  }

  Found conclude() {
    const Recipe& recipe = job_.recipe;
    Report& report = best_.built.report;
    points_[best_point_].chosen = best_.standing.misses.empty();
    const BudgetReport budget{recipe.min_snr, recipe.max_flips, recipe.max_drop,
                              recipe.max_size ? std::optional(static_cast<uint64_t>(*recipe.max_size)) : std::nullopt};
    report.search = SearchReport{budget, std::move(points_)};
    if (!best_.standing.misses.empty()) best_.obstacle = obstacle();
    return std::move(best_);
  }

  Job& job_;
  Mixer& mixer_;
  const Examiner& examiner_;
  Aim aim_;
  const Graph& graph_;
  const Precision& main_;
  Mix given_;
  TradeOff model_;
  Ascent ascent_;
  std::vector<SearchPoint> points_;
  Found best_;
  size_t best_point_ = 0;
  Rank best_rank_;
};

}  // namespace

Found search(Job& job, Mixer& mixer, const Examiner& examiner, const Samples& samples, Aim aim) {
  return Search(job, mixer, examiner, aim).run(samples);
}

void describe(SearchPoint& point, const Standing& standing) {
  point.size = standing.size;
  point.drop = standing.drop;
  point.met = standing.misses.empty();
  point.snr_db = point.flips = std::nullopt;
  for (const OutputReport& output : standing.outputs) {
    if (output.has_signal && !output.discrete)
      point.snr_db = std::min(point.snr_db.value_or(kIdenticalDb), output.snr_db);
    if (output.flips) point.flips = std::max(point.flips.value_or(0), *output.flips);
  }
}

}  // namespace bitwright
