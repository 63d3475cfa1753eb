// The JSON form of reports, inspections and verifications. docs/report.md describes the fields.
#include <nlohmann/json.hpp>

#include "bitwright/report/inspection.h"
#include "bitwright/report/layout.h"
#include "bitwright/report/report.h"

namespace bitwright {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kVersion = 1;

/// In ASCII, because JSON is also printed, and a terminal obeys some control characters that JSON lets through.
std::string dump(const Json& json) { return json.dump(2, ' ', true, Json::error_handler_t::replace) + "\n"; }

Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

template <class Number>
Json or_null(std::optional<Number> number) {
  return number ? Json(*number) : Json();
}

Json describe(const OutputReport& output) {
  return {{"name", output.name},
          {"snr_db", output.snr_db},
          {"worst_slice_snr_db", output.worst_slice_snr_db},
          {"worst_slice", or_null(output.worst_slice)},
          {"flips", or_null(output.flips)},
          {"finite", output.finite},
          {"discrete", output.discrete},
          {"has_signal", output.has_signal},
          {"unmatched_samples", output.unmatched_samples}};
}

Json describe(const NodeReport& node) {
  Json json = {{"name", node.name}, {"op", node.op}, {"precision", node.precision}};
  if (!node.reason.empty()) json["reason"] = node.reason;
  return json;
}

Json describe(const PortReport& port) {
  Json json = {{"name", port.name}, {"type", port.type}, {"shape", port.shape}};
  if (port.scale) {
    json["scale"] = *port.scale;
    json["zero_point"] = port.zero_point;
  }
  return json;
}

Json describe(const Distribution& distribution) {
  if (distribution.counts.empty()) return {};
  return {{"min", distribution.min}, {"max", distribution.max}, {"counts", distribution.counts}};
}

Json describe(const InputRange& range) {
  return {{"name", range.name},
          {"min", range.min},
          {"max", range.max},
          {"mean", or_null(range.mean)},
          {"deviation", or_null(range.deviation)},
          {"distinct_samples", or_null(range.distinct_samples)},
          {"distribution", describe(range.distribution)},
          {"warnings", range.warnings}};
}

Json describe(const HeldRange& range) { return {{"min", range.min}, {"max", range.max}}; }

Json describe(const LayerReport& layer) {
  return {{"name", layer.name},
          {"op", layer.op},
          {"precision", layer.precision},
          {"snr_db", or_null(layer.snr_db)},
          {"harm_snr_db", or_null(layer.harm_snr_db)},
          {"fix", layer.fix},
          {"fix_for_shell", shell_line(layer.fix)},
          {"distribution", describe(layer.distribution)},
          {"range", layer.range ? describe(*layer.range) : Json()}};
}

Json describe(const BudgetReport& budget) {
  return {{"min_snr_db", or_null(budget.min_snr_db)},
          {"max_flips", or_null(budget.max_flips)},
          {"max_drop", or_null(budget.max_drop)},
          {"max_size", or_null(budget.max_size)}};
}

Json describe(const SearchPoint& point) {
  return {{"size", point.size},
          {"cost", point.cost},
          {"snr_db", or_null(point.snr_db)},
          {"flips", or_null(point.flips)},
          {"drop", or_null(point.drop)},
          {"raised", point.raised},
          {"met", point.met},
          {"chosen", point.chosen}};
}

Json describe(const Speed& speed) { return {{"before_ms", speed.before_ms}, {"after_ms", speed.after_ms}}; }

Json describe(const Footprint& footprint) {
  return {{"flash", footprint.flash}, {"activations", footprint.activations}};
}

Json describe(const Decoding& decoding) {
  return {{"steps", decoding.steps},
          {"kl_divergence", decoding.kl_divergence},
          {"prompt_kl_divergence", decoding.prompt_kl_divergence},
          {"snr_db", decoding.snr_db}};
}

Json describe(const LanguageReport& language) {
  return {{"tokens", language.tokens},
          {"perplexity_before", or_null(language.perplexity_before)},
          {"perplexity_after", or_null(language.perplexity_after)},
          {"kl_divergence", or_null(language.kl_divergence)},
          {"decoding", language.decoding ? describe(*language.decoding) : Json()}};
}

Json describe(const QuantizedTensor& tensor) {
  return {{"name", tensor.name},
          {"type", tensor.type},
          {"shape", tensor.shape},
          {"constant", tensor.constant},
          {"axis", tensor.axis < 0 ? Json() : Json(tensor.axis)},
          {"scale", tensor.scale},
          {"zero_point", tensor.zero_point}};
}

Json describe(const Epoch& epoch) {
  return {{"number", epoch.number}, {"loss", or_null(epoch.loss)},   {"held_out_loss", epoch.held_out_loss},
          {"snr_db", epoch.snr_db}, {"flips", or_null(epoch.flips)}, {"accuracy", or_null(epoch.accuracy)}};
}

template <class T>
Json describe(const std::vector<T>& items) {
  Json list = Json::array();
  for (const T& item : items) list.push_back(describe(item));
  return list;
}

Json describe(const Training& training) {
  return {{"samples", training.samples}, {"best_epoch", training.best_epoch}, {"epochs", describe(training.epochs)}};
}

Json describe(const SearchReport& search) {
  return {{"budget", describe(search.budget)}, {"points", describe(search.points)}};
}

}  // namespace

std::string to_json(const Report& report) {
  return dump({{"version", kVersion},
               {"verdict", report.passed() ? "pass" : "fail"},
               {"model", report.model},
               {"target", or_null(report.target)},
               {"precision", or_null(report.precision)},
               {"runtime", or_null(report.runtime)},
               {"samples", report.samples},
               {"calibration_samples", report.calibration_samples},
               {"evaluation_samples", report.evaluation_samples},
               {"input_ranges", describe(report.input_ranges)},
               {"size", {{"before", report.size_before}, {"after", report.size_after}}},
               {"footprint", report.footprint ? describe(*report.footprint) : Json()},
               {"speed", report.speed ? describe(*report.speed) : Json()},
               {"outputs", describe(report.outputs)},
               {"language", report.language ? describe(*report.language) : Json()},
               {"quantized_ports", describe(report.quantized_ports)},
               {"search", report.search ? describe(*report.search) : Json()},
               {"training", report.training ? describe(*report.training) : Json()},
               {"notes", report.notes},
               {"warnings", report.warnings},
               {"failures", report.failures},
               {"layers", describe(report.layers)},
               {"nodes", describe(report.nodes)}});
}

std::string to_json(const Inspection& inspection) {
  return dump({{"version", kVersion},
               {"model", inspection.model},
               {"format", inspection.format},
               {"size", inspection.size},
               {"opsets", inspection.opsets},
               {"inputs", describe(inspection.inputs)},
               {"outputs", describe(inspection.outputs)},
               {"constant_bytes", inspection.constant_bytes},
               {"nodes", describe(inspection.nodes)},
               {"quantized", describe(inspection.quantized)}});
}

std::string to_json(const Verification& verification) {
  return dump({{"version", kVersion},
               {"verdict", verification.passed() ? "pass" : "fail"},
               {"model", verification.model},
               {"target", verification.target},
               {"quantized_nodes", verification.quantized_nodes},
               {"violations", verification.violations}});
}

}  // namespace bitwright
