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

/// The same with external data, in files of at most `shard_size` bytes. A larger tensor has a file to itself.
uint64_t write_in_shards(const Graph& graph, const Path& path, const Storage& storage, uint64_t shard_size);
/// NAME, NAME_1, NAME_2 and so on.
std::string shard_name(const std::string& first, size_t index);

}  // namespace bitwright::onnx_format
