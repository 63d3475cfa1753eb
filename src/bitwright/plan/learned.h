// A model that came with scales of its own: from quantization-aware training, or from another tool's calibration.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "bitwright/plan/roundings.h"

namespace bitwright {

/// What became of the scales, by the names of their tensors.
struct Ledger {
  size_t activations = 0;  ///< Those that were kept.
  size_t constants = 0;
  std::map<std::string, std::vector<std::string>> lost;  ///< By reason.
  std::vector<std::string> rescaled;                     ///< Weights whose scales took in a factor after their layer.
  std::map<std::string, std::vector<std::string>> retyped;  ///< Weights in another type than planned, by that type.
  std::vector<std::string> nudged;                          ///< Weights of which some codes had to move.
  size_t nudged_codes = 0;
  std::vector<std::string> saturating;  ///< Weights that are kept although they pass the pair limit.
};

struct Learned {
  Graph graph;                        ///< In float, with roundings.
  std::map<ValueId, Encoding> grids;  ///< For the float constants that lie on one, except 32-bit biases.
  bool rounds_constants = false;      ///< Whether the file held any of those as floats.
  Ledger ledger;

  /// Replaces `node`, whose one output is `from` on the steps of `encoding` within `codes`, with a rounding, or with
  /// the constant that it gives. `from` may be a constant of codes. Throws for an encoding that is not usable.
  void take(Node& node, ValueId from, const Encoding& encoding, Range codes);

  /// split_shared_constants(), after which the copies have their grids too.
  void split_constants();
};

/// Joins equal roundings of one value, and those in a row that have one scale. With `with_clamps` a rounding also takes
/// over the clamp before or after it: rounding keeps order, so the two commute.
Graph merge_roundings(Graph graph, const Format& format, bool with_clamps);

/// Gives each rounding the encoding of `scheme` that has its steps, and counts it in the ledger. One whose steps the
/// scheme lacks gets others over the same range. With `from_lowest` the lowest code is the lowest value, which lets a
/// runtime drop the clamp before it. Returns whether every encoding is still the model's own.
bool hold_roundings(Learned& learned, const Format& format, const Scheme& scheme, bool from_lowest);

/// Whether a rounding's limits cut off values within `incoming` that its encoding could hold.
bool needs_clamp(const Encoding& encoding, Range limits, Range incoming);

}  // namespace bitwright
