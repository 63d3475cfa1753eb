#include "bitwright/algorithms/round_weights.h"

#include "bitwright/ir/weight_matrix.h"
#include "bitwright/numerics/pairs.h"
#include "bitwright/numerics/row_rounding.h"
#include "bitwright/plan/fit.h"

namespace bitwright {
namespace {

/// Each block of a row is rounded on its own. A whole row is one block unless the encoding is blockwise.
Tensor rounded(const Tensor& weight, const WeightMatrix& matrix, const Traits& traits, Quantizer& quantizer) {
  Encoding& encoding = quantizer.encoding;
  const Scheme& scheme = encoding.scheme;
  const bool shared = scheme.granularity.per_tensor();
  const int64_t blocks = shared ? 1 : std::ssize(encoding.scale) / matrix.rows();
  const int64_t length = matrix.columns() / blocks;
  const int64_t channels = std::min(length, traits.input_channels / traits.groups);
  std::vector<float> result(weight.size());
  std::vector<float> row(matrix.columns());
  for (int64_t r = 0; r < matrix.rows(); ++r) {
    matrix.read_row(weight.values<float>(), r, std::span(row));
    for (int64_t b = 0; b < blocks; ++b) {
      const int64_t own = traits.weight_axis == 0 ? r * blocks + b : b * matrix.rows() + r;
      const std::span<float> block = std::span(row).subspan(b * length, length);
      float& scale = encoding.scale[shared ? 0 : own];
      const Range steps = encoding.steps(shared ? 0 : own);
      if (!shared && scheme.bits < 7) scale = scheme.storable(least_error_scale(block, scale, steps));
      if (!shared && quantizer.pair_limit > 0) scale = scale_for_pairs(block, scale, quantizer.pair_limit);
      round_row(block, channels, {scale, steps, quantizer.pair_limit});
    }
    matrix.write_row(result, r, row);
  }
  return {weight.shape(), std::move(result)};
}

float shared_scale(const Tensor& weight, const WeightMatrix& matrix, const Quantizer& quantizer) {
  const int64_t width = matrix.columns() + matrix.columns() % 2;
  std::vector<float> all(matrix.rows() * width);
  for (int64_t r = 0; r < matrix.rows(); ++r)
    matrix.read_row(weight.values<float>(), r, std::span(all).subspan(r * width));
  return scale_for_pairs(all, quantizer.encoding.scale[0], quantizer.pair_limit);
}

}  // namespace

void round_weights(Graph& graph, Plan& plan, const Format& format, const Workers& workers) {
  workers.for_each("rounding", graph.nodes.size(), [&](size_t id) {
    const Traits traits = format.traits(graph, graph.nodes[id]);
    const int index = traits.find(Role::Weight);
    const QuantizerId own = plan.id_at(Port::input(static_cast<NodeId>(id), index));
    if (own == kNone || traits.weight_order.empty()) return;
    Quantizer& quantizer = plan.quantizers[own];
    Tensor& weight = graph.values[graph.nodes[id].inputs[index]].data;
    const WeightMatrix matrix(weight.shape(), traits);
    if (quantizer.pair_limit > 0 && quantizer.encoding.scale.size() == 1) {
      quantizer.encoding.scale[0] = shared_scale(weight, matrix, quantizer);
    }
    weight = rounded(weight, matrix, traits, quantizer);
    quantizer.source = Pinned{};
  });
  fit_biases(plan, graph);
}

}  // namespace bitwright
