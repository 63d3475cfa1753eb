#include "bitwright/algorithms/compare.h"

#include <algorithm>
#include <chrono>
#include <limits>
#include <map>
#include <numeric>

#include "bitwright/algorithms/fidelity.h"
#include "bitwright/base/text.h"

namespace bitwright {
namespace {

using Clock = std::chrono::steady_clock;

std::string names_of(const std::vector<Value>& values) {
  std::vector<std::string> names;
  for (const Value& value : values) names.push_back(fmt::format("'{}'", value.name));
  return names.empty() ? "none" : join_some(names);
}

/// For each of `wanted`, its place in `offered`: by name if all are there, else by position if they are as many.
std::optional<std::vector<size_t>> match(const std::vector<Value>& wanted, const std::vector<Value>& offered) {
  std::map<std::string_view, size_t> place;
  for (size_t i = 0; i < offered.size(); ++i) place.emplace(offered[i].name, i);
  std::vector<size_t> places;
  for (const Value& value : wanted) {
    if (const auto found = place.find(value.name); found != place.end()) places.push_back(found->second);
  }
  if (places.size() == wanted.size()) return places;
  if (wanted.size() != offered.size()) return std::nullopt;
  places.resize(wanted.size());
  std::iota(places.begin(), places.end(), 0);
  return places;
}

bool holds_codes(const Value& value) { return value.encoding && !value.encoding->scale.empty(); }

Tensor to_real(const Tensor& tensor, const Value& value) {
  if (holds_codes(value)) return dequantize(tensor, *value.encoding);
  return is_float(tensor.dtype()) && bits_of(tensor.dtype()) < 32 ? tensor.cast(DType::Float32) : tensor;
}

Tensor convert(const Tensor& tensor, const Value& from, const Value& to) {
  if (from.dtype == to.dtype && from.encoding == to.encoding) return tensor;
  const Tensor real = to_real(tensor, from);
  return holds_codes(to) ? quantize(real.cast(DType::Float32), *to.encoding) : real.cast(to.dtype);
}

std::vector<Tensor> inputs_for(const LoadedModel& model, const std::vector<Value>& sample_inputs,
                               const Sample& sample) {
  const auto places = match(model.inputs, sample_inputs);
  if (!places) {
    throw error("{}: its inputs are {}, but the other model's are {}; compare models with the same inputs", model.name,
                names_of(model.inputs), names_of(sample_inputs));
  }
  std::vector<Tensor> inputs;
  for (size_t i = 0; i < places->size(); ++i) {
    const size_t place = (*places)[i];
    inputs.push_back(convert(sample.at(place), sample_inputs[place], model.inputs[i]));
  }
  return inputs;
}

/// Whether the declared shapes leave room for outputs of the same size.
bool comparable(const Value& a, const Value& b) {
  if (a.static_shape() && b.static_shape()) return element_count(*a.static_shape()) == element_count(*b.static_shape());
  if (a.rank() < 0 || a.rank() != b.rank()) return true;
  return std::ranges::equal(*a.shape, *b.shape,
                            [](const Dim& x, const Dim& y) { return x.size < 0 || y.size < 0 || x.size == y.size; });
}

std::vector<size_t> match_outputs(const LoadedModel& reference, const LoadedModel& other) {
  const auto places = match(reference.outputs, other.outputs);
  if (!places) {
    throw error("{}: its outputs are {}, but those of {} are {}; compare models with the same outputs", other.name,
                names_of(other.outputs), reference.name, names_of(reference.outputs));
  }
  for (size_t i = 0; i < places->size(); ++i) {
    const Value& expected = reference.outputs[i];
    const Value& actual = other.outputs[(*places)[i]];
    if (comparable(expected, actual)) continue;
    throw error("{}: output '{}' has the shape {}, but {} in {}; compare models with the same outputs", other.name,
                actual.name, to_text(*actual.shape), to_text(*expected.shape), reference.name);
  }
  return *places;
}

double milliseconds_to_run(const LoadedModel& model, const std::vector<Tensor>& inputs) {
  const auto start = Clock::now();
  model.runner->run(inputs);
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

}  // namespace

std::vector<Tensor> run_real(const LoadedModel& model, const std::vector<Value>& sample_inputs, const Sample& sample) {
  std::vector<Tensor> outputs = model.runner->run(inputs_for(model, sample_inputs, sample));
  for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = to_real(outputs[i], model.outputs.at(i));
  return outputs;
}

std::vector<OutputReport> compare_outputs(const LoadedModel& reference, const LoadedModel& other,
                                          const Samples& samples, const Workers& workers) {
  const std::vector<size_t> places = match_outputs(reference, other);
  std::vector<Fidelity> fidelities;
  for (const Value& output : reference.outputs) fidelities.emplace_back(output.name);

  workers.for_each_then("Comparing", samples.count, [&](size_t index) -> std::function<void()> {
    const Sample sample = samples.read(index);
    try {
      return [&, expected = run_real(reference, reference.inputs, sample),
              actual = run_real(other, reference.inputs, sample)] {
        for (size_t i = 0; i < places.size(); ++i) fidelities[i].add(expected.at(i), actual.at(places[i]));
      };
    } catch (const Error& failure) {
      throw Error(fmt::format("{}: {}", printable(samples.name(index)), failure.what()), failure.kind());
    }
  });

  std::vector<OutputReport> reports;
  for (const Fidelity& fidelity : fidelities) reports.push_back(fidelity.report());
  return reports;
}

Speed compare_speed(const LoadedModel& reference, const LoadedModel& other, const Sample& sample,
                    const Workers& workers) {
  constexpr int kLeastRounds = 2;  // the first one also pays for allocations
  constexpr int kMostRounds = 200;
  const std::vector<Tensor> other_inputs = inputs_for(other, reference.inputs, sample);
  const auto deadline = Clock::now() + std::chrono::milliseconds(500);

  Speed best{std::numeric_limits<double>::infinity(), std::numeric_limits<double>::infinity()};
  for (int round = 0; round < kLeastRounds || (round < kMostRounds && Clock::now() < deadline); ++round) {
    workers.report("Timing", round, 0);
    best.before_ms = std::min(best.before_ms, milliseconds_to_run(reference, sample));
    workers.poll();
    best.after_ms = std::min(best.after_ms, milliseconds_to_run(other, other_inputs));
  }
  workers.report("Timing", 1, 1);
  return best;
}

}  // namespace bitwright
