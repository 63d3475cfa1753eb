// All that the pipeline needs from a file format.
#pragma once

#include <functional>
#include <string>

#include "bitwright/ir/traits.h"
#include "bitwright/plan/storage.h"

namespace bitwright {

struct Flow;
struct Retyping;
struct Target;

/// A "typed" graph says with each value's type and encoding how it is held, and has a conversion node wherever that
/// changes. apply() makes one from a Plan, lower() spells it in the format's own ops, and lift() undoes that.
struct Format {
  std::string name;  ///< As targets name it.
  std::string suffix;
  std::string default_target;
  /// The ops that, without attributes, multiply and add two values with broadcasting.
  std::string product_op;
  std::string sum_op;

  StoredModel (*read)(const Path& path);
  StoredModel (*parse)(const Bytes& bytes, const std::string& name);
  uint64_t (*write)(const Graph& graph, const Path& path, const Storage& storage);

  Traits (*traits)(const Graph& graph, const Node& node);
  Flow (*flow)(const Graph& graph, const Node& node, const std::function<std::optional<Shape>(ValueId)>& shape_of);
  /// Whether a node of a stored graph works on codes.
  bool (*is_quantized)(const Graph& graph, const Node& node);
  Graph (*lower)(Graph typed, const Target& target);
  Graph (*lift)(Graph stored);

  /// The part of a stored graph that ONNX Runtime can run, as ONNX, with the same value names. It leaves out each op
  /// that it has no rule for, and all that follows from one. Values keep their encodings, so it is a typed graph.
  Graph (*to_onnx)(Graph graph);

  /// What changes if a node computes in a 16-bit float type. Null if the format's models cannot.
  Retyping (*retyping)(const Graph& graph, const Node& node, DType type) = nullptr;
  /// The version that a file gives a node's op. Null if the format has none.
  int (*op_version)(const Graph& graph, const Node& node) = nullptr;

  bool is_onnx() const { return name == "onnx"; }
};

}  // namespace bitwright
