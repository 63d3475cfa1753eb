// What a model's roundings say about the values around them.
#pragma once

#include "bitwright/plan/choices.h"
#include "bitwright/plan/format.h"
#include "bitwright/plan/target.h"

namespace bitwright {

/// Pins each observed quantizer to the encoding of the rounding that its values are on their way to, or else of the one
/// that they come from. So a layer writes the codes that the next one was trained to read. If the values also have
/// readers that do not round them, it must hardly clip them: by their limits, or by `seen`, which is observed_ranges().
/// With `fuses_clamps` the codes of a clamp's output stay within its limits.
void pin_to_roundings(Plan& plan, const Graph& graph, const Format& format, bool fuses_clamps,
                      const std::vector<Range>& seen = {});

/// Pins those that moves and averages keep within the limits of roundings, which calibration would narrow.
void pin_within_roundings(Plan& plan, const Graph& graph, const Format& format);

/// Changes the choices so that no range needs calibrating: a layer that reads or writes an unknown one gets
/// `for_layers`, and other nodes stay float. Returns false if the plan has no such range.
bool leave_gaps(Choices& choices, const Graph& graph, const Format& format, const Plan& plan,
                const Decision& for_layers);

/// The reason of the nodes that leave_gaps() leaves float.
inline constexpr std::string_view kNoRange = "the model has no range for it, and there is no --data";

}  // namespace bitwright
