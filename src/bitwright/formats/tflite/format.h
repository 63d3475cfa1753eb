#pragma once

#include "bitwright/formats/tflite/file.h"
#include "bitwright/plan/format.h"

namespace bitwright::tflite_format {

const Format& format(Dialect dialect);

}  // namespace bitwright::tflite_format
