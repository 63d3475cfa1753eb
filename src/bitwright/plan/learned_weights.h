// Constants that keep the scales which their model came with.
#pragma once

#include "bitwright/plan/learned.h"
#include "bitwright/plan/plan.h"
#include "bitwright/plan/target.h"

namespace bitwright {

/// Pins the quantizer of each constant that has a grid, and counts it in the ledger. Codes that break a limit of their
/// precision take another of the target's that has the same activations. Where none has room, the few that are one past
/// the end move, and pairs past their limit stay. A constant whose scales no precision can hold stays observed.
/// The activations that the layers read must be pinned already, if they are to be.
void pin_to_grids(Plan& plan, Learned& learned, const Format& format, const Target& target);

/// Moves to the ledger's losses the constants whose scales in `pinned` have changed in `fitted`.
void count_raised_scales(Learned& learned, const Plan& pinned, const Plan& fitted);

}  // namespace bitwright
