#include "bitwright/api/recipe.h"

#include <gmock/gmock.h>

#include "bitwright/api/options.h"
#include "bitwright/base/files.h"
#include "bitwright/base/text.h"

namespace bitwright {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

Recipe read(const std::string& text, Recipe base = {}) { return recipe_from_json(text, "r.json", std::move(base)); }

std::string refusal(const std::string& text) {
  try {
    read(text);
  } catch (const Error& failure) {
    EXPECT_EQ(failure.kind(), Error::Kind::Usage);
    EXPECT_THAT(failure.what(), testing::StartsWith("r.json: "));
    return failure.what();
  }
  return "accepted";
}

TEST(Recipe, ReadsEveryFormOfValue) {
  const Recipe recipe = read(
      "\xEF\xBB\xBF"
      R"({ // a comment
      "precision": "INT16", "exclude-op": "Softmax", "layer": {"z*": "Float", "A*": "int8"},
      "input_shape": {"Image": [1, 3, 8, 8]}, "input_type": {"Image": "UInt8"}, "outputs": "a, b",
      "resize": 256, "crop": [224, 200], "mean": [1, 2.5, 3], "std": 255, "bgr": true, "max_size": "3.5 MiB"})");

  EXPECT_EQ(recipe.precision, "int16");
  EXPECT_THAT(recipe.exclude_op, ElementsAre("Softmax"));
  EXPECT_THAT(recipe.layer, ElementsAre("z*=float", "A*=int8"));
  EXPECT_THAT(recipe.input_shape, ElementsAre("Image=1x3x8x8"));
  EXPECT_THAT(recipe.input_type, ElementsAre("Image=uint8"));
  EXPECT_THAT(recipe.outputs, ElementsAre("a", "b"));
  EXPECT_EQ(recipe.images.resize, "256");
  EXPECT_EQ(recipe.images.crop, "224x200");
  EXPECT_THAT(recipe.images.mean, ElementsAre(1, 2.5, 3));
  EXPECT_THAT(recipe.images.std, ElementsAre(255));
  EXPECT_TRUE(recipe.images.bgr);
  EXPECT_EQ(recipe.max_size, 3.5 * 1024 * 1024);
  EXPECT_EQ(read(R"({"max_size": "25MB"})").max_size, 25e6);
  EXPECT_THAT(read(R"({"input_shape": [1, 3]})").input_shape, ElementsAre("1x3"));
}

TEST(Recipe, ReplacesOnlyWhatItNamesAndNullRestoresTheDefault) {
  const Recipe recipe = read(R"({"effort": null, "exclude": ["b"]})", {.effort = "fast", .exclude = {"a"}, .seed = 7});
  EXPECT_EQ(recipe.effort, "default");
  EXPECT_THAT(recipe.exclude, ElementsAre("b"));
  EXPECT_EQ(recipe.seed, 7);
}

TEST(Recipe, SavesWhatShapesTheResultAndReadsItBack) {
  const Recipe recipe{.ranges = "percentile:99.9",
                      .layer = {"a=b=int16", "op:Add=float"},
                      .images = {.resize = "256", .letterbox = true, .mean = {123.675F, 1e-7F}},
                      .seed = -9007199254740993,
                      .threads = 3,
                      .report = {"x.json"}};
  const std::string text = to_json(recipe);
  EXPECT_THAT(text, HasSubstr(R"("version": 1)"));
  EXPECT_THAT(text, Not(testing::AnyOf(HasSubstr("threads"), HasSubstr("x.json"))));
  for (const Option& option : options()) {
    if (!option.saved) continue;
    EXPECT_EQ(option_values(read(text), option), option_values(recipe, option)) << option.name;
  }
}

TEST(Recipe, RefusesBadFilesInOneLine) {
  EXPECT_THAT(refusal(""), HasSubstr("not valid JSON"));
  EXPECT_THAT(refusal("[]"), HasSubstr("a JSON object"));
  EXPECT_THAT(refusal(std::string(10000, '[')), HasSubstr("nested too deeply"));
  EXPECT_THAT(refusal(R"({"new": 1, "version": 2})"), HasSubstr("version 2"));
  EXPECT_THAT(refusal(R"({"precison": "int8"})"), HasSubstr("did you mean 'precision'"));
  EXPECT_THAT(refusal(R"({"precision": 8})"), HasSubstr("not this number"));
  EXPECT_THAT(refusal(R"({"bgr": 1})"), HasSubstr("true or false"));
}

TEST(Recipe, RefusesValuesThatNoModelCouldUse) {
  for (const std::string entry : {R"("precision": "int7")",
                                  R"("effort": "most")",
                                  R"("ranges": "percentile:50")",
                                  R"("ranges": "percentile:nan")",
                                  R"("layer": "conv")",
                                  R"("layer": "=int8")",
                                  R"("layer": "a=int3")",
                                  R"("input_type": "x=int64")",
                                  R"("input_shape": "x=1x0")",
                                  R"("outputs": "a,,b")",
                                  R"("external_data": "../w")",
                                  R"("resize": "2x3x4")",
                                  R"("std": [1, 0])",
                                  R"("mean": "inf")",
                                  R"("samples": -1)",
                                  R"("samples": 1.5)",
                                  R"("threads": 99999)",
                                  R"("device": "tpu")",
                                  R"("ray": "local")",
                                  R"("ray": "head:0")",
                                  R"("ray": "ray://head:10001")",
                                  R"("max_flips": 101)",
                                  R"("max_size": "3 parsecs")",
                                  R"("report": "r.onnx")",
                                  R"("exclude": "")"}) {
    EXPECT_THAT(refusal("{" + entry + "}"), HasSubstr(option_named(split(entry, '"')[1]).flag())) << entry;
  }
}

TEST(Options, AreAllDocumented) {
  const std::string page = read_text(Path(BITWRIGHT_DOCS) / "options.md");
  for (const Option& option : options()) {
    EXPECT_THAT(page, testing::ContainsRegex("`" + option.flag() + "[ `]")) << option.name;
    for (const std::string& choice : option.choices) EXPECT_THAT(page, HasSubstr("`" + choice + "`"));
  }
}

}  // namespace
}  // namespace bitwright
