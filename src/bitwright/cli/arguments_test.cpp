#include "bitwright/cli/arguments.h"

#include <gmock/gmock.h>

#include "bitwright/base/files.h"
#include "bitwright/base/text.h"
#include "bitwright/cli/output_paths.h"

namespace bitwright {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Invocation parse(const std::string& line) { return parse_arguments(split(line, ' ')); }

/// The exit code and the message.
std::string refusal(const std::string& line) {
  try {
    check_output_paths(parse(line));
  } catch (const Error& failure) {
    return fmt::format("{} {}", static_cast<int>(failure.kind()), failure.what());
  }
  return "accepted";
}

TEST(Arguments, KeepTheOrderOfLayerChoicesAndNeverSwallowTheModel) {
  const Invocation call =
      parse("quantize --layer a*=INT16 --exclude-op Add --exclude [b,c] m.onnx -o o.onnx --layer d=w8");
  EXPECT_EQ(call.command, Invocation::Command::Quantize);
  EXPECT_EQ(call.model, "m.onnx");
  EXPECT_THAT(call.recipe.layer, ElementsAre("a*=int16", "op:Add=float", "[b,c]=float", "d=w8"));
}

TEST(Arguments, FlagsWinOverTheRecipeFileWhereverItStands) {
  const TemporaryFolder folder;
  write_text(folder / "r.json", R"({"effort": "fast", "seed": 3, "mean": [1, 2], "bgr": true, "layer": "a=w8"})");
  const Recipe recipe = parse("quantize m -o o --seed -4 --mean -5,6 --mean 7 --bgr=false --exclude a --recipe " +
                              (folder / "r.json").string())
                            .recipe;
  EXPECT_EQ(recipe.effort, "fast");
  EXPECT_EQ(recipe.seed, -4);
  EXPECT_THAT(recipe.images.mean, ElementsAre(-5, 6, 7));
  EXPECT_FALSE(recipe.images.bgr);
  EXPECT_THAT(recipe.layer, ElementsAre("a=w8", "a=float"));
}

TEST(Arguments, GiveHelpForTheProgramAndForACommand) {
  EXPECT_THAT(parse("--help").help, HasSubstr("bitwright quantize model.onnx --data"));
  EXPECT_THAT(parse("compare --help").help, HasSubstr("--min-snr"));
  EXPECT_THAT(parse("run --help").help, testing::Not(HasSubstr("--precision")));
  EXPECT_EQ(parse("--version").command, Invocation::Command::Version);
}

TEST(Arguments, MayBeNamedLikeCommands) {
  EXPECT_EQ(parse("inspect run").model, "run");
  EXPECT_EQ(parse("inspect -- -m.onnx").model, "-m.onnx");
}

TEST(Arguments, WrongUsageSaysWhatToTry) {
  EXPECT_THROW(parse_arguments({}), Error);
  EXPECT_EQ(refusal("quantise m"), "2 unknown command 'quantise'; did you mean 'quantize'?");
  EXPECT_THAT(refusal("quantize m -o o --precison int8"), HasSubstr("did you mean '--precision'"));
  EXPECT_THAT(refusal("quantize m -o o --epochs 3"), HasSubstr("it belongs to train"));
  EXPECT_THAT(refusal("-q quantize m -o o"), HasSubstr("put -q after"));
  EXPECT_THAT(refusal("quantize m -o o --bgr=maybe"), HasSubstr("true or false"));
  EXPECT_THAT(refusal("quantize m"), HasSubstr("2 --output is required"));
  EXPECT_THAT(refusal("quantize m n -o o"), HasSubstr("2 unexpected argument 'n'"));
  EXPECT_THAT(refusal("quantize m -o o --precision int7"), HasSubstr("2 --precision 'int7': choose one of int8"));
  EXPECT_THAT(refusal("quantize m -o o --data "), HasSubstr("2 --data: the path is empty"));
}

TEST(OutputPaths, MayBeNeitherInputsNorEachOther) {
  const TemporaryFolder folder;
  const std::string at = folder.path().string();
  write_text(folder / "d.npz", "data");
  write_text(folder / "r.json", "{}");
  std::filesystem::create_symlink(folder / "d.npz", folder / "link.npz");

  EXPECT_THAT(refusal(fmt::format("run m --data {0}/d.npz -o {0}/link.npz", at)), HasSubstr("overwrite an input"));
  EXPECT_THAT(refusal(fmt::format("run m --data {0} -o {0}/d.npz", at)), HasSubstr("overwrite an input"));
  EXPECT_THAT(refusal(fmt::format("quantize m -o {0}/o --recipe {0}/r.json --report {0}/r.json", at)),
              HasSubstr("overwrite an input (--recipe)"));
  EXPECT_THAT(refusal(fmt::format("quantize m -o {0}/o --save-recipe {0}/x.json --report {0}/./x.json", at)),
              HasSubstr("both --save-recipe and --report"));
  EXPECT_THAT(refusal(fmt::format("quantize m -o {0}/o --report {0}/missing/x.json", at)), testing::StartsWith("1 "));
  EXPECT_EQ(refusal(fmt::format("quantize m --data {0} -o {0}/o --report {0}/r.json", at)), "accepted");
}

}  // namespace
}  // namespace bitwright
