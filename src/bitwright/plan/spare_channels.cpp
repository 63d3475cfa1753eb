#include "bitwright/plan/spare_channels.h"

#include <numeric>

#include "bitwright/ir/uses.h"
#include "bitwright/ir/weight_matrix.h"
#include "bitwright/plan/fit.h"

namespace bitwright {
namespace {

constexpr size_t kMostCopies = 4;
constexpr double kNegligible = 1e-4;  // of the mean squared weight

struct Layer {
  NodeId id = kNone;
  Traits traits;
  ValueId input = kNone;
  ValueId weight = kNone;
  ValueId bias = kNone;
  Quantizer* quantizer = nullptr;  ///< Of its weights.
  float input_step = 0;
};

/// A channel, and after it the spare slots that repeat it.
using Copies = std::vector<int64_t>;

std::optional<Layer> integer_layer(const Graph& graph, const Format& format, Plan& plan, NodeId id) {
  if (id == kNone) return std::nullopt;
  const Node& node = graph.nodes[id];
  const Traits traits = format.traits(graph, node);
  if (traits.kind != OpKind::Layer || traits.weight_order.empty() || traits.window.channels == 0) return std::nullopt;
  const int data = traits.find(Role::Data);
  const Encoding* input = plan.encoding_at(Port::input(id, data));
  const QuantizerId weight = plan.id_at(Port::input(id, traits.find(Role::Weight)));
  if (input == nullptr || input->scale.size() != 1 || weight == kNone) return std::nullopt;
  return Layer{id,
               traits,
               node.inputs[data],
               node.inputs[traits.find(Role::Weight)],
               node.input(traits.bias_slot),
               &plan.quantizers[weight],
               input->scale[0]};
}

/// The only layer that sees the output of `layer`, channel for channel.
std::optional<Layer> next_layer(const Graph& graph, const Format& format, Plan& plan, const Uses& uses,
                                const Layer& layer) {
  NodeId id = uses.only_reader(graph.nodes[layer.id].outputs.at(0));
  while (id != kNone && format.traits(graph, graph.nodes[id]).kind == OpKind::Clamp) {
    id = uses.only_reader(graph.nodes[id].outputs.at(0));
  }
  std::optional<Layer> next = integer_layer(graph, format, plan, id);
  const bool matches = next && next->traits.input_channels == layer.traits.output_channels &&
                       next->traits.window.channels_last == layer.traits.window.channels_last;
  return matches ? next : std::nullopt;
}

/// Calls `edit(row, weights)` on each row of a layer's weights.
template <class Edit>
Tensor edited(const Tensor& weight, const Traits& traits, Edit edit) {
  const WeightMatrix matrix(weight.shape(), traits);
  std::vector<float> result(weight.size());
  std::vector<float> row(matrix.columns());
  for (int64_t r = 0; r < matrix.rows(); ++r) {
    matrix.read_row(weight.values<float>(), r, std::span(row));
    edit(r, std::span(row));
    matrix.write_row(result, r, row);
  }
  return {weight.shape(), std::move(result)};
}

/// The summed squares of the weights that read each input channel, with a weight for each row or none.
std::vector<double> gains(const Graph& graph, const Layer& layer, std::span<const double> rows = {}) {
  const Tensor& weight = graph.values[layer.weight].data;
  const WeightMatrix matrix(weight.shape(), layer.traits);
  const int64_t depth = layer.traits.input_channels / layer.traits.groups;
  std::vector<double> sums(layer.traits.input_channels);
  std::vector<float> row(matrix.columns());
  for (int64_t r = 0; r < matrix.rows(); ++r) {
    matrix.read_row(weight.values<float>(), r, std::span(row));
    double* own = &sums[layer.traits.depthwise() ? r : 0];
    for (int64_t first = 0; first < matrix.columns(); first += depth) {
      for (int64_t c = 0; c < depth; ++c) own[c] += (rows.empty() ? 1 : rows[r]) * row[first + c] * row[first + c];
    }
  }
  return sums;
}

/// The share of each input channel's values that are not zero; nothing if that is not known.
std::vector<double> activity(const Graph& graph, const Layer& layer, const Stats& stats) {
  const auto seen = stats.values.find(graph.values[layer.input].name);
  const auto channels = static_cast<size_t>(layer.traits.input_channels);
  if (seen == stats.values.end() || seen->second.extremes.channels() != channels) return {};
  const Extremes& extremes = seen->second.extremes;
  std::vector<double> shares;
  for (size_t c = 0; c < channels; ++c) {
    const double count = extremes.side(false)[c].count + extremes.side(true)[c].count;
    shares.push_back(count * static_cast<double>(channels) / static_cast<double>(seen->second.count));
  }
  return shares;
}

/// By node: how much of the noise in each output channel gets through the unbranched layers after it, up to a factor.
std::vector<std::vector<double>> sensitivities(const Graph& graph, const Format& format, Plan& plan, const Uses& uses,
                                               const Stats& stats) {
  std::vector<std::vector<double>> all(graph.nodes.size());
  for (NodeId id = graph.node_count() - 1; id >= 0; --id) {
    const std::optional<Layer> layer = integer_layer(graph, format, plan, id);
    const std::optional<Layer> next = layer ? next_layer(graph, format, plan, uses, *layer) : std::nullopt;
    if (!next || (next->traits.groups > 1 && !next->traits.depthwise())) continue;
    std::vector<double>& own = all[id] = activity(graph, *next, stats);
    std::ranges::transform(own, gains(graph, *next, all[next->id]), own.begin(), std::multiplies());
    const double sum = std::accumulate(own.begin(), own.end(), 0.0);
    for (double& share : own) share = sum > 0 ? share / sum : 1;
  }
  return all;
}

/// Gives each spare slot to the channel whose noise it lowers most. The chain ends in the layer that averages.
std::vector<Copies> share_out(const Graph& graph, const std::vector<Layer>& chain, std::vector<double> noise,
                              const Stats& stats) {
  const Layer& last = chain.back();
  const std::vector<double> active = activity(graph, last, stats);
  if (noise.empty() || active.empty()) return {};
  const std::vector<double> read = gains(graph, last);
  const std::vector<double> through = chain.size() > 2 ? gains(graph, chain[1]) : std::vector<double>(noise.size());
  const double negligible =
      kNegligible * std::accumulate(read.begin(), read.end(), 0.0) / static_cast<double>(read.size());

  std::vector<int64_t> spare;
  std::vector<Copies> all;
  for (int64_t c = 0; c < std::ssize(noise); ++c) {
    if (read[c] == 0 || (read[c] < negligible && active[c] == 0)) spare.push_back(c);
    noise[c] *= std::pow(last.input_step, 2) + through[c] * std::pow(chain[1].input_step, 2);
    all.push_back({c});
  }
  const auto saving = [&](const Copies& own) {
    return own.size() < kMostCopies ? noise[own[0]] / static_cast<double>(own.size() * (own.size() + 1)) : 0;
  };
  for (const int64_t slot : spare) {
    Copies& best = *std::ranges::max_element(all, {}, saving);
    if (saving(best) > 0) best.push_back(slot);
  }
  std::erase_if(all, [](const Copies& own) { return own.size() == 1; });
  return all;
}

/// The copies' biases spread evenly over one step of the layer's output.
void repeat_rows(Graph& graph, const Layer& layer, float step, const std::vector<Copies>& all) {
  Tensor& weight = graph.values[layer.weight].data;
  std::vector<float> bias = graph.values[layer.bias].data.to_vector<float>();
  std::vector<int64_t> sources(bias.size());
  std::iota(sources.begin(), sources.end(), 0);
  for (const Copies& copies : all) {
    const float centre = bias[copies[0]];
    for (size_t i = 0; i < copies.size(); ++i) {
      sources[copies[i]] = copies[0];
      bias[copies[i]] = centre + step * ((static_cast<float>(i) + 0.5F) / static_cast<float>(copies.size()) - 0.5F);
    }
  }
  const WeightMatrix matrix(weight.shape(), layer.traits);
  weight = edited(weight, layer.traits,
                  [&](int64_t r, std::span<float> row) { matrix.read_row(weight.values<float>(), sources[r], row); });
  graph.values[layer.bias].data = Tensor::list(std::move(bias));
}

void repeat_scales(Encoding& encoding, const std::vector<Copies>& all) {
  if (encoding.scale.size() == 1) return;
  for (const Copies& copies : all) {
    for (const int64_t slot : copies) {
      encoding.scale[slot] = encoding.scale[copies[0]];
      encoding.zero_point[slot] = encoding.zero_point[copies[0]];
    }
  }
}

/// Deals the codes of each repeated channel out among its copies, so that their sum stays exactly what it was.
void split_columns(Graph& graph, const Layer& layer, const std::vector<Copies>& all) {
  const Quantizer& quantizer = *layer.quantizer;
  const auto limit = static_cast<float>(quantizer.pair_limit);
  Tensor& weight = graph.values[layer.weight].data;
  weight = edited(weight, layer.traits, [&](int64_t r, std::span<float> row) {
    const float scale = quantizer.encoding.scale[r % quantizer.encoding.scale.size()];
    for (size_t first = 0; first < row.size(); first += layer.traits.input_channels) {
      for (const Copies& copies : all) {
        float& source = row[first + copies[0]];
        const float share = std::rint(source / scale / static_cast<float>(copies.size()));
        for (const int64_t slot : std::span(copies).subspan(1)) {
          const size_t partner = (first + slot) ^ 1U;
          const bool crowded =
              limit > 0 && partner < row.size() && std::abs(share + std::rint(row[partner] / scale)) > limit;
          row[first + slot] = crowded ? 0 : share * scale;
          source -= row[first + slot];
        }
      }
    }
  });
}

}  // namespace

void fill_spare_channels(Graph& rounded, Graph& exact, Plan& plan, const Format& format, const Stats& stats) {
  const Uses uses(rounded);
  const auto sensitivity = sensitivities(rounded, format, plan, uses, stats);
  for (NodeId id = 0; id < rounded.node_count(); ++id) {
    std::optional<Layer> layer = integer_layer(rounded, format, plan, id);
    if (!layer || layer->traits.groups != 1) continue;
    std::vector<Layer> chain{*layer};
    while (chain.size() < 3 && chain.back().bias != kNone && (chain.size() == 1 || chain.back().traits.depthwise())) {
      layer = next_layer(rounded, format, plan, uses, chain.back());
      if (!layer) break;
      chain.push_back(*layer);
    }
    if (chain.size() == 1 || chain.back().traits.groups != 1) continue;
    const std::vector<Copies> all = share_out(rounded, chain, sensitivity[chain[chain.size() - 2].id], stats);
    if (all.empty()) continue;
    for (size_t i = 0; i + 1 < chain.size(); ++i) {
      for (Graph* graph : {&rounded, &exact}) repeat_rows(*graph, chain[i], chain[i + 1].input_step, all);
      repeat_scales(chain[i].quantizer->encoding, all);
    }
    for (Graph* graph : {&rounded, &exact}) split_columns(*graph, chain.back(), all);
  }
  fit_biases(plan, rounded);
}

}  // namespace bitwright
