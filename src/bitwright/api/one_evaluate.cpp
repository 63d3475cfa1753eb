#include "bitwright/api/one_evaluate.h"

#include <numeric>

#include "bitwright/api/models.h"
#include "bitwright/base/text.h"
#include "bitwright/numerics/kernels.h"

namespace bitwright::one {
namespace {

using Floats = std::span<const float>;

template <class Term>
double mean(Floats expected, Floats actual, Term term) {
  return std::inner_product(expected.begin(), expected.end(), actual.begin(), 0.0, std::plus{}, term) /
         static_cast<double>(expected.size());
}

double absolute_error(Floats expected, Floats actual) {
  return mean(expected, actual, [](double a, double b) { return std::abs(a - b); });
}

double squared_error(Floats expected, Floats actual) {
  return mean(expected, actual, [](double a, double b) { return (a - b) * (a - b); });
}

/// An element that should be 0 has no relative error, and adds nothing.
double percentage_error(Floats expected, Floats actual) {
  return mean(expected, actual, [](double a, double b) { return a == 0 ? 0 : 100 * std::abs((a - b) / a); });
}

double peak_error_to_interval(Floats expected, Floats actual) {
  double peak = 0;
  for (size_t i = 0; i < expected.size(); ++i) peak = std::max<double>(peak, std::abs(expected[i] - actual[i]));
  const Range range = extent_of(expected).range;
  return range.max > range.min ? peak / (range.max - range.min) : peak;
}

/// Of equal values the first wins, and NaN comes last.
std::vector<size_t> top_indices(Floats values, size_t count) {
  std::vector<size_t> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  const auto rank = [&](size_t i) { return std::pair(std::isnan(values[i]) ? Range::kInfinity : -values[i], i); };
  std::ranges::partial_sort(order, order.begin() + static_cast<ptrdiff_t>(count), {}, rank);
  order.resize(count);
  return order;
}

template <size_t kCount>
double top_match(Floats expected, Floats actual) {
  const size_t count = std::min(kCount, expected.size());
  const std::vector<size_t> right = top_indices(expected, count);
  const auto matches =
      std::ranges::count_if(top_indices(actual, count), [&](size_t i) { return std::ranges::count(right, i) > 0; });
  return static_cast<double>(matches) / static_cast<double>(count);
}

LoadedModel loaded(const Graph& graph, const std::string& name) {
  return load(OpenModel{.name = name, .format = &circle(), .stored = {graph}}, circle().lift(graph));
}

/// By metric and output, the mean over the samples.
std::vector<std::vector<double>> measure(const Graph& original, const Graph& fake_quantized, const Samples& samples,
                                         const std::vector<Metric>& wanted, const Workers& workers) {
  const LoadedModel before = loaded(original, "the float model");
  const LoadedModel after = loaded(fake_quantized, "the fake-quantized model");
  std::vector<std::vector<double>> means(wanted.size(), std::vector<double>(before.outputs.size()));
  workers.for_each_then("evaluating", samples.count, [&](size_t index) {
    const Sample sample = samples.read(index);
    return [&, index, expected = before.runner->run(sample), actual = after.runner->run(sample)] {
      for (size_t i = 0; i < before.outputs.size(); ++i) {
        const std::vector<float> a = expected.at(i).to_vector<float>();
        const std::vector<float> b = actual.at(i).to_vector<float>();
        if (a.empty() || a.size() != b.size()) {
          throw error("{}: '{}' has {} elements in the float model and {} in the quantized one", samples.name(index),
                      before.outputs[i].name, a.size(), b.size());
        }
        for (size_t m = 0; m < wanted.size(); ++m)
          means[m][i] += wanted[m].measure(a, b) / static_cast<double>(samples.count);
      }
    };
  });
  return means;
}

}  // namespace

const std::vector<Metric>& metrics() {
  static const std::vector<Metric> all{{"mae", "MAE", "", absolute_error},
                                       {"mape", "MAPE", "%", percentage_error},
                                       {"mse", "MSE", "", squared_error},
                                       {"mpeir", "MPEIR", "", peak_error_to_interval},
                                       {"top1_match", "Mean Top-1 match ratio", "", top_match<1>},
                                       {"top5_match", "Mean Top-5 match ratio", "", top_match<5>}};
  return all;
}

std::vector<std::string> evaluate(const Graph& original, const Graph& fake_quantized, const Samples& samples,
                                  const std::vector<Metric>& wanted, const Workers& workers) {
  const std::vector<std::vector<double>> means = measure(original, fake_quantized, samples, wanted, workers);
  std::vector<std::string> lines;
  for (size_t m = 0; m < wanted.size(); ++m) {
    for (size_t i = 0; i < means[m].size(); ++i) {
      const std::string& name = original.values[original.main().outputs[i]].name;
      lines.push_back(fmt::format("{} for {} is {:.6g}{}", wanted[m].title, name, means[m][i], wanted[m].unit));
    }
  }
  return lines;
}

double mean_absolute_error(const Graph& original, const Graph& fake_quantized, const Samples& samples,
                           const Workers& workers) {
  const std::vector<double> means =
      measure(original, fake_quantized, samples, {{.measure = absolute_error}}, workers)[0];
  return std::accumulate(means.begin(), means.end(), 0.0) / static_cast<double>(means.size());
}

}  // namespace bitwright::one
