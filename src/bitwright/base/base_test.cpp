#include <gmock/gmock.h>

#include <atomic>
#include <cmath>
#include <numeric>
#include <thread>

#include "bitwright/base/archive.h"
#include "bitwright/base/half.h"
#include "bitwright/base/text.h"
#include "bitwright/base/workers.h"

namespace bitwright {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(Text, EscapesOnlyWhatCouldSteerATerminal) {
  EXPECT_EQ(printable("a\\b \"c\" é"), "a\\b \"c\" é");
  EXPECT_EQ(printable("a\n\x1b[0m\xff"), "a\\n\\x1b[0m\\xff");
}

TEST(Text, GlobsMatchWholeNames) {
  for (const char* glob : {"/a/b/Conv", "*", "*Conv", "/?/*/C*v", "/a/b/Conv**"}) {
    EXPECT_TRUE(matches_glob(glob, "/a/b/Conv")) << glob;
  }
  for (const char* glob : {"", "Conv", "/a/b", "*conv", "/a/b/Conv?"}) {
    EXPECT_FALSE(matches_glob(glob, "/a/b/Conv")) << glob;
  }
}

TEST(Text, SuggestsTheNearestNames) {
  const std::vector<std::string> names{"stem", "middle", "classifier"};
  EXPECT_EQ(suggestion("Midle", names), "; did you mean 'middle'?");
  EXPECT_EQ(suggestion("class*", names), "; did you mean 'classifier'?");
  EXPECT_EQ(suggestion("x", {}), "");
}

TEST(Text, SplitsJoinsAndCounts) {
  EXPECT_THAT(split("a,,b,", ','), ElementsAre("a", "", "b", ""));
  EXPECT_EQ(join_some(split("a b c d e", ' ')), "a, b, c and 2 more");
  EXPECT_EQ(trim(" \ta b\n"), "a b");
  EXPECT_EQ(size_text(46'840'000), "46.8 MB");
}

TEST(Cast, RoundsTiesToEvenAndSaturates) {
  const Tensor reals = Tensor::list<float>({0.5F, 1.5F, -2.5F, 1e30F, -INFINITY, NAN});
  EXPECT_THAT(reals.to_vector<int8_t>(), ElementsAre(0, 2, -2, 127, -128, 0));
  EXPECT_THAT(reals.to_vector<int64_t>(), ElementsAre(0, 2, -2, INT64_MAX, INT64_MIN, 0));
  EXPECT_THAT(Tensor::list<int64_t>({-1, 300}).to_vector<uint8_t>(), ElementsAre(0, 255));
}

TEST(Cast, PacksFourBitsLowHalfFirst) {
  const Tensor packed = Tensor::list<int32_t>({1, -2, 100}).cast(DType::Int4);
  EXPECT_EQ(as_text(packed.bytes()), "\xe1\x07");
  EXPECT_THAT(packed.to_vector<int32_t>(), ElementsAre(1, -2, 7));
}

TEST(Cast, EveryHalfSurvivesAndEveryTieGoesToEven) {
  EXPECT_EQ(from_float16(0x7BFF), 65504);
  EXPECT_EQ(from_float16(0x8001), -0x1p-24F);
  for (uint16_t bits = 0; bits < 0x7BFF; ++bits) {
    ASSERT_EQ(to_float16(from_float16(bits)), bits);
    ASSERT_EQ(to_float16((from_float16(bits) + from_float16(bits + 1)) / 2), bits + bits % 2);
  }
  EXPECT_EQ(from_bfloat16(to_bfloat16(257)), 256);
  EXPECT_EQ(from_bfloat16(to_bfloat16(259)), 260);
}

TEST(Tensor, TransposesAndRefusesImpossibleShapes) {
  const Tensor matrix({2, 3}, std::vector<int32_t>{1, 2, 3, 4, 5, 6});
  EXPECT_THAT(matrix.transposed({1, 0}).to_vector<int32_t>(), ElementsAre(1, 4, 2, 5, 3, 6));
  EXPECT_THROW(matrix.reshaped({5}), Error);
  EXPECT_THROW(matrix.values<float>(), Error);
  EXPECT_THROW(element_count({1LL << 32, 1LL << 32}), Error);
}

TEST(Files, AnUncommittedFileLeavesNoTrace) {
  const TemporaryFolder folder;
  write_text(folder / "a", "old");
  AtomicFile(folder / "a").write("new");
  EXPECT_EQ(read_text(folder / "a"), "old");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);
}

TEST(Files, WritingFollowsALinkAndSparesAMappedFile) {
  const TemporaryFolder folder;
  write_text(folder / "a", "old");
  std::filesystem::create_symlink(folder / "a", folder / "link");
  const Bytes mapped = map_file(folder / "a");
  write_text(folder / "link", "new");
  EXPECT_EQ(read_text(folder / "a"), "new");
  EXPECT_EQ(as_text(mapped), "old");
}

TEST(Files, FailuresNameThePath) {
  const TemporaryFolder folder;
  EXPECT_THAT([&] { map_file(folder / "absent"); }, ThrowsMessage<Error>(HasSubstr("absent")));
  EXPECT_THAT([&] { require_writable(folder / "absent/a"); }, ThrowsMessage<Error>(HasSubstr("absent/a")));
  EXPECT_THROW(map_file(folder.path()), Error);
  EXPECT_THROW(require_writable(folder.path()), Error);
}

TEST(Archive, ReadsBackOnlyAWholeFileOfItsKindAndVersion) {
  const TemporaryFolder folder;
  const Archive archive{
      {"a", Tensor::list<uint8_t>({1, 2, 3})}, {"b", Tensor::scalar(2.5)}, {"", Tensor::list<float>({})}};
  write_archive(archive, "test", 2, folder / "a");
  const Bytes bytes = map_file(folder / "a");
  EXPECT_TRUE(parse_archive(bytes, "test", 3) == archive);
  EXPECT_THAT([&] { parse_archive(bytes, "test", 1); }, ThrowsMessage<Error>(HasSubstr("upgrade")));
  EXPECT_THROW(parse_archive(bytes, "other", 2), Error);
  for (size_t size = 0; size < bytes.view.size(); ++size) {
    EXPECT_THROW(parse_archive(bytes.slice(0, size), "test", 2), Error) << size;
  }
}

TEST(Workers, SecondStepsRunInOrder) {
  std::vector<size_t> expected(500);
  std::iota(expected.begin(), expected.end(), 0);
  std::vector<size_t> order;
  Workers(4).for_each_then("", expected.size(), [&](size_t index) {
    if (index % 7 == 0) std::this_thread::yield();
    return [&order, index] { order.push_back(index); };
  });
  EXPECT_EQ(order, expected);
}

TEST(Workers, TheLowestFailureWinsEvenWhenItComesLast) {
  std::atomic<bool> later_failed = false;
  const auto work = [&](size_t index) {
    if (index == 3) later_failed.wait(false);
    if (index == 5) {
      later_failed = true;
      later_failed.notify_all();
    }
    if (index == 3 || index == 5) throw error("item {}", index);
  };
  EXPECT_THAT([&] { Workers(4).for_each("", 100, work); }, ThrowsMessage<Error>("item 3"));
}

TEST(Workers, AnInterruptionEndsAnEndlessLoop) {
  const Workers workers(2, {.interrupted = [] { return true; }});
  EXPECT_THAT([&] { workers.for_each("", SIZE_MAX, [](size_t) { std::this_thread::yield(); }); },
              ThrowsMessage<Error>("interrupted"));
}

}  // namespace
}  // namespace bitwright
