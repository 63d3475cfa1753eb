// Planning, lowering and verifying, which need a format's traits.
#include <gmock/gmock.h>

#include "bitwright/base/text.h"
#include "bitwright/formats/onnx/format.h"
#include "bitwright/ir/test_graph.h"
#include "bitwright/ir/text_form.h"
#include "bitwright/plan/apply.h"
#include "bitwright/plan/assign.h"
#include "bitwright/plan/fit.h"
#include "bitwright/plan/precisions.h"
#include "bitwright/plan/verify.h"

namespace bitwright::onnx_format {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::IsEmpty;

/// Fitted as if each value had a range of its own.
Plan planned(const Graph& graph, const Target& target, bool full = false) {
  const Plan plan = assign(graph, format(), target,
                           {.nodes = std::vector<Decision>(graph.nodes.size(), {"int8"}), .full_placement = full});
  Stats stats;
  for (const ValueId id : observed_values(graph, plan)) {
    stats.values[graph.values[id].name] = {.count = 1, .range = {-1, static_cast<float>(id + 1)}};
  }
  return fit(plan, graph, stats, {RangeMethod::Kind::MinMax});
}

std::string decisions(const Plan& plan) {
  std::vector<std::string> precisions;
  for (const Decision& decision : plan.decisions) precisions.push_back(decision.precision);
  return join(precisions, " ");
}

class Planning : public testing::Test {
 protected:
  Target target = load_target("onnxruntime-vnni");
  TestGraph g;
  ValueId x = g.input({1, 16, 8, 8});
};

TEST_F(Planning, CheapOpsAreIntegerOnlyBetweenLayersUnlessPlacementIsFull) {
  const Graph graph = g.returning({g.max_pool(g.conv(g.max_pool(g.conv(g.max_pool(x), {})), {}))});
  EXPECT_EQ(decisions(planned(graph, target)), "float int8 int8 int8 float");
  EXPECT_EQ(decisions(planned(graph, target, true)), "int8 int8 int8 int8 int8");
}

TEST_F(Planning, AValueIsConvertedOnceForAllItsReaders) {
  const ValueId y = g.conv(x, {});
  const Graph graph = g.returning({g.op("Add", {g.op("Tanh", {y}), g.op("Exp", {y})})});
  EXPECT_EQ(std::ranges::count_if(apply(graph, planned(graph, target)).nodes, is_conversion), 2);
}

TEST_F(Planning, MovingAndJoiningKeepOneScale) {
  const ValueId left = g.conv(x, {});
  const ValueId right = g.conv(x, {});
  const Plan plan = planned(g.returning({g.conv(g.max_pool(g.concat({left, right})), {})}), target);
  for (const NodeId id : {0, 1, 2, 3}) EXPECT_EQ(plan.id_at(Port::output(id, 0)), plan.id_at(Port::input(4, 0))) << id;
}

TEST_F(Planning, AnInputOfAJoinThatOthersReadKeepsItsOwnScale) {
  const ValueId left = g.conv(x, {});
  const ValueId right = g.conv(left, {});
  const Plan plan = planned(g.returning({g.conv(g.concat({left, right}), {})}), target);
  EXPECT_NE(plan.id_at(Port::output(0, 0)), plan.id_at(Port::output(2, 0)));
}

TEST_F(Planning, AClampIsAbsorbedUnlessItsInputIsAlsoReturned) {
  const ValueId y = g.conv(x, {});
  const ValueId clipped = g.clip(y, 0, 2);
  const Plan plan = planned(g.returning({clipped}), target);
  EXPECT_EQ(plan.encoding_at(Port::output(0, 0)), nullptr);
  EXPECT_LE(plan.encoding_at(Port::output(1, 0))->range().max, 2);
  EXPECT_EQ(decisions(planned(g.returning({clipped, y}), target)), "int8 float");
}

TEST_F(Planning, TensorRtQuantizesOnlyTheSkipOfAResidual) {
  const ValueId skip = g.conv(x, {.channels = 16});
  const ValueId sum = g.op("Add", {skip, g.conv(skip, {.channels = 16})});
  const Plan plan = planned(g.returning({g.conv(sum, {.channels = 16})}), load_target("tensorrt"));
  EXPECT_EQ(plan.id_at(Port::input(2, 0)), plan.id_at(Port::input(1, 0)));
  EXPECT_EQ(plan.id_at(Port::input(2, 1)), kNone);
}

TEST_F(Planning, LiftingUndoesLowering) {
  const ValueId y = g.conv(x, {});
  const Graph graph = g.returning({g.conv(g.relu(g.op("Add", {y, g.conv(y, {})})), {})});
  const Graph typed = apply(graph, planned(graph, target));
  const Graph lifted = format().lift(format().lower(typed, target));
  EXPECT_EQ(ops_text(lifted), ops_text(typed));
  EXPECT_EQ(join(precisions_of(lifted, format()), " "), "float int8 int8 int8 int8 int8 float");
}

/// A right graph, for each test to break: Convert Conv MaxPool Softmax Convert.
class Verifying : public Planning {
 protected:
  Verifying() {
    target.float_fallback = false;
    const Graph graph = g.returning({g.op("Softmax", {g.max_pool(g.conv(x, {}))})});
    typed = apply(graph, planned(graph, target, true));
  }

  Value& operand(int index) { return typed.values[typed.nodes[1].inputs[index]]; }
  Value& result(NodeId id) { return typed.values[typed.nodes[id].outputs[0]]; }
  Precision& int8() { return target.precisions.at(0); }

  /// Expects `change` to break the rule, and takes the change back.
  template <class Change>
  void breaks(const std::string& rule, Change change) {
    const auto before = std::pair(typed, target);
    EXPECT_THAT(violations(typed, format(), target), IsEmpty());
    change();
    EXPECT_THAT(violations(typed, format(), target), Contains(HasSubstr(rule)));
    std::tie(typed, target) = before;
  }

  Graph typed;
};

TEST_F(Verifying, TheWholeModel) {
  breaks("opset 17", [&] { target.max_opset = 13; });
  breaks("does not have this op", [&] { target.forbidden_ops = {"Max*"}; });
  breaks("no float32 inputs", [&] { target.io_types = {DType::Int8}; });
  breaks("fixed shape", [&] {
    target.static_shapes = true;
    typed.values[x].shape->front().size = -1;
  });
  breaks("computes in float", [&] {
    target.integer_only = true;
    result(3).encoding.reset();
    result(3).dtype = DType::Float32;
  });
}

TEST_F(Verifying, Activations) {
  breaks("positive, finite", [&] { operand(0).encoding->scale[0] = NAN; });
  breaks("must have one scale", [&] { result(3).encoding->scale = {1, 1}; });
  breaks("no activations of", [&] { result(3).encoding->scheme = Scheme::of(DType::Int32); });
  breaks("share one scale", [&] { result(2).encoding->scale[0] *= 2; });
  breaks("must have scale 0.00390625", [&] { result(3).encoding->scale[0] *= 2; });
  breaks("needs a quantized output", [&] { result(1).encoding.reset(); });
}

TEST_F(Verifying, Layers) {
  breaks("no precision with this type", [&] { operand(0).encoding->scheme = Scheme::of(DType::Int8); });
  breaks("3 scales for 4 channels", [&] { operand(1).encoding->scale.pop_back(); });
  breaks("must be symmetric int8", [&] { operand(1).encoding->zero_point[0] = 1; });
  breaks("-63..63", [&] { int8().weights.bits = 7; });
  breaks("sum past 128", [&] { int8().pair_limit = 128; });
  breaks("weights must have one scale", [&] { int8().per_channel = false; });
  breaks("along axis 1", [&] { operand(1).encoding->scheme.granularity = Granularity::per_channel(1); });
  breaks("bias is int32, not float32", [&] { int8().bias = DType::Float32; });
  breaks("input's scale times", [&] { operand(2).encoding->scale[3] *= 1.01F; });
}

}  // namespace
}  // namespace bitwright::onnx_format
