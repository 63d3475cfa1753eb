#include "bitwright/base/parcel.h"

#include <gtest/gtest.h>

#include <map>
#include <set>

namespace bitwright {
namespace {

struct Inner {
  std::string name = "unnamed";
  std::vector<int> numbers{1, 2};
  bool operator==(const Inner&) const = default;
};

struct Outer {
  std::map<int32_t, DType> types;
  std::set<std::string> names;
  std::vector<bool> flags;
  std::optional<Inner> inner;
  std::vector<std::variant<int64_t, std::string, Tensor>> choices;
  std::filesystem::path path;
  Tensor large;
  bool operator==(const Outer&) const = default;
};

Outer example() {
  return {{{3, DType::Int8}, {-1, DType::Float16}},
          {"", "b"},
          {true, false, true},
          Inner{"", {}},
          {int64_t{7}, std::string("seven"), Tensor(), Tensor::list<float>({1, 2, 3}), Tensor::list<float>({})},
          "a/b.onnx",
          Tensor::list(std::vector<float>(5000, 2))};
}

TEST(Parcel, GivesBackWhatWasPacked) {
  EXPECT_EQ(unpack<Outer>(pack(example())), example());
  EXPECT_EQ(unpack<Outer>(pack(Outer{})), Outer{});
}

TEST(Parcel, SharesLargeTensors) {
  const Outer given = example();
  EXPECT_EQ(unpack<Outer>(pack(given)).large.bytes().view.data(), given.large.bytes().view.data());
}

TEST(Parcel, RefusesOneThatIsCutOrOfAnotherType) {
  const Parcel whole = pack(example());
  for (size_t size = 0; size < whole.back().view.size(); ++size) {
    EXPECT_THROW(unpack<Outer>({whole.front(), whole.back().slice(0, size)}), Error) << size;
  }
  EXPECT_THROW(unpack<Outer>({whole.back()}), Error);
  EXPECT_THROW(unpack<Outer>({}), Error);
  EXPECT_THROW(unpack<Inner>(whole), Error);
}

}  // namespace
}  // namespace bitwright
