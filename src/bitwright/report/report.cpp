#include "bitwright/report/report.h"

#include <algorithm>
#include <map>

#include "bitwright/base/text.h"
#include "bitwright/report/layout.h"

namespace bitwright {
namespace {

constexpr size_t kMostOutputs = 5;
constexpr size_t kMostReasons = 4;
constexpr size_t kMostEpochs = 6;
constexpr size_t kMostLines = 3;  // of any other list

std::string model_line(const Report& report) {
  std::string line = shortened(report.model, 60);
  if (!report.precision.empty()) line += ", " + report.precision;
  if (!report.target.empty()) line += " for " + report.target;
  return line;
}

std::string verdict_line(const Report& report) {
  if (report.runtime.empty()) return report.passed() ? "not run, so its accuracy is unknown" : "FAIL, and not run";
  return fmt::format("{}, {}{}", report.passed() ? "pass" : "FAIL",
                     report.runtime.starts_with("simulated") ? "" : "run on ", report.runtime);
}

std::string size_line(const Report& report) {
  std::string line = fmt::format("{} -> {}", size_text(report.size_before), size_text(report.size_after));
  if (report.size_before == 0 || report.size_after == 0) return line;
  const double ratio = static_cast<double>(report.size_before) / static_cast<double>(report.size_after);
  if (ratio >= 1.05) return fmt::format("{}, {:.1f}x smaller", line, ratio);
  if (1 / ratio >= 1.05) return fmt::format("{}, {:.1f}x larger", line, 1 / ratio);
  return line;
}

Lines footprint_lines(const std::optional<Footprint>& footprint) {
  if (!footprint) return {};
  return {fmt::format("{}, peak activation memory {}", size_text(footprint->flash), size_text(footprint->activations))};
}

std::string time_text(double ms) { return fmt::format("{:.{}f} ms", ms, ms >= 10 ? 1 : ms >= 1 ? 2 : 3); }

Lines speed_lines(const std::optional<Speed>& speed, std::string_view runtime) {
  if (!speed || speed->before_ms <= 0 || speed->after_ms <= 0) return {};
  const double ratio = speed->before_ms / speed->after_ms;
  std::string change = "about the same";
  if (ratio > 1.05) change = fmt::format("{:.1f}x faster", ratio);
  if (1 / ratio > 1.05) change = fmt::format("float is {:.1f}x faster", 1 / ratio);
  return {fmt::format(
      "{} -> {}, {} ({})", time_text(speed->before_ms), time_text(speed->after_ms), change,
      runtime.ends_with("CUDA") ? "this machine's GPU, with the copies to and from it" : "this machine, one thread")};
}

Lines output_cells(const OutputReport& output) {
  const std::string name = shortened(output.name, 30);
  if (!output.finite) return {name, "not finite"};
  if (!output.has_signal) return {name, "no signal"};
  if (output.snr_db >= kIdenticalDb && output.flips.value_or(0) == 0) return {name, "identical"};
  return {name, output.discrete ? "integers" : fmt::format("SNR {:.1f} dB", output.snr_db),
          output.flips ? fmt::format("{:.1f}% flips", *output.flips) : "",
          output.worst_slice.empty()
              ? ""
              : fmt::format("worst slice {:.1f} dB at {}", output.worst_slice_snr_db, output.worst_slice)};
}

Lines output_lines(std::vector<OutputReport> outputs) {
  // If some must be cut, the ones to show are the first, such as a decoder's logits, and the worst.
  if (outputs.size() > kMostOutputs) {
    std::ranges::stable_sort(std::span(outputs).subspan(1), {}, &OutputReport::worst_slice_snr_db);
  }
  std::vector<Lines> rows;
  for (const OutputReport& output : outputs) rows.push_back(output_cells(output));
  return capped(aligned(rows), kMostOutputs);
}

Lines language_lines(const std::optional<LanguageReport>& language) {
  if (!language || !language->kl_divergence) return {};
  std::string line =
      fmt::format("KL divergence {:.3g}, on {}", *language->kl_divergence, counted(language->tokens, "token"));
  if (language->perplexity_before && language->perplexity_after) {
    line.insert(
        0, fmt::format("perplexity {:.4g} -> {:.4g}, ", *language->perplexity_before, *language->perplexity_after));
  }
  return {line};
}

Lines decoding_lines(const std::optional<LanguageReport>& language) {
  if (!language || !language->decoding) return {};
  const Decoding& decoding = *language->decoding;
  return {fmt::format("{} through the cache: SNR {:.1f} dB, KL divergence {:.3g} ({:.3g} as one prompt)",
                      counted(decoding.steps, "step"), decoding.snr_db, decoding.kl_divergence,
                      decoding.prompt_kl_divergence)};
}

/// The layers that harm the outputs most.
Lines harm_lines(const std::vector<LayerReport>& layers) {
  std::vector<const LayerReport*> worst;
  for (const LayerReport& layer : layers) {
    if (layer.harm_snr_db) worst.push_back(&layer);
  }
  std::ranges::stable_sort(worst, {}, &LayerReport::harm_snr_db);
  worst.resize(std::min(worst.size(), kMostLines));
  std::vector<Lines> rows;
  for (const LayerReport* layer : worst) {
    rows.push_back(
        {shortened(layer->name, 30), layer->op, fmt::format("SNR {:.1f} dB alone", layer->harm_snr_db.value_or(0))});
  }
  return aligned(rows);
}

/// Never wrapped, so that it can be pasted.
std::string fix_line(const std::vector<LayerReport>& layers) {
  const auto harm = [](const LayerReport& layer) { return layer.harm_snr_db.value_or(kIdenticalDb); };
  const auto worst = std::ranges::min_element(layers, {}, harm);
  if (worst == layers.end() || worst->fix.empty()) return "";
  std::string line = section("Try", {"."});
  return line.replace(line.find('.'), 1, shell_line(worst->fix));
}

Lines sample_lines(const Report& report) {
  Lines parts;
  if (report.samples > 0) parts.push_back(fmt::format("{} read", report.samples));
  if (report.training) parts.push_back(fmt::format("{} to train", report.training->samples));
  if (report.calibration_samples > 0) parts.push_back(fmt::format("{} to calibrate", report.calibration_samples));
  if (report.evaluation_samples > 0) parts.push_back(fmt::format("{} to check", report.evaluation_samples));
  return parts.empty() ? Lines{} : Lines{join(parts)};
}

Lines input_lines(const std::vector<InputRange>& ranges) {
  std::vector<Lines> rows;
  for (const InputRange& range : ranges) {
    rows.push_back({shortened(range.name), fmt::format("from {:.5g} to {:.5g}", range.min, range.max)});
  }
  return capped(aligned(rows), kMostLines);
}

Lines precision_lines(const std::vector<NodeReport>& nodes) {
  Lines precisions;
  for (const NodeReport& node : nodes) {
    if (node.precision != "none") precisions.push_back(node.precision);
  }
  Lines parts = tally(precisions);
  if (const size_t rest = nodes.size() - precisions.size(); rest > 0) {
    parts.push_back(fmt::format("{} without real numbers", rest));
  }
  return parts.empty() ? Lines{} : Lines{join(parts)};
}

Lines float_lines(const std::vector<NodeReport>& nodes) {
  std::map<std::string, Lines> ops_by_reason;
  for (const NodeReport& node : nodes) {
    if (node.precision == "float" && !node.reason.empty()) ops_by_reason[node.reason].push_back(node.op);
  }
  std::vector<std::pair<std::string, Lines>> groups(ops_by_reason.begin(), ops_by_reason.end());
  std::ranges::stable_sort(groups, [](const auto& a, const auto& b) { return a.second.size() > b.second.size(); });
  Lines lines;
  for (const auto& [reason, ops] : groups) lines.push_back(fmt::format("{}: {}", join_some(tally(ops)), reason));
  return capped(lines, kMostReasons);
}

Lines epoch_cells(const Epoch& epoch) {
  Lines cells{fmt::format("epoch {}", epoch.number), epoch.loss ? fmt::format("loss {:.3g}", *epoch.loss) : "",
              fmt::format("held out: {:.3g}", epoch.held_out_loss), fmt::format("{:.1f} dB", epoch.snr_db)};
  if (epoch.accuracy) {
    cells.push_back(fmt::format("{:.1f}% right", *epoch.accuracy));
  } else if (epoch.flips) {
    cells.push_back(fmt::format("{:.1f}% flips", *epoch.flips));
  }
  return cells;
}

/// Of a long run, only the start, the best epoch and the last.
Lines training_lines(const std::optional<Training>& training) {
  if (!training) return {};
  const size_t count = training->epochs.size();
  std::vector<Lines> rows;
  for (const Epoch& epoch : training->epochs) {
    const bool is_best = epoch.number == training->best_epoch;
    if (count > kMostEpochs && !is_best && epoch.number != 0 && epoch.number + 1 != count) continue;
    rows.push_back(epoch_cells(epoch));
    if (is_best) rows.back().emplace_back("kept");
  }
  return aligned(rows);
}

/// The first mix that was tried, and the chosen one or else the last.
Lines search_lines(const std::optional<SearchReport>& search) {
  if (!search || search->points.empty()) return {};
  const std::vector<SearchPoint>& points = search->points;
  const auto chosen = std::ranges::find_if(points, &SearchPoint::chosen);
  const SearchPoint& shown = chosen != points.end() ? *chosen : points.back();
  const auto cells = [](const SearchPoint& point) {
    const char* verdict = point.met ? "met" : "missed";
    return Lines{fmt::format("{} raised", point.raised.size()),
                 size_text(point.size),
                 point.snr_db ? fmt::format("{:.1f} dB", *point.snr_db) : "",
                 point.flips ? fmt::format("{:.1f}% flips", *point.flips) : "",
                 point.drop ? fmt::format("drop {:.3g}", *point.drop) : "",
                 point.chosen ? "chosen" : verdict};
  };
  Lines lines = &shown == points.data() ? aligned({cells(shown)}) : aligned({cells(points[0]), cells(shown)});
  Lines raised;
  for (const std::string& rule : shown.raised) raised.push_back(shortened(rule));
  if (points.size() > 1)
    lines.push_back(fmt::format("{} mixes tried{}{}", points.size(), raised.empty() ? "" : "; ", join_some(raised)));
  return lines;
}

}  // namespace

std::string to_text(const Epoch& epoch) {
  Lines cells = epoch_cells(epoch);
  std::erase(cells, "");
  return join(cells);
}

std::string to_text(const Report& report) {
  const Lines sections = {
      section("Model", {model_line(report)}),
      section("Verdict", {verdict_line(report)}),
      section("Size", {size_line(report)}),
      section("Flash", footprint_lines(report.footprint)),
      section("Speed", speed_lines(report.speed, report.runtime)),
      section("Text", language_lines(report.language)),
      section("Decoding", decoding_lines(report.language)),
      section("Outputs", output_lines(report.outputs)),
      section("Worst", harm_lines(report.layers)),
      fix_line(report.layers),
      section("Search", search_lines(report.search)),
      section("Training", training_lines(report.training)),
      section("Samples", sample_lines(report)),
      section("Inputs", input_lines(report.input_ranges)),
      section("Quantized", capped(port_lines(report.quantized_ports), kMostLines)),
      section("Nodes", precision_lines(report.nodes)),
      section("In float", float_lines(report.nodes)),
      section("Notes", capped(report.notes, kMostLines)),
      section("Warnings", capped(report.warnings, kMostLines)),
      section("Failures", capped(report.failures, kMostLines)),
  };
  return join(sections, "");
}

}  // namespace bitwright
