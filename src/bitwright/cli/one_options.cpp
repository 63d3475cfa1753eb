#include "bitwright/cli/one_options.h"

#include <cstdio>

#include "bitwright/api/models.h"
#include "bitwright/base/text.h"
#include "bitwright/cli/progress_bar.h"
#include "bitwright/cli/stop_signals.h"

namespace bitwright::one {
namespace {

constexpr int64_t kMostThreads = 1024;

}  // namespace

void Console::print(const std::string& line) {
  log_ += printable(line) + "\n";
  fmt::print("{}\n", printable(line));
}

void Console::note(const std::string& line) {
  if (verbose_) return print(line);
  log_ += printable(line) + "\n";
}

void Console::complain(const std::string& line) {
  log_ += printable(line) + "\n";
  static_cast<void>(std::fputs(fmt::format("{}: {}\n", program_, printable(line)).c_str(), stderr));
}

std::vector<Flag> joined(std::vector<Flag> own, const std::vector<std::vector<Flag>>& groups) {
  for (const std::vector<Flag>& group : groups) own.insert(own.end(), group.begin(), group.end());
  return own;
}

std::vector<Flag> record_flags() {
  return {{"input_data", "PATH", "The samples; without them, three random ones", "d"},
          {"input_data_format", "FORMAT", "h5 (default), list or directory", "f"},
          {"mode", "MODE", "percentile (default) or moving_average"},
          {"min_percentile", "P", "Of the samples' minimums (1)"},
          {"max_percentile", "P", "Of the samples' maximums (99)"},
          {"moving_avg_batch", "N", "Samples per step of the moving average (16)"},
          {"moving_avg_const", "C", "The weight of each step (0.1)"},
          {"num_threads", "N", "Default: all cores. The result is the same on any number"}};
}

RecordOptions record_options(const Flags& flags) {
  const std::string mode = lower_case(flags.text("mode", "percentile"));
  if (mode != "percentile" && mode != "moving_average") {
    throw usage_error("there is no --mode '{}'; use percentile or moving_average", mode);
  }
  RecordOptions options{.moving_average = mode == "moving_average"};
  options.min_percentile = flags.number("min_percentile", options.min_percentile, 0, 100);
  options.max_percentile = flags.number("max_percentile", options.max_percentile, 0, 100);
  options.batch = flags.integer("moving_avg_batch", static_cast<int64_t>(options.batch), 1, INT32_MAX);
  options.rate = static_cast<float>(flags.number("moving_avg_const", options.rate, 0, 1));
  return options;
}

Workers workers_for(const Flags& flags) {
  Monitor monitor = terminal_monitor();
  monitor.interrupted = StopSignals::received;
  return Workers(static_cast<int>(flags.integer("num_threads", 0, 1, kMostThreads)), monitor);
}

Data data_at(const Flags& flags, const std::string& name, const std::string& format_flag) {
  const std::map<std::string, DataFormat> formats{{"h5", DataFormat::Hdf5},       {"hdf5", DataFormat::Hdf5},
                                                  {"list", DataFormat::RawList},  {"filelist", DataFormat::RawList},
                                                  {"dir", DataFormat::RawFolder}, {"directory", DataFormat::RawFolder}};
  const std::string format = lower_case(flags.text(format_flag, "h5"));
  if (!formats.contains(format)) {
    throw usage_error("there is no --{} '{}'; use h5, list or directory", format_flag, format);
  }
  return flags.has(name) ? Data(DataFile{flags.required(name), formats.at(format)}) : Data();
}

std::vector<DType> types_at(const Flags& flags, const std::string& name) {
  const std::vector<std::string> allowed{"uint8", "int16", "float32", "int32", "int64", "bool"};
  std::vector<DType> types;
  if (!flags.has(name)) return types;
  for (const std::string& part : split(flags.text(name), ',')) {
    const std::string word = lower_case(trim(part));
    if (std::ranges::count(allowed, word) == 0) {
      throw usage_error("--{}: there is no type '{}'; use {}", name, part, join(allowed));
    }
    types.push_back(dtype_named(word).value());
  }
  return types;
}

std::vector<Flag> minmax_flags() {
  return {{"input_type", "TYPES", "One type, or one per input with commas between; default: the quantized type"},
          {"output_type", "TYPES", "The same, for the outputs"},
          {"TF-style_maxpool", "", "A max-pool's output takes its input's scale and zero point"},
          {"save_min_max", "", "Keep the recorded ranges in the result"}};
}

MinMaxOptions minmax_options(const Flags& flags, LayerType type, Config config) {
  return {.type = type,
          .config = std::move(config),
          .input_types = types_at(flags, "input_type"),
          .output_types = types_at(flags, "output_type"),
          .tf_style_maxpool = flags.has("TF-style_maxpool"),
          .save_min_max = flags.has("save_min_max")};
}

void require_float32(const std::string& dtype) {
  if (lower_case(dtype) != "float32") throw usage_error("the input model's type must be float32, not '{}'", dtype);
}

void require_int8_to_uint8(const std::string& from, const std::string& to) {
  if (lower_case(from) != "int8" || lower_case(to) != "uint8") {
    throw usage_error("--requantize goes from int8 to uint8, not from {} to {}", from, to);
  }
}

Forced forced(const std::string& name, const std::string& scale, const std::string& zero_point) {
  return {name, static_cast<float>(parse_number("force_quantparam", scale)),
          parse_integer("force_quantparam", zero_point)};
}

void require_output(const Path& output, const std::vector<Path>& inputs) {
  require_distinct(output, inputs);
  require_writable(output);
}

void save(const Graph& graph, const Path& path, Console& console) {
  StopSignals::throw_if_received();
  console.note(fmt::format("Wrote {} ({})", path.string(), size_text(circle().write(graph, path, {}))));
}

}  // namespace bitwright::one
