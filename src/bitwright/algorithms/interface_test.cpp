#include "bitwright/algorithms/interface.h"

#include <gmock/gmock.h>

#include "bitwright/base/error.h"
#include "bitwright/ir/test_graph.h"
#include "bitwright/ir/text_form.h"

namespace bitwright {
namespace {

auto says(const char* what) { return testing::ThrowsMessage<Error>(testing::HasSubstr(what)); }

TEST(WithInputShapes, FixesTheInputAndForgetsWhatWasComputedFromIt) {
  TestGraph g;
  const ValueId x = g.input({-1, 3}, "a=x");
  const ValueId middle = g.relu(x);
  const ValueId y = g.relu(middle);

  const Graph graph = with_input_shapes(g.returning({y}), {"a=x=5x3"});

  EXPECT_EQ(graph.values[x].static_shape(), (Shape{5, 3}));
  EXPECT_EQ(graph.values[middle].shape, std::nullopt);
  EXPECT_EQ(graph.values[y].shape, Dims(2));
}

TEST(WithInputShapes, ForgetsNothingWhenNothingChanges) {
  TestGraph g;
  const Graph graph = g.returning({g.relu(g.input({2, 3}))});

  EXPECT_EQ(to_text(with_input_shapes(graph, {"x=2x3"})), to_text(graph));
}

TEST(WithInputShapes, RefusesWhatDoesNotFit) {
  TestGraph g;
  const Graph graph = g.returning({g.relu(g.input({-1, 3}, "image"))});

  for (const char* text : {"image", "image=", "image=1x", "image=0x3", "image=1,3", "image=99999999999999999999x3"}) {
    EXPECT_THAT([&] { with_input_shapes(graph, {text}); }, says("write NAME=")) << text;
  }
  EXPECT_THAT([&] { with_input_shapes(graph, {"imag=1x3"}); }, says("did you mean 'image'"));
  EXPECT_THAT([&] { with_input_shapes(graph, {"image=1x4"}); }, says("[?,3]"));
  EXPECT_THAT([&] { with_input_shapes(graph, {"image=3"}); }, says("[?,3]"));
}

TEST(CutAt, KeepsWhatTheNamedTensorsNeed) {
  TestGraph g;
  const ValueId x = g.input({3});
  const ValueId middle = g.relu(x);
  const Graph graph = g.returning({g.op("Add", {middle, g.input({3}, "z")})});

  const Graph cut = cut_at(graph, {"relu"});

  EXPECT_EQ(ops_text(cut), "Relu");
  EXPECT_EQ(cut.main().inputs, std::vector{x});
  EXPECT_EQ(cut.main().outputs, std::vector{middle});
  EXPECT_EQ(to_text(cut_at(graph, {})), to_text(graph));
  EXPECT_THAT([&] { cut_at(graph, {"rellu"}); }, says("did you mean 'relu'"));
  EXPECT_THAT([&] { cut_at(graph, {"relu", "relu"}); }, says("twice"));
}

}  // namespace
}  // namespace bitwright
