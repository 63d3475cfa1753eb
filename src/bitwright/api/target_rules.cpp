#include "bitwright/api/target_rules.h"

#include <fmt/ranges.h>

#include "bitwright/base/text.h"
#include "bitwright/formats/onnx/integer_forms.h"
#include "bitwright/formats/tflite/prepare.h"
#include "bitwright/plan/limits.h"
#include "bitwright/plan/verify.h"

namespace bitwright {
namespace {

Graph rewritten(Job& job, Graph graph) {
  const Target& target = job.target;
  if (target.format != "onnx") {
    return target.static_shapes ? tflite_format::with_constant_shapes(std::move(graph)) : graph;
  }
  if (target.ops.contains("LayerNormalization")) graph = onnx_format::fuse_layer_norms(std::move(graph));
  if (target.ops.contains("Gelu")) graph = onnx_format::fuse_gelus(std::move(graph));
  if (target.mask_value < 0) graph = onnx_format::soften_masks(std::move(graph), target.mask_value, job.report.notes);
  return graph;
}

}  // namespace

void fix_open_batches(Job& job) {
  if (!job.target.static_shapes || job.target.open_batch == Target::OpenBatch::Refused) return;
  Recipe fixed;
  for (const Value& input : input_values(job.original())) {
    if (!has_only_open_batch(input)) continue;
    Shape sizes = sizes_of(input.shape.value());
    sizes[0] = 1;
    fixed.input_shape.push_back(fmt::format("{}={}", input.name, fmt::join(sizes, "x")));
    job.report.notes.push_back(fmt::format(
        "the target needs fixed shapes, so '{}' now has a batch of 1; --input-shape chooses another", input.name));
  }
  job.model = with_interface(std::move(job.model), fixed);
}

Graph within_rules(Job& job, Graph prepared) {
  Graph graph = rewritten(job, std::move(prepared));
  const std::vector<std::string> broken = limit_violations(graph, job.format(), job.target, false);
  if (broken.empty()) return graph;
  throw error(
      "{} cannot meet the rules of the target {}: {}; change the model, cut it before that with --outputs, or choose "
      "--target {}",
      job.model.name, job.target.name, join_some(broken), job.format().default_target);
}

}  // namespace bitwright
