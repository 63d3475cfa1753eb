#include "bitwright/api/one_record.h"

#include "bitwright/api/models.h"
#include "bitwright/base/random.h"
#include "bitwright/base/text.h"
#include "bitwright/formats/tflite/to_onnx.h"
#include "bitwright/numerics/kernels.h"
#include "bitwright/numerics/one_formulas.h"
#include "bitwright/plan/one_verify.h"
#include "bitwright/runtime/session.h"

namespace bitwright::one {
namespace {

constexpr size_t kRandomSamples = 3;

Tensor random_tensor(const Value& input, Random& random) {
  Shape shape = sizes_of(input.shape.value_or(Dims{}));
  if (!input.static_shape() || element_count(shape) == 0) {
    throw error("cannot make random data for '{}', whose size is open or 0; give samples", input.name);
  }
  std::vector<float> values(element_count(shape));
  const uint64_t integers = input.dtype == DType::Bool ? 2 : 101;
  for (float& value : values) {
    value = is_float(input.dtype) ? random.uniform() * 10 - 5 : static_cast<float>(random.below(integers));
  }
  return Tensor(std::move(shape), std::move(values)).cast(input.dtype);
}

/// The float32 values that are fed or computed.
std::vector<ValueId> activations(const Graph& graph) {
  std::vector<ValueId> ids;
  for (BodyId body = 0; body < std::ssize(graph.bodies); ++body)
    std::ranges::copy(graph.feeds(body), back_inserter(ids));
  for (const Node& node : graph.nodes) std::ranges::copy(node.outputs, back_inserter(ids));
  std::erase_if(ids, [&](ValueId id) { return id == kNone || graph.values[id].dtype != DType::Float32; });
  return ids;
}

Graph runnable(Graph graph) {
  for (const Node& node : graph.nodes) {
    const std::string obstacle = tflite_format::onnx_obstacle(graph, node);
    if (!obstacle.empty()) throw error("{} '{}' cannot be run: {}", node.op, graph.label(node).name, obstacle);
  }
  return onnx_view(circle(), std::move(graph));
}

/// Without the lowest float, which pads stand for minus infinity with.
Range extremes(std::span<const float> values) {
  constexpr float kLowest = std::numeric_limits<float>::lowest();
  const Range range = extent_of(values).range;
  if (range.min != kLowest) return range;
  std::vector<float> others(values.begin(), values.end());
  std::erase(others, kLowest);
  return extent_of(others).range;
}

/// By probe. Empty for a value that the sample does not reach; the hull of all its turns for one in a loop.
std::vector<Range> observe(const Session& session, const std::vector<std::string>& names, const Samples& samples,
                           size_t index) {
  std::vector<Range> ranges(names.size());
  std::vector<bool> reached(names.size());
  const Sample sample = samples.read(index);
  try {
    session.observe(sample, [&](const Probed& probed) {
      ranges[probed.index] = ranges[probed.index].hull(extremes(probed.values));
      if (!probed.values.empty()) reached[probed.index] = true;
    });
  } catch (const Error& failure) {
    throw error("{}: {}", samples.name(index), failure.what());
  }
  for (size_t i = 0; i < names.size(); ++i) {
    if (reached[i] && ranges[i].empty()) {
      throw error("{}: it leaves no finite number in '{}'; check the preprocessing", samples.name(index), names[i]);
    }
  }
  return ranges;
}

Range summary(const std::vector<Range>& ranges, const RecordOptions& options) {
  if (options.moving_average) return moving_average(ranges, options.batch, options.rate);
  std::vector<float> low;
  std::vector<float> high;
  for (const Range range : ranges) {
    low.push_back(range.min);
    high.push_back(range.max);
  }
  return {percentile(std::move(low), options.min_percentile), percentile(std::move(high), options.max_percentile)};
}

}  // namespace

Samples samples_for(const Graph& graph, const Data& data, const Workers& workers, const Warn& warn) {
  const std::vector<Value> inputs = input_values(graph);
  if (given(data)) {
    Samples samples = open_samples(data, inputs, {}, workers);
    for (const std::string& warning : samples.warnings) warn(warning);
    return samples;
  }
  Random random(0);
  std::vector<Sample> made(kRandomSamples);
  for (Sample& sample : made) {
    for (const Value& input : inputs) sample.push_back(random_tensor(input, random));
  }
  warn(fmt::format("no data was given, so {} random samples stand in; the result says nothing of real inputs",
                   made.size()));
  return {.count = made.size(),
          .read = [made](size_t index) { return made.at(index); },
          .name = [](size_t index) { return fmt::format("random sample {}", index); }};
}

Graph record_minmax(Graph graph, const Samples& samples, const RecordOptions& options, const Workers& workers,
                    const Warn& warn) {
  require_float(graph);
  const std::vector<ValueId> wanted = activations(graph);
  std::map<std::string, std::vector<Range>> seen;
  for (const ValueId id : wanted) seen[graph.values[id].name];

  const Graph view = runnable(graph);
  std::vector<ValueId> probes = activations(view);
  std::erase_if(probes, [&](ValueId id) { return !seen.contains(view.values[id].name); });
  if (probes.empty()) throw error("the model has no float32 tensors to record");
  std::vector<std::string> names;
  for (const ValueId id : probes) names.push_back(view.values[id].name);

  const Session session(view, {.probes = probes});
  workers.for_each_then("recording", samples.count, [&](size_t index) {
    return [&, ranges = observe(session, names, samples, index)] {
      for (size_t i = 0; i < ranges.size(); ++i) {
        if (!ranges[i].empty()) seen[names[i]].push_back(ranges[i]);
      }
    };
  });

  std::vector<std::string> missed;
  for (const ValueId id : wanted) {
    Value& value = graph.values[id];
    const std::vector<Range>& ranges = seen[value.name];
    value.range = ranges.empty() ? std::nullopt : std::optional(summary(ranges, options));
    if (ranges.empty()) missed.push_back(value.name);
  }
  if (!missed.empty()) warn(fmt::format("no sample reaches {}, which have no range", join_some(missed)));
  return graph;
}

}  // namespace bitwright::one
