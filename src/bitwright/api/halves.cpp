#include "bitwright/api/halves.h"

#include "bitwright/algorithms/overflow.h"
#include "bitwright/base/text.h"
#include "bitwright/plan/halves.h"

namespace bitwright {
namespace {

/// The precision of the nodes that stay float; null for float32.
const Precision* rest_precision(const Job& job) {
  const Precision& main = job.target.precision(job.recipe.precision);
  if (main.computes) return &main;
  return job.recipe.float_type == "fp16" ? &job.target.precision("fp16") : nullptr;
}

bool computes_in_halves(const Job& job) {
  return rest_precision(job) != nullptr || std::ranges::any_of(named_precisions(job), &Precision::computes);
}

/// The op as the model or the lists spell it.
std::string known_op(const Job& job, const std::string& op) {
  std::set<std::string> known;
  for (const HalfRule& rule : job.target.half_ops) known.insert(rule.op);
  for (const Node& node : job.original().nodes) known.insert(qualified_op(node));
  if (known.contains(op)) return op;
  const auto found = std::ranges::find(known, lower_case(op), lower_case);
  if (found != known.end()) return *found;
  throw error("--half-op: neither the model nor the target's lists have the op '{}'{}", op,
              suggestion(op, std::vector(known.begin(), known.end())));
}

void describe(Job& job, const Plan& plan, size_t unsafe, bool has_data) {
  size_t in_float16 = 0;
  size_t with_zeros = 0;
  bool only_stored = false;
  for (const Decision& decision : plan.decisions) {
    if (!decision.quantized()) continue;
    const Precision& precision = job.target.precision(decision.precision);
    only_stored = only_stored || (!precision.computes && precision.weights.type == DType::BFloat16);
    if (!precision.computes) continue;
    in_float16 += precision.weights.type == DType::Float16 ? 1 : 0;
    with_zeros += decision.reason.empty() ? 0 : 1;
  }
  std::vector<std::string>& notes = job.report.notes;
  if (only_stored) {
    notes.push_back(fmt::format(
        "the target {} has no bfloat16 kernels, so weights are stored in bfloat16 and computed in float32: the file is "
        "smaller, but not faster",
        job.target.name));
  }
  if (unsafe > 0) notes.push_back(fmt::format("the samples keep {} in float32", counted(unsafe, "node")));
  if (with_zeros > 0) {
    notes.push_back(fmt::format("tiny weights round to zero in {}; --report lists them", counted(with_zeros, "node")));
  }
  if (in_float16 == 0) return;
  notes.emplace_back("most CPUs compute float16 in float32; measure the speed on the GPU or accelerator");
  if (!has_data) job.report.warnings.emplace_back("values past 65504 overflow float16; give --data to find them");
}

/// One warning, for the branches that calibration has not named already.
void warn_of_unreached(std::vector<std::string>& warnings, const std::set<std::string>& branches) {
  std::vector<std::string> untold;
  for (const std::string& branch : branches) {
    const auto names_it = [&](const std::string& warning) { return warning.find(branch) != std::string::npos; };
    if (std::ranges::none_of(warnings, names_it)) untold.push_back(branch);
  }
  if (untold.empty()) return;
  warnings.push_back(
      fmt::format("no sample reached {}, so float16 may overflow there; add samples that do", join_some(untold, 2)));
}

}  // namespace

void take_half_options(Job& job) {
  const Precision& main = job.target.precision(job.recipe.precision);
  if (job.recipe.float_type == "fp16") {
    if (is_float(main.weights.type) && !(main.computes && main.weights.type == DType::Float16)) {
      throw usage_error("--float-type fp16 is for what an integer precision leaves float, not {}; try --precision fp16",
                        main.name);
    }
    if (!job.target.precision("fp16").computes) throw error("the target {} cannot compute in fp16", job.target.name);
  }
  for (const Precision* own : named_precisions(job)) {
    if (!job.recipe.convert_at_run_time || !is_float(own->weights.type) || own->computes) continue;
    throw usage_error("on the target {}, {} only stores the weights, so --convert-at-run-time would change nothing",
                      job.target.name, own->name);
  }
  if (job.format().retyping == nullptr && std::ranges::any_of(job.target.precisions, &Precision::computes)) {
    throw error("the target {}: {} models cannot compute in 16-bit floats; remove 'computes'", job.target.name,
                job.format().name);
  }
  if (!job.recipe.half_op.empty() && !computes_in_halves(job)) {
    throw usage_error("--half-op would change nothing, as {} does not compute in 16-bit floats on the target {}",
                      main.name, job.target.name);
  }
  for (const std::string& move : job.recipe.half_op) {
    const size_t sign = move.rfind('=');
    if (sign == std::string::npos) throw usage_error("--half-op '{}': write OP=LIST, as in Softmax=low", move);
    HalfRule rule = half_rule(move.substr(0, sign), move.substr(sign + 1));
    rule.op = known_op(job, rule.op);
    job.target.half_ops.push_back(std::move(rule));
  }
}

bool has_only_floats(const Job& job) {
  return std::ranges::all_of(named_precisions(job), [](const Precision* own) { return is_float(own->weights.type); });
}

void plan_halves(Job& job, Planned& planned, const Samples& samples) {
  HalfChoices half{rest_precision(job), job.recipe.convert_at_run_time};
  const bool has_data = samples.count > 0 || planned.stats.samples > 0;
  if (computes_in_halves(job)) {
    const auto plan = [&] {
      return with_halves(planned.plan, planned.graph, job.format(), job.target, planned.choices, half);
    };
    Plan whole = plan();
    Overflow found = samples.count > 0 ? unsafe_in_float16(planned.graph, whole, samples, job.workers)
                                       : unsafe_in_float16(planned.graph, whole, planned.stats);
    half.unsafe = std::move(found.unsafe);
    warn_of_unreached(job.report.warnings, found.unreached);
    planned.plan = half.unsafe.empty() ? std::move(whole) : plan();
    planned.calibrated = planned.calibrated || samples.count > 0;
  }
  describe(job, planned.plan, half.unsafe.size(), has_data);
}

}  // namespace bitwright
