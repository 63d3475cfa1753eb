// The two kinds of file that planning reads: targets and statistics.
#include <gmock/gmock.h>

#include "bitwright/base/text.h"
#include "bitwright/ir/test_graph.h"
#include "bitwright/plan/stats.h"
#include "bitwright/plan/target.h"

namespace bitwright {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::ThrowsMessage;

Target target_from(std::string_view json) {
  const TemporaryFolder folder;
  write_text(folder / "mine.json", json);
  return load_target(folder / "mine.json");
}

TEST(TargetFile, APrintedTargetLoadsAsItself) {
  const TemporaryFolder folder;
  for (const std::string& name : builtin_targets()) {
    write_text(folder / "copy.json", resolved_target_json(name));
    EXPECT_EQ(resolved_target_json(folder / "copy.json"), resolved_target_json(name));
  }
}

TEST(TargetFile, ExtendingChangesOnlyWhatIsNamed) {
  const Target target = target_from(R"({"extends": "onnxruntime-avx2", "ops": {"Add": null, "Tanh": {}}})");
  EXPECT_EQ(target.name, "mine");
  EXPECT_EQ(target.precision("w8a8").weights.highest(), 63);
  EXPECT_TRUE(target.ops.contains("Conv") && target.ops.contains("Tanh") && !target.ops.contains("Add"));
}

TEST(TargetFile, MistakesAreNamed) {
  for (const auto& [fields, said] : std::map<std::string, std::string>{
           {R"("opps": {})", "did you mean 'ops'"},
           {R"("version": 2)", "upgrade"},
           {R"("ops": {"Add": {"when": "never"}})", "always, between, full"},
           {R"("ops": {"Add": {"fuses": 1}})", "'fuses' of op 'Add'"},
           {R"("precisions": {"int8": {"weights": {"bits": 9}}})", "the weights of 'int8'"},
           {R"("precisions": {"int8": {"weights": {"bits": 7.5}}})", "cannot be 7.5"},
           {R"("precisions": null)", "needs"},
           {R"("ops": )", "not valid JSON"},
       }) {
    const std::string json = R"({"extends": "onnx", )" + fields + "}";
    EXPECT_THAT([&] { target_from(json); }, ThrowsMessage<Error>(AllOf(HasSubstr("mine.json"), HasSubstr(said))));
  }
}

TEST(StatsFile, KeepsEverythingAndRefusesACutFile) {
  const Range range{-2, 3};
  const ValueStats seen{3, range, MovingRange::of(range), histogram_of(std::vector<float>{-2, 1, 3}, range),
                        "sample 7"};
  const TemporaryFolder folder;
  write_stats({42, 5, {{"a/b", seen}, {"unreached", {}}}}, folder / "a");

  const Stats stats = read_stats(folder / "a");
  const ValueStats& back = stats.values.at("a/b");
  EXPECT_EQ(std::tuple(stats.model, stats.samples, stats.values.at("unreached").count), std::tuple(42U, 5U, 0U));
  EXPECT_EQ(std::tuple(back.count, back.range, back.moving.range(), back.histogram, back.infinite_in),
            std::tuple(seen.count, range, range, seen.histogram, seen.infinite_in));

  write_text(folder / "cut", read_text(folder / "a").substr(0, 200));
  EXPECT_THAT([&] { read_stats(folder / "cut"); }, ThrowsMessage<Error>(HasSubstr("bitwright calibrate")));
}

TEST(StatsFile, TheFingerprintFollowsTheWeights) {
  const auto with_weight = [](float weight) {
    TestGraph g;
    return fingerprint(g.returning({g.op("Mul", {g.input({1}), g.constant(Tensor::scalar(weight))})}));
  };
  EXPECT_EQ(with_weight(1), with_weight(1));
  EXPECT_NE(with_weight(1), with_weight(2));
}

}  // namespace
}  // namespace bitwright
