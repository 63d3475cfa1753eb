#include "bitwright/data/labels.h"

#include "bitwright/data/test_data.h"

namespace bitwright {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

const std::vector<std::string> kFiles = {"data/cats/1.jpg", "data/dogs/1.jpg", "data/dogs/a b.jpg"};

std::vector<int64_t> read(const Data& source, Answers answers = {1, 3}) {
  const Labels labels(source, {.count = kFiles.size(), .name = [](size_t i) { return kFiles[i]; }}, answers,
                      Workers(1));
  std::vector<int64_t> all;
  for (const std::string& file : kFiles) std::ranges::copy(labels.of(file), std::back_inserter(all));
  return all;
}

std::vector<int64_t> read_table(std::string_view text) {
  const TemporaryFolder folder;
  write_text(folder / "labels.csv", text);
  return read(folder / "labels.csv");
}

TEST(Labels, ReadsATableHoweverItWasSaved) {
  for (const char* text :
       {"file,label\ndogs/1.jpg,1\ncats/1.jpg,0\na b.jpg,2\nunused.jpg,0\n",
        "\xEF\xBB\xBFPets\r\n\r\nLabel;Note;File\r\n0;;cats\\1.jpg\r\n1;x;dogs\\1.jpg\r\n2;;\"a b.jpg\"",
        "./cats/1.jpg\t0\ndata/dogs/1.jpg\t1.0\n\na b.jpg\t2\n",
        "sep=;\rimage;class\rcats/1.jpg;0\rdogs/1.jpg;1\ra b.jpg;2\r",
        "cats/1.jpg 0\ndogs/1.jpg  1 \n\"a b.jpg\" 2\n"}) {
    EXPECT_THAT(read_table(text), ElementsAre(0, 1, 2)) << text;
  }
}

TEST(Labels, SaysWhatIsWrongWithATable) {
  const auto refusal = [](const char* text) { return failure_of([&] { read_table(text); }); };
  EXPECT_THAT(refusal("cats/1.jpg,0\na b.jpg,2"), HasSubstr("no row for data/dogs/1.jpg"));
  EXPECT_THAT(refusal("1.jpg,0\na b.jpg,2"), HasSubstr("fits both"));
  EXPECT_THAT(refusal("file,label\n1.jpg,cat"), HasSubstr("line 2"));
  EXPECT_THAT(refusal("1.jpg,0\n1.jpg,1"), HasSubstr("another label"));
  EXPECT_THAT(refusal("1.jpg,3"), HasSubstr("from 0 to 2"));
  EXPECT_THAT(refusal(""), HasSubstr("no header"));
  EXPECT_THAT(refusal("file,label\n,1"), HasSubstr("line 2: ',1' is not a file"));
}

TEST(Labels, SaysWhyANameWithAccentsMayNotMatch) {
  const TemporaryFolder folder;
  const Samples samples{.count = 1, .name = [](size_t) { return "caf\u00E9.jpg"; }};
  for (const char* text : {"caf\xE9.jpg,0", "cafe\u0301.jpg,0"}) {
    write_text(folder / "labels.csv", text);
    EXPECT_THAT(failure_of([&] { Labels(folder / "labels.csv", samples, {1, 3}, Workers(1)); }), HasSubstr("accents"));
  }
}

TEST(Labels, TakesAnArrayInTheOrderOfTheAnswers) {
  EXPECT_THAT(read(NamedArrays{{"x", counting({9})}, {"labels", counting({3})}}), ElementsAre(0, 1, 2));
  // The seventh row fills no batch of two.
  EXPECT_THAT(read(NamedArrays{{"", counting({7})}}, {2, 9}), ElementsAre(0, 1, 2, 3, 4, 5));
  EXPECT_THAT(failure_of([] { read(NamedArrays{{"", counting({4})}}); }), HasSubstr("the data needs 3"));
  EXPECT_THAT(failure_of([] { read(NamedArrays{{"", counting({3}, 0.5F)}}); }), HasSubstr("the label 0.5"));
}

}  // namespace
}  // namespace bitwright
