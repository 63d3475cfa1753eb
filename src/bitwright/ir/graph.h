// One container for every format's models, each in its own vocabulary of ops.
//
// All values and nodes of a model lie in two flat tables, also those inside If and Loop. A body (the main graph, a
// branch, a TFLite subgraph) is a label on them, so a loop over `nodes` sees everything, and a reference to an outer
// value is an ordinary id.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "bitwright/base/tensor.h"
#include "bitwright/numerics/encoding.h"

namespace bitwright {

using ValueId = int32_t;  ///< Stays valid for the life of a graph and of its copies.
using NodeId = int32_t;   ///< Stays valid until tidy().
using BodyId = int32_t;
inline constexpr int32_t kNone = -1;  ///< An omitted optional operand; no producer.
inline constexpr BodyId kMainBody = 0;

struct Dim {
  int64_t size = -1;  ///< Negative when it is not fixed.
  std::string name;   ///< What the file calls a size that is not fixed, if anything.
  bool operator==(const Dim&) const = default;
};
using Dims = std::vector<Dim>;

Dims to_dims(const Shape& shape);
/// The sizes, with -1 for those that are not fixed.
Shape sizes_of(const Dims& dims);
/// "[batch,3,?,?]".
std::string to_text(const Dims& dims);

/// The `extra` fields hold, in the format's own serialisation, all that the file said and bitwright does not model.
struct Value {
  std::string name;  ///< Unique in the graph.
  DType dtype = DType::Unknown;
  std::optional<Dims> shape;         ///< Absent when not even the rank is known.
  Tensor data;                       ///< Set for a constant.
  std::optional<Encoding> encoding;  ///< Set when the elements are codes that stand for real numbers.
  std::optional<Range> range;        ///< A range that the file records for a float value.
  BodyId body = kMainBody;
  /// The file's name for it, where that was empty or not unique.
  std::optional<std::string> stored_name;
  std::string extra;

  /// -1 when it is not known.
  int rank() const { return shape ? static_cast<int>(shape->size()) : -1; }
  /// The shape, if every size is fixed.
  std::optional<Shape> static_shape() const;
  /// Makes this a constant, with the tensor's type and shape.
  void set_data(Tensor tensor);
};

/// An attribute that names bodies: a branch, a loop's condition.
struct Bodies {
  std::vector<BodyId> ids;
  bool operator==(const Bodies&) const = default;
};

/// An attribute of a kind that only passes through.
struct Opaque {
  std::string bytes;
  bool operator==(const Opaque&) const = default;
};

using Attribute = std::variant<int64_t, float, std::string, std::vector<int64_t>, std::vector<float>,
                               std::vector<std::string>, Tensor, Bodies, Opaque>;
using Attributes = std::vector<std::pair<std::string, Attribute>>;

/// A node as the user knows it.
struct Label {
  std::string name;
  std::string op;
};

struct Node {
  std::string op;  ///< Empty once the node is removed.
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  Attributes attributes;
  std::string name;
  std::string domain;  ///< Empty for the format's standard ops.
  BodyId body = kMainBody;
  std::vector<Label> absorbed;  ///< The nodes that were folded into this one; selectors still match them.
  std::string extra;

  /// kNone past the end, and for the -1 that stands for no slot.
  ValueId input(size_t index) const { return index < inputs.size() ? inputs[index] : kNone; }
  bool is(std::string_view standard_op) const { return op == standard_op && domain.empty(); }
  void remove() { *this = Node{}; }

  /// Null when the attribute is absent or of another type.
  template <class T>
  const T* find(std::string_view key) const {
    for (const auto& [own, attribute] : attributes) {
      if (own == key) return std::get_if<T>(&attribute);
    }
    return nullptr;
  }

  template <class T>
  T get(std::string_view key, T otherwise = {}) const {
    const T* found = find<T>(key);
    return found != nullptr ? *found : otherwise;
  }

  void set(std::string_view key, Attribute attribute);
  void erase(std::string_view key);
  /// The bodies that its attributes name.
  std::vector<BodyId> bodies() const;
};

struct Body {
  std::string name;
  std::vector<ValueId> inputs;  ///< May list constants, as old ONNX files do.
  std::vector<ValueId> outputs;
  bool entry = false;  ///< Users can call it directly, as they can the main body.
  std::string extra;
};

/// Cheap to copy: constants are shared.
struct Graph {
  std::vector<Value> values;
  std::vector<Node> nodes;  ///< Those of one body are in running order.
  std::vector<Body> bodies{Body{}};
  std::map<std::string, int64_t> opsets;  ///< By domain.
  std::string extra;

  Body& main() { return bodies[kMainBody]; }
  const Body& main() const { return bodies[kMainBody]; }
  NodeId node_count() const { return static_cast<NodeId>(nodes.size()); }

  /// The inputs of a body that are not constants.
  std::vector<ValueId> feeds(BodyId body = kMainBody) const;
  /// Null for kNone and for what is not a constant.
  const Tensor* constant(ValueId id) const { return id != kNone && values[id].data ? &values[id].data : nullptr; }
  /// The same, but null unless it is float32.
  const Tensor* float_constant(ValueId id) const {
    return constant(id) != nullptr && values[id].data.dtype() == DType::Float32 ? &values[id].data : nullptr;
  }
  /// The node's name, or its first output's where it has none.
  Label label(const Node& node) const;
  /// kNone if there is no such value. Takes linear time.
  ValueId value_named(std::string_view name) const;
};

}  // namespace bitwright
