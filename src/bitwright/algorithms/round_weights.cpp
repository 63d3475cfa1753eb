#include "bitwright/algorithms/round_weights.h"

#include "bitwright/ir/weight_matrix.h"
#include "bitwright/numerics/pairs.h"
#include "bitwright/numerics/row_rounding.h"
#include "bitwright/plan/fit.h"

namespace bitwright {
namespace {

Tensor rounded(const Tensor& weight, const WeightMatrix& matrix, int64_t channels, Quantizer& quantizer) {
  Encoding& encoding = quantizer.encoding;
  const bool per_row = encoding.scale.size() > 1;
  std::vector<float> result(weight.size());
  std::vector<float> row(matrix.columns());
  for (int64_t r = 0; r < matrix.rows(); ++r) {
    matrix.read_row(weight.values<float>(), r, std::span(row));
    float& scale = encoding.scale[per_row ? r : 0];
    if (per_row && quantizer.pair_limit > 0) scale = scale_for_pairs(row, scale, quantizer.pair_limit);
    round_row(row, channels, {scale, encoding.steps(per_row ? r : 0), quantizer.pair_limit});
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
    weight = rounded(weight, matrix, traits.input_channels / traits.groups, quantizer);
    quantizer.source = Pinned{};
  });
  fit_biases(plan, graph);
}

}  // namespace bitwright
