#include "bitwright/data/npz_writer.h"
#include "bitwright/data/test_data.h"

namespace bitwright {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

DataStream stream_of(std::vector<NamedArrays> items) {
  return [items = std::move(items), next = size_t{0}]() mutable {
    return next < items.size() ? std::optional(items[next++]) : std::nullopt;
  };
}

TEST(Samples, NoDataGivesNone) { EXPECT_EQ(samples_of({}, {input_of({1})}).count, 0); }

TEST(Samples, AStackMayHaveTheBatchAxisOrNot) {
  for (const Shape& stored : {Shape{5, 3}, Shape{5, 1, 3}}) {
    for (const int64_t batch : {1, -1}) {
      const Samples samples = samples_of(NamedArrays{{"", counting(stored)}}, {input_of({batch, 3})});
      EXPECT_EQ(samples.count, 5);
      EXPECT_EQ(samples.read(4)[0], counting({1, 3}, 12));
    }
  }
}

TEST(Samples, RowsAreGroupedForAFixedBatch) {
  const Samples samples = samples_of(NamedArrays{{"", counting({9, 3})}}, {input_of({4, 3})});
  EXPECT_EQ(samples.count, 2);
  EXPECT_EQ(samples.read(1)[0], counting({4, 3}, 12));
  EXPECT_EQ(samples.name(1), "data[4:8]");
  EXPECT_THAT(samples.warnings, ElementsAre(HasSubstr("left out 1 row")));
  EXPECT_THAT(refusal(NamedArrays{{"", counting({3, 3})}}, {input_of({4, 3})}), HasSubstr("no samples"));
}

TEST(Samples, InputsBindByNameAndScalarsMayBeShared) {
  const NamedArrays arrays{{"rate", Tensor::scalar(16.0F)}, {"gain", counting({2}, 7)}, {"x", counting({2, 3})}};
  const Samples samples = samples_of(arrays, {input_of({1, 3}), input_of({}, "gain"), input_of({}, "rate")});
  EXPECT_THAT(samples.read(1), ElementsAre(counting({1, 3}, 3), Tensor::scalar(8.0F), Tensor::scalar(16.0F)));
}

TEST(Samples, SeveralInputsNeedTheirNamesAndEqualCounts) {
  const std::vector inputs{input_of({1, 3}, "a"), input_of({1, 3}, "b")};
  EXPECT_THAT(refusal(NamedArrays{{"a", counting({2, 3})}, {"c", counting({2, 3})}}, inputs),
              HasSubstr("no array is named after input 'b' [1,3]"));
  EXPECT_THAT(refusal(NamedArrays{{"a", counting({2, 3})}, {"b", counting({4, 3})}}, inputs),
              HasSubstr("give each the same number"));
  EXPECT_EQ(samples_of(NamedArrays{{"", counting({2, 3})}, {"", counting({2, 3}, 9)}}, inputs).read(0)[1],
            counting({1, 3}, 9));
}

TEST(Samples, ALoneInputTakesTheOnlyArrayThatFits) {
  NamedArrays arrays{{"labels", counting({2})}, {"images", counting({2, 3})}};
  EXPECT_EQ(samples_of(arrays, {input_of({-1, 3})}).read(0)[0], counting({1, 3}));
  EXPECT_THAT(refusal(arrays, {input_of({-1, 4})}), HasSubstr("none of its arrays ('labels' [2], 'images' [2,3])"));
  arrays.emplace_back("more", counting({2, 3}));
  EXPECT_THAT(refusal(arrays, {input_of({-1, 3})}), HasSubstr("several arrays"));
}

TEST(Samples, AWrongShapeNamesBothShapes) {
  EXPECT_EQ(refusal(NamedArrays{{"x", counting({2, 8, 8, 3})}}, {input_of({1, 3, 8, 8})}),
            "data: 'x' has shape [2,8,8,3], which does not fit input 'x' [1,3,8,8]; transpose it, as the channels seem "
            "to be on the wrong axis");
}

TEST(Samples, AFolderIsReadInNameOrder) {
  const TemporaryFolder folder;
  write_npz({{"x", counting({1, 4})}}, folder / "b.NPZ");
  write_text(folder / "a.npy", npy_of(counting({2})));
  write_npz({{"x", counting({2, 4})}}, folder / "c.npz");
  write_text(folder / "._a.npy", "hidden");
  write_text(folder / "notes.txt", "other");

  const Samples samples = samples_of(folder.path(), {input_of({1, -1})});
  EXPECT_EQ(samples.count, 3);
  EXPECT_EQ(samples.read(0)[0], counting({1, 2}));
  EXPECT_EQ(samples.read(1)[0], counting({1, 4}));
  EXPECT_THAT(failure_of([&] { samples.read(2); }), HasSubstr("c.npz: 'x' has shape [2,4]"));
  EXPECT_EQ(select(samples, {1, 0}).name(0), folder / "b.NPZ");
  EXPECT_EQ(select(samples, {1, 0}).read(1)[0], counting({1, 2}));
}

TEST(Samples, AGivenFormatWinsOverTheNames) {
  const TemporaryFolder folder;
  const TemporaryFolder other;
  write_text(folder / "a.npy", as_text(counting({1, 3}).bytes()));
  write_text(other / "list.h5", (folder / "a.npy").string());
  const std::vector<Value> inputs = {input_of({1, 3})};
  EXPECT_EQ(samples_of(DataFile{folder.path(), DataFormat::RawFolder}, inputs).read(0)[0], counting({1, 3}));
  EXPECT_EQ(samples_of(DataFile{other / "list.h5", DataFormat::RawList}, inputs).read(0)[0], counting({1, 3}));
  EXPECT_THAT(refusal(DataFile{folder / "a.npy", DataFormat::Hdf5}, inputs), HasSubstr("needs the Python package"));
}

TEST(Samples, UselessPathsAreRefused) {
  const TemporaryFolder folder;
  EXPECT_THAT(refusal(folder.path(), {input_of({1})}), HasSubstr("no samples in it"));
  EXPECT_THAT(refusal(folder / "gone.npz", {input_of({1})}), HasSubstr("gone.npz: cannot read it"));
  write_text(folder / "a.csv", "1");
  EXPECT_THAT(refusal(folder / "a.csv", {input_of({1})}), HasSubstr("not a known kind of data"));
}

TEST(Samples, AStreamMixesSamplesBatchesAndTuples) {
  const DataStream stream = stream_of({{{"", counting({3})}},
                                       {{"x", counting({1, 3}, 3)}},
                                       {{"", counting({2, 3}, 6)}, {"", counting({2})}},
                                       {{"", counting({2, 1, 3}, 12)}}});
  for (const int64_t batch : {1, -1}) {
    const Samples samples = samples_of(stream, {input_of({batch, 3})});
    ASSERT_EQ(samples.count, 6);
    for (int i = 5; i >= 0; --i) EXPECT_EQ(samples.read(i)[0], counting({1, 3}, 3.0F * i));
  }
}

TEST(Samples, AStreamedSignalIsNotSplit) {
  EXPECT_EQ(samples_of(stream_of({{{"", counting({9})}}}), {input_of({-1})}).read(0)[0], counting({9}));
}

TEST(Samples, AShortLastBatchIsLeftOut) {
  const Samples samples =
      samples_of(stream_of({{{"", counting({4, 3})}}, {{"", counting({2, 3})}}}), {input_of({4, 3})});
  EXPECT_EQ(samples.count, 1);
  EXPECT_THAT(samples.warnings, ElementsAre(HasSubstr("left out 2 rows")));
}

TEST(Samples, ABadStreamNamesTheItem) {
  EXPECT_THAT(refusal(stream_of({}), {input_of({1, 3})}), HasSubstr("no samples"));
  EXPECT_THAT(refusal(stream_of({{{"", counting({2, 3})}}, {{"", counting({3}, NAN)}}}), {input_of({1, 3})}),
              HasSubstr("sample 2 (item 1 of the data): input 'x' gets NaN"));
}

TEST(Samples, AnEndlessStreamCanBeInterrupted) {
  int calls = 0;
  const DataStream endless = [&] { return NamedArrays{{"", counting({3}, ++calls)}}; };
  const Workers workers(1, {.interrupted = [&] { return calls == 5; }});
  EXPECT_EQ(failure_of([&] { open_samples(endless, {input_of({1, 3})}, {}, workers); }), "interrupted");
}

}  // namespace
}  // namespace bitwright
