#include "bitwright/algorithms/sensitivity.h"

#include <set>

#include "bitwright/algorithms/calibrate.h"
#include "bitwright/algorithms/fidelity.h"
#include "bitwright/algorithms/rounded_runs.h"
#include "bitwright/numerics/halves.h"
#include "bitwright/runtime/probes.h"

namespace bitwright {
namespace {

using Values = std::map<std::string, std::vector<float>>;

/// A float model, some of whose values can be replaced as it runs.
class Simulation {
 public:
  /// `probed.replacement` starts as the values.
  using Visit = std::function<void(const std::string& name, const Probed& probed)>;

  Simulation(const Graph& view, const std::set<std::string>& names) {
    SessionOptions options{.keeps_outputs = true};
    for (const ValueId id : computed_values(view, [&](const std::string& name) { return names.contains(name); })) {
      if (view.values[id].dtype != DType::Float32) continue;
      options.probes.push_back(id);
      names_.push_back(view.values[id].name);
    }
    session_.emplace(view, options);
  }

  std::vector<Tensor> run(const Sample& sample, const Visit& visit) const {
    const Observer observer = [&](const Probed& probed) {
      std::ranges::copy(probed.values, probed.replacement.begin());
      if (!probed.values.empty()) visit(names_[probed.index], probed);
    };
    return observing_with(observer, [&] { return session_.value().run(sample); });
  }

 private:
  std::vector<std::string> names_;  ///< By probe.
  std::optional<Session> session_;
};

/// Also with the constants rounded that are stored in a half type.
Graph with_rounded_weights(const Candidate& start) {
  Graph graph = start.graph;
  for (const auto& [port, id] : start.plan.at) {
    const DType type = start.plan.quantizers[id].encoding.scheme.type;
    if (!is_half(type) || (port.side != Port::Side::Input && port.side != Port::Side::Constant)) continue;
    Tensor& data =
        graph.values[port.side == Port::Side::Input ? graph.nodes[port.owner].inputs[port.index] : port.owner].data;
    if (data && data.dtype() == DType::Float32) data = cast_floats(cast_floats(data, type), DType::Float32);
  }
  return graph;
}

/// In a loop, a value is computed several times. Then only the first counts.
void replace_once(const Values& values, std::set<std::string>& done, const std::string& name, const Probed& probed) {
  const auto found = values.find(name);
  if (found == values.end() || found->second.size() != probed.values.size() || !done.insert(name).second) return;
  std::ranges::copy(found->second, probed.replacement.begin());
}

double worst_error(const std::vector<Tensor>& expected, const std::vector<Tensor>& actual, bool by_slice) {
  constexpr double kRuined = 100;
  double worst = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    Fidelity fidelity;
    fidelity.add(expected[i], actual[i]);
    const OutputReport report = fidelity.report();
    const double noise = std::pow(10, -(by_slice ? report.worst_slice_snr_db : report.snr_db) / 10);
    if (report.has_signal) worst = std::max(worst, report.discrete ? report.flips.value_or(0) / 100 : noise);
  }
  return std::min(worst, kRuined);
}

size_t affordable_samples(const TradeOff& model, size_t count) {
  constexpr double kProducts = 2e11;
  constexpr double kPerProbe = 2e5;
  constexpr size_t kMost = 32;
  const auto noises = static_cast<double>(model.noises.size());
  double run = kPerProbe * noises;
  for (const Site& site : model.sites) run += site.work;
  return std::clamp<size_t>(static_cast<size_t>(kProducts / (run * noises + 1)), 1, std::min(kMost, count));
}

void measure_without_data(TradeOff& model, const Graph& exact, const Graph& rounded) {
  for (Noise& noise : model.noises) {
    if (noise.encoding) continue;
    for (const ValueId id : exact.nodes[model.sites[noise.writers[0]].nodes[0]].inputs) {
      if (exact.constant(id) == nullptr || exact.values[id].dtype != DType::Float32) continue;
      const Shape flat{exact.values[id].data.size()};
      noise.error +=
          worst_error({exact.values[id].data.reshaped(flat)}, {rounded.values[id].data.reshaped(flat)}, false);
    }
  }
}

}  // namespace

void measure_sensitivity(TradeOff& model, const Candidate& start, const Format& format, const Samples& samples,
                         bool by_slice, const Workers& workers) {
  const Graph rounded_graph = with_rounded_weights(start);
  if (samples.count == 0) return measure_without_data(model, start.exact, rounded_graph);
  std::vector<std::set<std::string>> names(model.noises.size());
  std::set<std::string> all;
  std::set<std::string> layers;
  for (size_t i = 0; i < names.size(); ++i) {
    for (const ValueId id : model.noises[i].values) names[i].insert(start.exact.values[id].name);
    all.insert(names[i].begin(), names[i].end());
    if (!model.noises[i].encoding) layers.insert(names[i].begin(), names[i].end());
  }
  const Simulation exact(format.to_onnx(start.exact), all);
  const Simulation rounded(format.to_onnx(rounded_graph), layers);

  const size_t count = affordable_samples(model, samples.count);
  for (size_t index = 0; index < count; ++index) {
    const Sample sample = samples.read(index);
    Values in_float;
    const std::vector<Tensor> expected = exact.run(sample, [&](const std::string& name, const Probed& probed) {
      if (layers.contains(name)) in_float.try_emplace(name, probed.values.begin(), probed.values.end());
    });
    // Each layer reads exact inputs, so its result has only the error of its own weights.
    Values with_weights;
    std::set<std::string> restored;
    rounded.run(sample, [&](const std::string& name, const Probed& probed) {
      with_weights.try_emplace(name, probed.values.begin(), probed.values.end());
      replace_once(in_float, restored, name, probed);
    });
    in_float.clear();
    workers.for_each("Weighing layers", names.size(), [&](size_t i) {
      Noise& noise = model.noises[i];
      std::set<std::string> done;
      const std::vector<Tensor> actual = exact.run(sample, [&](const std::string& name, const Probed& probed) {
        if (!names[i].contains(name)) return;
        noise.encoding ? round_to(*noise.encoding, probed) : replace_once(with_weights, done, name, probed);
      });
      noise.error += worst_error(expected, actual, by_slice) / static_cast<double>(count);
    });
  }
}

}  // namespace bitwright
