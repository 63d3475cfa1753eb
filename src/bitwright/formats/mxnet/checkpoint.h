// MXNet checkpoints: a -symbol.json file and a .params file. They are only read, and become ONNX graphs.
#pragma once

#include "bitwright/base/files.h"
#include "bitwright/formats/mxnet/params.h"
#include "bitwright/formats/mxnet/symbol.h"
#include "bitwright/ir/graph.h"

namespace bitwright::mxnet_format {

struct Checkpoint {
  Symbol symbol;
  Params params;
  Path symbol_file;
  Path params_file;
  uint64_t size = 0;  ///< Of both files.
};

/// Whether the name is that of either file of a checkpoint.
bool is_checkpoint(const Path& path);

/// Without `params_file`, it takes the one of the latest epoch beside the symbol.
Checkpoint read(const Path& symbol_file, const Path& params_file = {});

/// A graph of nothing but the inputs that the heads need, with as much of their shapes as the operators dictate.
/// Throws on an unknown operator and on a missing parameter.
Graph input_graph(const Checkpoint& checkpoint);

/// Completes the result of input_graph(), in which shapes may have been fixed. The more is known of them, the plainer
/// the ops. Values have MXNet's names, and each node lists the operator that it came from in `absorbed`.
Graph to_onnx(const Checkpoint& checkpoint, Graph inputs);

}  // namespace bitwright::mxnet_format
