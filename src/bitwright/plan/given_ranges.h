// Ranges that come from a table, or that are left to the runtime, in place of calibration.
#pragma once

#include "bitwright/plan/choices.h"
#include "bitwright/plan/format.h"
#include "bitwright/plan/target.h"

namespace bitwright {

ValueId value_at(const Graph& graph, Port port);

/// By quantizer: whether it has activations whose range is still to be found.
std::vector<bool> observing(const Graph& graph, const Plan& plan);

/// Adds the ranges that follow from the listed ones through clamps and reshapes. With `loosely`, also the limits that
/// they put on what other moves and averages give, which calibration would narrow.
void imply_ranges(std::map<ValueId, GivenRange>& ranges, const Graph& graph, const Format& format, bool loosely);

/// By quantizer: the range that the choices give its activations; empty where they give none. Values that share a
/// quantizer get the hull of those that are listed.
std::vector<Range> given_ranges(const Graph& graph, const Plan& plan, const Choices& choices);

/// By value: whether its given range has a part in given_ranges().
std::vector<bool> ranges_in_use(const Graph& graph, const Format& format, const Plan& plan, const Choices& choices);

/// Fixes the encoding of each quantizer whose range is not empty, so that no later stage changes it or its values.
void pin_ranges(Plan& plan, const Graph& graph, const std::vector<Range>& ranges);

/// The computed values that are held in a pinned encoding, once for each such port.
std::vector<ValueId> pinned_values(const Graph& graph, const Plan& plan);

/// Changes the choices so that no range needs calibrating: a layer that reads an unknown one becomes dynamic, one that
/// writes it writes floats, and other nodes stay float. Returns false if the plan has no such range. Throws where the
/// target cannot do that.
bool leave_to_run_time(Choices& choices, const Graph& graph, const Format& format, const Target& target,
                       const Plan& plan);

/// Gives `scheme` to each quantizer of unsigned activations of its width whose range, given or else observed, reaches
/// below zero. The model's own inputs and outputs keep their types.
void sign_negative_activations(Plan& plan, const Graph& graph, const Stats& stats, const std::vector<Range>& given,
                               const Scheme& scheme);

}  // namespace bitwright
