// TFLite and Circle files to graphs and back, without loss. Circle is TFLite's schema plus codes of its own.
//
// In the graph:
// - A body is a subgraph, in the file's order. Those that a signature names are entries.
// - A builtin's `op` is its name in the schema, such as "CONV_2D". A custom op has the domain "custom", its code as
//   `op`, and its bytes in the text attribute "custom_options".
// - Each field of an op's option table is an attribute under TFLite's snake_case name, defaults included: enumerations
//   and booleans as integers, subgraph indices as Bodies.
// - An op's intermediate tensors follow its outputs in Node::outputs; the attribute "intermediates" counts them.
// - A variable tensor is a value without data that nothing produces and no body takes as an input.
// - A size that the shape signature leaves open is negative in Value::shape.
// - Scales and zero points are the Value::encoding, and a recorded minimum and maximum are the Value::range.
//   A float tensor has no encoding: scales that the file gives it only pass through (see recorded_encoding).
// - A constant that is not a plain array (sparse, compressed, or of a type without a DType, such as strings) has its
//   real type and shape in the Value, and its stored bytes as a list of uint8 in Value::data.
#pragma once

#include <string>

#include "bitwright/base/files.h"
#include "bitwright/plan/storage.h"

namespace bitwright::tflite_format {

enum class Dialect : uint8_t { TfLite, Circle };

/// By the file identifier; nothing if it is neither's.
std::optional<Dialect> dialect_of(const Bytes& bytes);

/// Reads either dialect. `name` stands for the model in messages.
StoredModel parse(const Bytes& bytes, const std::string& name);
StoredModel read(const Path& path);

/// Replaces `path` atomically, and returns the bytes written. Each op gets the version that its types need. Throws,
/// naming the node, for what the dialect cannot hold.
uint64_t write(const Graph& graph, const Path& path, Dialect dialect);

/// The scales and zero points that the file gave a float tensor, as ONE does for weights that it has rounded to the
/// grid of `type`. To write such a tensor, give the float value an encoding.
std::optional<Encoding> recorded_encoding(const Value& value, DType type);

/// The reverse. A float value's encoding, with the ends of its grid, replaces all scales and ranges that the file gave
/// it, and the value is left without one.
void record_encoding(Value& value);

}  // namespace bitwright::tflite_format
