// For tests: a formula's gradients against central differences.
#pragma once

#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <functional>

#include "bitwright/ir/test_graph.h"
#include "bitwright/train/step.h"
#include "bitwright/train/term.h"

namespace bitwright::training {

/// The default one is omitted.
struct Operand {
  enum class Kind : uint8_t { Parameter, Setting, Constant };
  Tensor data;
  Kind kind = Kind::Constant;  ///< A setting is a constant unless the graph is told nothing.
};

/// Evenly spaced numbers in a seeded order, so that none tie and few lie near a kink.
inline Operand parameter(const Shape& shape, float low = -2, float high = 2.1F) {
  const auto count = static_cast<size_t>(element_count(shape));
  std::vector<float> values;
  for (const size_t place : Random(count + shape.size()).permutation(count)) {
    values.push_back(low + (high - low) * (static_cast<float>(place) + 0.37F) / static_cast<float>(count));
  }
  return {Tensor(shape, std::move(values)), Operand::Kind::Parameter};
}

inline Operand setting(Tensor data) { return {std::move(data), Operand::Kind::Setting}; }

/// What the graph says of its parameters' shapes. Rules take other paths for each.
enum class Told : uint8_t { Sizes, Names, Ranks, Nothing };
inline constexpr std::array kToldNames{"told sizes", "told names", "told ranks", "told nothing"};

struct Formula {
  std::vector<Operand> operands;
  std::function<std::vector<Term>(const std::vector<Term>&)> results;
  int64_t opset = kOpset;
};

/// A formula in a graph, with the tensors for its inputs.
struct Trial {
  Graph graph;
  std::vector<Tensor> feeds;
  std::vector<ValueId> parameters;
  std::vector<size_t> places;  ///< Of the parameters among the feeds.

  Trial(const Formula& formula, Told told) {
    graph.opsets[""] = formula.opset;
    Builder builder(graph);
    std::vector<Term> terms;
    for (const Operand& operand : formula.operands) terms.push_back({&builder, add(builder, operand, told)});
    for (const Term result : formula.results(terms)) graph.main().outputs.push_back(result.id);
  }

  /// Makes the only output the sum of the results, with a weight for each element.
  void weigh(const std::vector<Tensor>& weights) {
    Builder builder(graph);
    std::vector<Term> sums;
    for (size_t i = 0; i < weights.size(); ++i) {
      const Term result{&builder, graph.main().outputs[i]};
      // Fed, as the runtime would fold the whole gradient of a constant.
      sums.push_back(sum(result * Term{&builder, builder.input("w", DType::Float32, to_dims(weights[i].shape()))}));
      feeds.push_back(weights[i]);
    }
    graph.main().outputs = {op("Sum", sums).id};
  }

 private:
  ValueId add(Builder& builder, const Operand& operand, Told told) {
    if (!operand.data) return kNone;
    const bool is_parameter = operand.kind == Operand::Kind::Parameter;
    if (operand.kind == Operand::Kind::Constant || (!is_parameter && told != Told::Nothing)) {
      return builder.constant("c", operand.data);
    }
    std::optional<Dims> shape = to_dims(operand.data.shape());
    for (Dim& dim : *shape) {
      if (is_parameter && told == Told::Ranks) dim = {};
      if (is_parameter && told == Told::Names && dim.size > 1) dim = {.name = "n" + std::to_string(dim.size)};
    }
    if (is_parameter && told == Told::Nothing) shape.reset();
    const ValueId id = builder.input("x", operand.data.dtype(), shape);
    if (is_parameter) {
      parameters.push_back(id);
      places.push_back(feeds.size());
    }
    feeds.push_back(operand.data);
    return id;
  }
};

inline double weighted_sum(const std::vector<Tensor>& results, const std::vector<Tensor>& weights) {
  double total = 0;
  for (size_t i = 0; i < results.size(); ++i) {
    const std::span<const float> values = results[i].values<float>();
    total = std::inner_product(values.begin(), values.end(), weights[i].values<float>().begin(), total, std::plus{},
                               std::multiplies<double>{});
  }
  return total;
}

/// Of the weighted sum of the results, by each element of one feed.
inline std::vector<double> central_differences(const Step& forward, std::vector<Tensor> feeds, size_t place,
                                               const std::vector<Tensor>& weights) {
  constexpr float kNudge = 1.F / 512;
  const Tensor original = feeds[place];
  const auto nudged = [&](int64_t index, float by) {
    std::vector<float> values = original.to_vector<float>();
    values[index] += by;
    feeds[place] = Tensor(original.shape(), std::move(values));
    return weighted_sum(forward.run(feeds).outputs, weights);
  };
  std::vector<double> slopes;
  for (int64_t i = 0; i < original.size(); ++i) slopes.push_back((nudged(i, kNudge) - nudged(i, -kNudge)) / 2 / kNudge);
  return slopes;
}

inline void expect_slopes(const Tensor& gradient, const Shape& shape, const std::vector<double>& slopes) {
  const Tensor found = gradient ? gradient : Tensor::zeros(DType::Float32, shape);
  ASSERT_EQ(found.shape(), shape);
  for (size_t i = 0; i < slopes.size(); ++i) {
    ASSERT_NEAR(found.values<float>()[i], slopes[i], 2e-3 * (1 + std::abs(slopes[i]))) << "element " << i;
  }
}

/// Checks the gradient of every parameter, however much the graph is told, up to `least`.
inline void expect_right_gradients(const Formula& formula, Told least = Told::Nothing) {
  const Trial plain(formula, Told::Sizes);
  const Step forward(plain.graph, {});
  std::vector<Tensor> weights;
  for (const Tensor& y : forward.run(plain.feeds).outputs) weights.push_back(random_tensor(y.shape(), weights.size()));
  std::vector<std::vector<double>> slopes;
  for (const size_t place : plain.places) slopes.push_back(central_differences(forward, plain.feeds, place, weights));

  for (const Told told : {Told::Sizes, Told::Names, Told::Ranks, Told::Nothing}) {
    if (told > least) break;
    SCOPED_TRACE(kToldNames.at(static_cast<size_t>(told)));
    Trial trial(formula, told);
    trial.weigh(weights);
    const Step step(trial.graph, trial.parameters);
    EXPECT_EQ(step.stops(), std::vector<std::string>{});
    const std::vector<Tensor> gradients = step.run(trial.feeds).gradients;
    for (size_t i = 0; i < slopes.size(); ++i) {
      SCOPED_TRACE("parameter " + std::to_string(i));
      expect_slopes(gradients[i], trial.feeds[trial.places[i]].shape(), slopes[i]);
    }
  }
}

}  // namespace bitwright::training
