#pragma once

#include "bitwright/base/text.h"
#include "bitwright/data/samples.h"

namespace bitwright {

/// Reads a sample, and returns what `action` makes of it. A failure names the sample.
template <class Action>
auto on_sample(const Samples& samples, size_t index, Action action) {
  const Sample sample = samples.read(index);
  try {
    return action(sample);
  } catch (const Error& failure) {
    throw Error(fmt::format("{}: {}", printable(samples.name(index)), failure.what()), failure.kind());
  }
}

}  // namespace bitwright
