// The losses on one output of a student. They reach behind a final softmax, whose rounded result would hide most of
// what there is to learn.
#pragma once

#include "bitwright/train/term.h"

namespace bitwright {

/// A scalar that is 0 when the output `found` equals `expected`, whose mean square is `energy`. `classes` is not 0 if
/// the output is known to be rows of that many class scores.
training::Term distance(training::Term found, training::Term expected, double energy, int64_t classes);

/// The mean cross-entropy. `marks` is [answers, classes], with a one at each label.
training::Term label_loss(training::Term found, training::Term marks, int64_t classes);

}  // namespace bitwright
