#include "bitwright/api/explain.h"

#include "bitwright/algorithms/layer_errors.h"
#include "bitwright/algorithms/prepare_onnx.h"
#include "bitwright/api/job.h"
#include "bitwright/base/random.h"
#include "bitwright/base/text.h"
#include "bitwright/formats/onnx/as_qdq.h"
#include "bitwright/formats/tflite/prepare.h"

namespace bitwright {
namespace {

/// With batch norms and constants folded, as quantizers do.
TypedModel prepared(const OpenModel& model, const Workers& workers) {
  std::vector<std::string> notes;
  const Graph& graph = model.stored.graph;
  return {model.format->is_onnx() ? prepare_onnx(graph, 0, notes, workers) : tflite_format::prepare(graph),
          model.format};
}

TypedModel lifted(const OpenModel& model) {
  const Graph& graph = model.stored.graph;
  return {model.format->lift(model.format->is_onnx() ? onnx_format::as_qdq(graph) : graph), model.format};
}

/// Matches a name. What a terminal would not show, or an option would read as a flag, an op type or a wildcard, becomes
/// `?`.
std::string glob_for(const std::string& name) {
  const bool shows = printable(name) == name;
  std::string glob;
  for (const char letter : name) {
    glob += letter != '*' && (shows || (letter >= ' ' && letter <= '~')) ? letter : '?';
  }
  if (glob.starts_with('-') || glob.starts_with("op:")) glob[0] = '?';
  return glob;
}

/// The precision that takes away a layer's harm; empty if the target has none.
std::string remedy(const LayerPair& pair, bool rounding_leads, const Target& target) {
  const auto offered = [&](const std::string& name) { return target.has_precision(name) ? name : ""; };
  const bool narrow_weights = matches_glob("w?*", pair.precision) && pair.precision[1] < '8';
  if (narrow_weights && !rounding_leads) {
    if (std::string wider = offered(pair.precision.ends_with("a8") ? "int8" : "w8"); !wider.empty()) return wider;
  }
  if (!target.integer_only) return std::string(kFloat);
  return rounding_leads && !pair.precision.ends_with("16") ? offered("int16") : "";
}

/// A result is rounded as long as its writer or any reader wants codes, so a fix for that names them all.
std::vector<std::string> fix_for(const std::vector<LayerPair>& pairs, const LayerPair& pair, bool rounding_leads,
                                 const Recipe& recipe, const Target& target) {
  const std::string precision = remedy(pair, rounding_leads, target);
  if (precision.empty()) return {};
  std::vector<std::string> names;
  if (pair.precision != kFloat) names.push_back(pair.label.name);
  if (rounding_leads && pair.encoding) {
    if (target.integer_only || recipe.placement == "full")
      names.insert(names.end(), pair.moves.begin(), pair.moves.end());
    for (const size_t reader : pair.readers) {
      if (pairs[reader].precision != kFloat) names.push_back(pairs[reader].label.name);
    }
  }
  // A rule of --layer wins over --exclude.
  const bool excludes = precision == kFloat && recipe.layer.empty();
  std::vector<std::string> words;
  for (const std::string& name : names) {
    words.emplace_back(excludes ? "--exclude" : "--layer");
    words.push_back(excludes ? glob_for(name) : glob_for(name) + "=" + precision);
  }
  return words;
}

}  // namespace

bool wants_layers(const Recipe& recipe) {
  return recipe.explain ||
         std::ranges::any_of(recipe.report, [](const std::string& path) { return suffix_of(path) == ".html"; });
}

void explain_layers(Report& report, const OpenModel& original, const OpenModel& quantized, const Samples& samples,
                    const Recipe& recipe, const Target& target, const Workers& workers) try {
  require_float(original);
  if (original.format->name != quantized.format->name) throw error("the two models are of different formats");
  const TypedModel before = prepared(original, workers);
  const TypedModel after = lifted(quantized);
  const std::vector<LayerPair> pairs = pair_layers(before, after);
  if (pairs.empty()) throw error("none of them matches one of the float model");
  const Samples shuffled = select(samples, Random(recipe.seed).permutation(samples.count));
  std::vector<LayerError> errors = layer_errors(before, after, pairs, shuffled, workers);
  for (size_t i = 0; i < pairs.size(); ++i) {
    LayerReport& layer = errors[i].report;
    if (layer.harm_snr_db) layer.fix = fix_for(pairs, pairs[i], errors[i].rounding_leads, recipe, target);
    if (layer.snr_db) report.layers.push_back(std::move(layer));
  }
  if (report.layers.empty()) throw error("none of them runs just once for a sample, with the same size in both models");
} catch (const Error& failure) {
  if (failure.kind() == Error::Kind::Interrupted) throw;
  report.notes.push_back(fmt::format("the layers were not analysed: {}", failure.what()));
} catch (const std::logic_error& failure) {
  report.notes.push_back(fmt::format("the layers were not analysed: unexpected graph ({})", failure.what()));
}

}  // namespace bitwright
