#include "bitwright/api/check.h"

#include "bitwright/base/text.h"
#include "bitwright/plan/verify.h"
#include "bitwright/runtime/session.h"

namespace bitwright {
namespace {

/// The result of `action`, or nothing and a line in `complaints` if it finds fault with a model.
template <class Action>
auto attempt(std::vector<std::string>& complaints, std::string_view prefix, Action action)
    -> std::optional<decltype(action())> {
  try {
    return action();
  } catch (const Error& failure) {
    if (failure.kind() != Error::Kind::Input) throw;
    complaints.push_back(fmt::format("{}{}", prefix, failure.what()));
    return std::nullopt;
  }
}

/// The outputs are those of `judged`, and the speed is that of `timed`.
void measure(Report& report, const LoadedModel& reference, const LoadedModel& judged, const LoadedModel& timed,
             const Samples& samples, const Workers& workers) {
  report.runtime = timed.runner->runtime();
  report.evaluation_samples = samples.count;
  report.outputs = compare_outputs(reference, judged, samples, workers);
  report.speed = compare_speed(reference, timed, samples.read(0), workers);
  judge(report);
}

/// The result as the target's device computes it, where this machine's integer kernels may saturate.
LoadedModel as_on_device(LoadedModel loaded, const OpenModel& written, const Target& target) {
  if (target.exact_products && target.format == "onnx") {
    const SessionOptions options{.integer_kernels = false};
    loaded.runner = std::make_shared<Session>(written.stored.graph, options, written.name);
  }
  return loaded;
}

void run_both(Job& job, const OpenModel& written, const Graph& typed, const Samples& samples) {
  Report& report = job.report;
  const auto reference = attempt(report.warnings, "the result was not run, as the float model does not load: ", [&] {
    return load(job.model, job.original());
  });
  job.workers.poll();
  if (!reference) return;
  const auto result = attempt(report.failures, "", [&] { return load(written, typed); });
  if (!result) return;
  if (samples.count == 0) {
    report.warnings.push_back(fmt::format("the result loads on {}, but its error is unknown; give --data to measure it",
                                          result->runner->runtime()));
    return;
  }
  measure(report, *reference, as_on_device(*result, written, job.target), *result, samples, job.workers);
}

}  // namespace

void check(Job& job, const Graph& lowered, const Samples& samples) {
  const Format& format = job.format();
  const TemporaryFolder folder;
  // The name of the external data is part of the file's size, so it is the model's name that avoids a clash.
  const std::string& data = job.recipe.external_data;
  const Path path = folder / ((data.starts_with('a') ? "b" : "a") + format.suffix);
  job.report.size_after = format.write(lowered, path, {data});
  const OpenModel written{"the result", &format, format.read(path)};
  const Graph typed = format.lift(written.stored.graph);

  job.report.failures = violations(typed, format, job.target);
  job.report.quantized_ports = quantized_ports(typed);
  job.workers.poll();
  if (!job.recipe.no_check) run_both(job, written, typed, samples);
}

void measure(Report& report, const LoadedModel& reference, const LoadedModel& other, const Samples& samples,
             const Workers& workers) {
  measure(report, reference, other, other, samples, workers);
}

}  // namespace bitwright
