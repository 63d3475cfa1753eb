#include "bitwright/runtime/session.h"

#include <gmock/gmock.h>

#include "bitwright/base/error.h"
#include "bitwright/base/workers.h"
#include "bitwright/formats/onnx/file.h"
#include "bitwright/ir/test_graph.h"

namespace bitwright {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::ThrowsMessage;

Tensor floats(std::vector<float> values) { return Tensor::list(std::move(values)); }

using Seen = std::vector<std::pair<size_t, Tensor>>;

Seen observed(const Session& session, const std::vector<Tensor>& inputs) {
  Seen seen;
  session.observe(inputs, [&](const Probed& probed) {
    seen.emplace_back(probed.index, Tensor(probed.shape, std::vector(probed.values.begin(), probed.values.end())));
  });
  return seen;
}

TEST(Session, RunsAGraphAndAFile) {
  TestGraph g;
  const ValueId x = g.input({2});
  const Graph graph = g.returning({g.relu(x), g.op("Neg", {x})});
  const TemporaryFolder folder;
  onnx_format::write(graph, folder / "m.onnx");

  const std::vector expected{floats({0, 2}), floats({1, -2})};
  EXPECT_EQ(Session(graph).run({floats({-1, 2})}), expected);
  EXPECT_EQ(Session(folder / "m.onnx", "m").run({floats({-1, 2})}), expected);
  EXPECT_THAT(Session(graph).runtime(), testing::StartsWith("ONNX Runtime 1."));
}

TEST(Session, OutputsOutliveTheSessionAndTheInputs) {
  TestGraph g;
  const Tensor large = random_tensor({100, 100}, 1);
  const Graph graph = g.returning({g.input({2}), g.constant(large)});

  const std::vector<Tensor> outputs = Session(graph).run({floats({1, 2})});

  EXPECT_THAT(outputs, ElementsAre(floats({1, 2}), large));
}

TEST(Session, TellsTheTypesThatTheRuntimeInferred) {
  TestGraph g;
  const ValueId x = g.builder().input("x", DType::Float32, Dims{{-1, "batch"}, {3}});
  const ValueId y = g.builder().op("IsNaN", {x});

  const std::vector<Value> outputs = Session(g.returning({y})).outputs();

  ASSERT_EQ(outputs.size(), 1);
  EXPECT_EQ(outputs[0].name, g[y].name);
  EXPECT_EQ(outputs[0].dtype, DType::Bool);
  EXPECT_EQ(outputs[0].shape, g[x].shape);
}

TEST(Session, FailsInOneLineThatNamesTheModel) {
  TestGraph g;
  const ValueId x = g.input({2});
  const Session session(g.returning({g.relu(x)}), {}, "net.onnx");
  const Graph broken = g.returning({g.op("NoSuchOp", {x})});
  const auto says = [](const char* what) {
    return ThrowsMessage<Error>(AllOf(HasSubstr("net.onnx"), HasSubstr(what), Not(HasSubstr("\n")),
                                      Not(HasSubstr("\\n")), Not(HasSubstr("model.onnx"))));
  };

  EXPECT_THAT([&] { Session(broken, {}, "net.onnx"); }, says("NoSuchOp"));
  EXPECT_THAT([&] { session.run({floats({1, 2, 3})}); }, says("dimensions"));
  EXPECT_THAT([&] { session.run({}); }, says("takes 1 input"));
}

TEST(SessionDeathTest, SaysWhatToInstallWhenTheLibraryIsMissing) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // A new process, in which the library is not loaded yet.
  const auto load = [] {
    unsetenv("BITWRIGHT_ONNXRUNTIME");
    set_onnxruntime_library("/no/such/library.so");
    try {
      require_onnxruntime();
    } catch (const Error& error) {
      std::fputs(error.what(), stderr);
      std::_Exit(1);
    }
  };
  EXPECT_EXIT(load(), testing::ExitedWithCode(1),
              "/no/such/library.so.*pip install onnxruntime.*BITWRIGHT_ONNXRUNTIME");
}

TEST(Probes, SeeInputsAndActivationsInRunningOrder) {
  TestGraph g;
  const ValueId x = g.input({1, 3, 8, 8});
  const ValueId a = g.relu(g.conv(x, {.channels = 16}));
  const ValueId b = g.conv(a, {.channels = 16});
  const ValueId c = g.op("Add", {a, b});
  const Tensor sample = random_tensor({1, 3, 8, 8}, 1);
  const std::vector<Tensor> plain = Session(g.returning({a, b, c})).run({sample});

  const Session session(g.returning({c}), {.probes = {b, x, c, a}});

  EXPECT_EQ(observed(session, {sample}), (Seen{{1, sample}, {3, plain[0]}, {0, plain[1]}, {2, plain[2]}}));
  EXPECT_THAT(session.run({sample}), testing::IsEmpty());
}

TEST(Probes, LeaveOutWhatOnlyTheOutputsNeed) {
  TestGraph g;
  const ValueId y = g.relu(g.input({1}));
  const ValueId unused = g.input({1}, "unused");
  const Session session(g.returning({g.op("NoSuchOp", {y, unused})}), {.probes = {y}});

  EXPECT_EQ(observed(session, {floats({3}), floats({4})}), (Seen{{0, floats({3})}}));
}

TEST(Probes, FireOnEachTurnOfALoopAndOnlyInTheBranchTaken) {
  TestGraph g;
  Builder& b = g.builder();
  const ValueId x = g.input({1});
  const ValueId choice = b.input("choice", DType::Bool, Dims{});
  b.graph().bodies = {b.graph().main(), {.name = "turn"}, {.name = "then"}, {.name = "else"}};
  b.enter(1);
  b.input("i", DType::Int64, Dims{});
  const ValueId go = b.input("go", DType::Bool, Dims{});
  const ValueId state = g.input({1}, "state");
  b.enter(2);
  const ValueId doubled = g.op("Add", {state, state});
  b.graph().bodies[2].outputs = {doubled};
  b.enter(3);
  const ValueId negated = g.op("Neg", {state});
  b.graph().bodies[3].outputs = {negated};
  b.enter(1);
  const ValueId next = g.op("If", {choice}, {{"then_branch", Bodies{{2}}}, {"else_branch", Bodies{{3}}}}, Shape{1});
  b.graph().bodies[1].outputs = {b.op("Identity", {go}), next};
  b.enter(kMainBody);
  const ValueId y = g.op("Loop", {g.constant(Tensor::scalar<int64_t>(2)), kNone, x}, {{"body", Bodies{{1}}}}, Shape{1});

  const Session session(g.returning({y}), {.probes = {state, doubled, negated}});

  const Tensor yes = Tensor::scalar(1).cast(DType::Bool);
  EXPECT_EQ(observed(session, {floats({1}), yes}),
            (Seen{{0, floats({1})}, {1, floats({2})}, {0, floats({2})}, {1, floats({4})}}));
}

TEST(Probes, PassOnWhatTheObserverThrows) {
  struct Own {
    int code;
  };
  TestGraph g;
  const ValueId y = g.relu(g.input({1}));
  const Session session(g.returning({y}), {.probes = {y}});

  EXPECT_THAT([&] { session.observe({floats({1})}, [](const Probed&) { throw Own{7}; }); },
              testing::Throws<Own>(testing::Field(&Own::code, 7)));
  EXPECT_EQ(observed(session, {floats({1})}).size(), 1);
}

TEST(Probes, ReportToTheThreadThatRuns) {
  TestGraph g;
  const ValueId y = g.relu(g.input({1}));
  const Session session(g.returning({y}), {.probes = {y}});

  Workers(4).for_each("", 200, [&](size_t i) {
    const Tensor sample = floats({static_cast<float>(i)});
    EXPECT_EQ(observed(session, {sample}), (Seen{{0, sample}}));
  });
}

}  // namespace
}  // namespace bitwright
