// Choosing among several quantizations of one graph. Not installed.
#pragma once

#include "bitwright/api/job.h"

namespace bitwright {

/// The index of the typed graph whose worst output has the highest SNR against `graph`; the first of equals. All run on
/// ONNX Runtime, so that the choice does not depend on which other runtimes are installed.
size_t closest_to_float(const Job& job, const Graph& graph, std::span<const Graph> entrants, const Samples& samples);

}  // namespace bitwright
