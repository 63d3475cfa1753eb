#include "bitwright/cli/one_mpq.h"

#include "bitwright/base/text.h"
#include "bitwright/plan/one_verify.h"

namespace bitwright::one {
namespace {

using Side = SolverOptions::Side;

constexpr const char* kLayerNorms = "u8_layernorm_with_s16_variance";
constexpr const char* kSoftmaxes = "u8_softmax_with_s16_sub_exp";
constexpr const char* kRatioHelp = "The budget, from int16's error (0) to uint8's (1); default: 0.5";
constexpr const char* kVisqHelp = "Layers' errors from visq, which choose the end for auto";

std::vector<Flag> pattern_flags() {
  return {{kLayerNorms, "", "int16 for the variance of a layer norm that is spelt out"},
          {kSoftmaxes, "", "int16 for the SUB and EXP of a softmax that is spelt out"}};
}

/// `words` are the flag's names for Auto, Front and Back.
Side side_at(const Flags& flags, const std::string& name, const std::vector<std::string>& words) {
  const std::string word = lower_case(flags.text(name, words[0]));
  if (std::ranges::count(words, word) == 0) throw usage_error("there is no --{} '{}'; use {}", name, word, join(words));
  if (word == words[0]) return Side::Auto;
  return word == words[1] ? Side::Front : Side::Back;
}

SolverOptions solver_options(const Flags& flags, Side side, const std::string& ratio, const std::string& visq) {
  SolverOptions options{.side = side,
                        .visq = flags.text(visq),
                        .layer_norms = flags.has(kLayerNorms),
                        .softmaxes = flags.has(kSoftmaxes)};
  options.ratio = flags.number(ratio, options.ratio, 0, 1);
  if (side == Side::None && !options.layer_norms && !options.softmaxes) {
    throw usage_error("name a pattern: --{} or --{}", kLayerNorms, kSoftmaxes);
  }
  return options;
}

}  // namespace

std::vector<Flag> ampq_flags() {
  return joined({{"ampq", "", "Mix uint8 and int16 layers automatically"},
                 {"ampq_qerror_ratio", "R", kRatioHelp},
                 {"ampq_algorithm", "NAME", "bisection (default), or pattern for the patterns alone"},
                 {"bisection_type", "END", "Which end becomes int16: auto (default), i16_front or i16_back"},
                 {"ampq_bisection_visq", "FILE", kVisqHelp}},
                {pattern_flags()});
}

std::optional<SolverOptions> ampq_options(const Flags& flags) {
  if (!flags.has("ampq")) return {};
  if (flags.has("quant_config")) throw usage_error("--ampq chooses the layers' types itself; leave out --quant_config");
  if (lower_case(flags.text("quantized_dtype", "uint8")) != "uint8") {
    throw usage_error("--ampq starts from uint8; leave out --quantized_dtype");
  }
  const std::string algorithm = lower_case(flags.text("ampq_algorithm", "bisection"));
  if (algorithm != "bisection" && algorithm != "pattern") {
    throw usage_error("there is no --ampq_algorithm '{}'; use bisection or pattern", algorithm);
  }
  const Side side = side_at(flags, "bisection_type", {"auto", "i16_front", "i16_back"});
  return solver_options(flags, algorithm == "pattern" ? Side::None : side, "ampq_qerror_ratio", "ampq_bisection_visq");
}

void save_mix(const MinMaxOptions& options, const Path& folder, const std::vector<Path>& files) {
  const Path path = folder / "FinalConfiguration.mpq.json";
  require_output(path, files);
  write_text(path, to_json(options.type, options.config.candidates.at(0)));
}

std::vector<Flag> mpqsolver_flags() {
  return joined({{"input_model", "PATH", "The float Circle model, with recorded ranges"},
                 {"output_model", "PATH", "The model to write"},
                 {"data", "PATH", "The samples to measure errors on"},
                 {"data_format", "FORMAT", "h5 (default), list or directory"},
                 {"bisection", "FRONT", "Search; whether the front becomes int16: auto, true or false"},
                 {"qerror_ratio", "R", kRatioHelp},
                 {"visq_file", "FILE", kVisqHelp},
                 {"patterns", "", "Only apply the patterns, without data"},
                 {"input_dtype", "TYPE", "Of the result's inputs; default: uint8"},
                 {"output_dtype", "TYPE", "Of the result's outputs; default: uint8"},
                 {"save_intermediate", "FOLDER", "Write the mix there, as FinalConfiguration.mpq.json"}},
                {pattern_flags()});
}

void mpqsolver(const Flags& flags, Console& console) {
  const Path input = flags.required("input_model");
  const Path output = flags.required("output_model");
  const bool searches = flags.has("bisection");
  if (searches == flags.has("patterns")) throw usage_error("give exactly one of --bisection, --patterns");
  const Side side = searches ? side_at(flags, "bisection", {"auto", "true", "false"}) : Side::None;
  const SolverOptions solver = solver_options(flags, side, "qerror_ratio", "visq_file");
  MinMaxOptions options{.type = {DType::UInt8, true},
                        .input_types = types_at(flags, "input_dtype"),
                        .output_types = types_at(flags, "output_dtype")};
  const std::vector<Path> inputs{input, flags.text("data"), solver.visq};
  require_output(output, inputs);
  const Workers workers = workers_for(flags);
  const Graph graph = read_circle(input);
  precheck(graph);
  const Samples samples =
      searches ? samples_for(graph, data_at(flags, "data", "data_format"), workers, console.warn()) : Samples{};

  options = solve_mix(graph, options, solver, samples, workers, [&](const std::string& line) { console.print(line); });
  if (flags.has("save_intermediate")) save_mix(options, flags.text("save_intermediate"), inputs);
  save(quantize_with_minmax(graph, options, console.warn()), output, console);
}

}  // namespace bitwright::one
