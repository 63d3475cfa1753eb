// Modules from model files, their quantization, and files from modules. See docs/quantized-modules.md.
#pragma once

#include "bitwright/api/commands.h"
#include "bitwright/nn/conv.h"

namespace bitwright::nn {

struct ExtractOptions {
  std::vector<std::string> input_shape;  ///< As in Recipe.
  /// Batch norms keep to their stored statistics in training too, which suits small batches.
  bool freeze_statistics = false;
};

/// The part of a float model between the named tensors, as a module in training mode. No names mean the model's own
/// inputs, or its own outputs. Parameters and buffers have the names and the layouts that they have in the file.
ModulePtr extract(const Model& model, const std::vector<std::string>& inputs = {},
                  const std::vector<std::string>& outputs = {}, const ExtractOptions& options = {});

}  // namespace bitwright::nn
