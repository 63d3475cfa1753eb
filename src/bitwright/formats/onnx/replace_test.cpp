// A model and its external data change places by several renames. These tests stop the world before each.
#include <fcntl.h>

#include <cstdio>
#include <future>

#include "bitwright/formats/onnx/test_models.h"
#include "bitwright/ir/test_graph.h"

namespace {

thread_local std::function<void()> before_rename;

}  // namespace

/// Takes the place of the C library's in this program.
extern "C" int rename(const char* from, const char* to) noexcept {  // NOLINT(readability-inconsistent-*)
  if (before_rename) before_rename();
  return renameat(AT_FDCWD, from, AT_FDCWD, to);
}

namespace bitwright::onnx_format {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kShardSize = 2000;

/// Any two of these have the same layout, so that one's model opens with the other's data.
Graph with_constants(float number, size_t count) {
  TestGraph g;
  std::vector<ValueId> outputs(count);
  for (ValueId& output : outputs) output = g.constant(Tensor::list(std::vector<float>(300, number)));
  Graph graph = g.returning(outputs);
  graph.main().name = std::to_string(number);
  return graph;
}

class OnnxReplace : public testing::Test {
 protected:
  ~OnnxReplace() override { before_rename = nullptr; }

  void save(float number, size_t shards) const {
    write_in_shards(with_constants(number, shards), path, {}, kShardSize);
  }

  /// The number of the model in place, which all its constants must have.
  float number_in_place() const {
    const Graph graph = read(path).graph;
    const float number = std::stof(graph.main().name);
    for (const Value& value : graph.values) EXPECT_EQ(value.data.values<float>().back(), number);
    return number;
  }

  size_t files() const { return std::distance(fs::directory_iterator(folder.path()), {}); }

  TemporaryFolder folder;
  Path path = folder / "m.onnx";
};

TEST_F(OnnxReplace, AKillBeforeAnyRenameLeavesTheOldModelOrTheNew) {
  save(1, 2);
  std::vector<float> seen;
  before_rename = [&] { seen.push_back(number_in_place()); };
  save(2, 3);
  EXPECT_THAT(seen, testing::ElementsAre(1, 1, 2, 2, 2, 2));
  EXPECT_EQ(number_in_place(), 2);
  EXPECT_EQ(files(), 4);
}

TEST_F(OnnxReplace, AFirstModelComesAfterItsData) {
  int renames = 0;
  before_rename = [&] {
    EXPECT_FALSE(fs::exists(path));
    ++renames;
  };
  save(1, 3);
  EXPECT_EQ(renames, 4);
}

TEST_F(OnnxReplace, TheOldDataMayHaveTheNameOfALaterShard) {
  write(with_constants(1, 1), path, {"m.onnx.data_1"});
  before_rename = [&] { number_in_place(); };
  save(2, 2);
}

TEST_F(OnnxReplace, ASecondRunBeforeAnyRenameWaitsItsTurn) {
  for (const bool replaces : {false, true}) {
    for (int moment = 0; moment < (replaces ? 5 : 3); ++moment) {
      for (const auto& entry : fs::directory_iterator(folder.path())) fs::remove(entry);
      if (replaces) save(1, 2);
      std::future<void> second;
      before_rename = [&, renames = 0]() mutable {
        if (renames++ != moment) return;
        second = std::async(std::launch::async, [&] { save(3, 2); });
        second.wait_for(std::chrono::milliseconds(50));
      };
      save(2, 2);
      before_rename = nullptr;
      second.get();
      EXPECT_EQ(number_in_place(), 3) << moment;
      EXPECT_EQ(files(), 3);
    }
  }
}

TEST_F(OnnxReplace, RefusesALinkThatWouldPartTheModelFromItsData) {
  save(1, 1);
  fs::create_directory(folder / "other");
  fs::create_symlink(path, folder / "other/m.onnx");
  EXPECT_THAT([&] { write_in_shards(with_constants(2, 1), folder / "other/m.onnx", {}, kShardSize); },
              fails_with("links to another folder"));
  EXPECT_EQ(number_in_place(), 1);
}

}  // namespace
}  // namespace bitwright::onnx_format
