#include "bitwright/report/report.h"

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "bitwright/base/text.h"
#include "bitwright/report/inspection.h"
#include "bitwright/report/layout.h"

namespace bitwright {
namespace {

using testing::HasSubstr;

Report example() {
  return {.model = "net.onnx",
          .target = "onnxruntime",
          .precision = "int8",
          .runtime = "ONNX Runtime 1.24.2",
          .samples = 64,
          .calibration_samples = 56,
          .evaluation_samples = 8,
          .input_ranges = {{"image", -2.5, 2.5}},
          .size_before = 40'000'000,
          .size_after = 10'000'000,
          .speed = Speed{20, 8},
          .outputs = {{"scores", 31.24, 18, "[:, 4:84]", 12.5}},
          .quantized_ports = {{"image", "uint8", "[1,3,8,8]", 0.02, 128}},
          .nodes = {{"a", "Conv", "int8"},
                    {"b", "Conv", "int8"},
                    {"c", "Softmax", "float", "excluded"},
                    {"d", "Shape", "none", "integers"}}};
}

TEST(Report, IsOneAlignedScreen) {
  EXPECT_EQ(to_text(example()),
            "Model      net.onnx, int8 for onnxruntime\n"
            "Verdict    pass, run on ONNX Runtime 1.24.2\n"
            "Size       40.0 MB -> 10.0 MB, 4.0x smaller\n"
            "Speed      20.0 ms -> 8.00 ms, 2.5x faster (this machine, one thread)\n"
            "Outputs    scores  SNR 31.2 dB  12.5% flips  worst slice 18.0 dB at [:, 4:84]\n"
            "Samples    64 read, 56 to calibrate, 8 to check\n"
            "Inputs     image  from -2.5 to 2.5\n"
            "Quantized  image  uint8  [1,3,8,8]  scale 0.02, zero point 128\n"
            "Nodes      2 int8, 1 float, 1 without real numbers\n"
            "In float   1 Softmax: excluded\n");
}

TEST(Report, SaysWhenNothingRanAndWhenFloatIsFaster) {
  EXPECT_THAT(to_text(Report{}), HasSubstr("not run"));
  EXPECT_THAT(to_text(Report{.speed = Speed{1, 2}}), HasSubstr("float is 2.0x faster"));
}

TEST(Report, GivesAMicrocontrollersFootprint) {
  const Report report{.footprint = Footprint{96'100, 48'000}};
  EXPECT_THAT(to_text(report), HasSubstr("Flash      96.1 kB, peak activation memory 48.0 kB\n"));
  EXPECT_EQ(nlohmann::json::parse(to_json(report))["footprint"].dump(), R"({"activations":48000,"flash":96100})");
  EXPECT_TRUE(nlohmann::json::parse(to_json(example()))["footprint"].is_null());
}

TEST(Report, StaysShortAndPrintableWhateverTheModel) {
  Report report = example();
  for (int i = 0; i < 500; ++i) {
    const std::string name = fmt::format("\x1b[2J\n{}{}", std::string(300, 'n'), i);
    report.outputs.push_back({name, 600.0 - i, 600.0 - i});
    report.nodes.push_back({name, name, "float", fmt::format("reason {}", i)});
    report.warnings.push_back(fmt::format("warning {}", i));
  }
  const std::string text = to_text(report);
  EXPECT_LT(split(text, '\n').size(), 30);
  for (const std::string& line : split(text, '\n')) EXPECT_LE(line.size(), 100) << line;
  EXPECT_EQ(text.find('\x1b'), std::string::npos);
  EXPECT_THAT(text, HasSubstr("SNR 31.2 dB"));
}

TEST(Report, IsValidJsonWhateverTheNames) {
  Report report = example();
  report.nodes[0].name = "\xff\"\n";
  report.failures = {"collapsed"};
  const auto json = nlohmann::json::parse(to_json(report));
  EXPECT_EQ(json["version"], 1);
  EXPECT_EQ(json["verdict"], "fail");
  EXPECT_EQ(json["samples"], 64);
  EXPECT_EQ(json["size"]["after"], 10'000'000);
  EXPECT_EQ(json["outputs"][0]["worst_slice_snr_db"], 18);
  EXPECT_FALSE(json["nodes"][0].contains("reason"));
  EXPECT_EQ(json["nodes"][2]["reason"], "excluded");
  EXPECT_TRUE(json["warnings"].is_array());
}

TEST(Report, IsAPageThatHoldsItsJsonWithoutMarkup) {
  Report report = example();
  report.nodes[0].name = "</script><!--\xff";
  const std::string html = to_html(report);
  const size_t start = html.find("{\"version\"");
  const std::string held = html.substr(start, html.find('<', start) - start);
  EXPECT_EQ(nlohmann::json::parse(held), nlohmann::json::parse(to_json(report)));
}

TEST(ShellLine, QuotesOnlyWhatAShellWouldRead) {
  EXPECT_EQ(shell_line(Lines{"--layer", "/stem/Conv_1=int16"}), "--layer /stem/Conv_1=int16");
  EXPECT_EQ(shell_line(Lines{"", "a b", "$(x)*", "it's", "=ls"}), R"('' 'a b' '$(x)*' 'it'\''s' '=ls')");
  EXPECT_EQ(shell_line(Lines{"a\n'\xff"}), R"($'a\012\047\377')");
}

TEST(Inspection, SummarisesScalesInTextAndListsThemInJson) {
  const Inspection inspection{.model = "net.onnx",
                              .format = "onnx",
                              .opsets = {{"", 17}},
                              .nodes = example().nodes,
                              .quantized = {{"w", "int8", "[2,3]", true, 0, {0.5, 0.25}, {0, 0}}}};
  EXPECT_THAT(to_text(inspection), testing::AllOf(HasSubstr("onnx, opset 17"), HasSubstr("2 int8: 2 Conv"),
                                                  HasSubstr("2 scales, 0.25 to 0.5")));
  EXPECT_EQ(nlohmann::json::parse(to_json(inspection))["quantized"][0]["scale"][1], 0.25);
}

TEST(Verification, ListsViolations) {
  const Verification verification{"net.onnx", "tensorrt", 3, {"conv: its zero point is not 0"}};
  EXPECT_THAT(to_text(verification), testing::AllOf(HasSubstr("FAIL, 1 violation"), HasSubstr("conv: its zero")));
  EXPECT_EQ(nlohmann::json::parse(to_json(verification))["verdict"], "fail");
}

}  // namespace
}  // namespace bitwright
