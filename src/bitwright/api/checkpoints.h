// MXNet checkpoints, which every command treats as ONNX models. Not installed.
#pragma once

#include "bitwright/api/models.h"
#include "bitwright/data/samples.h"

namespace bitwright {

bool is_checkpoint(const Model& model);

/// The recipe's outputs spare it the operators after them, and its input shapes give it plainer ops.
OpenModel open_checkpoint(const Model& model, const Recipe& recipe);

/// Whether it is a checkpoint that does not tell how many axes one of its inputs has.
bool lacks_ranks(const OpenModel& model);

/// Such inputs get a batch axis if the model runs only with one. `samples` feed `inputs`.
Samples with_needed_batch_axes(Samples samples, const std::vector<Value>& inputs, const LoadedModel& loaded);

/// Gives such inputs the ranks of the first sample, if there is one. For a target that needs fixed shapes, all of a
/// checkpoint's inputs get its sizes too.
void take_shapes(OpenModel& model, const Samples& samples, const Target& target);

/// The graph as an ONNX file would hold it: without a checkpoint's names for its nodes.
Graph as_written(const OpenModel& model);

}  // namespace bitwright
