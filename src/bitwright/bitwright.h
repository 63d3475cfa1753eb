// The library's one header. Start at api/commands.h.
#pragma once

#include "bitwright/api/commands.h"  // IWYU pragma: export
#include "bitwright/api/modules.h"   // IWYU pragma: export
#include "bitwright/nn/nn.h"         // IWYU pragma: export
