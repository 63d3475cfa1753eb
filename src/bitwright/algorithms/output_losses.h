// The losses on one output of a student. They reach behind a final softmax, whose rounded result would hide most of
// what there is to learn.
#pragma once

#include "bitwright/train/term.h"

namespace bitwright {

/// By value of an ONNX graph: whether its size depends on what the layers compute, so that no loss can compare it.
std::vector<bool> after_selection(const Graph& graph);

double mean_square(const Tensor& tensor);

/// A scalar that is 0 when the output `found` equals `expected`, whose mean square is `energy`. `classes` is not 0 if
/// the output is known to be rows of that many class scores. Of an error that all of a row has in common, the
/// squared error counts only `common_share`.
training::Term distance(training::Term found, training::Term expected, double energy, int64_t classes,
                        float common_share = 1);

/// The mean cross-entropy. `marks` is [answers, classes], with a one at each label.
training::Term label_loss(training::Term found, training::Term marks, int64_t classes);

}  // namespace bitwright
