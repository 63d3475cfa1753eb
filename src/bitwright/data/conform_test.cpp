#include "bitwright/data/conform.h"

#include "bitwright/data/test_data.h"

namespace bitwright {
namespace {

using testing::HasSubstr;

std::string refusal_of(const Tensor& tensor, DType wanted) {
  return failure_of([&] { conform(tensor, input_of(tensor.shape(), "x", wanted)); });
}

TEST(Conform, FindsANumberThatIsNotFiniteAnywhere) {
  for (const DType type : {DType::Float16, DType::BFloat16, DType::Float32, DType::Float64}) {
    std::vector<float> values(263, -65504);
    EXPECT_EQ(refusal_of(Tensor::list(values).cast(type), type), "no error");
    for (size_t i = 0; i < values.size(); ++i) {
      const float before = std::exchange(values[i], i % 3 == 0 ? NAN : -INFINITY);
      EXPECT_THAT(refusal_of(Tensor::list(values).cast(type), type),
                  HasSubstr(fmt::format("{} at [{}]", i % 3 == 0 ? "NaN" : "infinity", i)));
      values[i] = before;
    }
  }
}

TEST(Conform, ConvertsOnlyWhatTheTypeCanHold) {
  EXPECT_EQ(conform(Tensor::list<double>({-0.0, 7}), input_of({2}, "x", DType::Int64)), Tensor::list<int64_t>({0, 7}));
  EXPECT_THAT(refusal_of(Tensor::list<float>({1, 0.5}), DType::Int64), HasSubstr("float32 value 0.5 at [1]"));
  EXPECT_THAT(refusal_of(Tensor::list<int64_t>({300}), DType::UInt8), HasSubstr("value 300"));
  EXPECT_THAT(refusal_of(Tensor::list<int64_t>({2}), DType::Bool), HasSubstr("value 2"));
  EXPECT_THAT(refusal_of(Tensor::list<float>({1e6}), DType::Float16), HasSubstr("value 1000000"));
}

TEST(Conform, QuantizesRealValuesAndPassesCodes) {
  Value input = input_of({2}, "x", DType::Int8);
  input.encoding = Encoding{Scheme::of(DType::Int8), {0.5}, {1}};
  const Tensor codes = Tensor::list<int8_t>({3, -3});
  EXPECT_EQ(conform(Tensor::list<double>({1, -2}), input), codes);
  EXPECT_EQ(conform(codes, input), codes);
  EXPECT_THROW(conform(codes.cast(DType::Int32), input), Error);
}

}  // namespace
}  // namespace bitwright
