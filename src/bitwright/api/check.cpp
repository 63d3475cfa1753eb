#include "bitwright/api/check.h"

#include <ranges>

#include "bitwright/algorithms/feedback.h"
#include "bitwright/algorithms/reference.h"
#include "bitwright/api/explain.h"
#include "bitwright/api/image_metadata.h"
#include "bitwright/api/language_check.h"
#include "bitwright/api/saving.h"
#include "bitwright/base/text.h"
#include "bitwright/formats/onnx/halves.h"
#include "bitwright/ir/footprint.h"
#include "bitwright/plan/verify.h"
#include "bitwright/runtime/half_runner.h"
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

/// The result as the target's device computes it, where this machine's integer kernels may saturate.
LoadedModel as_on_device(LoadedModel loaded, const OpenModel& written, const Target& target) {
  if (target.exact_products && target.format == "onnx" && !is_on_openvino(loaded) &&
      !onnx_format::computes_in(written.stored.graph, DType::BFloat16)) {
    const SessionOptions options{.integer_kernels = false};
    loaded.runner = nullptr;  // One session at a time.
    loaded.runner = std::make_shared<Session>(written.stored.graph, options, written.name);
  }
  return loaded;
}

/// Runs the result again with every float16 value rounded, and keeps each output's worse figures.
void check_in_float16(Job& job, const Reference& reference, LoadedModel result, const OpenModel& written) {
  result.runner = half_runner(written.stored.graph, !job.target.exact_products, written.name);
  const std::vector<OutputReport> rounded = compare_in_use(reference, result, job.workers);
  const auto quality = [](const OutputReport& own) {
    return std::pair(own.finite, own.discrete ? -own.flips.value_or(0) : own.worst_slice_snr_db);
  };
  for (size_t i = 0; i < rounded.size(); ++i) {
    job.report.outputs[i] = std::ranges::min(job.report.outputs[i], rounded[i], {}, quality);
  }
  job.report.runtime += ", and with float16 rounding";
}

/// Where the target's runtime refuses it, the format's own may serve, so that the result's refusal is a failure.
std::optional<LoadedModel> load_float(Job& job) {
  if (job.target.runtime != Target::Runtime::Own) {
    std::vector<std::string> ignored;
    if (auto loaded = attempt(ignored, "", [&] { return load(job.model, job.original(), job.target); })) return loaded;
  }
  return attempt(job.report.warnings, "the result was not run, as the float model does not load: ", [&] {
    return load(job.model, job.original());
  });
}

/// Nothing, and a line in `failures`, if the target's runtime refuses the result. Throws if that is not its fault.
std::optional<LoadedModel> load_for_target(const Job& job, const OpenModel& written, const Graph& typed,
                                           std::vector<std::string>& failures) {
  auto result = attempt(failures, "", [&] { return load(written, typed, job.target); });
  if (result || job.target.runtime == Target::Runtime::Own) return result;
  std::vector<std::string> refusals;
  if (attempt(refusals, "", [&] { return load(job.model, job.original(), job.target); })) return result;
  throw error(
      "the runtime of the target {} cannot load the model even in float: {}. If the model is the cause, fix its shapes "
      "with --input-shape, cut it with --outputs, or choose --target {}",
      job.target.name, refusals.front(), job.format().default_target);
}

/// The float model is loaded only to tell whose fault a failure is.
void only_load(Job& job, const OpenModel& written, const Graph& typed) {
  std::vector<std::string> failures;
  if (const auto result = load_for_target(job, written, typed, failures)) {
    job.report.warnings.push_back(fmt::format(
        "the result loads ({}), but its error is unknown; give --data to measure it", result->runner->runtime()));
  } else if (load_float(job)) {
    job.report.failures.push_back(failures.front());
  }
}

/// Without data, a language model has the float model's own words to be held to.
void only_decode(Job& job, const OpenModel& written, const Graph& typed, LanguageCheck& language) {
  std::optional<LoadedModel> original = load_float(job);
  if (!original) return;
  {
    Reference reference(std::move(*original), {});
    language.start(reference, job.recipe.seed);
  }  // One session at a time.
  const auto result = load_for_target(job, written, typed, job.report.failures);
  if (!result) return;
  language.decode(*result);
  language.describe(job.report);
  if (job.report.language) job.report.runtime = result->runner->runtime();
  job.report.warnings.emplace_back("a few tokens show little of the error; give --data with a text to measure it");
}

void run_both(Job& job, const OpenModel& written, const Graph& typed, const Samples& samples, LanguageCheck& language) {
  Report& report = job.report;
  std::optional<LoadedModel> original = load_float(job);
  job.workers.poll();
  if (!original) return;
  Reference reference(std::move(*original), samples);
  language.start(reference, job.recipe.seed);
  if (is_large(job.original())) {
    reference.time(job.workers);
    reference.record(job.original(), job.workers);
  }
  auto result = load_for_target(job, written, typed, report.failures);
  if (!result) return;
  report.runtime = result->runner->runtime();
  if (job.target.runtime == Target::Runtime::OpenVino && !is_on_openvino(*result)) {
    report.notes.emplace_back("this is ONNX Runtime's speed; OpenVINO's needs the Python package, with openvino");
  }
  if (std::ranges::any_of(typed.bodies | std::views::drop(1), &Body::entry)) {
    report.notes.push_back(fmt::format("of the signatures, only the first ('{}') was run", typed.main().name));
  }
  report.evaluation_samples = samples.count;
  report.speed = reference.compare_speed(*result, job.workers);
  LoadedModel interface{.name = result->name, .inputs = result->inputs, .outputs = result->outputs};
  if (report.outputs.empty() || language.applies()) {
    const LoadedModel on_device = as_on_device(std::move(*result), written, job.target);
    report.outputs = compare_in_use(reference, on_device, job.workers);
    language.decode(on_device);
    language.describe(report);
    reference.watch(nullptr);
  }
  if (job.target.format == "onnx" && onnx_format::computes_in(typed, DType::Float16)) {
    check_in_float16(job, reference, std::move(interface), written);
  }
  judge(report);
}

/// By more than scales and conversions account for.
bool has_grown(const Report& report) {
  constexpr uint64_t kSlack = 100'000;
  return report.size_after > report.size_before + report.size_before / 10 + kSlack;
}

}  // namespace

OpenModel write_result(const Job& job, const Graph& lowered, const TemporaryFolder& folder) {
  const Format& format = job.format();
  // The name of the external data is part of the file's size, so it is the model's name that avoids a clash.
  const Saving saving(job);
  const Path path = folder / ((saving.external_data().starts_with('a') ? "b" : "a") + format.suffix);
  const uint64_t size = saving.write_model(lowered, path);
  OpenModel written{"the result", &format, format.read(path)};
  written.stored.size = size;
  return written;
}

LoadedModel load_result(const Job& job, const OpenModel& written) {
  const Graph typed = job.format().lift(written.stored.graph);
  LoadedModel loaded = load(written, typed);
  if (job.target.format != "onnx" || !onnx_format::computes_in(typed, DType::Float16)) {
    return as_on_device(std::move(loaded), written, job.target);
  }
  loaded.runner = half_runner(written.stored.graph, !job.target.exact_products, written.name);
  return loaded;
}

void check(Job& job, const Graph& lowered, const Samples& samples) {
  const Format& format = job.format();
  const TemporaryFolder folder;
  const OpenModel written = write_result(job, lowered, folder);
  const Graph typed = format.lift(written.stored.graph);

  job.report.size_after = written.stored.size;
  if (has_grown(job.report)) {
    job.report.warnings.emplace_back(
        "the result is larger than the model was; --report says what stayed float, and why");
  }
  std::ranges::copy(violations(typed, format, job.target), std::back_inserter(job.report.failures));
  job.report.quantized_ports = quantized_ports(typed);
  if (job.target.microcontroller) {
    job.report.footprint = {written.stored.size, peak_activation_bytes(written.stored.graph)};
  }
  std::ranges::copy(metadata_warnings(written), std::back_inserter(job.report.warnings));
  job.workers.poll();
  if (job.recipe.no_check) return;
  LanguageCheck language(job.model, job.workers);
  if (samples.count == 0) {
    return language.decodes() ? only_decode(job, written, typed, language) : only_load(job, written, typed);
  }
  run_both(job, written, typed, samples, language);
  if (wants_layers(job.recipe) && !job.report.outputs.empty()) {
    explain_layers(job.report, job.model, written, samples, job.recipe, job.target, job.workers);
  }
}

}  // namespace bitwright
