#include "bitwright/algorithms/round_weights.h"

#include "bitwright/ir/weight_matrix.h"
#include "bitwright/numerics/pairs.h"
#include "bitwright/plan/fit.h"

namespace bitwright {
namespace {

Tensor rounded(const Tensor& weight, const WeightMatrix& matrix, Quantizer& quantizer) {
  std::vector<float>& scales = quantizer.encoding.scale;
  std::vector<float> result(weight.size());
  std::vector<float> row(matrix.columns());
  for (int64_t r = 0; r < matrix.rows(); ++r) {
    matrix.read_row(weight.values<float>(), r, std::span(row));
    if (scales.size() > 1) scales[r] = scale_for_pairs(row, scales[r], quantizer.pair_limit);
    round_pairs(row, scales[r % scales.size()], quantizer.pair_limit);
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
    if (own == kNone || plan.quantizers[own].pair_limit == 0) return;
    Quantizer& quantizer = plan.quantizers[own];
    Tensor& weight = graph.values[graph.nodes[id].inputs[index]].data;
    const WeightMatrix matrix(weight.shape(), traits);
    if (quantizer.encoding.scale.size() == 1) quantizer.encoding.scale[0] = shared_scale(weight, matrix, quantizer);
    weight = rounded(weight, matrix, quantizer);
    quantizer.source = Pinned{};
  });
  fit_biases(plan, graph);
}

}  // namespace bitwright
