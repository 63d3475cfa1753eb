// For tests: small graphs in TFLite's vocabulary, and their way through a file.
#pragma once

#include <functional>

#include "bitwright/base/error.h"
#include "bitwright/formats/tflite/model.h"
#include "bitwright/ir/test_graph.h"

namespace bitwright::tflite_format {

inline Bytes file_of(const Graph& graph, Dialect dialect = Dialect::TfLite, size_t inline_limit = kInlineLimit) {
  const TemporaryFolder folder;
  write(graph, folder / "model", dialect, inline_limit);
  return Bytes::of(read_text(folder / "model"));
}

inline Graph graph_of(const Bytes& file) { return parse(file, "model").graph; }
inline Graph reread(const Graph& graph, Dialect dialect = Dialect::TfLite) { return graph_of(file_of(graph, dialect)); }
inline Record tables_of(const Bytes& file) { return decode_model(file, schema_of(dialect_of(file).value())); }

inline Records& list_in(Record& record, const char* name) { return std::get<Records>(record.fields.at(name)); }
inline Record& main_of(Record& model) { return list_in(model, "subgraphs").at(0); }

/// The TFLite file of `graph` after a change to its tables.
inline Bytes edited_file(const Graph& graph, const std::function<void(Record&)>& edit) {
  Record model = to_model(graph, Dialect::TfLite);
  edit(model);
  return encode_model(model, schema_of(Dialect::TfLite));
}

/// The message of the Error that `action` throws; empty if it throws none.
inline std::string refusal(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& cause) {
    return cause.what();
  }
  return "";
}

/// y = FULLY_CONNECTED(x, w), whose values are 0, 1 and 2 in the order x, w, y.
inline Graph dense_layer() {
  TestGraph g;
  const ValueId x = g.input({1, 64});
  return g.returning({g.op("FULLY_CONNECTED", {x, g.random({2, 64}), kNone}, {}, Shape{1, 2})});
}

}  // namespace bitwright::tflite_format
