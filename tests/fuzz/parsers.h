// What each fuzzer does with its input. Each may throw bitwright::Error; any other exception is a fault.
#pragma once

#include <map>
#include <string_view>

#include "bitwright/base/tensor.h"

namespace bitwright::fuzz {

using Parser = void (*)(const Bytes& input);

const std::map<std::string_view, Parser>& parsers();

}  // namespace bitwright::fuzz
