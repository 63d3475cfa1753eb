// Holding a model to the budgets of a recipe. Not installed.
#pragma once

#include "bitwright/algorithms/evidence.h"
#include "bitwright/algorithms/reference.h"
#include "bitwright/api/models.h"
#include "bitwright/data/labels.h"

namespace bitwright {

/// What a drop is measured with. A metric goes before labels.
struct Scoring {
  std::optional<LabelledOutput> labelled;
  Metric metric;
};

/// Labels are in the order of all the data, so with them a recipe reads all of it, and drawn_from() comes later.
Recipe for_labels(Recipe recipe, const Data& labels);

/// They are for an output that is shaped like class scores: the first that holds probabilities, or else the first.
std::optional<LabelledOutput> read_labels(const OpenModel& model, const Data& labels, const Samples& samples,
                                          std::vector<std::string>& notes, const Workers& workers);

bool has_accuracy_budget(const Recipe& recipe);
inline bool has_budget(const Recipe& recipe) { return has_accuracy_budget(recipe) || recipe.max_size; }

/// Throws unless --max-drop has exactly one way to score.
void require_scorable(const Recipe& recipe, const Task& task);

/// How a model stands against the budgets.
struct Standing {
  std::vector<OutputReport> outputs;
  uint64_t size = 0;
  std::optional<double> drop;
  std::vector<std::string> misses;
  std::vector<std::string> notes;  ///< The figures that were held to a budget.
  bool too_large = false;
  /// About the factor by which its noise would have to shrink to meet the other budgets. At most 1 where it does.
  double excess = 0;
};

class Budget {
 public:
  /// With `margins`, a budget must also be likely to hold on other samples. Scores `original` if there is a metric.
  Budget(const Recipe& recipe, Scoring scoring, const OpenModel& original, bool margins);

  /// Runs `loaded`, which is `model` on its runtime, on the samples of `reference`. Those of `fitted`, which have
  /// calibrated it, only serve the margin of --min-snr.
  Standing measure(const OpenModel& model, const LoadedModel& loaded, const Reference& reference,
                   const Workers& workers, const Reference* fitted = nullptr) const;
  /// What can be said without samples.
  Standing weigh(const OpenModel& model) const;

 private:
  void hold_percentage(Standing& standing, const std::string& what, Estimate estimate, size_t answers,
                       const std::string& flag, double limit) const;
  void hold_output(Standing& standing, const OutputReport& output, const Evidence& evidence,
                   const Evidence& fitted) const;

  Recipe recipe_;
  Scoring scoring_;
  bool margins_;
  double float_score_ = 0;
};

}  // namespace bitwright
