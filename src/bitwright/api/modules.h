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

struct Quantization {
  int weight_bits = 8;  ///< From 2 to 8, as is the next.
  int activation_bits = 8;
  /// How activations get their ranges: "moving-average", "maximum", or "learned", which learns the weights' steps too.
  std::string ranges = "moving-average";
  float momentum = 0.01F;  ///< The share of a batch in the moving average.

  /// As in Recipe. They decide which nodes compute on integers.
  std::string target;
  std::string placement = "smart";
  std::vector<std::string> exclude;
};

/// A module that computes what `module` will once it is exported as integers. It holds `module` as its child "model",
/// and so trains the same parameters.
///
/// `examples` give the types and shapes of the inputs. An extracted module needs none, and neither does a convolution
/// or a Sequential that starts with one.
ModulePtr quantized(ModulePtr module, const Quantization& options = {}, const std::vector<Tensor>& examples = {});

ModulePtr quantized_conv(int64_t in_channels, int64_t out_channels, const ConvOptions& conv = {},
                         const Quantization& options = {});
/// `weight` is [out, in / groups, height, width], and gives the kernel's size. `bias` may be no tensor.
ModulePtr quantized_conv(const Tensor& weight, const Tensor& bias, ConvOptions conv = {},
                         const Quantization& options = {});

/// Writes what the module computes in evaluation mode, replacing `path` atomically. An extracted module, quantized or
/// not, has the format of its model, and any other is ONNX. `examples` are as above; a quantized module has its own.
void export_model(Module& module, const std::filesystem::path& path, const std::vector<Tensor>& examples = {});

}  // namespace bitwright::nn
