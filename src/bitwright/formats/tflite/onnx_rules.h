// The rules of to_onnx(), by family. A rule is written as if for float: encodings need no care in a typed graph.
#pragma once

#include <functional>
#include <map>
#include <string_view>

#include "bitwright/formats/tflite/onnx_emitter.h"

namespace bitwright::tflite_format {

class Context : public Emitter {
 public:
  using Emitter::Emitter;
  virtual ~Context() = default;

  /// Translates a body of the TFLite graph into the current body, and returns its results.
  virtual Values call(BodyId body, const Values& arguments) = 0;
};

/// Gets a node whose ids are those of the ONNX graph. Returns what its one output holds, or kNone after writing all
/// its outputs itself.
using Rule = std::function<ValueId(Context& c, const Node& node)>;
/// By op; custom ops have "custom:" in front.
using Rules = std::map<std::string_view, Rule>;

Rules arithmetic_rules();
Rules control_rules();
Rules layer_rules();
Rules lstm_rules();
Rules move_rules();
Rules reduction_rules();
Rules slice_rules();
Rules spatial_rules();

/// A boolean option.
inline bool flag(const Node& node, std::string_view key) { return node.get<int64_t>(key) != 0; }

/// An option that must be at least 1.
int64_t positive(const Node& node, std::string_view key);

/// Zero padding, or padding in another `mode`, by TFLite's table of a row per axis.
ValueId padded(Context& c, ValueId x, ValueId table, ValueId filler = kNone, const std::string& mode = "constant");

}  // namespace bitwright::tflite_format
