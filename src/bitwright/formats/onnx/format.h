#pragma once

#include "bitwright/plan/format.h"

namespace bitwright::onnx_format {

const Format& format();

}  // namespace bitwright::onnx_format
