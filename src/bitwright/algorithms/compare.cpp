#include "bitwright/algorithms/compare.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <ctime>
#include <map>
#include <numeric>

#include "bitwright/algorithms/fidelity.h"
#include "bitwright/algorithms/on_sample.h"
#include "bitwright/algorithms/reference.h"
#include "bitwright/base/spill.h"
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
  if (bits_of(tensor.dtype()) == 4) return tensor.cast(is_signed(tensor.dtype()) ? DType::Int8 : DType::UInt8);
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

double thread_ms() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return 1e3 * static_cast<double>(now.tv_sec) + 1e-6 * static_cast<double>(now.tv_nsec);
}

/// A run stays on its caller's thread, whose own clock stands still while other programs have the core. Some sandboxes
/// advance that clock only in ticks of milliseconds, and there the wall clock is the better one.
double working_ms() {
  static const bool is_fine = [] {
    std::array<double, 64> readings{};
    std::ranges::generate(readings, thread_ms);
    return std::ranges::count(readings, readings[readings.size() / 2]) < 16;
  }();
  return is_fine ? thread_ms() : std::chrono::duration<double, std::milli>(Clock::now().time_since_epoch()).count();
}

/// Each model's times in milliseconds, of runs in turns for about half a second.
std::vector<std::vector<double>> times_in_turns(const std::vector<const LoadedModel*>& models,
                                                const std::vector<Value>& sample_inputs, const Sample& sample,
                                                const Workers& workers) {
  constexpr int kMostRounds = 200;
  constexpr double kLongRun = 1000;  // A shorter first run is repeated, as it also pays for allocations.
  const auto deadline = Clock::now() + std::chrono::milliseconds(500);
  std::vector<std::vector<double>> times(models.size());
  for (int round = 0; round < kMostRounds; ++round) {
    for (size_t i = 0; i < models.size(); ++i) {
      workers.report("Timing", round, 0);
      const std::vector<Tensor> inputs = inputs_for(*models[i], sample_inputs, sample);
      const double start = working_ms();
      models[i]->runner->run(inputs);
      times[i].push_back(working_ms() - start);
    }
    if (Clock::now() >= deadline && (round > 0 || std::ranges::min(times)[0] > kLongRun)) break;
  }
  workers.report("Timing", 1, 1);
  return times;
}

double best_time(const LoadedModel& model, const std::vector<Value>& sample_inputs, const Sample& sample,
                 const Workers& workers) {
  return std::ranges::min(times_in_turns({&model}, sample_inputs, sample, workers)[0]);
}

/// The first pair counts only if it is alone.
double median_ratio(const std::vector<double>& times, const std::vector<double>& rivals) {
  std::vector<double> ratios;
  std::ranges::transform(times, rivals, std::back_inserter(ratios), std::divides{});
  if (ratios.size() > 1) ratios.erase(ratios.begin());
  std::ranges::sort(ratios);
  return ratios[ratios.size() / 2];
}

}  // namespace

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

double time_ratio(const LoadedModel& model, const LoadedModel& rival, const std::vector<Value>& sample_inputs,
                  const Sample& sample, const Workers& workers) {
  const auto times = times_in_turns({&model, &rival}, sample_inputs, sample, workers);
  return median_ratio(times[0], times[1]);
}

std::vector<Tensor> run_real(const LoadedModel& model, const std::vector<Value>& sample_inputs, const Sample& sample) {
  std::vector<Tensor> outputs = model.runner->run(inputs_for(model, sample_inputs, sample));
  for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = to_real(outputs[i], model.outputs.at(i));
  return outputs;
}

bool is_large(const Graph& graph) {
  constexpr size_t kLargeBytes = size_t{128} << 20U;
  size_t bytes = 0;
  for (const Value& value : graph.values) bytes += value.data.bytes().view.size();
  return bytes > kLargeBytes;
}

void Reference::record(const Graph& graph, const Workers& workers) {
  const size_t room = is_large(graph) ? size_t{4} << 30U : size_t{64} << 20U;
  std::vector<std::vector<Tensor>> all(samples_.count);
  std::atomic<bool> fits = true;
  workers.for_each("Running", samples_.count, [&](size_t index) {
    if (!fits) return;
    std::vector<Tensor> own = on_sample(samples_, index, [&](const Sample& sample) { return outputs(index, sample); });
    size_t bytes = 0;
    for (const Tensor& output : own) bytes += output.bytes().view.size();
    if (bytes * samples_.count > room) fits = false;
    if (fits) std::ranges::transform(own, std::back_inserter(all[index]), spilled);
  });
  if (!fits) return;
  recorded_ = std::move(all);
  model_.runner = nullptr;
}

void Reference::time(const Workers& workers) {
  milliseconds_ =
      on_sample(samples_, 0, [&](const Sample& sample) { return best_time(model_, model_.inputs, sample, workers); });
}

std::vector<Tensor> Reference::outputs(size_t index, const Sample& sample) const {
  return recorded_.empty() ? run_real(model_, model_.inputs, sample) : recorded_[index];
}

Speed Reference::compare_speed(const LoadedModel& other, const Workers& workers) const {
  return on_sample(samples_, 0, [&](const Sample& sample) {
    if (milliseconds_) return Speed{*milliseconds_, best_time(other, model_.inputs, sample, workers)};
    const auto times = times_in_turns({&model_, &other}, model_.inputs, sample, workers);
    const double best = std::ranges::min(times[0]);
    return Speed{best, best * median_ratio(times[1], times[0])};
  });
}

std::vector<OutputReport> Reference::compare_outputs(const LoadedModel& other, const Workers& workers,
                                                     const OnOutput& on_output) const {
  const std::vector<size_t> places = match_outputs(model_, other);
  std::vector<Fidelity> fidelities;
  for (const Value& output : model_.outputs) fidelities.emplace_back(output.name);

  workers.for_each_then("Comparing", samples_.count, [&](size_t index) -> std::function<void()> {
    std::vector<Fidelity> own(places.size());
    on_sample(samples_, index, [&](const Sample& sample) {
      const std::vector<Tensor> expected = outputs(index, sample);
      const std::vector<Tensor> actual = run_real(other, model_.inputs, sample);
      for (size_t i = 0; i < places.size(); ++i) {
        own[i].add(expected.at(i), actual.at(places[i]));
        if (on_output) on_output(index, i, expected[i], actual[places[i]]);
        if (watcher_) watcher_(index, i, expected[i], actual[places[i]]);
        set_aside(expected[i]);
      }
    });
    return [&fidelities, own = std::move(own)] {
      for (size_t i = 0; i < own.size(); ++i) fidelities[i].merge(own[i]);
    };
  });

  std::vector<OutputReport> reports;
  for (const Fidelity& fidelity : fidelities) reports.push_back(fidelity.report());
  return reports;
}

}  // namespace bitwright
