#include "bitwright/cli/one_programs.h"

#include "bitwright/api/commands.h"
#include "bitwright/base/text.h"
#include "bitwright/cli/one_mpq.h"
#include "bitwright/cli/one_quantize.h"

namespace bitwright::one {
namespace {

constexpr int kFailure = 255;
constexpr int kArgparseFailure = 2;

using Words = std::vector<std::string>;
using Action = std::function<Graph(Graph)>;

std::vector<Flag> common_flags() {
  return {{"generate_profile_data", "", "Accepted; no profile data is written", "p"},
          {"verbose", "", "Print each step", "V"},
          {"version", "", "Print the version and exit", "v"}};
}

std::vector<Flag> action_flags() {
  return {{"quantize_dequantize_weights", "IN OUT GRANULARITY", "Round the weights, which stay float32"},
          {"quantize_with_minmax", "IN OUT GRANULARITY", "Quantize a model that has recorded ranges"},
          {"quantize_weights", "IN OUT GRANULARITY", "Quantize only the weights, to int8 or int16 per channel"},
          {"requantize", "IN OUT", "Turn an int8 model into a uint8 one"},
          {.name = "force_quantparam",
           .values = "NAME SCALE ZP",
           .help = "Set a tensor's parameters (repeatable)",
           .repeats = true},
          {.name = "copy_quantparam",
           .values = "SRC DST",
           .help = "Copy a tensor's parameters (repeatable)",
           .repeats = true},
          {"fake_quantize", "", "Turn a quantized model into a float one with the same rounding"}};
}

std::vector<Flag> circle_quantizer_flags() {
  return joined({{.name = "input", .values = "PATH", .help = "The Circle model to read", .positional = true},
                 {.name = "output", .values = "PATH", .help = "The Circle model to write", .positional = true},
                 {"config", "FILE", "JSON that gives layers their own type and granularity"}},
                {action_flags(), minmax_flags()});
}

std::string chosen_action(const Flags& flags) {
  Words all;
  Words given;
  for (const Flag& flag : action_flags()) {
    all.push_back("--" + flag.name);
    if (flags.has(flag.name)) given.push_back(flag.name);
  }
  if (given.size() != 1) throw usage_error("give exactly one of {}", join(all));
  return given[0];
}

Action quantizing_action(const std::string& name, const Flags& flags, Console& console) {
  const Words words = flags.all(name);
  require_float32(words[0]);
  if (name == "quantize_weights") {
    const DType type = layer_type(words[1], words[2], {"int8", "int16"}).type;
    return [=](Graph graph) { return quantize_weights(std::move(graph), type); };
  }
  const LayerType type = layer_type(words[1], words[2]);
  const Config config = flags.has("config") ? read_config(flags.text("config")) : Config{};
  if (name == "quantize_dequantize_weights") {
    return [=](Graph graph) { return quantize_dequantize_weights(std::move(graph), type, config); };
  }
  const MinMaxOptions options = minmax_options(flags, type, config);
  return [options, &console](Graph graph) { return quantize_with_minmax(std::move(graph), options, console.warn()); };
}

Action action_for(const Flags& flags, Console& console) {
  const std::string name = chosen_action(flags);
  const Words words = flags.all(name);
  if (name == "fake_quantize") return to_fake_quantized;
  if (name == "requantize") {
    require_int8_to_uint8(words[0], words[1]);
    return requantize_to_uint8;
  }
  if (name == "force_quantparam") {
    std::vector<Forced> all;
    for (size_t i = 0; i < words.size(); i += 3) all.push_back(forced(words[i], words[i + 1], words[i + 2]));
    return [=](Graph graph) { return force_quantparams(std::move(graph), all); };
  }
  if (name == "copy_quantparam") {
    std::vector<std::pair<std::string, std::string>> all;
    for (size_t i = 0; i < words.size(); i += 2) all.emplace_back(words[i], words[i + 1]);
    return [=](Graph graph) { return copy_quantparams(std::move(graph), all); };
  }
  return quantizing_action(name, flags, console);
}

void circle_quantizer(const Flags& flags, Console& console) {
  const Action action = action_for(flags, console);
  if (!flags.has("output")) throw usage_error("name the model to read and the model to write; see --help");
  require_output(flags.text("output"), {flags.text("input"), flags.text("config")});
  save(action(read_circle(flags.text("input"))), flags.text("output"), console);
}

std::vector<Flag> record_minmax_flags() {
  return joined({{"input_model", "PATH", "The float Circle model"}, {"output_model", "PATH", "The model to write"}},
                {record_flags()});
}

void record_minmax_program(const Flags& flags, Console& console) {
  const Path input = flags.required("input_model");
  const Path output = flags.required("output_model");
  const RecordOptions options = record_options(flags);
  const Data data = data_at(flags, "input_data");
  const Workers workers = workers_for(flags);
  require_output(output, {input, flags.text("input_data")});
  const Graph graph = read_circle(input);
  const Samples samples = samples_for(graph, data, workers, console.warn());
  save(record_minmax(graph, samples, options, workers, console.warn()), output, console);
  console.print(fmt::format("Recording finished. Number of recorded data: {}", samples.count));
}

struct Program {
  std::string name;
  std::string description;
  std::vector<Flag> (*flags)();
  void (*run)(const Flags& flags, Console& console);
  int usage_code;  ///< The exit code for a wrong command line.
};

void execute(const Program& program, const Words& arguments, Console& console) {
  const Flags flags =
      parse_flags(program.name, program.description, joined(program.flags(), {common_flags()}), arguments);
  if (flags.has("help")) return fmt::print("{}", flags.text("help"));
  if (flags.has("version")) return console.print(fmt::format("{} (bitwright {})", program.name, version()));
  console.set_verbose(flags.has("verbose"));
  if (flags.has("generate_profile_data")) console.warn()("--generate_profile_data has no effect");
  program.run(flags, console);
}

const std::vector<Program>& programs() {
  static const std::vector<Program> all{
      {"circle-quantizer", "Apply one of Samsung ONE's quantization steps to a Circle model", circle_quantizer_flags,
       circle_quantizer, kFailure},
      {"record-minmax", "Record the ranges of a Circle model's tensors, as Samsung ONE does", record_minmax_flags,
       record_minmax_program, kFailure},
      {"circle-mpqsolver", "Mix uint8 and int16 in a Circle model, as Samsung ONE does", mpqsolver_flags, mpqsolver,
       kFailure},
      {"one-quantize", "Quantize a Circle model, as Samsung ONE does", one_quantize_flags, one_quantize,
       kArgparseFailure}};
  return all;
}

}  // namespace

std::optional<int> run_program(const std::vector<std::string>& arguments) {
  if (arguments.empty()) return {};
  const auto program = std::ranges::find(programs(), arguments[0], &Program::name);
  if (program == programs().end()) return {};
  Console console(program->name);
  try {
    execute(*program, {arguments.begin() + 1, arguments.end()}, console);
    return 0;
  } catch (const Error& failure) {
    console.complain(failure.what());
    if (failure.kind() == Error::Kind::Interrupted) return static_cast<int>(failure.kind());
    return failure.kind() == Error::Kind::Usage ? program->usage_code : kFailure;
  } catch (const std::exception& failure) {
    console.complain(failure.what());
    return kFailure;
  }
}

}  // namespace bitwright::one
