#include "bitwright/api/one_solver.h"

#include <cmath>

#include "bitwright/api/one_evaluate.h"
#include "bitwright/base/text.h"
#include "bitwright/plan/one_mixes.h"

namespace bitwright::one {
namespace {

using Side = SolverOptions::Side;
using Nodes = std::set<NodeId>;

class Bisection {
 public:
  Bisection(const Graph& graph, MinMaxOptions options, Nodes patterns, const Samples& samples, const Workers& workers)
      : graph_(graph),
        options_(std::move(options)),
        patterns_(std::move(patterns)),
        samples_(samples),
        workers_(workers),
        depths_(depths(graph)),
        levels_(depths_.empty() ? 0 : std::ranges::max(depths_) + 1) {}

  Nodes all() const { return nodes_at(Side::Front, levels_); }

  double error_with(const Nodes& int16) {
    if (const auto known = errors_.find(int16); known != errors_.end()) return known->second;
    options_.config = int16_config(graph_, int16);
    const Graph fake = to_fake_quantized(quantize_with_minmax(graph_, options_, [](const std::string&) {}));
    return errors_[int16] = mean_absolute_error(graph_, fake, samples_, workers_);
  }

  /// What it returns has been measured, so it meets the budget also where the error does not fall steadily.
  Nodes fewest(Side side, double budget) {
    if (error_with(patterns_) <= budget) return patterns_;
    int missed = 0;
    int met = levels_;
    while (met - missed > 1) {
      const int middle = (missed + met) / 2;
      (error_with(nodes_at(side, middle)) <= budget ? met : missed) = middle;
    }
    return nodes_at(side, met);
  }

  /// The half of the depth that has more of the errors.
  Side worse_side(const std::vector<double>& errors) const {
    double lead = 0;
    for (size_t id = 0; id < errors.size(); ++id) lead += 2 * depths_[id] < levels_ ? errors[id] : -errors[id];
    return lead > 0 ? Side::Front : Side::Back;
  }

 private:
  /// The patterns, and the nodes of so many levels of depth from one end.
  Nodes nodes_at(Side side, int levels) const {
    Nodes nodes = patterns_;
    for (NodeId id = 0; id < graph_.node_count(); ++id) {
      if ((side == Side::Front ? depths_[id] : levels_ - 1 - depths_[id]) < levels) nodes.insert(id);
    }
    return nodes;
  }

  const Graph& graph_;
  MinMaxOptions options_;
  Nodes patterns_;
  const Samples& samples_;
  const Workers& workers_;
  std::vector<int> depths_;
  int levels_;
  std::map<Nodes, double> errors_;
};

}  // namespace

MinMaxOptions solve_mix(const Graph& recorded, MinMaxOptions options, const SolverOptions& solver,
                        const Samples& samples, const Workers& workers,
                        const std::function<void(const std::string&)>& print) {
  Nodes int16;
  if (solver.layer_norms) int16.merge(layer_norm_variances(recorded));
  if (solver.softmaxes) int16.merge(softmax_exponentials(recorded));
  if (int16.empty() && (solver.layer_norms || solver.softmaxes)) print("The model has none of the patterns");

  if (solver.side != Side::None) {
    Bisection bisection(recorded, options, int16, samples, workers);
    std::vector<Side> sides{solver.side};
    if (solver.side == Side::Auto) {
      sides = solver.visq.empty() ? std::vector{Side::Front, Side::Back}
                                  : std::vector{bisection.worse_side(visq_errors(recorded, solver.visq))};
    }
    const double narrow = bisection.error_with({});
    const double wide = bisection.error_with(bisection.all());
    if (!std::isfinite(narrow + wide)) throw error("the model's outputs are not finite, so errors cannot be compared");
    const double budget = std::lerp(wide, narrow, solver.ratio);
    print(fmt::format("MAE is {:.6g} with uint8 and {:.6g} with int16, so the budget is {:.6g}", narrow, wide, budget));
    if (wide < narrow) {
      std::vector<Nodes> found;
      for (const Side side : sides) found.push_back(bisection.fewest(side, budget));
      int16 = std::ranges::min(found, {},
                               [&](const Nodes& own) { return std::pair(own.size(), bisection.error_with(own)); });
    }
    print(fmt::format("MAE of the result is {:.6g}", bisection.error_with(int16)));
  }
  print(fmt::format("int16 layers: {} of {}", int16.size(), recorded.nodes.size()));
  options.config = int16_config(recorded, int16);
  return options;
}

}  // namespace bitwright::one
