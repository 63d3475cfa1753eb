// Replays each input that once made a fuzzer stop: findings/PARSER/*.
#include <gtest/gtest.h>

#include "bitwright/base/error.h"
#include "bitwright/base/files.h"
#include "parsers.h"

namespace bitwright {
namespace {

void read_or_refuse(const Path& file) {
  try {
    fuzz::parsers().at(file.parent_path().filename().string())(map_file(file));
  } catch (const Error&) {
    return;
  }
}

TEST(Findings, AreReadOrRefusedWithAnError) {
  size_t replayed = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator("findings")) {
    if (!entry.is_regular_file()) continue;
    EXPECT_NO_THROW(read_or_refuse(entry.path())) << entry.path();
    ++replayed;
  }
  EXPECT_GT(replayed, 0);
}

}  // namespace
}  // namespace bitwright
