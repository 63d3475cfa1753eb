#include "bitwright/api/tune_speed.h"

#include <gmock/gmock.h>

#include "bitwright/algorithms/fastest_mix.h"
#include "bitwright/api/quantize.h"
#include "bitwright/formats/onnx/format.h"
#include "bitwright/ir/test_graph.h"

namespace bitwright {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;

/// Four convolutions, "0" to "3". The stopwatch gives each 10 in float, and what the test says as integers.
class TuneSpeed : public testing::Test {
 protected:
  TuneSpeed() {
    TestGraph g(21);
    ValueId y = g.input({1, 16, 4, 4});
    for (int i = 0; i < 4; ++i) y = g.conv(y, {.channels = 16, .bias = false});
    Graph graph = g.returning({y});
    for (int i = 0; i < 4; ++i) graph.nodes[i].name = std::to_string(i);
    size = onnx_format::format().write(graph, path, {});
  }

  std::vector<std::string> tuned(const std::vector<double>& as_integers) {
    const auto cost = [&](const Graph& typed) {
      double sum = 0;
      for (const Node& node : typed.nodes) {
        if (node.is("Conv")) sum += typed.values[node.inputs[1]].encoding ? as_integers[std::stoi(node.name)] : 10;
      }
      return sum;
    };
    Job job = open_job(path, recipe, true, {});
    const SampleSplit samples(job, data, {});
    const Planned draft = draft_plan(job, samples.calibration());
    const Mix mix = tune_speed(job, draft, mix_of(job, draft.graph, draft.choices), samples,
                               [&](const Timed& a, const Timed& b) { return cost(a.typed) / cost(b.typed); });
    report = job.report;
    return to_rules(mix, draft.graph);
  }

  TemporaryFolder folder;
  Path path = folder / "float.onnx";
  uint64_t size = 0;
  Data data = NamedArrays{{"x", random_tensor({16, 16, 4, 4}, 1)}};
  Recipe recipe;
  Report report;
};

TEST_F(TuneSpeed, LeavesOnlyTheSlowLayersInFloat) {
  EXPECT_THAT(tuned({3, 3, 3, 3}), IsEmpty());
  EXPECT_THAT(tuned({15, 3, 10, 3}), ElementsAre("0=float", "2=float"));
  EXPECT_THAT(report.notes, Contains(HasSubstr("2 of 4 nodes in float")));
  EXPECT_THAT(report.warnings, IsEmpty());
}

TEST_F(TuneSpeed, GivesTheFloatModelBackIfTheGainIsWithinTheNoise) {
  recipe.mix = tuned({9, 12, 12, 12});
  EXPECT_THAT(recipe.mix, SizeIs(4));
  EXPECT_THAT(report.warnings, ElementsAre(HasSubstr("gains no speed")));

  quantize(path, data, recipe).save(folder / "result.onnx");
  EXPECT_EQ(read_text(folder / "result.onnx"), read_text(path));
}

TEST_F(TuneSpeed, KeepsWhatTheUserNamed) {
  recipe.layer = {"1=int8"};
  EXPECT_THAT(tuned({20, 20, 20, 20}), ElementsAre("0=float", "2=float", "3=float"));
  EXPECT_THAT(report.warnings, ElementsAre(HasSubstr("--layer")));
}

TEST_F(TuneSpeed, TimesWhatASearchRaised) {
  recipe.mix = {"0=float", "1=int16", "3=int16"};
  EXPECT_THAT(tuned({1, 30, 1, 1}), ElementsAre("0=float", "1=float", "3=int16"));
}

TEST_F(TuneSpeed, StaysWithinTheSizeBudget) {
  recipe.max_size = 0.6 * static_cast<double>(size);  // Room for one layer in float.
  EXPECT_THAT(tuned({15, 3, 3, 15}), SizeIs(1));
  EXPECT_THAT(report.failures, IsEmpty());

  tuned({15, 15, 15, 15});
  EXPECT_THAT(report.failures, ElementsAre(HasSubstr("--max-size")));
}

TEST(Regions, EndBetweenResidualBlocksAndHoldEachNodeOnce) {
  TestGraph g;
  ValueId y = g.conv(g.input({1, 4, 4, 4}), {});
  for (int block = 0; block < 10; ++block) y = g.op("Add", {y, g.conv(g.conv(y, {.groups = 4}), {})});
  const Graph graph = g.returning({y});
  const Regions regions = regions_of(graph, onnx_format::format(), std::vector(graph.nodes.size(), Decision{"int8"}));

  ASSERT_THAT(regions.stretches, SizeIs(8));
  EXPECT_THAT(regions.stretches[0], ElementsAre(0));
  NodeId next = 0;
  for (const NodeSet& stretch : regions.stretches) {
    for (const NodeId id : stretch) EXPECT_EQ(id, next++);
    EXPECT_EQ(next % 3, 1);
  }
  EXPECT_EQ(next, graph.node_count());
  EXPECT_THAT(regions.kinds, ElementsAre(SizeIs(11), SizeIs(10)));
}

}  // namespace
}  // namespace bitwright
