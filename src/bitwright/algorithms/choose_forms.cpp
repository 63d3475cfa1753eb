#include "bitwright/algorithms/choose_forms.h"

#include "bitwright/algorithms/disturbed_runs.h"
#include "bitwright/algorithms/form_noise.h"
#include "bitwright/base/random.h"
#include "bitwright/base/text.h"
#include "bitwright/plan/forms.h"

namespace bitwright {
namespace {

/// A step must remove this many percent of the error for each percent that it adds to the cost.
constexpr double kWorth = 3;
constexpr double kMostCost = 1.2;
/// The whole error counts as at least this, 20 dB, so that a model that is better keeps its speed.
constexpr double kGoodEnough = 1e-2;
/// An error this far below the signal is left alone, however large its share.
constexpr double kNegligible = 1e-4;

struct FormSite {
  DenseGroup group;
  std::vector<FormNoise> forms;  ///< The first is the present one.
  std::vector<double> errors;    ///< By form.
  double sensitivity = 1;        ///< How much of an error here reaches the model's outputs.
  double products = 0;           ///< That one sample takes.
  double weights = 0;            ///< That the file holds; layers in two branches share theirs.
  size_t chosen = 0;

  double error(size_t form) const { return sensitivity * (errors[form] + forms[form].unseen_error()); }

  /// Time, or size where only the weights are quantized.
  double cost(size_t form) const {
    const Precision& precision = forms[form].precision();
    return forms[0].precision().activations ? products * precision.cost : weights * precision.weights.bits;
  }
};

class Measurement {
 public:
  Measurement(std::vector<FormSite>& sites, const Graph& graph, const Format& format, const Samples& samples,
              const Workers& workers)
      : sites_(sites), graph_(graph), samples_(samples), workers_(workers), runs_(format.to_onnx(graph), numbers()) {}

  /// Each form's error at the layers' own outputs.
  void measure_locally() {
    constexpr size_t kSamples = 4;
    const size_t count = std::min(kSamples, samples_.count);
    workers_.for_each_then("", count, [&](size_t sample) {
      std::vector<std::tuple<size_t, size_t, std::vector<double>>> seen;
      runs_.run(samples_.read(sample), [&](size_t site, std::span<const float> values, std::span<float>) {
        auto& errors = std::get<2>(seen.emplace_back(site, values.size(), std::vector<double>{}));
        for (const FormNoise& form : sites_[site].forms) errors.push_back(form.relative_error(values));
      });
      return [&, seen] {
        for (const auto& [index, size, errors] : seen) add(sites_[index], size, errors, 1 / static_cast<double>(count));
      };
    });
  }

  /// Disturbs one stretch of sites at a time as their present forms would. Each takes a run of the whole model, so
  /// their number is bounded, and only in a very deep model is a stretch more than one site.
  void follow_to_outputs() {
    constexpr size_t kMostStretches = 512;
    const size_t stretches = std::min(sites_.size(), kMostStretches);
    const auto stretch_of = [&](size_t site) { return site * stretches / sites_.size(); };
    const size_t count = affordable_samples(stretches);
    std::vector<DisturbedRuns::Outputs> exact(count);
    workers_.for_each("", count,
                      [&](size_t sample) { exact[sample] = runs_.run(samples_.read(sample), [](auto...) {}); });
    std::vector<double> reached(stretches);
    workers_.for_each_then("weighing layers", count * stretches, [&](size_t turn) {
      const size_t stretch = turn / count;
      Random random(turn);
      const auto outputs = runs_.run(samples_.read(turn % count), [&](size_t site, auto values, auto result) {
        if (stretch_of(site) == stretch) sites_[site].forms[0].disturb(values, result, random);
      });
      return [&, stretch, error = worst_relative_error(exact[turn % count], outputs)] {
        reached[stretch] += error / static_cast<double>(count);
      };
    });
    std::vector<double> local(stretches);
    for (size_t site = 0; site < sites_.size(); ++site) local[stretch_of(site)] += sites_[site].errors[0];
    for (size_t site = 0; site < sites_.size(); ++site) {
      const size_t stretch = stretch_of(site);
      sites_[site].sensitivity = local[stretch] > 0 ? reached[stretch] / local[stretch] : 0;
    }
  }

 private:
  std::map<std::string, size_t> numbers() const {
    std::map<std::string, size_t> all;
    for (size_t site = 0; site < sites_.size(); ++site) {
      for (const ValueId id : sites_[site].group.inputs) all[graph_.values[id].name] = site;
    }
    return all;
  }

  void add(FormSite& site, size_t input_size, const std::vector<double>& errors, double share) const {
    const DenseGroup& group = site.group;
    for (const MatrixUse& layer : group.layers) {
      const int64_t outputs = graph_.values[layer.value(graph_)].data.shape()[layer.row_axis];
      site.products += share * static_cast<double>(input_size * outputs) / static_cast<double>(group.inputs.size());
    }
    for (size_t form = 0; form < errors.size(); ++form) site.errors[form] += share * errors[form];
  }

  /// Rare tokens can be most of the error, so small models get more: what a core does in some five seconds.
  size_t affordable_samples(size_t runs_each) const {
    constexpr double kProducts = 2e11;
    constexpr double kLeastPerNode = 1e5;  // Calling a kernel takes about as long, however small its tensors.
    constexpr size_t kMost = 32;
    double one_run = 0;
    for (const FormSite& site : sites_) one_run += site.products;
    const double products = std::max(one_run, kLeastPerNode * graph_.node_count()) * static_cast<double>(runs_each);
    return std::clamp<size_t>(static_cast<size_t>(kProducts / products), 1, std::min(kMost, samples_.count));
  }

  std::vector<FormSite>& sites_;
  const Graph& graph_;
  const Samples& samples_;
  const Workers& workers_;
  DisturbedRuns runs_;
};

/// Takes the step that removes most error for its cost, until none is worth it.
void raise_worst(std::vector<FormSite>& sites) {
  double error = 0;
  double cost = 0;
  for (const FormSite& site : sites) {
    error += site.error(0);
    cost += site.cost(0);
  }
  for (const double most = cost * kMostCost;;) {
    FormSite* best = nullptr;
    size_t best_form = 0;
    double best_worth = kWorth;
    for (FormSite& site : sites) {
      for (size_t form = 0; form < site.forms.size(); ++form) {
        const double removed = site.error(site.chosen) - site.error(form);
        const double added = site.cost(form) - site.cost(site.chosen);
        const double worth = removed / std::max(error, kGoodEnough) * cost / std::max(added, 1.0);
        if (removed < kNegligible || cost + added > most || worth <= best_worth) continue;
        std::tie(best, best_form, best_worth) = std::tuple(&site, form, worth);
      }
    }
    if (best == nullptr) return;
    error += best->error(best_form) - best->error(best->chosen);
    cost += best->cost(best_form) - best->cost(best->chosen);
    best->chosen = best_form;
  }
}

void add_forms(FormSite& site, const Precision& own, const Graph& graph, const Target& target, const Choices& choices,
               const Stats& stats) {
  Range range;
  for (const ValueId id : site.group.inputs) {
    const auto seen = stats.values.find(graph.values[id].name);
    if (seen != stats.values.end()) range = range.hull(seen->second.range);
  }
  for (const MatrixUse& layer : site.group.layers) {
    site.weights += static_cast<double>(graph.values[layer.value(graph)].data.size()) /
                    static_cast<double>(site.group.inputs.size());
  }
  const DenseWeights weights(graph, site.group);
  const ColumnSummary columns = site.group.columns(graph, stats);
  const float share = stats.patches.empty() ? 1 : kSecondOrderShare;
  site.forms.emplace_back(own, weights, choices.block_size, range, columns, share);
  for (const std::string& name : own.forms) {
    site.forms.emplace_back(target.precision(name), weights, choices.block_size, range, columns, share);
  }
  site.errors.resize(site.forms.size());
}

}  // namespace

std::vector<std::string> choose_forms(Choices& choices, const Graph& graph, const Format& format, const Target& target,
                                      const Plan& plan, const Stats& stats, const Samples& samples, bool thorough,
                                      const Workers& workers) {
  const auto precision_of = [&](const DenseGroup& group) { return plan.decisions[group.layers[0].node].precision; };
  std::vector<FormSite> sites;
  for (DenseGroup& group : dense_groups(graph, format, plan)) {
    const bool is_open = std::ranges::all_of(group.layers, [&](const MatrixUse& layer) {
      return !is_named(choices, layer.node) && plan.decisions[layer.node].precision == precision_of(group);
    });
    if (is_open && !target.precision(precision_of(group)).forms.empty()) sites.push_back({std::move(group)});
  }
  if (sites.empty() || samples.count == 0) return {};
  workers.for_each("", sites.size(), [&](size_t index) {
    add_forms(sites[index], target.precision(precision_of(sites[index].group)), graph, target, choices, stats);
  });
  Measurement measurement(sites, graph, format, samples, workers);
  measurement.measure_locally();
  if (thorough) measurement.follow_to_outputs();
  raise_worst(sites);

  std::map<std::string, size_t> counts;
  for (const FormSite& site : sites) {
    if (site.chosen == 0) continue;
    const std::string& name = site.forms[site.chosen].precision().name;
    const std::string reason = fmt::format("as {} it alone would leave an SNR of {:.0f} dB", precision_of(site.group),
                                           -10 * std::log10(site.error(0)));
    for (const MatrixUse& layer : site.group.layers) choices.nodes[layer.node] = {name, reason};
    counts[name] += site.group.layers.size();
  }
  std::vector<std::string> notes;
  for (const auto& [name, count] : counts) {
    notes.push_back(fmt::format("{} took the form {}, for accuracy", counted(count, "dense layer"), name));
  }
  return notes;
}

}  // namespace bitwright
