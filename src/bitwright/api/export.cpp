#include "bitwright/api/checkpoints.h"
#include "bitwright/api/module_model.h"
#include "bitwright/api/quantized.h"
#include "bitwright/base/text.h"
#include "bitwright/numerics/finite.h"

namespace bitwright::nn {
namespace {

void require_finite(const Module& module) {
  for (const auto& [name, parameter] : module.state()) {
    if (all_finite(parameter->tensor())) continue;
    throw error("'{}' holds NaN or infinity, so the training has diverged; lower the learning rate", name);
  }
}

}  // namespace

void export_model(Module& module, const Path& path, const std::vector<Tensor>& examples) {
  require_writable(path);
  require_finite(module);
  const auto* own = dynamic_cast<const Quantized*>(&module);
  const OpenModel model = own != nullptr ? own->model() : model_of(module, inputs_of(module, examples));
  if (lacks_ranks(model)) throw error("{} does not tell its inputs' shapes; give extract an input_shape", model.name);
  require_suffix(*model.format, path);
  for (const Path& file : {path, Path(path) += ".data"}) require_distinct(file, model.stored.files);
  model.format->write(model.stored.graph, path, {});
}

}  // namespace bitwright::nn
