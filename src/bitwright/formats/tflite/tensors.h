// Tensor tables to values and back. Here a table holds what the file's indices point to: its bytes as "data", the name
// of its type as "type", and the tensors that its quantization details name as nested tables.
#pragma once

#include <array>

#include "bitwright/formats/tflite/record.h"

namespace bitwright::tflite_format {

/// The fields of quantization details that name a tensor, or hold -1.
inline constexpr std::array<std::string_view, 2> kSideTensors{"scales", "zero_points"};
/// The details that have those fields.
bool has_side_tensors(const Record& details);

/// What the value does not model goes to its `extra`. `computed` says that a node or the caller supplies the elements.
Value to_value(Record tensor, bool computed);
Record to_tensor(const Value& value, bool computed);

/// Whether Value::data holds stored bytes that are not the plain elements.
bool is_packed(const Value& value);

}  // namespace bitwright::tflite_format
