#include "bitwright/algorithms/compare.h"

#include <gmock/gmock.h>

#include "bitwright/base/error.h"
#include "bitwright/base/random.h"

#include "bitwright/algorithms/reference.h"

namespace bitwright {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class Echo final : public Runner {
 public:
  std::vector<Tensor> run(const std::vector<Tensor>& inputs) const override { return inputs; }
  std::string runtime() const override { return "echo"; }
};

LoadedModel echo(const std::vector<Value>& ports) { return {"echo", std::make_shared<Echo>(), ports, ports}; }
Value real(const std::string& name) { return {.name = name, .dtype = DType::Float32}; }
Value codes(const std::string& name, float scale) {
  return {.name = name, .dtype = DType::Int8, .encoding = Encoding{Scheme::of(DType::Int8), {scale}, {0}}};
}

Sample draw(size_t index) {
  Random random(index);
  return {Tensor::list<float>({random.normal(), random.normal()}), Tensor::list<float>({random.normal()})};
}
Samples samples() {
  return {50, draw, [](size_t) { return "sample"; }};
}

TEST(Compare, ConvertsInputsToCodesAndOutputsBack) {
  EXPECT_THAT(run_real(echo({codes("other", 0.5)}), {real("x")}, {Tensor::list<float>({1.1, 100})}),
              ElementsAre(Tensor::list<float>({1, 63.5})));
}

TEST(Compare, MatchesByNameAndGivesTheSameFiguresOnAnyThreadCount) {
  const LoadedModel reference = echo({real("a"), real("b")});
  const LoadedModel other = echo({real("b"), codes("a", 0.1)});
  const auto outputs = Reference(reference, samples()).compare_outputs(other, Workers(1));
  EXPECT_NEAR(outputs[0].snr_db, 10 * std::log10(12 / 0.01), 2);  // rounding noise is step^2 / 12
  EXPECT_EQ(outputs[1].snr_db, kIdenticalDb);
  EXPECT_EQ(Reference(reference, samples()).compare_outputs(other, Workers(4))[0].snr_db, outputs[0].snr_db);
}

TEST(Compare, RefusesModelsWithOtherOutputs) {
  LoadedModel reference = echo({real("a"), real("b")});
  EXPECT_THROW(Reference(reference, samples()).compare_outputs(echo({real("a")}), Workers(1)), Error);
  LoadedModel other = reference;
  reference.outputs[0].shape = to_dims({2});
  other.outputs[0].shape = to_dims({3});
  EXPECT_THROW(Reference(reference, samples()).compare_outputs(other, Workers(1)), Error);
}

Report judged(const OutputReport& output, std::optional<Speed> speed = {}) {
  Report report{.speed = speed, .outputs = {output}};
  judge(report);
  return report;
}

TEST(Judge, FailsACollapseAndWarnsOfALesserLoss) {
  EXPECT_THAT(judged({"y", 40, 0, "[:, 4:84]"}).failures, ElementsAre(HasSubstr("'y'[:, 4:84] collapsed")));
  EXPECT_THAT(judged({.name = "y", .finite = false}).failures, ElementsAre(HasSubstr("NaN")));
  EXPECT_TRUE(judged({"y", 5, 5}).passed());
  EXPECT_THAT(judged({"y", 5, 5}).warnings, ElementsAre(HasSubstr("5.0 dB")));
  EXPECT_THAT(judged({"y", 30, 30}, Speed{1, 1.04}).warnings, IsEmpty());
  EXPECT_THAT(judged({"y", 30, 30}, Speed{1, 1.06}).warnings, ElementsAre(HasSubstr("float model is faster")));
}

TEST(Judge, HoldsIntegersToTheirFlipsAndSilenceToNothing) {
  EXPECT_TRUE(judged({.snr_db = -5, .flips = 20, .discrete = true}).passed());
  EXPECT_FALSE(judged({.snr_db = 40, .flips = 60, .discrete = true}).passed());
  EXPECT_TRUE(judged({.has_signal = false}).passed());
}

}  // namespace
}  // namespace bitwright
