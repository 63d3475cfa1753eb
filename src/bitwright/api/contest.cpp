#include "bitwright/api/contest.h"

#include "bitwright/algorithms/fidelity.h"
#include "bitwright/formats/onnx/format.h"
#include "bitwright/runtime/session.h"

namespace bitwright {
namespace {

constexpr size_t kCachedBytes = size_t{64} << 20U;

LoadedModel load_view(const Job& job, const Graph& stored, const std::string& name) {
  const Format& onnx = onnx_format::format();
  const bool is_onnx = &job.format() == &onnx;
  const Graph view = is_onnx ? onnx.to_onnx(stored) : onnx_view(job.format(), stored);
  const Graph typed = onnx.lift(view);
  const bool native = is_onnx && !job.target.exact_products;
  LoadedModel model{name, std::make_shared<Session>(view, SessionOptions{.integer_kernels = native}, name),
                    input_values(typed)};
  for (const ValueId id : typed.main().outputs) model.outputs.push_back(typed.values[id]);
  return model;
}

/// The float model's outputs. As many as fit a small budget are computed only once.
class Expected {
 public:
  Expected(LoadedModel model, size_t count) : model_(std::move(model)), cache_(count) {}

  const LoadedModel& model() const { return model_; }

  /// May be called from several threads, each with its own index.
  std::vector<Tensor> of(size_t index, const Sample& sample) {
    if (!cache_[index].empty()) return cache_[index];
    std::vector<Tensor> outputs = run_real(model_, model_.inputs, sample);
    size_t bytes = 0;
    for (const Tensor& output : outputs) bytes += output.bytes().view.size();
    if (bytes * cache_.size() <= kCachedBytes) cache_[index] = outputs;
    return outputs;
  }

 private:
  LoadedModel model_;
  std::vector<std::vector<Tensor>> cache_;
};

double worst_snr(const LoadedModel& model, Expected& expected, const Samples& samples, const Workers& workers) {
  std::vector<Fidelity> outputs(std::min(model.outputs.size(), expected.model().outputs.size()));
  workers.for_each_then("choosing", samples.count, [&](size_t index) {
    const Sample sample = samples.read(index);
    return [&, wanted = expected.of(index, sample), got = run_real(model, expected.model().inputs, sample)] {
      for (size_t i = 0; i < outputs.size(); ++i) {
        if (wanted[i] && got[i]) outputs[i].add(wanted[i], got[i]);
      }
    };
  });
  double worst = kIdenticalDb;
  for (const Fidelity& output : outputs) {
    const OutputReport report = output.report();
    if (report.has_signal) worst = std::min(worst, report.snr_db);
  }
  return worst;
}

}  // namespace

size_t closest_to_float(const Job& job, const Graph& graph, std::span<const Graph> entrants, const Samples& samples) {
  Expected expected(load_view(job, graph, job.model.name), samples.count);
  std::vector<double> scores;
  for (const Graph& typed : entrants) {
    const LoadedModel model = load_view(job, job.format().lower(typed, job.target), "the result");
    scores.push_back(worst_snr(model, expected, samples, job.workers));
  }
  return std::ranges::max_element(scores) - scores.begin();
}

}  // namespace bitwright
