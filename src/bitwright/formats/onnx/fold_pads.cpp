#include <algorithm>
#include <numeric>

#include "bitwright/formats/onnx/rewrite_steps.h"
#include "bitwright/ir/tidy.h"

namespace bitwright::onnx_format {
namespace {

bool pads_with_zeros(const Graph& graph, const Node& pad) {
  if (pad.get<std::string>("mode", "constant") != "constant") return false;
  const Tensor* fill = graph.constant(pad.input(2));
  return pad.input(2) == kNone || (fill != nullptr && fill->to_vector<double>() == std::vector{0.0});
}

/// The amounts as Conv lists them, if they are constant, add elements and touch only spatial axes.
std::optional<Shape> spatial_amounts(const Graph& graph, const Node& pad) {
  const Tensor* listed = graph.constant(pad.input(1));
  if (listed == nullptr) return std::nullopt;
  const Shape amounts = listed->to_vector<int64_t>();

  Shape axes(amounts.size() / 2);
  std::iota(axes.begin(), axes.end(), 0);
  int64_t rank = std::ssize(axes);
  if (pad.input(3) != kNone) {
    const Tensor* chosen = graph.constant(pad.input(3));
    if (chosen == nullptr) return std::nullopt;
    axes = chosen->to_vector<int64_t>();
    rank = graph.values[pad.inputs[0]].rank();
  }
  if (rank < 3 || amounts.size() != 2 * axes.size()) return std::nullopt;

  Shape spatial(2 * (rank - 2));
  for (size_t i = 0; i < amounts.size(); ++i) {
    if (amounts[i] == 0) continue;
    const int64_t named = axes[i % axes.size()];
    const int64_t axis = named < 0 ? named + rank : named;
    if (amounts[i] < 0 || axis < 2 || axis >= rank) return std::nullopt;
    spatial[axis - 2 + (i < axes.size() ? 0 : rank - 2)] = amounts[i];
  }
  return spatial;
}

bool can_pad_more(const Node& conv, size_t amounts) {
  const auto automatic = conv.get<std::string>("auto_pad", "NOTSET");
  return conv.is("Conv") && (automatic == "NOTSET" || automatic == "VALID") &&
         conv.get("pads", Shape(amounts)).size() == amounts;
}

}  // namespace

Graph fold_pads(Graph graph) {
  const Uses uses(graph);
  for (const Node& pad : graph.nodes) {
    if (!pad.is("Pad") || pad.input(0) == kNone || pad.outputs.size() != 1 || pad.outputs[0] == kNone) continue;
    const std::optional<Shape> amounts = spatial_amounts(graph, pad);
    if (!amounts || !pads_with_zeros(graph, pad) || uses.returned(pad.outputs[0])) continue;
    const std::vector<Use>& readers = uses.readers(pad.outputs[0]);
    const auto absorbs = [&](Use use) {
      return use.index == 0 && can_pad_more(graph.nodes[use.node], amounts->size());
    };
    if (!std::ranges::all_of(readers, absorbs)) continue;

    for (const Use use : readers) {
      Node& conv = graph.nodes[use.node];
      Shape pads = conv.get("pads", Shape(amounts->size()));
      std::ranges::transform(pads, *amounts, pads.begin(), std::plus{});
      conv.set("pads", pads);
      conv.erase("auto_pad");
      conv.inputs[0] = pad.inputs[0];
      conv.absorbed.push_back(graph.label(pad));
      std::ranges::copy(pad.absorbed, std::back_inserter(conv.absorbed));
    }
  }
  return tidy(std::move(graph));
}

}  // namespace bitwright::onnx_format
