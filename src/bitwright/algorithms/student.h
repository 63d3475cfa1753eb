// A quantized model as a function of what can be learned: its weights' codes and scales, its biases, and the scales of
// its activations.
#pragma once

#include <memory>
#include <optional>

#include "bitwright/base/archive.h"
#include "bitwright/plan/candidate.h"
#include "bitwright/plan/format.h"

namespace bitwright {

/// How far one step of Adam moves each kind of thing, at most.
struct Rates {
  float codes = 0;   ///< In codes.
  float scales = 0;  ///< As a share of the scale.
  float biases = 0;  ///< In units of what one step of the layer's input does to its output.
  /// How far each unrounded code is then pushed towards the nearest integer, in codes.
  float push = 0;
};

/// The share of its peak that a rate has at `progress` from 0 to 1: a linear rise, and then half a cosine down to zero,
/// where the codes come to rest.
float rate_share(double progress);

class Student {
 public:
  /// With `drops`, the view has an int64 scalar as its last input: the seed of training::fake_quantize().
  Student(Candidate start, const Format& format, bool drops = false);
  ~Student();

  /// The model as ONNX in the training opset, with fake quantization where the plan has static activations. It keeps
  /// the names of Format::to_onnx(). Its inputs are the model's, and then one for each part.
  const Graph& view() const;
  /// Those inputs of the view: a weight, a bias or an activation's scale each. Empty if there is nothing to learn.
  const std::vector<ValueId>& parts() const;

  /// Nothing for a part that is no weight.
  std::optional<int> weight_bits(size_t part) const;

  /// What to feed for a part.
  Tensor value(size_t part) const;
  /// One step, given the gradient by what value() gave. Different parts may be read and stepped side by side.
  void learn(size_t part, const Tensor& gradient, const Rates& rates);
  /// Frees the optimiser's state of a part, and unless `keep` also undoes what it has learned.
  void finish(size_t part, bool keep);

  /// All that has been learned, with the optimiser's state.
  Archive state() const;
  /// Throws unless the state is that of a student with the same parts.
  void restore(const Archive& state);

  /// The start, with what has been learned.
  Candidate result() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace bitwright
