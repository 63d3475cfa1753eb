// The Model table to a graph and back.
//
// Each `extra` is the packed table without the fields that the graph models. Besides:
// - A node's has "op", "version" (see op_versions.h) and "options", the name of its option table.
// - The graph's has "identifier", "zip" and "fingerprint"; its metadata hold their bytes as "data"; and its signatures
//   name each tensor by ValueId and by its "position" among the body's inputs or outputs.
#pragma once

#include "bitwright/formats/tflite/record.h"

namespace bitwright::tflite_format {

/// In the byte that once held every op's code, this means that the code is in the wider field.
inline constexpr int64_t kWideCode = 127;

/// Checks every index. `file` is where buffers past the flatbuffer are found.
Graph to_graph(Record model, const Bytes& file, const Schema& schema);

/// With all buffers inside.
Record to_model(const Graph& graph, Dialect dialect);

/// Changes when a node or a tensor comes, goes or moves, or a tensor's size changes.
int64_t fingerprint(const Graph& graph);

/// A flatbuffer ends at 2 GB. This leaves room for all but the buffers and custom options.
inline constexpr size_t kInlineLimit = (size_t{1} << 31) - (size_t{1} << 28);

/// write(), with buffers and custom options after the flatbuffer if they pass `inline_limit` bytes together.
uint64_t write(const Graph& graph, const Path& path, Dialect dialect, size_t inline_limit);

}  // namespace bitwright::tflite_format
