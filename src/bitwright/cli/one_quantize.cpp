#include "bitwright/cli/one_quantize.h"

#include "bitwright/api/one_evaluate.h"
#include "bitwright/base/text.h"
#include "bitwright/cli/one_mpq.h"
#include "bitwright/plan/one_verify.h"

namespace bitwright::one {
namespace {

using Words = std::vector<std::string>;

Flag repeated(const char* name, const char* value, const char* help) {
  return {.name = name, .values = value, .help = help, .repeats = true};
}

/// The command line over the configuration file.
Flags with_configuration(Flags flags) {
  if (!flags.has("config")) return flags;
  const std::vector<Flag> table = joined(one_quantize_flags(), {{{"generate_profile_data"}, {"verbose"}}});
  flags.fall_back_on(read_section(flags.text("config"), flags.text("section", "one-quantize"), table));
  return flags;
}

/// The action that replaces quantizing, or "".
std::string other_action(const Flags& flags) {
  Words given;
  for (const char* name : {"force_quantparam", "copy_quantparam", "fake_quantize", "requantize", "ampq"}) {
    if (flags.has(name)) given.emplace_back(name);
  }
  if (given.size() > 1) throw usage_error("--{} and --{} cannot be used together", given[0], given[1]);
  return given.empty() || flags.has("ampq") ? "" : given[0];
}

/// The values of flags that are repeated together.
std::vector<Words> columns(const Flags& flags, const std::string& action, const Words& names) {
  std::vector<Words> all;
  for (const std::string& name : names) {
    all.push_back(flags.all(name));
    if (all.back().empty() || all.back().size() != all.front().size()) {
      throw usage_error("--{} needs the same number of --{}, and at least one", action, join(names, ", --"));
    }
  }
  return all;
}

std::string input_dtype(const Flags& flags, const std::string& otherwise) {
  return flags.text("input_model_dtype", flags.text("input_dtype", otherwise));
}

Graph run_other_action(const std::string& action, const Flags& flags) {
  const Path input = flags.text("input_path");
  if (action == "force_quantparam") {
    const std::vector<Words> words = columns(flags, action, {"tensor_name", "scale", "zero_point"});
    std::vector<Forced> all;
    for (size_t i = 0; i < words[0].size(); ++i) all.push_back(forced(words[0][i], words[1][i], words[2][i]));
    return force_quantparams(read_circle(input), all);
  }
  if (action == "copy_quantparam") {
    const std::vector<Words> words = columns(flags, action, {"src_tensor_name", "dst_tensor_name"});
    std::vector<std::pair<std::string, std::string>> all;
    for (size_t i = 0; i < words[0].size(); ++i) all.emplace_back(words[0][i], words[1][i]);
    return copy_quantparams(read_circle(input), all);
  }
  if (action == "fake_quantize") return to_fake_quantized(read_circle(input));
  require_int8_to_uint8(input_dtype(flags, "int8"), flags.text("quantized_dtype", "uint8"));
  return requantize_to_uint8(read_circle(input));
}

MinMaxOptions quantizing_options(const Flags& flags) {
  require_float32(input_dtype(flags, "float32"));
  const Config config = flags.has("quant_config") ? read_config(flags.text("quant_config")) : Config{};
  const std::string granularity = flags.has("ampq") ? "channel" : "layer";
  const LayerType type = layer_type(
      flags.text("quantized_dtype", config.default_dtype.empty() ? "uint8" : config.default_dtype),
      flags.text("granularity", config.default_granularity.empty() ? granularity : config.default_granularity));
  return minmax_options(flags, type, config);
}

/// Those that the flags ask for, or else all.
std::vector<Metric> wanted_metrics(const Flags& flags) {
  std::vector<Metric> wanted = metrics();
  std::erase_if(wanted, [&](const Metric& metric) { return !flags.has("print_" + metric.name); });
  return wanted.empty() ? metrics() : wanted;
}

std::vector<Path> input_files(const Flags& flags) {
  return {flags.text("input_path"),   flags.text("input_data"), flags.text("test_data"),
          flags.text("quant_config"), flags.text("config"),     flags.text("ampq_bisection_visq")};
}

void save_intermediate(const Graph& graph, const std::string& stage, const Flags& flags, Console& console) {
  if (!flags.has("save_intermediate")) return;
  const std::string name = fmt::format("{}.{}.circle", Path(flags.text("input_path")).stem().string(), stage);
  const Path path = Path(flags.text("output_path")).replace_filename(name);
  require_output(path, input_files(flags));
  save(graph, path, console);
}

Graph quantize_model(const Flags& flags, Console& console) {
  const std::optional<SolverOptions> solver = ampq_options(flags);
  for (const Flag& flag : ampq_flags()) {
    if (!solver && flags.has(flag.name)) console.warn()(fmt::format("--{} has no effect without --ampq", flag.name));
  }
  MinMaxOptions options = quantizing_options(flags);
  const RecordOptions recording = record_options(flags);
  const Data data = data_at(flags, "input_data");
  const Workers workers = workers_for(flags);
  const Warn warn = console.warn();
  const Graph original = read_circle(flags.text("input_path"));
  precheck(original);
  const Samples samples = samples_for(original, data, workers, warn);
  const Samples tests =
      flags.has("evaluate_result") ? samples_for(original, data_at(flags, "test_data"), workers, warn) : Samples{};

  Graph graph = original;
  if (!solver) {  // Otherwise the weights' types are not known yet.
    console.note(fmt::format("Rounding the weights of {}", flags.text("input_path")));
    graph = quantize_dequantize_weights(std::move(graph), options.type, options.config);
    save_intermediate(graph, "weights_fake_quant", flags, console);
  }

  console.note(fmt::format("Recording the ranges of {}", counted(samples.count, "sample")));
  graph = record_minmax(std::move(graph), samples, recording, workers, warn);
  save_intermediate(graph, "minmax_recorded", flags, console);

  if (solver) {
    options =
        solve_mix(graph, options, *solver, samples, workers, [&](const std::string& line) { console.print(line); });
    if (flags.has("save_intermediate")) {
      save_mix(options, Path(flags.text("output_path")).parent_path(), input_files(flags));
    }
  }

  console.note(fmt::format("Quantizing to {} per {}", to_text(options.type.type),
                           options.type.per_channel ? "channel" : "layer"));
  graph = quantize_with_minmax(std::move(graph), options, warn);
  if (!flags.has("evaluate_result")) return graph;

  console.note(fmt::format("Evaluating on {}", counted(tests.count, "sample")));
  const Graph fake = to_fake_quantized(graph);
  save_intermediate(fake, "fake_quant", flags, console);
  for (const std::string& line : evaluate(original, fake, tests, wanted_metrics(flags), workers)) console.print(line);
  return graph;
}

}  // namespace

std::vector<Flag> one_quantize_flags() {
  std::vector<Flag> evaluation{{"evaluate_result", "", "Compare the result with the float model"},
                               {"test_data", "PATH", "The samples to compare on, in the format of --input_data"}};
  for (const Metric& metric : metrics()) evaluation.push_back({"print_" + metric.name, "", "Print: " + metric.title});
  const std::vector<Flag> actions{
      {"force_quantparam", "", "Only set tensors' scales and zero points"},
      repeated("tensor_name", "NAME", "For --force_quantparam (repeatable)"),
      repeated("scale", "SCALE", "For --force_quantparam (repeatable)"),
      repeated("zero_point", "ZP", "For --force_quantparam (repeatable)"),
      {"copy_quantparam", "", "Only copy tensors' scales and zero points"},
      repeated("src_tensor_name", "NAME", "For --copy_quantparam (repeatable)"),
      repeated("dst_tensor_name", "NAME", "For --copy_quantparam (repeatable)"),
      {"fake_quantize", "", "Only turn a quantized model into a float one with the same rounding"},
      {"requantize", "", "Only turn an int8 model into a uint8 one"}};
  return joined({{"input_path", "PATH", "The Circle model to read", "i"},
                 {"output_path", "PATH", "The Circle model to write; the log goes to PATH.log", "o"},
                 {"config", "FILE", "An INI file with these options; flags win over it", "C"},
                 {"section", "NAME", "Its section (one-quantize)", "S"},
                 {"input_model_dtype", "TYPE", "float32; int8 with --requantize"},
                 {"input_dtype", "TYPE", "The former name of --input_model_dtype"},
                 {"quantized_dtype", "TYPE", "uint8 (default) or int16"},
                 {"granularity", "UNIT", "layer (default) or channel"},
                 {"quant_config", "FILE", "JSON that gives layers their own type and granularity"},
                 {"save_intermediate", "", "Keep the model of each step, beside the output"}},
                {record_flags(), minmax_flags(), evaluation, actions, ampq_flags()});
}

void one_quantize(const Flags& command_line, Console& console) {
  const Flags flags = with_configuration(command_line);
  console.set_verbose(flags.has("verbose"));
  const std::string action = other_action(flags);
  flags.required("input_path");
  const Path output = flags.required("output_path");
  const Path log = output.string() + ".log";
  require_output(output, input_files(flags));
  require_output(log, input_files(flags));
  try {
    save(action.empty() ? quantize_model(flags, console) : run_other_action(action, flags), output, console);
  } catch (const Error& failure) {
    write_text(log, fmt::format("{}{}\n", console.log(), failure.what()));
    throw;
  }
  write_text(log, console.log());
}

}  // namespace bitwright::one
