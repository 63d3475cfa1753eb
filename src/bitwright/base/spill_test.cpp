#include "bitwright/base/spill.h"

#include <gmock/gmock.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <fstream>

#include "bitwright/base/error.h"
#include "bitwright/base/files.h"

namespace bitwright {
namespace {

constexpr int64_t kMegabyte = 1 << 20;

Tensor filled(int64_t size, char value) { return {DType::UInt8, {size}, Bytes::of(std::string(size, value))}; }

int64_t resident_file_bytes() {
  int64_t total = 0;
  int64_t resident = 0;
  int64_t of_files = 0;
  std::ifstream("/proc/self/statm") >> total >> resident >> of_files;
  return of_files * getpagesize();
}

bool moves(const Tensor& tensor) { return spilled(tensor).bytes().view.data() != tensor.bytes().view.data(); }

TEST(Spill, MovesTensorsOnlyWhileManyAreKept) {
  const Tensor tensor = filled(32 * kMegabyte, 1);
  std::vector<Tensor> kept;
  for (int i = 0; i < 4; ++i) {
    EXPECT_FALSE(moves(tensor));
    kept.push_back(spilled(tensor));
  }
  EXPECT_TRUE(moves(tensor));
  EXPECT_FALSE(moves(kept[0]));
  kept.pop_back();
  EXPECT_FALSE(moves(tensor));
}

TEST(Spill, KeepsTheElementsWhenANeighbourIsFreed) {
  const Tensor ballast = spilled(filled(128 * kMegabyte, 0));
  Tensor first = spilled(filled(kMegabyte + 1, 1));
  const Tensor second = spilled(filled(kMegabyte + 3, 2));
  first = {};
  set_aside(second);
  EXPECT_TRUE(second == filled(kMegabyte + 3, 2));
}

TEST(Spill, ReportsAFullDisk) {
  const Tensor ballast = spilled(filled(128 * kMegabyte, 0));
  rlimit before{};
  getrlimit(RLIMIT_FSIZE, &before);
  const rlimit small{kMegabyte, before.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  EXPECT_THAT([] { spilled(filled(2 * kMegabyte, 1)); }, testing::ThrowsMessage<Error>(testing::HasSubstr("TMPDIR")));
  setrlimit(RLIMIT_FSIZE, &before);
  static_cast<void>(std::signal(SIGXFSZ, handler));
}

TEST(SetAside, GivesBackThePagesOfAMappedFile) {
  const TemporaryFolder folder;
  const Tensor expected = filled(16 * kMegabyte, 7);
  write_text(folder / "weights", as_text(expected.bytes()));
  const Tensor mapped(DType::UInt8, expected.shape(), map_file(folder / "weights"));
  ASSERT_TRUE(mapped == expected);
  const int64_t before = resident_file_bytes();
  set_aside(mapped);
  EXPECT_LT(resident_file_bytes(), before - 12 * kMegabyte);
  EXPECT_TRUE(mapped == expected);
}

TEST(SetAside, LeavesOtherMemoryAlone) {
  const Tensor tensor = filled(4 * kMegabyte, 7);
  set_aside(tensor);
  EXPECT_TRUE(tensor == filled(4 * kMegabyte, 7));
}

}  // namespace
}  // namespace bitwright
