// What a block of a student learns from.
#pragma once

#include "bitwright/algorithms/blocks.h"
#include "bitwright/algorithms/student.h"
#include "bitwright/data/samples.h"

namespace bitwright {

/// The most that the examples of one block take.
inline constexpr size_t kBlockMemory = size_t{1} << 30U;

/// For one sample: a block's inputs as the student computes them, and then its outputs as the float model does.
using Example = std::vector<Tensor>;

/// The view of a student that drops, between `inputs` and `outputs`. Parts that are not among the inputs become
/// constants, and unless the seed is among them all is rounded.
Graph stretch_of(const Student& student, const std::vector<ValueId>& inputs, const std::vector<ValueId>& outputs);

/// For each of the samples from the first on, while they fit `memory`. `teacher` is the float model as ONNX.
std::vector<Example> examples_for(const Block& block, const Student& student, Graph teacher, const Samples& samples,
                                  size_t memory, const Workers& workers);

}  // namespace bitwright
