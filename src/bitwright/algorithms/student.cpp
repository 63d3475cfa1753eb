#include "bitwright/algorithms/student.h"

#include <numbers>
#include <numeric>

#include "bitwright/algorithms/student_view.h"
#include "bitwright/base/text.h"
#include "bitwright/ir/weight_matrix.h"
#include "bitwright/numerics/blocks.h"
#include "bitwright/numerics/descent.h"
#include "bitwright/numerics/pairs.h"
#include "bitwright/plan/fit.h"

namespace bitwright {
namespace {

using Kind = Opening::Kind;

/// How far from an integer a code may start, or pass the last one.
constexpr float kFurthest = 0.45F;

/// To nearest, ties to even, for magnitudes below 2^22. Plain x86-64 has no instruction for it.
float nearest(float value) { return (value + 0x1.8p23F) - 0x1.8p23F; }

}  // namespace

/// Numbers that Adam moves, each in a unit in which one rate suits them all.
struct LearnedArray {
  std::vector<float> values;
  Momenta momenta;

  void step(std::span<const float> gradient, float rate) {
    // Gradients by a code are tiny, and must not drown in the usual epsilon.
    if (rate > 0) descend(values, gradient, {.rate = rate, .momentum2 = 0.99F, .epsilon = 1e-14F}, momenta);
  }
};

struct TrainedPart {
  Opening opening;
  LearnedArray main;         ///< A weight's codes less their zero point, or how far a bias has moved.
  LearnedArray gains;        ///< The logarithm of what each scale has been multiplied by.
  std::vector<float> units;  ///< Of a bias.
};

float rate_share(double progress) {
  constexpr double kWarmUp = 0.05;
  return static_cast<float>(std::min(progress / kWarmUp, 1.0) * (1 + std::cos(std::numbers::pi * progress)) / 2);
}

struct Student::State {
  Candidate start;
  const Format& format;
  StudentView view;
  std::vector<TrainedPart> parts;

  const Quantizer& quantizer(const TrainedPart& part) const { return start.plan.quantizers[part.opening.quantizer]; }
  const Tensor& data(const TrainedPart& part) const { return start.graph.values[part.opening.value].data; }

  float scale(const TrainedPart& part, size_t block) const {
    const Encoding& encoding = quantizer(part).encoding;
    return encoding.scheme.storable(encoding.scale[block] * std::exp(part.gains.values[block]));
  }

  /// `visit(first, end, block, scale, steps)` for each run of a weight's elements that share a scale.
  template <class Visit>
  void for_each_block(const TrainedPart& part, const Visit& visit) const {
    const Encoding& encoding = quantizer(part).encoding;
    std::vector<std::pair<float, Range>> grids;
    for (size_t block = 0; block < encoding.scale.size(); ++block)
      grids.emplace_back(scale(part, block), encoding.steps(block));
    for_each_run(data(part).shape(), encoding.scheme.granularity, [&](int64_t first, int64_t count, int64_t block) {
      visit(first, first + count, block, grids[block].first, grids[block].second);
    });
  }

  TrainedPart begin(const Opening& opening) const {
    TrainedPart part{opening};
    if (opening.kind == Kind::Bias) {
      part.units = bias_units(opening.layer);
      part.main.values.resize(part.units.size());
      return part;
    }
    part.gains.values.resize(quantizer(part).encoding.scale.size());
    if (opening.kind == Kind::Scale) return part;
    // Each code starts as near to its exact weight as it can be while it rounds as it did.
    const auto rounded = data(part).values<float>();
    const auto exact = start.exact.values[opening.value].data.values<float>();
    part.main.values.resize(rounded.size());
    for_each_block(part, [&](int64_t first, int64_t end, int64_t /*block*/, float own, Range steps) {
      for (int64_t i = first; i < end; ++i) {
        const float code = nearest(rounded[i] / own);
        part.main.values[i] =
            std::clamp(std::clamp(exact[i] / own, code - kFurthest, code + kFurthest), steps.min, steps.max);
      }
    });
    return part;
  }

  /// The noise that a layer's outputs get from errors of a 255th of its input's range.
  std::vector<float> bias_units(NodeId layer) const {
    constexpr Range kUsualFloats{-3, 3};
    const Node& node = start.graph.nodes[layer];
    const Traits traits = format.traits(start.graph, node);
    const Encoding* input = start.plan.encoding_at(Port::input(layer, traits.find(Role::Data)));
    const Range range = input != nullptr && !input->scale.empty() ? input->range() : kUsualFloats;
    const Tensor& weight = start.graph.values[node.inputs[traits.find(Role::Weight)]].data;
    const WeightMatrix matrix(weight.shape(), traits);
    std::vector<float> row(matrix.columns());
    std::vector<float> units;
    for (int64_t r = 0; r < traits.output_channels; ++r) {
      matrix.read_row(weight.values<float>(), r % matrix.rows(), std::span(row));
      units.push_back(std::sqrt(std::inner_product(row.begin(), row.end(), row.begin(), 0.0F)) *
                      (range.max - range.min) / 255);
    }
    return units;
  }

  Encoding activation_encoding(const TrainedPart& part) const {
    Encoding encoding = quantizer(part).encoding;
    encoding.scale = {scale(part, 0)};
    return confined(std::move(encoding), quantizer(part).bounds);
  }

  Tensor value(const TrainedPart& part) const {
    if (part.opening.kind == Kind::Scale) return Tensor::scalar(activation_encoding(part).scale[0]);
    std::vector<float> values = part.main.values;
    if (part.opening.kind == Kind::Bias) {
      const auto first = data(part).values<float>();
      for (size_t i = 0; i < values.size(); ++i) values[i] = first[i] + values[i] * part.units[i];
    } else {
      for_each_block(part, [&](int64_t first, int64_t end, int64_t /*block*/, float own, Range /*steps*/) {
        for (int64_t i = first; i < end; ++i) values[i] = nearest(values[i]) * own;
      });
    }
    return {data(part).shape(), std::move(values)};
  }

  /// Adam does not see a constant factor of a gradient, so those by a code and by a bias's unit need no scaling.
  void learn_weight(TrainedPart& part, std::span<const float> gradient, const Rates& rates) const {
    std::vector<float>& codes = part.main.values;
    std::vector<float> by_gain(part.gains.values.size());
    for_each_block(part, [&](int64_t first, int64_t end, int64_t block, float own, Range /*steps*/) {
      float sum = 0;
      for (int64_t i = first; i < end; ++i) sum += gradient[i] * nearest(codes[i]);
      by_gain[block] += sum * own;
    });
    if (!quantizer(part).encoding.scheme.power_of_two) part.gains.step(by_gain, rates.scales);
    part.main.step(gradient, rates.codes);
    const float push = rates.push;
    for_each_block(part, [&](int64_t first, int64_t end, int64_t /*block*/, float /*scale*/, Range steps) {
      for (int64_t i = first; i < end; ++i) {
        const float code = std::min(std::max(codes[i], steps.min - kFurthest), steps.max + kFurthest);
        codes[i] = code + std::min(std::max(nearest(code) - code, -push), push);
      }
    });
  }

  /// A copy whose rounded codes keep the quantizer's limit on pairs.
  TrainedPart with_limited_pairs(TrainedPart part) const {
    if (quantizer(part).pair_limit == 0) return part;
    const WeightMatrix matrix(data(part).shape(), format.traits(start.graph, start.graph.nodes[part.opening.layer]));
    std::vector<float> exact(matrix.columns());
    std::vector<float> codes(matrix.columns());
    for (int64_t row = 0; row < matrix.rows(); ++row) {
      matrix.read_row(std::span<const float>(part.main.values), row, std::span(exact));
      std::ranges::transform(exact, codes.begin(), nearest);
      limit_pairs(codes, exact, quantizer(part).pair_limit);
      matrix.write_row(part.main.values, row, codes);
    }
    return part;
  }

  /// `visit(name in an archive, learned)`.
  template <class Visit>
  void for_each_learned(const Visit& visit) {
    for (size_t i = 0; i < parts.size(); ++i) {
      const std::string& name = view.graph.values[view.inputs[i]].name;
      visit(name + "/main", parts[i].main);
      visit(name + "/gains", parts[i].gains);
    }
  }
};

Student::Student(Candidate start, const Format& format, bool drops)
    : state_(std::make_unique<State>(State{std::move(start), format})) {
  state_->view = student_view(state_->start, format, drops);
  for (const Opening& opening : state_->view.openings) state_->parts.push_back(state_->begin(opening));
}

Student::~Student() = default;

const Graph& Student::view() const { return state_->view.graph; }

const std::vector<ValueId>& Student::parts() const { return state_->view.inputs; }

std::optional<int> Student::weight_bits(size_t index) const {
  const TrainedPart& part = state_->parts[index];
  if (part.opening.kind != Kind::Weight) return std::nullopt;
  return state_->quantizer(part).encoding.scheme.bits;
}

Tensor Student::value(size_t part) const { return state_->value(state_->parts[part]); }

void Student::learn(size_t index, const Tensor& gradient, const Rates& rates) {
  if (!gradient) return;
  TrainedPart& part = state_->parts[index];
  switch (part.opening.kind) {
    case Kind::Weight:
      return state_->learn_weight(part, gradient.values<float>(), rates);
    case Kind::Bias:
      return part.main.step(gradient.values<float>(), rates.biases);
    case Kind::Scale:
      part.gains.step(gradient.values<float>(), rates.scales);
      // What the bounds cut off must not pile up.
      part.gains.values[0] =
          std::log(state_->activation_encoding(part).scale[0] / state_->quantizer(part).encoding.scale[0]);
  }
}

void Student::finish(size_t index, bool keep) {
  TrainedPart& part = state_->parts[index];
  if (!keep) part = state_->begin(part.opening);
  part.main.momenta = part.gains.momenta = {};
}

Archive Student::state() const {
  Archive archive;
  state_->for_each_learned([&](const std::string& name, const LearnedArray& learned) {
    archive[name] = Tensor::list(learned.values);
    archive[name + "/first"] = Tensor::list(learned.momenta.first);
    archive[name + "/second"] = Tensor::list(learned.momenta.second);
    archive[name + "/steps"] = Tensor::scalar(learned.momenta.steps);
  });
  return archive;
}

void Student::restore(const Archive& state) {
  state_->for_each_learned([&](const std::string& name, LearnedArray& learned) {
    const auto entry = [&](const std::string& suffix, int64_t size, bool may_be_empty) -> const Tensor& {
      const auto found = state.find(name + suffix);
      if (found == state.end() || (found->second.size() != size && !(may_be_empty && found->second.size() == 0))) {
        throw error("it has no '{}{}' of {}", name, suffix, counted(size, "element"));
      }
      return found->second;
    };
    const int64_t size = std::ssize(learned.values);
    learned = {entry("", size, false).to_vector<float>(),
               {entry("/first", size, true).to_vector<float>(), entry("/second", size, true).to_vector<float>(),
                entry("/steps", 1, false).to_vector<int64_t>()[0]}};
  });
}

Candidate Student::result() const {
  Candidate result = state_->start;
  for (const TrainedPart& part : state_->parts) {
    Encoding& encoding = result.plan.quantizers[part.opening.quantizer].encoding;
    switch (part.opening.kind) {
      case Kind::Weight:
        result.graph.values[part.opening.value].data =
            state_->value(state_->with_limited_pairs({part.opening, {part.main.values}, {part.gains.values}}));
        for (size_t block = 0; block < encoding.scale.size(); ++block)
          encoding.scale[block] = state_->scale(part, block);
        break;
      case Kind::Bias:
        result.graph.values[part.opening.value].data = state_->value(part);
        break;
      case Kind::Scale:
        encoding = state_->activation_encoding(part);
    }
  }
  fit_biases(result.plan, result.graph);
  return result;
}

}  // namespace bitwright
