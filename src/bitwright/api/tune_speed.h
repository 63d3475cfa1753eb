// --tune-speed: timing mixes on the model's runtime. Not installed.
#pragma once

#include "bitwright/api/planning.h"
#include "bitwright/api/sample_split.h"

namespace bitwright {

struct Timed {
  Graph typed;
  LoadedModel loaded;
};

/// A model's time over its rival's. Empty for the real clock.
using Stopwatch = std::function<double(const Timed& model, const Timed& rival)>;

/// Throws now if the job asks for tuning, and nothing could be timed or left in float.
void require_tunable(const Job& job, const SampleSplit& samples);

/// `mix`, with the nodes in float that gain no speed; with all of them if the rest would not beat the float model.
/// Nodes that the user named keep their precision, and no mix passes the recipe's max_size. It adds to the job's report
/// and replay.
Mix tune_speed(Job& job, const Planned& draft, const Mix& mix, const SampleSplit& samples, Stopwatch stopwatch = {});

}  // namespace bitwright
