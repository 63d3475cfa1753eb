// How a scale per channel passes through a node. Formats describe it, and plan/channel_map.h follows it.
#pragma once

#include <functional>
#include <optional>
#include <variant>
#include <vector>

#include "bitwright/ir/graph.h"

namespace bitwright {

/// A value's shape: the graph's own if that is fixed, else the one that a sample gave it, else nothing.
using ShapeOf = std::function<std::optional<Shape>(ValueId)>;

/// Negative axes and indices count from the end. A scale cannot pass through an input that `inputs` leaves out.
struct Flow {
  enum class Kind : uint8_t {
    Blocked,  ///< Scaling an input changes the result in another way.
    Layer,    ///< Its weight absorbs the scales of its input, as the only route rearranges that.
    Move,     ///< Each output is the input after one of the routes.
    Sum,      ///< The elements that meet, with broadcasting, must share their scale.
    Product,  ///< Any one input may be scaled, and the earlier ones are the better choice.
    Concat,   ///< Lays its inputs end to end.
  };

  /// Combines or resamples elements along these axes, and may then drop them.
  struct Mix {
    Shape axes;
    bool drop = false;
  };
  struct Reshape {
    Shape from;
    Shape to;
  };
  struct Transpose {
    Shape order;
  };
  struct Take {
    int64_t axis;
    Shape indices;
  };
  /// The bounds are clamped to the axis.
  struct Slice {
    int64_t axis;
    int64_t start;
    int64_t end;
    int64_t step = 1;
  };
  struct AddZeros {
    int64_t axis;
    int64_t before;
    int64_t after;
  };
  using Step = std::variant<Mix, Reshape, Transpose, Take, Slice, AddZeros>;
  /// Without steps, elements stay in their places.
  using Route = std::vector<Step>;

  Kind kind = Kind::Blocked;
  std::vector<int> inputs;
  std::vector<Route> routes;
  int rank = 0;      ///< Of the output, for all kinds but Move.
  int64_t axis = 0;  ///< For Concat, with each input's size along it.
  Shape sizes;
  int64_t rivals = 0;  ///< For a softmax: how many elements compete in it, if that is known.
  enum class Curve : uint8_t { Other, Logistic, HardSwish };
  Curve curve = Curve::Other;  ///< For the blocked ops that hide what lies far below zero.
};

/// The flows that formats have in common, for one node. Each is Blocked if a shape or a constant that it needs is
/// missing. Unless a slot is given, the data comes in through the first input.
class NodeFlow {
 public:
  NodeFlow(const Graph& graph, const Node& node, const ShapeOf& shape_of)
      : graph_(graph), node_(node), shape_of_(shape_of) {}

  const Node& node() const { return node_; }
  const Tensor* constant(int slot) const { return graph_.constant(node_.input(slot)); }
  std::optional<Shape> integers(int slot) const;
  /// Whether an input is omitted, or a constant of zeros.
  bool is_zero(int slot) const;
  /// These ask for a sample's shape only where the graph does not tell. Ranks and sizes are -1 when neither does.
  std::optional<Shape> shape(ValueId value) const;
  int rank(ValueId value) const;
  int64_t size(ValueId value, int64_t axis) const;

  static Flow moved(Flow::Route route = {}) { return {Flow::Kind::Move, {0}, {std::move(route)}}; }
  Flow layer(int slot, Flow::Route route = {}) const;
  Flow sum() const;
  Flow product() const;
  /// A product that only its first input passes through.
  Flow scaled() const;
  Flow concat(int64_t axis) const;
  Flow split(int slot, int64_t axis) const;
  Flow reshape() const;
  /// By the indices in the second input.
  Flow gather(int64_t axis) const;
  /// Mixes along the axes from `first` up to `end`.
  static Flow mixed(int64_t first, int64_t end);
  /// Adds zeros, or else copies of elements.
  static Flow padded(const std::vector<Flow::AddZeros>& amounts, bool zeros);
  /// Sees the input as `parts`, and puts those in another order.
  Flow shuffled(const Shape& parts, const Shape& order) const;

 private:
  Flow of_all_inputs(Flow::Kind kind) const;

  const Graph& graph_;
  const Node& node_;
  const ShapeOf& shape_of_;
};

class FlowTable {
 public:
  using Rule = std::function<Flow(const NodeFlow&)>;
  struct Row {
    Rule rule;
    std::vector<std::string_view> ops;
  };

  FlowTable(std::initializer_list<Row> rows);

  /// Blocked for an op that is not listed.
  Flow look_up(const NodeFlow& node) const;

 private:
  std::map<std::string_view, Rule> rules_;
};

}  // namespace bitwright
