// From the values that an activation takes to its scale and zero point, as formulas.
#pragma once

#include <optional>
#include <string>

#include "bitwright/nn/module.h"

namespace bitwright::nn {

enum class Tracking : uint8_t {
  MovingAverage,  ///< Of each batch's two ends.
  Maximum,        ///< The widest so far, at both ends.
  Learned,        ///< The first batch sets it, and the step is a parameter from then on (LSQ, Esser et al. 2020).
};

/// The codes of the activations that share one scale.
struct ActivationGrid {
  std::string name;
  Scheme scheme;
  Range bounds = Range::unbounded();  ///< As in Quantizer.
  std::optional<Encoding> fixed;      ///< What a kernel demands. Nothing is tracked then.
};

/// The lowest and the highest of `x` after `clamp`, widened to hold zero, as a list of two. For Tracking::Learned they
/// are drawn in to suit LSQ's first step.
Term observed_range(Term x, Range clamp, const Scheme& scheme, Tracking tracking);

Term hull(Term a, Term b);

/// What `stored` becomes after a batch. Two zeros stand for a range that has not been seen.
Term tracked_range(Term stored, Term observed, Tracking tracking, float momentum);

/// A learned step is exp(kStepPace * logarithm) times the step that it would be otherwise, so it stays positive. The
/// pace lets Adam move it at a rate that suits weights, and the gradient is scaled so that SGD takes no longer strides.
inline constexpr float kStepPace = 8;

/// `logarithm` may be omitted.
Term with_learned_factor(Term scale, Term logarithm);

struct ScaleAndZero {
  Term scale;
  Term zero;
};

/// As encode() and confined() would have them. Only `logarithm` gets a gradient.
ScaleAndZero scale_and_zero(const ActivationGrid& grid, Term range, Term logarithm);

/// The same formula on numbers. `logarithm` may be null.
Encoding encoding_of(const ActivationGrid& grid, const Parameter& range, const Parameter* logarithm);

}  // namespace bitwright::nn
