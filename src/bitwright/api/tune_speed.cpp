#include "bitwright/api/tune_speed.h"

#include "bitwright/algorithms/fastest_mix.h"
#include "bitwright/api/refine.h"
#include "bitwright/base/text.h"
#include "bitwright/plan/forms.h"

namespace bitwright {
namespace {

constexpr double kLeastGainOverFloat = 1.03;
constexpr size_t kTrialSamples = 4;

Timed timed(const OpenModel& model, Graph typed, const Target& target) {
  LoadedModel loaded = load(model, typed, target);
  if (target.runtime == Target::Runtime::OpenVino && !is_on_openvino(loaded)) {
    throw error("--tune-speed needs the real runtime; use the Python package with openvino, or leave the option out");
  }
  if (const std::string runtime = loaded.runner->runtime(); runtime.starts_with("simulated")) {
    throw error("--tune-speed needs the real runtime, but {} is {}; leave the option out", model.name, runtime);
  }
  return {std::move(typed), std::move(loaded)};
}

/// Builds mixes for their speed alone, which does not depend on how well their scales are chosen.
class Trials {
 public:
  Trials(Job job, Planned draft, Mix base, const Samples& samples)
      : job_(std::move(job)),
        draft_(std::move(draft)),
        base_(std::move(base)),
        samples_(a_few(job_, samples, kTrialSamples)) {
    draft_.stats.patches.clear();
    if (job_.recipe.ranges != "run-time") job_.recipe.ranges = "minmax";
  }

  Mix mix_with(const NodeSet& floats) const {
    Mix mix = base_;
    for (const NodeId id : floats) mix[id] = {std::string(kFloat), "it is no faster quantized on this machine"};
    return mix;
  }

  Planned plan(const NodeSet& floats) { return finish_plan(job_, draft_, mix_with(floats), samples_); }

  /// Null if it is larger than the budget. It stays valid until keep_only().
  const Timed* get(const NodeSet& floats) {
    auto found = open_.find(floats);
    if (found == open_.end()) found = open_.emplace(floats, build(floats)).first;
    return found->second.get();
  }

  void keep_only(const NodeSet& one, const NodeSet& other) {
    std::erase_if(open_, [&](const auto& own) { return own.first != one && own.first != other; });
  }

  size_t count() const { return timed_.size(); }

 private:
  std::unique_ptr<Timed> build(const NodeSet& floats) {
    Planned planned = plan(floats);
    Graph typed = quantize_quickly(job_, std::move(planned.graph), std::move(planned.plan), planned.stats, false).typed;
    const Format& format = job_.format();
    const OpenModel model{"the result", &format, {format.lower(typed, job_.target)}};
    if (!floats.empty() && job_.recipe.max_size) {
      const TemporaryFolder folder;
      const uint64_t size = format.write(model.stored.graph, folder / "trial", {job_.recipe.external_data});
      if (static_cast<double>(size) > *job_.recipe.max_size) return nullptr;
    }
    timed_.insert(floats);
    return std::make_unique<Timed>(timed(model, std::move(typed), job_.target));
  }

  Job job_;
  Planned draft_;
  Mix base_;
  Samples samples_;
  std::map<NodeSet, std::unique_ptr<Timed>> open_;
  std::set<NodeSet> timed_;
};

}  // namespace

void require_tunable(const Job& job, const SampleSplit& samples) {
  if (!job.recipe.tune_speed) return;
  if (job.target.integer_only) {
    throw usage_error("the target {} is integer throughout, so --tune-speed can leave nothing in float",
                      job.target.name);
  }
  if (job.recipe.convert_at_run_time) throw usage_error("--tune-speed cannot be used with --convert-at-run-time");
  if (samples.evaluation().count == 0)
    throw usage_error("--tune-speed needs a sample to run; give --data or --eval-data");
  timed(job.model, job.original(), job.target);
}

Mix tune_speed(Job& job, const Planned& draft, const Mix& mix, const SampleSplit& samples, Stopwatch stopwatch) {
  if (!stopwatch) {
    stopwatch = [&job, sample = samples.evaluation().read(0)](const Timed& model, const Timed& rival) {
      return time_ratio(model.loaded, rival.loaded, input_values(job.original()), sample, job.workers);
    };
  }
  Trials trials(job, draft, mix, samples.calibration());
  std::vector<Decision> decisions = trials.plan({}).plan.decisions;
  NodeSet free;
  bool has_named = false;
  for (NodeId id = 0; id < draft.graph.node_count(); ++id) {
    if (!decisions[id].quantized()) continue;
    if (is_named(draft.choices, id)) {
      has_named = true;
      decisions[id] = {std::string(kFloat)};
    } else {
      free.insert(id);
    }
  }
  job.replay.tune_speed = false;
  if (free.empty()) return mix;

  NodeSet floats =
      fastest_mix(regions_of(draft.graph, job.format(), decisions), [&](const NodeSet& own, const NodeSet& rival) {
        trials.keep_only(own, rival);
        const Timed* trial = trials.get(own);
        return trial != nullptr ? stopwatch(*trial, *trials.get(rival)) : std::numeric_limits<double>::infinity();
      });

  trials.keep_only(floats, floats);
  const Timed original = timed(job.model, job.original(), job.target);
  const std::string runtime = original.loaded.runner->runtime();
  if (floats != free && is_under(1 / kLeastGainOverFloat, [&] { return stopwatch(*trials.get(floats), original); })) {
    job.report.notes.push_back(fmt::format("--tune-speed timed {} mixes, and left {} of {} in float", trials.count(),
                                           floats.size(), counted(free.size(), "node")));
  } else if (job.recipe.max_size && trials.get(free) == nullptr) {
    job.report.failures.push_back(fmt::format(
        "no mix within --max-size is faster than float on {} here; leave out one of the two options", runtime));
  } else {
    floats = free;
    job.report.warnings.push_back(
        fmt::format("quantizing gains no speed on {} on this machine, so {}", runtime,
                    has_named ? "only the nodes of --layer are quantized" : "the result is a float model"));
  }
  Mix tuned = trials.mix_with(floats);
  job.replay.mix = to_rules(tuned, draft.graph);
  return tuned;
}

}  // namespace bitwright
