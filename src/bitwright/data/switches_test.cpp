#include "bitwright/data/switches.h"

#include <set>

#include "bitwright/base/random.h"
#include "bitwright/data/test_data.h"

namespace bitwright {
namespace {

/// The switch is off in the samples of `off`.
Samples with_switch(size_t count, const std::set<size_t>& off, size_t* reads = nullptr) {
  return {.count = count, .read = [off, reads](size_t i) {
            if (reads != nullptr) ++*reads;
            return Sample{counting({2}), counting({1}, off.contains(i) ? 0 : 1).cast(DType::Bool)};
          }};
}

size_t among_first(const std::vector<size_t>& order, size_t cut, const std::set<size_t>& wanted) {
  return std::ranges::count_if(std::span(order).first(cut), [&](size_t i) { return wanted.contains(i); });
}

TEST(Switches, ARareSettingLandsWhereItIsNeeded) {
  for (uint64_t seed = 0; seed < 50; ++seed) {
    SCOPED_TRACE(seed);
    const std::vector<size_t> order = Random(seed).permutation(20);
    EXPECT_EQ(among_first(with_each_setting(with_switch(20, {7}), order, 3), 3, {7}), 1);
    const Parts lone = split_with_each_setting(with_switch(20, {7}), order, 8);
    EXPECT_THAT(lone.shared, testing::ElementsAre(7));
    EXPECT_EQ(among_first(lone.before, 9, {7}), 1);
    EXPECT_EQ(among_first(lone.after, 12, {7}), 1);
    Parts pair = split_with_each_setting(with_switch(20, {0, 7}), order, 8);
    EXPECT_EQ(among_first(pair.before, 8, {0, 7}), 1);
    pair.before.insert(pair.before.end(), pair.after.begin(), pair.after.end());
    EXPECT_TRUE(std::ranges::is_permutation(pair.before, order));
  }
}

TEST(Switches, LeavesAnOrderThatHasEachSettingAndReadsLittleOfIt) {
  std::vector<size_t> order(100);
  std::iota(order.begin(), order.end(), 0);
  size_t reads = 0;
  EXPECT_EQ(with_each_setting(with_switch(100, {1, 3, 51, 53}, &reads), order, 50), order);
  EXPECT_LT(reads, 10);
  const Samples plain{.count = 100, .read = [](size_t) { return Sample{counting({1})}; }};
  EXPECT_EQ(with_each_setting(plain, order, 5), order);
}

}  // namespace
}  // namespace bitwright
