// Changing how a quantized model holds its values, without data. All graphs here are typed (see Format).
#pragma once

#include <string>
#include <vector>

#include "bitwright/plan/format.h"

namespace bitwright {

/// Throws for a node such as QLinearConv, which has its scales among its inputs, out of reach of an edit.
void require_editable(const Graph& typed, const Format& format);

/// Turns every int8 value into uint8, or the reverse, by moving its codes and zero points by 128. Every value, inputs
/// and outputs too, keeps its meaning. Throws if there is nothing to turn.
Graph requantize(Graph typed, DType type);

/// The same numbers in `type`, where one of the two types is int8 and the other uint8.
Encoding shifted(Encoding encoding, DType type);

/// Gives the quantized value `name` one scale and zero point. A constant keeps its codes. The biases of the layers that
/// read it are encoded again, so that they keep their meaning. Throws for a name that is unknown or not quantized, and
/// for numbers that its type cannot have.
Graph force_encoding(Graph typed, const Format& format, const std::string& name, float scale, int64_t zero_point);

/// The same, with the scales and zero points of the value `source`.
Graph copy_encoding(Graph typed, const Format& format, const std::string& source, const std::string& destination);

/// Changes the types of the main body's real-valued inputs and outputs, by adding or removing conversions. Each rule is
/// TYPE or NAME=TYPE. An integer type covers the range of the codes beside it, so there must be some.
Graph with_input_types(Graph typed, const std::vector<std::string>& rules);
Graph with_output_types(Graph typed, const std::vector<std::string>& rules);

}  // namespace bitwright
