#include "bitwright/api/idle_options.h"

#include "bitwright/base/text.h"

namespace bitwright {

std::vector<std::string> idle_options(const Job& job, const Plan& plan, bool has_data) {
  std::vector<const Precision*> used = named_precisions(job);
  for (const Decision& decision : plan.decisions) {
    if (decision.quantized()) used.push_back(&job.target.precision(decision.precision));
  }
  const bool has_activations = std::ranges::any_of(used, [](const auto* own) { return own->activations.has_value(); });
  const bool has_codes = std::ranges::any_of(used, [](const auto* own) { return !is_float(own->weights.type); });
  const auto any_quantizer = [&](auto has) {
    return std::ranges::any_of(plan.quantizers, [&](const Quantizer& own) { return has(own.encoding.scheme); });
  };
  const bool has_blocks = any_quantizer([](const Scheme& own) { return own.granularity.blockwise(); });
  const bool has_integer_ends = std::ranges::any_of(plan.at, [&](const auto& entry) {
    return entry.first.is_end() && !is_float(plan.quantizers[entry.second].encoding.scheme.type);
  });

  const Recipe& asked = job.recipe;
  const Recipe defaults;
  std::vector<std::string> warnings;
  const auto warn_if = [&](bool idle, std::string_view option, std::string_view subject) {
    if (!idle) return;
    warnings.push_back(
        fmt::format("{} is about {}, and this {} model has none; leave it out", option, subject, job.report.precision));
  };
  const bool names_ranges = asked.ranges != defaults.ranges && asked.ranges != "run-time";
  warn_if(names_ranges && !has_activations && !has_integer_ends, "--ranges", "calibrated activations");
  warn_if(asked.placement != defaults.placement && !has_activations, "--placement", "integer ops between layers");
  warn_if(!job.replay.granularity.empty() && !has_codes, "--granularity", "integer weights");
  warn_if(job.replay.block_size != 0 && !has_blocks, "--block-size", "weights with a scale per block");
  warn_if(asked.effort == "max" && !has_codes, "--effort max", "integer weights");
  if (asked.effort == "max" && has_codes && !has_data) {
    warnings.emplace_back("--effort max learns from samples, so it did nothing; give --data");
  }
  return warnings;
}

}  // namespace bitwright
