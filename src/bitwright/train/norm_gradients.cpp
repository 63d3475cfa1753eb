#include "bitwright/train/gradient_terms.h"

namespace bitwright::training {
namespace {

float epsilon_of(const Backward& n) { return n.node.get("epsilon", 1e-5F); }

/// As [batch, channels, the rest].
Term by_channel(Term x) { return reshape(x, {0, 0, -1}); }
/// A list with a number per channel, to broadcast against by_channel().
Term column(Term x) { return reshape(x, {-1, 1}); }
Term channel_sums(Term x) { return sum(x, {0, 2}); }

/// Rows, along the last axis, that were brought to a mean square of 1.
struct UnitRows {
  Term rows;
  Term factor;  ///< What each was multiplied by.
  bool centred;

  /// From the gradient of `rows` to that of what they were made from.
  Term back(Term gradient) const {
    const Term across = gradient - rows * mean(gradient * rows, {-1}, true);
    return (centred ? across - mean(gradient, {-1}, true) : across) * factor;
  }
};

UnitRows standardised(Term x, float epsilon) {
  const auto results =
      op_with_outputs(3, "LayerNormalization", {x, filled(size_along(x, -1), 1)}, {{"epsilon", epsilon}});
  return {results[0], results[2], true};
}

UnitRows over_root_mean_square(Term x, float epsilon) {
  const Term factor = 1 / op("Sqrt", {mean(x * x, {-1}, true) + epsilon});
  return {x * factor, factor, false};
}

// LayerNormalization and RMSNormalization.
Gradients layer_norm(const Backward& n) {
  require_first_output_only(n);
  const auto as_rows = [&](Term x) { return op("Flatten", {x}, {{"axis", n.node.get<int64_t>("axis", -1)}}); };
  const auto normalise = n.node.is("RMSNormalization") ? over_root_mean_square : standardised;
  const UnitRows unit = normalise(as_rows(n.x()), epsilon_of(n));
  return {reshape_like(unit.back(as_rows(n.dy() * n.x(1))), n.x()),
          sum_to(n.dy() * reshape_like(unit.rows, n.x()), n.x(1), n.y()),
          n.x(2) ? sum_to(n.dy(), n.x(2), n.y()) : Term{}};
}

// GroupNormalization, and InstanceNormalization, where each channel is a group.
Gradients group_norm(const Backward& n) {
  const Shape groups{0, n.node.get<int64_t>("num_groups", 0), -1};
  const UnitRows unit = standardised(reshape(n.x(), groups), epsilon_of(n));
  const Term dy = by_channel(n.dy());
  return {reshape_like(unit.back(reshape(dy * column(n.x(1)), groups)), n.x()),
          channel_sums(dy * reshape_like(unit.rows, dy)), channel_sums(dy)};
}

// y = (x - mean) * gain / sqrt(variance + epsilon) + offset, with stored statistics.
Gradients stored_batch_norm(const Backward& n) {
  if (n.node.get<int64_t>("training_mode") != 0) throw NoRule{"in training mode"};
  const Term inverse = 1 / op("Sqrt", {n.x(4) + epsilon_of(n)});
  const Term factor = n.x(1) * inverse;
  const Term dy = by_channel(n.dy());
  const Term by_gain = channel_sums(dy * (by_channel(n.x()) - column(n.x(3)))) * inverse;
  const Term by_offset = channel_sums(dy);
  return {reshape_like(dy * column(factor), n.x()), by_gain, by_offset, -(by_offset * factor),
          by_gain * factor * inverse * -0.5F};
}

// y = x / norm. A row of zeros stays zero, and passes nothing back.
Gradients unit_norm(const Backward& n) {
  const std::vector axis{n.node.get<int64_t>("axis", -1)};
  const bool is_l1 = n.node.get<int64_t>("p", 2) == 1;
  const Term norm = op(is_l1 ? "ReduceL1" : "ReduceL2", {n.x(), n.x().integers(axis)});
  const Term slope = is_l1 ? op("Sign", {n.y()}) : n.y();
  const Term live = positive(norm);
  return {(n.dy() - slope * sum(n.dy() * n.y(), axis, true)) * (live / (norm + (1 - live)))};
}

// y = x * level^-beta, where level = bias + alpha * the mean of x^2 over neighbouring channels.
Gradients local_response_norm(const Backward& n) {
  const auto size = n.node.get<int64_t>("size");
  const float alpha = n.node.get("alpha", 1e-4F);
  const float beta = n.node.get("beta", 0.75F);
  const auto nearby_mean = [&](Term x, int64_t before) {
    const Term planes = op("Unsqueeze", {by_channel(x), x.integers({1})});
    const Term window = filled(x.integers({1, 1, size, 1}), 1 / static_cast<float>(size));
    return reshape_like(op("Conv", {planes, window}, {{"pads", Shape{before, 0, size - 1 - before, 0}}}), n.x());
  };
  const Term level = nearby_mean(n.x() * n.x(), (size - 1) / 2) * alpha + n.node.get("bias", 1.F);
  const Term direct = n.dy() * op("Exp", {op("Log", {level}) * -beta});
  return {direct - n.x() * nearby_mean(direct * n.x() / level, size / 2) * (2 * alpha * beta)};
}

}  // namespace

Rules norm_rules() {
  return {
      {"BatchNormalization", stored_batch_norm}, {"GroupNormalization", group_norm},
      {"InstanceNormalization", group_norm},     {"LRN", local_response_norm},
      {"LayerNormalization", layer_norm},        {"LpNormalization", unit_norm},
      {"RMSNormalization", layer_norm},
  };
}

}  // namespace bitwright::training
