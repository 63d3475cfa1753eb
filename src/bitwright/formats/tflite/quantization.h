// A tensor's QuantizationParameters table, and the encoding and range of its value.
#pragma once

#include "bitwright/formats/tflite/record.h"

namespace bitwright::tflite_format {

/// Moves into `value` what it can model, and leaves the rest in `quantization`.
void read_quantization(Value& value, Record& quantization);

/// Adds the value's encoding and range to what was left. Scales of blocks are rounded to float16.
void write_quantization(Record& quantization, const Value& value);

}  // namespace bitwright::tflite_format
