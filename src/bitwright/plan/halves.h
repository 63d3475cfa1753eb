// Which nodes compute in a 16-bit float type. docs/half.md gives the rules.
#pragma once

#include "bitwright/plan/choices.h"
#include "bitwright/plan/format.h"
#include "bitwright/plan/target.h"

namespace bitwright {

struct HalfChoices {
  const Precision* rest = nullptr;  ///< For the nodes that stay float; null for float32.
  bool cast_at_run_time = false;
  std::map<NodeId, std::string> unsafe;  ///< The nodes whose values do not fit the type, and why.
};

/// Adds half quantizers to a plan that assign() made, on the nodes that it left float and around weight-only layers.
/// A node's type follows from those in which its inputs are written, so any running order gives the same plan.
Plan with_halves(Plan plan, const Graph& graph, const Format& format, const Target& target, const Choices& choices,
                 const HalfChoices& half);

/// The plan as the stages that work on codes see it: where nodes compute in a half type, they are float.
Plan without_halves(Plan plan, const Target& target);

/// Gives a plan from without_halves() the half quantizers of `whole` back.
Plan with_halves_of(Plan plan, const Plan& whole);

}  // namespace bitwright
