#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <numeric>

#include "bitwright/base/error.h"
#include "bitwright/base/random.h"
#include "bitwright/numerics/kernels.h"
#include "bitwright/numerics/pairs.h"
#include "bitwright/numerics/ranges.h"
#include "bitwright/numerics/row_rounding.h"

namespace bitwright {
namespace {

using Floats = std::vector<float>;

Floats normals(size_t count, uint64_t seed = 1) {
  Random random(seed);
  Floats values(count);
  for (float& value : values) value = random.normal();
  return values;
}

Range naive_range(const Floats& values) {
  Range range;
  for (const float value : values) {
    if (std::isfinite(value)) range = range.hull({value, value});
  }
  return range;
}

double squared_error(const Floats& a, const Floats& b) {
  double sum = 0;
  for (size_t i = 0; i < a.size(); ++i) sum += std::pow(a[i] - b[i], 2);
  return sum;
}

/// Calls `check` on every instruction set, with sizes around each vector width and with awkward values among them.
template <class Check>
void on_every_target(Check check) {
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    for (const size_t size : {0, 1, 3, 4, 8, 15, 16, 17, 32, 33, 64, 127, 1000}) {
      for (const float odd : {0.0F, 0.625F, -1e30F, INFINITY, -INFINITY, NAN}) {
        SCOPED_TRACE(testing::Message() << hwy::TargetName(target) << ", " << size << " values with " << odd);
        Floats values = normals(size, size);
        if (size > 0) values[Random(size).below(size)] = odd;
        check(values);
      }
    }
  }
  hwy::SetSupportedTargetsForTest(0);
}

TEST(Kernels, ExtentOf) {
  on_every_target([](const Floats& values) {
    const ValueExtent extent = extent_of(values);
    EXPECT_EQ(extent.range, naive_range(values));
    EXPECT_EQ(extent.has_nan, std::ranges::any_of(values, [](float x) { return std::isnan(x); }));
    EXPECT_EQ(extent.has_infinity, std::ranges::any_of(values, [](float x) { return std::isinf(x); }));
  });
}

TEST(Kernels, Widen) {
  on_every_target([](const Floats& values) {
    Floats low(values.size(), -0.5F);
    Floats high(values.size(), 0.5F);
    widen(values, low.data(), high.data());
    for (size_t i = 0; i < values.size(); ++i)
      ASSERT_EQ((Range{low[i], high[i]}), naive_range({-0.5F, 0.5F, values[i]}));
  });
}

TEST(Kernels, RoundToCodes) {
  on_every_target([](const Floats& values) {
    Floats scale(values.size() + 1);
    Floats zero(scale.size());
    for (size_t i = 0; i < scale.size(); ++i) {
      scale[i] = 0.25F / static_cast<float>(1 + i % 3);
      zero[i] = static_cast<float>(1 + i % 5);
    }
    for (const int64_t step : {0, 1}) {
      std::vector<int32_t> codes(values.size() + kKernelSlack);
      round_to_codes(values, scale.data(), zero.data(), step, {-8, 7}, codes.data());
      for (size_t i = 0; i < values.size(); ++i) {
        const float steps = std::isnan(values[i]) ? 0 : std::rint(values[i] / scale[i * step]);
        ASSERT_EQ(codes[i], std::clamp(steps + zero[i * step], -8.0F, 7.0F));
      }
    }
  });
}

TEST(Kernels, SelectValues) {
  on_every_target([](const Floats& values) {
    for (const bool inside : {true, false}) {
      Floats expected = values;
      std::erase_if(expected, [&](float x) { return !std::isfinite(x) || x == 0 || (std::abs(x) <= 1) != inside; });
      Floats selected(values.size() + kKernelSlack);
      selected.resize(select_values(values, {-1, 1}, inside, selected.data()));
      EXPECT_EQ(selected, expected);
    }
  });
}

TEST(Encoding, HoldsZeroExactly) {
  const Scheme bytes = Scheme::of(DType::UInt8);
  EXPECT_EQ(encode(bytes, {{-1, 4}}), (Encoding{bytes, {5.0F / 255}, {51}}));
  EXPECT_EQ(encode(bytes, {{2, 4}}), (Encoding{bytes, {4.0F / 255}, {0}}));
  const Scheme seven{.bits = 7, .symmetric = true, .narrow = true};
  EXPECT_EQ(encode(seven, {{-2, 1}}), (Encoding{seven, {2.0F / 63}, {0}}));
}

TEST(Encoding, EveryRangeGivesANormalScale) {
  for (const Range range : {Range{}, Range{0, 0}, Range{0, 1e-44F}, Range{-3e38F, 3e38F}}) {
    EXPECT_TRUE(std::isnormal(encode(Scheme::of(DType::UInt8), {range}).scale[0])) << range.max;
  }
}

TEST(Encoding, ConfinedCodesStayInsideTheBounds) {
  const Range range = confined(encode(Scheme::of(DType::UInt8), {{-1, 1}}), {-1, 1}).range();
  EXPECT_TRUE(range.min >= -1 && range.min < -0.99 && range.max <= 1 && range.max > 0.99);
}

TEST(Encoding, EveryGranularityMatchesANaiveLoop) {
  const Floats values = normals(size_t{3} * 5 * 7);
  const Tensor tensor({3, 5, 7}, values);
  for (const Shape& block : {Shape{0, 0, 0}, {1, 0, 0}, {0, 1, 0}, {0, 0, 1}, {1, 2, 1}, {1, 1, 4}, {2, 0, 3}}) {
    const Shape counts = Granularity{block}.blocks(tensor.shape());
    const auto block_of = [&](int64_t i) {
      const Shape at{i / 35, i / 7 % 5, i % 7};
      int64_t index = 0;
      for (int axis = 0; axis < 3; ++axis)
        index = index * counts[axis] + (block[axis] > 0 ? at[axis] / block[axis] : 0);
      return index;
    };
    std::vector<Range> ranges(element_count(counts));
    for (int64_t i = 0; i < tensor.size(); ++i) ranges[block_of(i)] = ranges[block_of(i)].hull({values[i], values[i]});
    ASSERT_EQ(block_ranges(tensor, {block}), ranges);

    for (const DType type : {DType::Int4, DType::Int8, DType::UInt8, DType::UInt16}) {
      const Encoding encoding = encode({.type = type, .bits = bits_of(type), .granularity = {block}}, ranges);
      const Floats rounded = fake_quantize(tensor, encoding).to_vector<float>();
      for (int64_t i = 0; i < tensor.size(); ++i) {
        const float scale = encoding.scale[block_of(i)];
        const Range span = encoding.range(block_of(i));
        ASSERT_EQ(rounded[i], std::clamp(std::rint(values[i] / scale) * scale, span.min, span.max))
            << to_text(encoding);
      }
    }
  }
}

TEST(Encoding, TiesFollowTheScheme) {
  const Tensor ties = Tensor::list<float>({0.5F, -2.5F});
  EXPECT_EQ(quantize(ties, {{}, {1}, {0}}), Tensor::list<int8_t>({0, -2}));
  EXPECT_EQ(quantize(ties, {{.rounding = Rounding::HalfAway}, {1}, {0}}), Tensor::list<int8_t>({1, -3}));
  EXPECT_THROW(quantize(ties, {{}, {1, 1}, {0, 0}}), Error);
}

Histogram histogram(const Floats& values) { return histogram_of(values, naive_range(values)); }

TEST(Histogram, CountsEachValueInItsBinAndMergesInAnyOrder) {
  Floats values = normals(200);
  const Floats more{0, 1e-9F, -40, INFINITY};
  Histogram merged = histogram(values);
  merged.merge(histogram(more));
  Histogram reversed = histogram(more);
  reversed.merge(histogram(values));
  EXPECT_EQ(merged, reversed);
  EXPECT_EQ(std::accumulate(merged.counts.begin(), merged.counts.end(), uint64_t{0}), 202);
  for (size_t i = 0; i < merged.counts.size(); ++i) {
    const Range bin = merged.bin(i);
    const auto inside = [&](float x) { return bin.min <= x && x <= bin.max; };
    ASSERT_LE(merged.counts[i], std::ranges::count_if(values, inside) + std::ranges::count_if(more, inside));
  }
}

TEST(Ranges, PercentilesMatchASort) {
  Floats values = normals(200'000);
  const Range range = percentile_range(histogram(values), values.size(), naive_range(values), 99.9);
  std::ranges::sort(values);
  EXPECT_NEAR(range.min, values[200], 0.04);
  EXPECT_NEAR(range.max, values[values.size() - 200], 0.04);
}

TEST(Ranges, LeastErrorIsAsGoodAsASearch) {
  Floats values = normals(20'000);
  for (float& value : values) value = value * std::abs(value) + 1;
  const Range whole = naive_range(values);
  for (const Scheme& scheme : {Scheme::of(DType::UInt8), Scheme::of(DType::UInt4), Scheme{.symmetric = true}}) {
    const auto error_of = [&](Range range) {
      return squared_error(values, fake_quantize(Tensor::list(values), encode(scheme, {range})).to_vector<float>());
    };
    double least = INFINITY;
    for (const float low : {0.3F, 0.45F, 0.6F, 0.8F, 0.9F, 1.0F}) {
      for (const float high : {0.3F, 0.45F, 0.6F, 0.8F, 0.9F, 1.0F}) {
        least = std::min(least, error_of({whole.min * low, whole.max * high}));
      }
    }
    EXPECT_LT(error_of(least_error_range(histogram(values), whole, scheme)), 1.05 * least) << to_text(scheme.type);
  }
}

TEST(Ranges, AMovingAverageFavoursLaterSamplesAndSkipsEmptyOnes) {
  MovingRange moving = MovingRange::of({-1, 1});
  moving.merge(MovingRange::of({}));
  moving.merge(MovingRange::of({-1, 200}));
  EXPECT_FLOAT_EQ(moving.range().min, -1);
  EXPECT_FLOAT_EQ(moving.range().max, (0.99 + 200) / 1.99);
}

TEST(Pairs, KeepTheLimitAndLoseLessThanSevenBits) {
  const Floats row = normals(1001);
  const float peak = naive_range(row).magnitude();
  const float scale = scale_for_pairs(row, peak / 127, 128);
  Floats rounded = row;
  round_row(rounded, 143, {scale, {-127, 127}, 128});
  for (size_t i = 0; i + 1 < row.size(); i += 2) ASSERT_LE(std::abs(rounded[i] + rounded[i + 1]) / scale, 128.01);
  EXPECT_LE(naive_range(rounded).magnitude() / scale, 127.01);
  const Floats seven = fake_quantize(Tensor::list(row), {{.bits = 7}, {peak / 63}, {0}}).to_vector<float>();
  EXPECT_LT(squared_error(row, rounded), 0.6 * squared_error(row, seven));
}

TEST(RowRounding, CancelsErrorsOverEachKernelAndOverTheRow) {
  constexpr int kChannels = 64;
  const Floats row = normals(size_t{9} * kChannels);
  Floats rounded = row;
  round_row(rounded, kChannels, {0.0625F, {-127, 127}});
  Floats sums(kChannels);
  for (size_t i = 0; i < row.size(); ++i) {
    ASSERT_EQ(rounded[i] * 16, std::rint(rounded[i] * 16));
    ASSERT_LT(std::abs(rounded[i] - row[i]) * 16, 1);
    sums[i % kChannels] += (rounded[i] - row[i]) * 16;
  }
  // Rounding to nearest would give 9 / 12 per kernel, and a total near 7.
  EXPECT_LT(squared_error(sums, Floats(kChannels)) / kChannels, 0.2);
  EXPECT_LE(std::abs(std::accumulate(sums.begin(), sums.end(), 0.0F)), 0.5);
}

TEST(Pairs, ShareTheExcessAndLeaveOppositeSignsAlone) {
  Floats row{100, 60, 127, -127, -90, -90, 127};
  limit_pairs(row, Floats(row), 128);
  EXPECT_EQ(row, (Floats{84, 44, 127, -127, -64, -64, 127}));
  EXPECT_EQ(scale_for_pairs(Floats{127, -127}, 1, 128), 1);
}

}  // namespace
}  // namespace bitwright
