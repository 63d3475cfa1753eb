// For tests: whether a rewrite keeps a graph's outputs on the real runtime.
#pragma once

#include <gtest/gtest.h>

#include "bitwright/ir/test_graph.h"
#include "bitwright/runtime/session.h"

namespace bitwright {

/// Seeded noise for each input, with 2 for the sizes that are not fixed. Booleans are true.
inline std::vector<Tensor> noise_for(const Graph& graph) {
  std::vector<Tensor> inputs;
  for (const ValueId id : graph.feeds()) {
    Shape shape = sizes_of(graph.values[id].shape.value_or(Dims{}));
    std::ranges::replace(shape, -1, 2);
    inputs.push_back(random_tensor(shape, id).cast(graph.values[id].dtype));
  }
  return inputs;
}

/// `tolerance` is relative to the largest element of each output.
inline void expect_same_outputs(const Graph& before, const Graph& after, const std::vector<Tensor>& inputs,
                                float tolerance = 1e-5F) {
  const Session original(before, {.optimise = false});
  const Session rewritten(after, {.optimise = false});
  const std::vector<Tensor> expected = original.run(inputs);
  const std::vector<Tensor> actual = rewritten.run(inputs);
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t i = 0; i < expected.size(); ++i) {
    EXPECT_EQ(rewritten.outputs()[i].name, original.outputs()[i].name);
    ASSERT_EQ(actual[i].dtype(), expected[i].dtype());
    ASSERT_EQ(actual[i].shape(), expected[i].shape());
    const std::vector<float> want = expected[i].to_vector<float>();
    const std::vector<float> got = actual[i].to_vector<float>();
    float largest = 0;
    for (const float value : want) largest = std::max(largest, std::abs(value));
    for (size_t k = 0; k < want.size(); ++k) ASSERT_NEAR(got[k], want[k], tolerance * largest) << "output " << i;
  }
  ASSERT_EQ(after.feeds().size(), before.feeds().size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    EXPECT_EQ(after.values[after.feeds()[i]].name, before.values[before.feeds()[i]].name);
  }
}

/// An If on a new input, whose branches return what `build` adds to each.
template <class Build>
ValueId in_branches(TestGraph& g, Build build) {
  Builder& b = g.builder();
  const ValueId choice = b.input("choice", DType::Bool, Dims{});
  Attributes branches;
  for (const char* name : {"then_branch", "else_branch"}) {
    b.enter(static_cast<BodyId>(b.graph().bodies.size()));
    b.graph().bodies.push_back({.name = name});
    const ValueId result = build();
    b.graph().bodies[b.body()].outputs = {result};
    branches.emplace_back(name, Bodies{{b.body()}});
  }
  b.enter(kMainBody);
  return b.op("If", {choice}, branches);
}

}  // namespace bitwright
