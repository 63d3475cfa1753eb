// An operator's option table, and the attributes of its node. The schema drives both directions.
#pragma once

#include "bitwright/formats/tflite/record.h"

namespace bitwright::tflite_format {

/// Every field of `options`. A list or a text that is absent has no default, and gives no attribute.
Attributes to_attributes(const Record& options, const Schema& schema);

/// The name of the table that a builtin op takes; empty if it takes none, or one without fields.
std::string option_table_of(const std::string& op);

/// The attributes that are fields of `table` in either dialect, and differ from their default.
Record to_options(const Node& node, const std::string& table);

}  // namespace bitwright::tflite_format
