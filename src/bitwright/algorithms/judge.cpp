// From measurements to a verdict.
#include "bitwright/algorithms/compare.h"
#include "bitwright/base/text.h"

namespace bitwright {
namespace {

constexpr double kPoorDb = 10;
constexpr double kCollapsedFlips = 50;  // percent of an integer output's elements
constexpr double kPoorFlips = 10;
constexpr double kSlower = 1.05;

constexpr std::string_view kAdvice =
    "check that the data is preprocessed as the model expects, or try --precision int16 or --exclude";
constexpr std::string_view kSliceAdvice =
    "its values are too small to share a scale with the rest; try --precision int16, --exclude the last nodes, or cut "
    "them off with --outputs";

void judge_flips(const OutputReport& output, Report& report) {
  const double flips = output.flips.value_or(0);
  if (flips > kCollapsedFlips) {
    report.failures.push_back(
        fmt::format("output '{}' collapsed: {:.1f}% of its elements differ; {}", output.name, flips, kAdvice));
  } else if (flips > kPoorFlips) {
    report.warnings.push_back(fmt::format("output '{}': {:.1f}% of its elements differ", output.name, flips));
  }
}

void judge_noise(const OutputReport& output, Report& report) {
  const bool blame_slice = !output.worst_slice.empty() && output.snr_db >= kCollapsedDb;
  const std::string part = fmt::format("output '{}'{}", output.name, blame_slice ? output.worst_slice : "");
  const double snr_db = blame_slice ? output.worst_slice_snr_db : output.snr_db;
  if (snr_db < kCollapsedDb) {
    const std::string_view advice = blame_slice && output.snr_db >= kPoorDb ? kSliceAdvice : kAdvice;
    report.failures.push_back(fmt::format("{} collapsed to {:.1f} dB; {}", part, snr_db, advice));
  } else if (snr_db < kPoorDb) {
    report.warnings.push_back(fmt::format("{} keeps only {:.1f} dB; measure your task's accuracy", part, snr_db));
  }
}

void judge_output(const OutputReport& output, Report& report) {
  if (output.unmatched_samples > 0) {
    report.warnings.push_back(fmt::format("output '{}' differs in size on {}, which its figures leave out", output.name,
                                          counted(output.unmatched_samples, "sample")));
  }
  if (!output.finite) {
    report.failures.push_back(
        fmt::format("output '{}' holds NaN or infinity where the float model's does not; {}", output.name, kAdvice));
  } else if (!output.has_signal) {
    report.warnings.push_back(fmt::format(
        "output '{}' was not judged: these samples gave no nonzero values to compare; try other data", output.name));
  } else if (output.discrete) {
    judge_flips(output, report);
  } else {
    judge_noise(output, report);
  }
}

}  // namespace

void judge(Report& report) {
  for (const OutputReport& output : report.outputs) judge_output(output, report);
  if (report.speed && report.speed->after_ms > kSlower * report.speed->before_ms) {
    report.warnings.emplace_back("the float model is faster on this machine; time both where they will run");
  }
}

}  // namespace bitwright
