#include "bitwright/plan/dense_groups.h"

#include <numeric>

#include "bitwright/base/spill.h"
#include "bitwright/ir/uses.h"

namespace bitwright {
namespace {

bool is_written_as_floats(const Graph& graph, const Format& format, const Plan& plan, const Uses& uses, ValueId id) {
  if (graph.constant(id) != nullptr) return false;
  const NodeId producer = uses.producer(id);
  const BodyId body = graph.values[id].body;
  const auto& siblings = producer == kNone ? graph.bodies[body].inputs : graph.nodes[producer].outputs;
  const auto index = static_cast<int>(std::ranges::find(siblings, id) - siblings.begin());
  if (producer == kNone) return plan.id_at(Port::body_input(body, index)) == kNone;
  // A kernel that absorbs a clamp also absorbs the quantization after it.
  const bool absorbed =
      plan.decisions[producer].quantized() && format.traits(graph, graph.nodes[producer]).kind == OpKind::Clamp;
  return !absorbed && plan.id_at(Port::output(producer, index)) == kNone;
}

}  // namespace

ColumnSummary DenseGroup::columns(const Graph& graph, const Stats& stats) const {
  ColumnSummary all;
  for (const ValueId id : inputs) {
    const auto seen = stats.values.find(graph.values[id].name);
    if (seen == stats.values.end() || !seen->second.infinite_in.empty()) return {};
    all.merge(seen->second.columns);
  }
  return std::ssize(all.ranges) == channels ? all : ColumnSummary{};
}

std::vector<DenseGroup> dense_groups(const Graph& graph, const Format& format, const Plan& plan) {
  std::vector<ValueId> input_of(graph.nodes.size(), kNone);
  std::vector<MatrixUse> layers;
  for (NodeId id = 0; id < graph.node_count(); ++id) {
    const Traits traits = format.traits(graph, graph.nodes[id]);
    const Encoding* weight = traits.dense() ? plan.encoding_at(Port::input(id, traits.find(Role::Weight))) : nullptr;
    if (weight == nullptr) continue;
    layers.push_back(matrix_use(id, traits).value());
    input_of[id] = graph.nodes[id].inputs[traits.find(Role::Data)];
  }

  std::vector<ValueId> parent(graph.values.size());
  std::iota(parent.begin(), parent.end(), 0);
  const auto root = [&](NodeId layer) {
    ValueId id = input_of[layer];
    while (parent[id] != id) id = parent[id] = parent[parent[id]];
    return id;
  };
  const auto sets = shared_matrices(graph, format, plan);
  for (const auto& set : sets) {
    for (const MatrixUse& use : set) {
      if (!use.is_table) parent[root(use.node)] = root(set[0].node);
    }
  }
  std::map<ValueId, DenseGroup> by_root;
  for (const MatrixUse& layer : layers) {
    DenseGroup& group = by_root[root(layer.node)];
    const int64_t channels = graph.values[layer.value(graph)].data.shape()[1 - layer.row_axis];
    group.channels = group.layers.empty() || group.channels == channels ? channels : 0;
    group.layers.push_back(layer);
    if (std::ranges::count(group.inputs, input_of[layer.node]) == 0) group.inputs.push_back(input_of[layer.node]);
  }
  for (const auto& set : sets) {
    std::ranges::copy_if(set, std::back_inserter(by_root[root(set[0].node)].tables), &MatrixUse::is_table);
  }

  const Uses uses(graph);
  std::vector<DenseGroup> groups;
  for (auto& [id, group] : by_root) {
    const auto floats = [&](ValueId input) { return is_written_as_floats(graph, format, plan, uses, input); };
    if (group.channels > 1 && std::ranges::all_of(group.inputs, floats)) groups.push_back(std::move(group));
  }
  return groups;
}

DenseWeights::DenseWeights(const Graph& graph, const DenseGroup& group) : power_(group.channels) {
  constexpr int64_t kMostRows = 192;
  const int64_t width = group.channels;
  int64_t all_rows = 0;
  for (const MatrixUse& layer : group.layers) all_rows += graph.values[layer.value(graph)].data.size() / width;
  const int64_t step = (all_rows + kMostRows - 1) / kMostRows;
  for (const MatrixUse& layer : group.layers) {
    const auto values = graph.values[layer.value(graph)].data.values<float>();
    const int64_t rows = std::ssize(values) / width;
    if (layer.row_axis == 0) {
      for (int64_t first = 0; first < std::ssize(values); first += width) {
        for (int64_t i = 0; i < width; ++i) power_[i] += values[first + i] * values[first + i];
      }
    } else {
      for (int64_t i = 0; i < width; ++i) {
        const auto column = values.subspan(i * rows, rows);
        power_[i] += std::transform_reduce(column.begin(), column.end(), column.begin(), 0.0F);
      }
    }
    for (int64_t row = 0; row < rows; row += step) {
      for (int64_t i = 0; i < width; ++i)
        rows_.push_back(std::abs(values[layer.row_axis == 0 ? row * width + i : i * rows + row]));
    }
    set_aside(graph.values[layer.value(graph)].data);
  }
  for (float& power : power_) power /= static_cast<float>(all_rows);
}

std::vector<float> DenseWeights::noise(const Scheme& scheme, int64_t block, std::span<const float> factors) const {
  const size_t width = power_.size();
  const float steps = static_cast<float>(scheme.highest() - scheme.lowest()) / 2;
  const float share = static_cast<float>(width) / static_cast<float>(rows_.size()) / (12 * steps * steps);
  std::vector<float> result(width);
  for (size_t first = 0; first < width; first += block) {
    const size_t end = std::min<size_t>(first + block, width);
    float squares = 0;
    for (size_t row = 0; row < rows_.size(); row += width) {
      float largest = 0;
      for (size_t i = first; i < end; ++i) largest = std::max(largest, rows_[row + i] * factors[i]);
      squares += largest * largest;
    }
    std::fill(&result[first], result.data() + end, squares * share);
  }
  return result;
}

}  // namespace bitwright
