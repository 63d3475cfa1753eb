#include "bitwright/runtime/half_runner.h"

#include "bitwright/formats/onnx/rewrite_steps.h"
#include "bitwright/formats/onnx/shapes.h"
#include "bitwright/numerics/halves.h"
#include "bitwright/runtime/probes.h"

namespace bitwright {
namespace {

class HalfRunner final : public Runner {
 public:
  HalfRunner(const Graph& wide, const SessionOptions& options, std::vector<DType> types, const std::string& name)
      : session_(wide, options, name), types_(std::move(types)) {}

  std::vector<Tensor> run(const std::vector<Tensor>& inputs) const override {
    const Observer round = [&](const Probed& probed) {
      round_to_half(probed.values, types_[probed.index], probed.replacement.data());
    };
    return observing_with(round, [&] { return session_.run(inputs); });
  }

  std::string runtime() const override { return "simulated on " + session_.runtime(); }

 private:
  Session session_;
  std::vector<DType> types_;  ///< By probe.
};

}  // namespace

std::shared_ptr<const Runner> half_runner(const Graph& graph, bool integer_kernels, const std::string& name) {
  const Graph narrow = onnx_format::infer_shapes(onnx_format::lift_constants(graph));
  const Graph wide = onnx_format::widen_halves(narrow);
  const Uses uses(wide);
  SessionOptions options{.integer_kernels = integer_kernels, .keeps_outputs = true};
  std::vector<DType> types;
  // A Scan needs the shapes of its body's outputs, and the runtime infers none across a probe.
  std::vector<bool> scanned(wide.bodies.size());
  for (const Node& node : wide.nodes) {
    for (const BodyId body : node.bodies()) scanned[body] = node.is("Scan");
  }
  for (ValueId id = 0; id < std::ssize(narrow.values); ++id) {
    const DType type = narrow.values[id].dtype;
    if (!is_half(type) || wide.values[id].dtype == type || uses.producer(id) == kNone) continue;
    if (scanned[wide.values[id].body]) continue;
    options.probes.push_back(id);
    types.push_back(type);
  }
  return std::make_shared<HalfRunner>(wide, options, std::move(types), name);
}

}  // namespace bitwright
