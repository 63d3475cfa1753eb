#include "bitwright/numerics/convolution.h"

#include <gmock/gmock.h>
#include <hwy/targets.h>

#include "bitwright/base/random.h"

namespace bitwright {
namespace {

/// Small whole numbers, whose sums are exact in any order.
std::vector<float> draw(Random& random, int64_t count) {
  std::vector<float> values(count);
  for (float& value : values) value = static_cast<float>(random.below(7)) - 3;
  return values;
}

WindowAxis draw_axis(Random& random, int64_t largest) {
  const auto upto = [&](int64_t most) { return 1 + static_cast<int64_t>(random.below(most)); };
  WindowAxis axis{.kernel = upto(4), .stride = upto(3), .dilation = upto(2), .pad = upto(4) - 1};
  const int64_t span = (axis.kernel - 1) * axis.dilation + 1;
  const int64_t padding = axis.pad + upto(4) - 1;
  axis.input = std::max(upto(largest), span - padding);
  axis.output = (axis.input + padding - span) / axis.stride + 1;
  return axis;
}

/// `visit(index in x, index in w, index in y)` for each product.
template <class Visit>
void for_each_product(const Convolution& c, Visit visit) {
  const int64_t inputs = c.input_channels / c.groups;
  const int64_t taps = c.rows.kernel * c.columns.kernel;
  const int64_t plane = c.rows.output * c.columns.output;
  for (int64_t y = 0; y < c.images * c.output_channels * plane; ++y) {
    const int64_t m = y / plane % c.output_channels;
    const int64_t first =
        y / plane / c.output_channels * c.input_channels + m / (c.output_channels / c.groups) * inputs;
    for (int64_t k = 0; k < inputs * taps; ++k) {
      const auto at = [](const WindowAxis& a, int64_t out, int64_t tap) {
        return out * a.stride + tap * a.dilation - a.pad;
      };
      const int64_t row = at(c.rows, y % plane / c.columns.output, k % taps / c.columns.kernel);
      const int64_t column = at(c.columns, y % c.columns.output, k % c.columns.kernel);
      if (row < 0 || row >= c.rows.input || column < 0 || column >= c.columns.input) continue;
      visit(((first + k / taps) * c.rows.input + row) * c.columns.input + column, m * inputs * taps + k, y);
    }
  }
}

void expect_plain_sums(const Convolution& c, Random& random) {
  const int64_t plane = c.rows.output * c.columns.output;
  const auto x = draw(random, c.images * c.input_channels * c.rows.input * c.columns.input);
  const auto w = draw(random, c.output_channels * c.input_channels / c.groups * c.rows.kernel * c.columns.kernel);
  const auto dy = draw(random, c.images * c.output_channels * plane);
  const auto bias = draw(random, c.output_channels);
  std::vector<float> y(dy.size());
  std::vector<float> dx(x.size());
  std::vector<float> dw(w.size());
  for (size_t i = 0; i < y.size(); ++i) y[i] = bias[i / plane % c.output_channels];
  for_each_product(c, [&](int64_t i, int64_t k, int64_t o) {
    y[o] += x[i] * w[k];
    dx[i] += dy[o] * w[k];
    dw[k] += dy[o] * x[i];
  });

  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    const Parallel parallel{.threads = 1 + static_cast<int64_t>(random.below(3))};
    std::vector<float> got(y.size(), 99);
    convolve(c, x.data(), w.data(), bias.data(), got.data(), parallel);
    EXPECT_TRUE(got == y);
    got.assign(x.size(), 99);
    input_gradient(c, dy.data(), w.data(), got.data(), parallel);
    EXPECT_TRUE(got == dx);
    got.assign(w.size(), 99);
    weight_gradient(c, x.data(), dy.data(), got.data(), parallel);
    EXPECT_TRUE(got == dw);
  }
  hwy::SetSupportedTargetsForTest(0);
}

TEST(Convolution, AgreesWithPlainLoops) {
  for (uint64_t seed = 0; seed < 150; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const auto upto = [&](int64_t most) { return 1 + static_cast<int64_t>(random.below(most)); };
    const int64_t groups = upto(3);
    expect_plain_sums(
        {upto(3), groups * upto(3), groups * upto(10), groups, draw_axis(random, 9), draw_axis(random, 37)}, random);
  }
}

TEST(Convolution, AgreesAcrossTilesOfImagesRowsAndChannels) {
  Random random(1);
  const auto same = [](int64_t size, int64_t stride) { return WindowAxis{size, size / stride, 3, stride, 1, 1}; };
  expect_plain_sums({1, 1, 3, 1, same(80, 1), same(70, 1)}, random);
  expect_plain_sums({1, 2, 2, 2, same(150, 2), same(130, 2)}, random);
  expect_plain_sums({100, 2, 2, 2, same(7, 1), same(7, 1)}, random);
  expect_plain_sums({1, 35, 37, 1, same(4, 1), same(4, 1)}, random);
}

TEST(MaxPoolGradient, GoesToTheFirstLargestElementOfEachWindow) {
  const std::vector<float> x{-1, -5, 7, 7, 2};
  const std::vector<float> dy{1, 10, 100};
  std::vector<float> dx(5, 99);
  max_pool_gradient(1, {}, {.input = 5, .output = 3, .kernel = 3, .stride = 2, .pad = 1}, x.data(), dy.data(),
                    dx.data());
  EXPECT_THAT(dx, testing::ElementsAre(1, 0, 10, 100, 0));
}

}  // namespace
}  // namespace bitwright
