// ONNX files to graphs and back, without loss.
#pragma once

#include <string>

#include "bitwright/base/files.h"
#include "bitwright/ir/graph.h"
#include "bitwright/plan/storage.h"

namespace bitwright::onnx_format {

/// External data is mapped, and must lie inside the model's folder.
StoredModel read(const Path& path);

/// A model held in memory. `name` stands for it in messages. It cannot have external data.
StoredModel parse(const Bytes& bytes, const std::string& name);

/// Replaces `path`, and its external data if it has any, atomically. Returns the bytes written in all.
uint64_t write(const Graph& graph, const Path& path, const Storage& storage = {});

}  // namespace bitwright::onnx_format
