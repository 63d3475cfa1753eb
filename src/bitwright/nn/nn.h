// Networks that are built from modules and trained. Start at nn/module.h.
#pragma once

// IWYU pragma: begin_exports
#include "bitwright/nn/layers.h"
#include "bitwright/nn/losses.h"
#include "bitwright/nn/trainer.h"
// IWYU pragma: end_exports
