#include "bitwright/algorithms/fastest_mix.h"

#include <gmock/gmock.h>

#include <random>

namespace bitwright {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

/// A chain of nodes, each a stretch. One takes 10 in float, and `quantized` says how long otherwise.
struct Chain {
  std::vector<double> quantized;
  double conversion = 0;

  double time(const NodeSet& floats) const {
    double sum = 0;
    bool codes = false;
    for (NodeId id = 0; id < std::ssize(quantized); ++id) {
      if (std::exchange(codes, !floats.contains(id)) == floats.contains(id)) sum += conversion;
      sum += codes ? quantized[id] : 10;
    }
    return sum + (codes ? conversion : 0);
  }

  Regions regions() const {
    Regions all;
    for (NodeId id = 0; id < std::ssize(quantized); ++id) all.stretches.push_back({id});
    return all;
  }

  NodeSet tuned() const {
    return fastest_mix(regions(), [&](const NodeSet& own, const NodeSet& rival) { return time(own) / time(rival); });
  }
};

TEST(FastestMix, KeepsWhatGains) { EXPECT_THAT((Chain{{3, 3, 3, 3}}).tuned(), IsEmpty()); }

TEST(FastestMix, LeavesWhatLosesOrGainsNothing) { EXPECT_THAT((Chain{{3, 20, 3, 10, 3}}).tuned(), ElementsAre(1, 3)); }

TEST(FastestMix, KeepsASlowStretchThatSavesConversions) {
  EXPECT_THAT((Chain{{1, 1, 12, 1, 1}, 3}).tuned(), IsEmpty());
}

TEST(FastestMix, LeavesARunWhoseFirstStretchGains) {
  EXPECT_THAT((Chain{{8, 18, 1, 1, 1}, 6}).tuned(), ElementsAre(0, 1));
  EXPECT_THAT((Chain{{1, 1, 1, 18, 8}, 6}).tuned(), ElementsAre(3, 4));
}

TEST(FastestMix, TakesBackAStretchThatARunCarriedAlong) { EXPECT_THAT((Chain{{5, 40, 5, 5}}).tuned(), ElementsAre(1)); }

TEST(FastestMix, LeavesAKindThatIsSpreadOverTheStretches) {
  const Chain chain{{1, 14, 1, 14}};
  const auto race = [&](const NodeSet& own, const NodeSet& rival) { return chain.time(own) / chain.time(rival); };
  EXPECT_THAT(fastest_mix({{{0, 1}, {2, 3}}, {{0, 2}, {1, 3}}}, race), ElementsAre(1, 3));
}

TEST(FastestMix, DoesNotLetSmallLossesAddUp) {
  const Chain chain{std::vector(8, 9.0)};
  EXPECT_LE(chain.time(chain.tuned()), 1.02 * chain.time({}));
}

TEST(FastestMix, TimesFewMixesAndWithstandsNoise) {
  const Chain chain{{15, 4, 4, 4, 17, 4, 4, 15}, 1};
  for (unsigned seed = 0; seed < 50; ++seed) {
    std::mt19937 random(seed);
    std::set<NodeSet> built;
    const NodeSet floats = fastest_mix(chain.regions(), [&](const NodeSet& own, const NodeSet& rival) {
      built.insert(own);
      const double noise = 0.97 + 0.06 * static_cast<double>(random()) / std::mt19937::max();
      return noise * chain.time(own) / chain.time(rival);
    });
    EXPECT_THAT(floats, ElementsAre(0, 4, 7)) << "seed " << seed;
    EXPECT_LE(built.size(), 32);
  }
}

TEST(IsUnder, RepeatsOnlyACloseCall) {
  const auto verdict = [](std::vector<double> ratios) {
    size_t asked = 0;
    const bool under = is_under(1, [&] { return ratios.at(asked++); });
    EXPECT_EQ(asked, ratios.size());
    return under;
  };
  EXPECT_TRUE(verdict({0.5}));
  EXPECT_FALSE(verdict({2}));
  EXPECT_TRUE(verdict({0.99, 0.98}));
  EXPECT_FALSE(verdict({0.99, 1.01, 1.01}));
}

}  // namespace
}  // namespace bitwright
