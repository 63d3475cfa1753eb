#include "bitwright/api/contest.h"

#include "bitwright/algorithms/feedback.h"
#include "bitwright/formats/onnx/format.h"
#include "bitwright/runtime/session.h"

namespace bitwright {
namespace {

LoadedModel load_view(const Job& job, const Graph& stored, const std::string& name) {
  const Format& onnx = onnx_format::format();
  const bool is_onnx = job.format().is_onnx();
  const Graph view = is_onnx ? onnx.to_onnx(stored) : onnx_view(job.format(), stored);
  const Graph typed = onnx.lift(view);
  const bool native = is_onnx && !job.target.exact_products;
  return {name, std::make_shared<Session>(view, SessionOptions{.integer_kernels = native}, name), input_values(typed),
          output_values(typed)};
}

double worst_snr(const std::vector<OutputReport>& outputs) {
  double worst = kIdenticalDb;
  for (const OutputReport& output : outputs) {
    if (output.has_signal) worst = std::min(worst, output.snr_db);
  }
  return worst;
}

}  // namespace

size_t closest_to_float(const Job& job, const Graph& graph, std::span<const Graph> entrants, const Samples& samples) {
  Reference reference(load_view(job, graph, job.model.name), samples);
  reference.record(graph, job.workers);
  std::vector<double> scores;
  for (const Graph& typed : entrants) {
    const LoadedModel model = load_view(job, job.format().lower(typed, job.target), "the result");
    scores.push_back(worst_snr(compare_in_use(reference, model, job.workers)));
  }
  return std::ranges::max_element(scores) - scores.begin();
}

}  // namespace bitwright
