#include "bitwright/nn/counterparts.h"

#include <algorithm>
#include <unordered_map>

#include "bitwright/base/text.h"

namespace bitwright::nn {
namespace {

std::optional<TracedLayer> as_layer(const Node& node, NodeId id) {
  if (node.is("Gather")) return TracedLayer{id, 0};
  if (node.is("Conv") || (node.is("Gemm") && node.get<int64_t>("transB") != 0)) return TracedLayer{id, 1, 0};
  if (node.is("ConvTranspose") || node.is("Gemm") || node.is("MatMul")) return TracedLayer{id, 1, 1};
  return {};
}

bool scales(const Node& node) { return node.is("BatchNormalization") || node.is("Mul") || node.is("Div"); }
bool shifts(const Node& node) { return node.is("Add") || node.is("Sub") || node.is("Identity"); }

}  // namespace

Counterparts::Counterparts(const Graph& prepared, const Graph& traced)
    : prepared_(prepared),
      traced_(traced),
      prepared_uses_(prepared),
      traced_uses_(traced),
      twins_(prepared.values.size(), kNone),
      kept_(traced.values.size()) {
  std::unordered_map<std::string_view, ValueId> named;
  for (ValueId id = 0; id < std::ssize(traced.values); ++id) {
    if (traced_uses_.used(id)) named[traced.values[id].name] = id;
  }
  for (ValueId id = 0; id < std::ssize(prepared.values); ++id) {
    const auto found = named.find(prepared.values[id].name);
    if (found == named.end() || !prepared_uses_.used(id)) continue;
    twins_[id] = found->second;
    kept_[found->second] = true;
  }
  // Preparing puts Casts of its own at the ends of a 16-bit model, where the module has float32.
  for (const Node& node : prepared.nodes) {
    if (!node.is("Cast")) continue;
    ValueId& from = twins_[node.inputs.at(0)];
    ValueId& to = twins_[node.outputs.at(0)];
    if (from == kNone || to == kNone) from = to = std::max(from, to);
  }
}

Counterparts::Writer Counterparts::writer(ValueId value) const {
  // A clamp that has been moved ahead of a pool has a new output. Rounding after the pool comes to the same.
  const NodeId next = prepared_uses_.only_reader(value);
  if (twins_[value] == kNone && next != kNone && prepared_.nodes[next].is("MaxPool")) {
    value = prepared_.nodes[next].outputs.at(0);
  }
  const ValueId twin = twins_[value];
  if (twin == kNone)
    throw error("'{}' cannot be quantized in training; exclude its node", prepared_.values[value].name);
  const NodeId node = traced_uses_.producer(twin);
  const std::vector<ValueId> among = node == kNone ? traced_.feeds() : traced_.nodes[node].outputs;
  const auto index = static_cast<int>(std::ranges::find(among, twin) - among.begin());
  return {node == kNone ? Port::Side::BodyInput : Port::Side::Output, node, index};
}

std::vector<NodeId> Counterparts::region(NodeId node) const {
  std::vector<NodeId> nodes;
  const auto reach = [&](ValueId id) {
    const NodeId producer = id == kNone ? kNone : traced_uses_.producer(id);
    if (producer != kNone && std::ranges::count(nodes, producer) == 0) nodes.push_back(producer);
  };
  for (const ValueId id : prepared_.nodes[node].outputs) reach(id == kNone ? kNone : twins_[id]);
  for (size_t done = 0; done < nodes.size(); ++done) {  // NOLINT(modernize-loop-convert): it grows
    for (const ValueId id : traced_.nodes[nodes[done]].inputs) {
      if (id != kNone && !kept_[id]) reach(id);
    }
  }
  return nodes;
}

std::vector<Use> Counterparts::readers(NodeId node, ValueId input) const {
  if (twins_[input] == kNone) return {};
  std::vector<Use> uses = traced_uses_.readers(twins_[input]);
  std::erase_if(uses, [own = region(node)](const Use& use) { return std::ranges::count(own, use.node) == 0; });
  return uses;
}

std::optional<TracedLayer> Counterparts::layer(NodeId node) const {
  const std::vector<NodeId> own = region(node);
  const auto found = std::ranges::find_if(own, [&](NodeId id) { return as_layer(traced_.nodes[id], id).has_value(); });
  if (found == own.end()) return {};
  TracedLayer layer = as_layer(traced_.nodes[*found], *found).value();
  for (NodeId id = *found;; ++layer.folded) {
    id = traced_uses_.only_reader(traced_.nodes[id].outputs.at(0));
    if (std::ranges::count(own, id) == 0 || !(scales(traced_.nodes[id]) || shifts(traced_.nodes[id]))) return layer;
    layer.scaled = layer.scaled || scales(traced_.nodes[id]);
  }
}

}  // namespace bitwright::nn
