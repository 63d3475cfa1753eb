#include "bitwright/cli/stop_signals.h"

#include <gtest/gtest.h>

namespace bitwright {
namespace {

TEST(StopSignals, TheFirstSetsAFlagAndTheHandlerIsRestored) {
  const auto original = std::signal(SIGINT, SIG_IGN);
  {
    const StopSignals signals;
    EXPECT_FALSE(StopSignals::received());
    ASSERT_EQ(std::raise(SIGINT), 0);
    EXPECT_TRUE(StopSignals::received());
  }
  EXPECT_EQ(std::signal(SIGINT, original), SIG_IGN);
}

void signal_twice() {
  const StopSignals signals;
  static_cast<void>(std::raise(SIGINT));
  static_cast<void>(std::raise(SIGTERM));
}

TEST(StopSignalsDeathTest, TheSecondKills) { EXPECT_EXIT(signal_twice(), testing::KilledBySignal(SIGTERM), ""); }

}  // namespace
}  // namespace bitwright
