#include "bitwright/cli/progress_bar.h"

#include <gtest/gtest.h>

namespace bitwright {
namespace {

TEST(ProgressBar, ShowsTheShareDoneAndTheTimeLeft) {
  EXPECT_EQ(progress_line("Calibrating", 25, 100, 4), "Calibrating [#####---------------] 25/100, 12 s left");
  EXPECT_EQ(progress_line("Calibrating", 0, 100, 4), "Calibrating [--------------------] 0/100");
  EXPECT_EQ(progress_line("Reading", 7, 0, 4), "Reading ... 7");
}

TEST(ProgressBar, StaysOutOfAFile) {
  testing::internal::CaptureStderr();
  const Monitor monitor = terminal_monitor();
  testing::internal::GetCapturedStderr();
  EXPECT_FALSE(monitor.progress);
}

}  // namespace
}  // namespace bitwright
