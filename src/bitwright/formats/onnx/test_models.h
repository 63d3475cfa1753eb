// For this folder's tests: models from ONNX's text syntax, and files as plain protobuf sees them.
#pragma once

#include <gmock/gmock.h>
#include <onnx/checker.h>
#include <onnx/defs/parser.h>

#include "bitwright/base/error.h"
#include "bitwright/formats/onnx/file.h"

namespace bitwright::onnx_format {

/// `text` is a graph, and any functions after it. It may use the domain "own".
inline onnx::ModelProto model_from(const std::string& text, int opset = 17, int ir_version = 8) {
  const std::string whole = "<ir_version: " + std::to_string(ir_version) + R"(, opset_import: ["own": 2, "": )" +
                            std::to_string(opset) + "]>" + text;
  onnx::ModelProto model;
  const auto status = onnx::OnnxParser::Parse(model, whole.c_str());
  if (!status.IsOK()) throw std::logic_error(status.ErrorMessage());
  return model;
}

inline Graph graph_from(const onnx::ModelProto& model) {
  return parse(Bytes::of(model.SerializeAsString()), "m.onnx").graph;
}

inline onnx::ModelProto model_in(const Path& path) {
  onnx::ModelProto model;
  EXPECT_TRUE(model.ParseFromString(read_text(path)));
  return model;
}

inline onnx::ModelProto written(const Graph& graph) {
  const TemporaryFolder folder;
  write(graph, folder / "m.onnx");
  return model_in(folder / "m.onnx");
}

inline auto fails_with(const std::string& part) { return testing::ThrowsMessage<Error>(testing::HasSubstr(part)); }

}  // namespace bitwright::onnx_format
