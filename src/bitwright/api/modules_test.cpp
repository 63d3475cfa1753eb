#include "bitwright/api/modules.h"

#include <gtest/gtest.h>

#include "bitwright/base/files.h"
#include "bitwright/ir/test_graph.h"
#include "bitwright/nn/nn.h"
#include "bitwright/runtime/session.h"

namespace bitwright::nn {
namespace {

/// The share of elements that are the same but for the order of summing.
double share_alike(const Tensor& a, const Tensor& b) {
  const std::vector<float> wanted = b.to_vector<float>();
  double count = 0;
  for (int64_t i = 0; i < a.size(); ++i) count += std::abs(a.values<float>()[i] - wanted.at(i)) < 1e-4 ? 1 : 0;
  return count / static_cast<double>(wanted.size());
}

TEST(Modules, GoToAFileAndBackAndOnToIntegers) {
  const TemporaryFolder folder;
  const Tensor x = random_tensor({8, 4, 6, 6}, 1);
  const Tensor target = random_tensor({8, 8, 2, 2}, 2);
  Sequential built({std::make_shared<Conv>(4, 8, ConvOptions{.kernel = {3, 3}}), std::make_shared<BatchNorm>(8),
                    relu6(), std::make_shared<Conv>(8, 8, ConvOptions{.kernel = {3, 3}, .groups = 2})});
  export_model(built, folder / "float.onnx");
  const ModulePtr extracted = extract(folder / "float.onnx");
  EXPECT_EQ(share_alike(extracted->run({x})[0], built.run({x})[0]), 1);

  const ModulePtr model = quantized(extracted, {.weight_bits = 4, .activation_bits = 5, .ranges = "learned"});
  Trainer trainer(model, mse);
  Adam optimizer(model->parameters(), {.learning_rate = 0.01F});
  const float first = trainer.step({x}, {target}, optimizer);
  for (int step = 0; step < 30; ++step) trainer.step({x}, {target}, optimizer);
  EXPECT_LT(trainer.step({x}, {target}, optimizer), first / 2);

  export_model(*model, folder / "w4a5.onnx");
  model->eval();
  EXPECT_GT(share_alike(Session(folder / "w4a5.onnx", "the file").run({x})[0], model->run({x})[0]), 0.95);
}

TEST(Modules, BuildAQuantizedConvolutionFromOptionsOrWeights) {
  const Tensor ones({1, 2, 2, 2}, std::vector<float>(8, 1));
  const ModulePtr fresh = quantized_conv(2, 1, {.kernel = {2, 2}, .bias = false, .weight_init = init::constant(0.5F)});
  EXPECT_EQ(fresh->parameters().size(), 1U);
  EXPECT_FLOAT_EQ(fresh->run({ones})[0].values<float>()[0], 4);
  EXPECT_FLOAT_EQ(quantized_conv(ones, Tensor::list<float>({-10}))->run({ones})[0].values<float>()[0], -2);
  EXPECT_THROW(quantized_conv(ones, Tensor::list<float>({1, 2})), Error);
}

}  // namespace
}  // namespace bitwright::nn
