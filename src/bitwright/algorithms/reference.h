// The float model's side of a comparison, arranged so that two large models need not be loaded together.
#pragma once

#include <optional>

#include "bitwright/algorithms/compare.h"

namespace bitwright {

/// Whether the graph has so many weights that a second session beside its own is worth avoiding.
bool is_large(const Graph& graph);

/// Sees one output of one sample, in real numbers. It is called from several threads.
using OnOutput = std::function<void(size_t sample, size_t output, const Tensor& expected, const Tensor& actual)>;

class Reference {
 public:
  /// `samples` were read for `model`.
  Reference(LoadedModel model, Samples samples) : model_(std::move(model)), samples_(std::move(samples)) {}

  /// Runs every sample now, keeps the outputs in memory or on disk, and unloads the model. If a sample shows
  /// that they would take too much room for a model like `graph`, the model stays and runs when it is asked.
  void record(const Graph& graph, const Workers& workers);
  /// Times the model on its own, for compare_speed(). Call it before record().
  void time(const Workers& workers);
  /// `watcher` sees the outputs of every comparison from now on.
  void watch(OnOutput watcher) { watcher_ = std::move(watcher); }

  /// Real numbers. May be called from several threads.
  std::vector<Tensor> outputs(size_t index, const Sample& sample) const;
  /// It has no runner once it is recorded.
  const LoadedModel& model() const { return model_; }
  const Samples& samples() const { return samples_; }

  /// On the first sample: in turns with `other`, unless this model has been timed already.
  Speed compare_speed(const LoadedModel& other, const Workers& workers) const;
  /// Matches outputs by name, or else by position.
  std::vector<OutputReport> compare_outputs(const LoadedModel& other, const Workers& workers,
                                            const OnOutput& on_output = {}) const;

 private:
  LoadedModel model_;
  Samples samples_;
  std::vector<std::vector<Tensor>> recorded_;  ///< By sample.
  std::optional<double> milliseconds_;
  OnOutput watcher_;
};

}  // namespace bitwright
