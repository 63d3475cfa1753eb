// Private to this folder: between ONNX's protobuf messages and graphs.
//
// The `extra` fields hold serialised messages, without what the graph models:
//   Graph  a ModelProto. Its opset_import gives the order of the domains, and the versions that the file had.
//   Body   a GraphProto.
//   Node   a NodeProto, with an entry for each attribute that had more than a name and a value.
//   Value  a GraphProto with at most one entry in each of `input` (how a body's inputs or outputs declared it),
//          `value_info`, `initializer` and `sparse_initializer`. A tensor that has no DType keeps its elements there.
#pragma once

#include <onnx/onnx_pb.h>

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "bitwright/base/files.h"
#include "bitwright/ir/graph.h"

namespace bitwright::onnx_format {

template <class Message>
Message message_of(const std::string& extra) {
  Message message;
  static_cast<void>(message.ParseFromString(extra));  // We serialised it ourselves.
  return message;
}

inline std::string domain_of(const std::string& stored) { return stored == "ai.onnx" ? "" : stored; }

/// A model whose main graph's initializers have their raw_data apart, where it lies in the file if possible.
struct Decoded {
  onnx::ModelProto model;
  std::unordered_map<const onnx::TensorProto*, Bytes> raw_data;
};

/// With `mapped`, `bytes` come from map_file(), and their pages are given back as they are passed.
Decoded decode(const Bytes& bytes, bool mapped);

/// Finds the elements of a model's tensors, wherever they are stored.
class TensorReader {
 public:
  /// Without a folder, external data is an error.
  TensorReader(std::unordered_map<const onnx::TensorProto*, Bytes> raw_data, std::optional<Path> folder)
      : raw_data_(std::move(raw_data)), folder_(std::move(folder)) {}

  /// Leaves in `proto` only what a Tensor does not hold. For a type that has no DType it returns no tensor, and embeds.
  Tensor take(onnx::TensorProto& proto);

  /// Makes a message that only passes through independent of the model's files.
  void embed(onnx::TensorProto& proto);
  void embed(onnx::SparseTensorProto& proto);
  void embed(onnx::AttributeProto& proto);
  void embed(onnx::GraphProto& proto);
  void embed(onnx::FunctionProto& proto);

  /// The external files that were read.
  const std::map<Path, Bytes>& files() const { return files_; }

 private:
  std::optional<Bytes> take_stored_apart(onnx::TensorProto& proto);
  Bytes external(const onnx::TensorProto& proto);
  const Bytes& file(const std::string& location);

  std::unordered_map<const onnx::TensorProto*, Bytes> raw_data_;
  std::optional<Path> folder_;
  std::map<Path, Bytes> files_;
};

/// Sets the value's type and shape to what `type` says of them, if anything.
void read_type(const onnx::TypeProto& type, Value& value);

/// The nodes stay in the file's order.
Graph from_proto(onnx::ModelProto& model, TensorReader& tensors);

/// A model whose large tensors have no elements yet.
struct Skeleton {
  struct Large {
    onnx::TensorProto* proto;  ///< Inside `model`.
    Bytes bytes;
  };
  std::unique_ptr<onnx::ModelProto> model = std::make_unique<onnx::ModelProto>();
  std::vector<Large> large;
};

enum class Purpose {
  File,
  Inference,  ///< Every value goes by its unique name and declares what is known of it.
};

/// The graph must be sorted.
Skeleton to_proto(const Graph& graph, Purpose purpose);

/// All of the model but its graph.
onnx::ModelProto header_of(const Graph& graph, bool has_unlisted_initializers);

}  // namespace bitwright::onnx_format
