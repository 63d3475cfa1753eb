// Weights that cannot saturate on x86 CPUs without VNNI.
//
// Their kernels multiply unsigned activations by signed weights, and add neighbouring products in 16 bits with
// saturation (vpmaddubsw). 255 * 128 fits, so it is enough that the two codes of each pair sum to at most 128 in
// magnitude. Few pairs of a bell-shaped row come near that, so this costs far less than 7-bit weights.
#pragma once

#include <span>

namespace bitwright {

/// The scale, at least `smallest`, with the least squared error of rounding a row and shrinking its pairs to `limit`.
float scale_for_pairs(std::span<const float> row, float smallest, int limit);

/// Replaces each pair of `codes` that passes `limit` with the allowed pair nearest to the unrounded `exact` codes.
void limit_pairs(std::span<float> codes, std::span<const float> exact, int limit);

}  // namespace bitwright
