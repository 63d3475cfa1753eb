// What modules check before they emit nodes, so that a mistake is told in their words and not the runtime's.
#pragma once

#include <cmath>
#include <string_view>

#include "bitwright/nn/trace.h"

namespace bitwright::nn {

/// Throws a usage error that starts with `what` unless `value` is finite, and from `lowest` to `highest`.
void require_within(std::string_view what, double value, double lowest, double highest = INFINITY);
/// The same, from 1 to 2^31 - 1.
void require_size(std::string_view what, int64_t size);

/// The sizes of `x`, which is float32 with `fewest` to `most` axes; -1 where one is open, and none if the rank is.
/// `form` says what is expected.
Shape checked_sizes(Trace& trace, Term x, int fewest, int most, std::string_view form);

/// `x` in the type of an input that it is given for. Throws unless both types are floats, or neither is.
Term as_declared(Trace& trace, Term x, const Value& declared);

Term as_float32(Trace& trace, Term x);

/// The layer's "weight", which its user may have replaced or removed.
ParameterPtr checked_weight(const Module& layer, size_t rank);

/// Throws if `sizes` is known to have other than `count` of `what` on `axis`, which may count from the end.
void require_axis(const Shape& sizes, int axis, int64_t count, std::string_view what);

}  // namespace bitwright::nn
