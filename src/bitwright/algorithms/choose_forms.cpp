#include "bitwright/algorithms/choose_forms.h"

#include <numeric>

#include "bitwright/algorithms/calibrate.h"
#include "bitwright/base/text.h"
#include "bitwright/base/tune.h"
#include "bitwright/numerics/kernels.h"
#include "bitwright/plan/dense_groups.h"
#include "bitwright/plan/forms.h"
#include "bitwright/runtime/session.h"

namespace bitwright {
namespace {

/// A step must remove this many percent of the error for each percent that it adds to the cost.
#define kWorth tune("WORTH", 3)
#define kMostCost tune("MOSTCOST", 1.2F)
/// An error this far below the signal is left alone, however large its share.
constexpr double kNegligible = 1e-4;
constexpr size_t kRowsPerSample = 64;

struct Form {
  const Precision* precision;
  std::vector<float> weight_noise;  ///< By input channel.
  double error = 0;                 ///< Summed over rows, each relative to its signal.
};

struct Site {
  DenseGroup group;
  std::vector<float> power;  ///< Of the weights, by input channel.
  Range range;               ///< What a static scale covers.
  std::vector<Form> forms;   ///< The first is the present one.
  double rows = 0;           ///< That were measured.
  double products = 0;       ///< That the samples took.
  size_t chosen = 0;

  double error(size_t form) const { return rows > 0 ? forms[form].error / rows : 0; }
  double cost(size_t form) const { return products * forms[form].precision->cost; }
};

/// The squared error that rounding a row of inputs leaves in an average output.
double input_noise(std::span<const float> row, std::span<const float> power, const Scheme& scheme, Range range) {
  const Encoding encoding = encode(scheme, {range});
  const float zero = 0;
  std::vector<int32_t> codes(row.size());
  round_to_codes(row, encoding.scale.data(), &zero, 0, encoding.steps(), codes.data());
  float noise = 0;
  for (size_t i = 0; i < row.size(); ++i) {
    const float miss = row[i] - static_cast<float>(codes[i]) * encoding.scale[0];
    noise += miss * miss * power[i];
  }
  return noise;
}

double noise_of(const Site& site, const Form& form, std::span<const float> row, Range tensor) {
  double noise = 0;
  for (size_t i = 0; i < row.size(); ++i) noise += row[i] * row[i] * form.weight_noise[i];
  if (const auto& scheme = form.precision->activations)
    return noise + input_noise(row, site.power, *scheme, site.range);
  // Kernels that take float inputs round them in small blocks or not at all, which loses next to nothing.
  return form.precision->dynamic ? noise + input_noise(row, site.power, Scheme{}, tensor) : noise;
}

/// What one tensor adds to its site.
struct Measured {
  size_t site;
  double all_rows;
  double rows;
  std::vector<double> errors;
};

/// Each row's noise counts against its own signal, so that one huge token cannot hide what its range does to the rest.
/// A row with less than the median signal counts against the median.
Measured measure(const Site& site, size_t index, std::span<const float> values) {
  const size_t width = site.power.size();
  const size_t step = width * (values.size() / width / kRowsPerSample + 1);
  const Range tensor = extent_of(values).range;
  std::vector<double> signals;
  for (size_t first = 0; first + width <= values.size(); first += step) {
    double& signal = signals.emplace_back();
    for (size_t i = 0; i < width; ++i) signal += values[first + i] * values[first + i] * site.power[i];
  }
  Measured measured{index, static_cast<double>(values.size()) / static_cast<double>(width), 0,
                    std::vector<double>(site.forms.size())};
  if (signals.empty() || !tensor.finite()) return measured;
  std::vector<double> sorted = signals;
  std::ranges::nth_element(sorted, sorted.begin() + std::ssize(sorted) / 2);
  for (size_t row = 0; row < signals.size(); ++row) {
    const double signal = std::max(signals[row], sorted[sorted.size() / 2]);
    if (!std::isnormal(signal)) continue;
    ++measured.rows;
    for (size_t form = 0; form < site.forms.size(); ++form) {
      measured.errors[form] += noise_of(site, site.forms[form], values.subspan(row * step, width), tensor) / signal;
    }
  }
  return measured;
}

void measure_all(std::vector<Site>& sites, const Graph& graph, const Format& format, const Samples& samples,
                 const Workers& workers) {
  std::map<std::string, size_t> site_of;
  for (size_t index = 0; index < sites.size(); ++index) {
    for (const ValueId id : sites[index].group.inputs) site_of[graph.values[id].name] = index;
  }
  const Graph view = format.to_onnx(graph);
  SessionOptions options{.probes =
                             computed_values(view, [&](const std::string& name) { return site_of.contains(name); })};
  if (options.probes.empty()) return;
  const Session session(view, options);
  workers.for_each_then("weighing layers", samples.count, [&](size_t sample) {
    std::vector<Measured> all;
    session.observe(samples.read(sample), [&](const Probed& probed) {
      const size_t index = site_of.at(view.values[options.probes[probed.index]].name);
      all.push_back(measure(sites[index], index, probed.values));
    });
    return [&, all] {
      for (const Measured& measured : all) {
        Site& site = sites[measured.site];
        site.rows += measured.rows;
        for (const MatrixUse& layer : site.group.layers) {
          site.products += measured.all_rows * static_cast<double>(graph.values[layer.value(graph)].data.size()) /
                           static_cast<double>(site.group.inputs.size());
        }
        for (size_t form = 0; form < site.forms.size(); ++form) site.forms[form].error += measured.errors[form];
      }
    };
  });
}

/// Takes the step that removes most error for its cost, until none is worth it.
void raise_worst(std::vector<Site>& sites) {
  double error = 0;
  double cost = 0;
  for (const Site& site : sites) {
    error += site.error(0);
    cost += site.cost(0);
  }
  for (const double most = cost * kMostCost;;) {
    Site* best = nullptr;
    size_t best_form = 0;
    double best_worth = kWorth;
    for (Site& site : sites) {
      for (size_t form = 0; form < site.forms.size(); ++form) {
        const double removed = site.error(site.chosen) - site.error(form);
        const double added = site.cost(form) - site.cost(site.chosen);
        const double worth = removed / error * cost / std::max(added, 1.0);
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

void describe(Site& site, const Precision& own, const Graph& graph, const Target& target, const Choices& choices,
              const Stats& stats) {
  const DenseWeights weights(graph, site.group);
  site.power = weights.power();
  for (const ValueId id : site.group.inputs) {
    const auto seen = stats.values.find(graph.values[id].name);
    if (seen != stats.values.end()) site.range = site.range.hull(seen->second.range);
  }
  site.forms.push_back({&own});
  for (const std::string& name : own.forms) site.forms.push_back({&target.precision(name)});
  const std::vector<float> ones(site.power.size(), 1);
  for (Form& form : site.forms) {
    const bool in_blocks = !form.precision->block_ops.empty() && choices.block_size > 0;
    form.weight_noise =
        weights.noise(form.precision->weights, in_blocks ? choices.block_size : site.group.channels, ones);
    for (float& noise : form.weight_noise) noise *= stats.patches.empty() ? 1 : kSecondOrderShare;
  }
}

}  // namespace

std::vector<std::string> choose_forms(Choices& choices, const Graph& graph, const Format& format, const Target& target,
                                      const Plan& plan, const Stats& stats, const Samples& samples,
                                      const Workers& workers) {
  const auto precision_of = [&](const DenseGroup& group) { return plan.decisions[group.layers[0].node].precision; };
  std::vector<Site> sites;
  for (DenseGroup& group : dense_groups(graph, format, plan)) {
    const bool is_open = std::ranges::all_of(group.layers, [&](const MatrixUse& layer) {
      return !is_named(choices, layer.node) && plan.decisions[layer.node].precision == precision_of(group);
    });
    if (is_open && !target.precision(precision_of(group)).forms.empty()) sites.push_back({std::move(group)});
  }
  if (sites.empty() || samples.count == 0) return {};
  workers.for_each("", sites.size(), [&](size_t index) {
    describe(sites[index], target.precision(precision_of(sites[index].group)), graph, target, choices, stats);
  });
  measure_all(sites, graph, format, samples, workers);
  raise_worst(sites);

  std::map<std::string, size_t> counts;
  for (const Site& site : sites) {
    if (tune("TRACE", 0) > 0) {
      fmt::print(stderr, "{} ->{}", graph.values[site.group.inputs[0]].name, site.chosen);
      for (size_t f = 0; f < site.forms.size(); ++f) fmt::print(stderr, " {:.1f}", -10 * std::log10(site.error(f)));
      fmt::print(stderr, "\n");
    }
    if (site.chosen == 0) continue;
    const std::string& name = site.forms[site.chosen].precision->name;
    const std::string reason =
        fmt::format("as {} it would keep {:.0f} dB, and so it keeps {:.0f}", precision_of(site.group),
                    -10 * std::log10(site.error(0)), -10 * std::log10(site.error(site.chosen)));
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
