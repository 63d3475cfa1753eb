#include "bitwright/api/options.h"

#include <algorithm>

#include "bitwright/base/files.h"
#include "bitwright/base/text.h"
#include "bitwright/plan/target.h"

namespace bitwright {
namespace {

using Words = std::vector<std::string>;

template <auto Member>
Option::Field field(Recipe& recipe) {
  return &(recipe.*Member);
}

template <auto Member>
Option::Field image_field(Recipe& recipe) {
  return &(recipe.images.*Member);
}

std::string unless(bool fine, std::string_view problem) { return std::string(fine ? "" : problem); }

bool lies_in(std::string_view text, double low, double high) {
  const auto number = parse_number(text);
  return number && *number >= low && *number <= high;
}

/// Whether `text` is at most `most` positive whole numbers joined by x.
bool is_sizes(std::string_view text, size_t most, double largest) {
  const Words sizes = split(text, 'x');
  return sizes.size() <= most && std::ranges::all_of(sizes, [&](const std::string& size) {
           return size.find_first_not_of("0123456789") == std::string::npos && lies_in(size, 1, largest);
         });
}

std::string ranges_problem(std::string_view text) {
  constexpr std::string_view kPercentile = "percentile:";
  if (text.starts_with(kPercentile)) {
    const auto percent = parse_number(text.substr(kPercentile.size()));
    return unless(percent && *percent > 50 && *percent <= 100, "the percentile must be over 50 and at most 100");
  }
  const Words methods = {"auto", "mse", "minmax", "percentile", "moving-average", "entropy", "run-time"};
  return unless(std::ranges::count(methods, text) > 0,
                "choose auto, mse, minmax, percentile[:P], moving-average, entropy or run-time");
}

std::string layer_problem(std::string_view text) {
  return unless(text.find('=') != std::string_view::npos && !text.starts_with("op:="),
                "write GLOB=PRECISION or op:TYPE=PRECISION");
}

std::string mix_problem(std::string_view text) {
  return unless(text.find('=') != std::string_view::npos, "write NAME=PRECISION");
}

std::string shape_problem(std::string_view text) {
  return unless(is_sizes(text.substr(text.rfind('=') + 1), 32, 0x1p40),
                "write positive sizes joined by x, as in images=1x3x224x224");
}

std::string feedback_problem(std::string_view text) {
  const size_t sign = text.find('=');
  return unless(sign != std::string_view::npos && sign > 0 && sign + 1 < text.size(),
                "write OUTPUT=INPUT, as in state_out=state");
}

std::string pixels_problem(std::string_view text) {
  return unless(is_sizes(text, 2, 65535), "write N or HxW, in pixels from 1 to 65535");
}

std::string file_name_problem(std::string_view text) {
  return unless(text.find_first_of("/\\") == std::string_view::npos && text != "." && text != "..",
                "give a file name without a folder; the file is put beside the model");
}

/// Ray takes more, such as "local" to start a cluster of its own, which would call out to other addresses.
std::string address_problem(std::string_view text) {
  const size_t colon = text.rfind(':');
  const bool has_port = colon != std::string_view::npos && colon > 0 && is_sizes(text.substr(colon + 1), 1, 65535);
  return unless(text == "auto" || (has_port && text.find('/') == std::string_view::npos),
                "write the HOST:PORT that 'ray start --head' printed, or auto");
}

std::string report_problem(std::string_view text) {
  return unless(suffix_of(text) == ".html" || suffix_of(text) == ".json", "name an .html or a .json file");
}
std::string finite(std::string_view text) { return unless(parse_number(text).has_value(), "give a finite number"); }
std::string divisor(std::string_view text) {
  return unless(parse_number(text).value_or(0) != 0, "give a finite number other than 0");
}
std::string not_negative(std::string_view text) { return unless(lies_in(text, 0, 1e19), "give 0 or more"); }
std::string thread_count(std::string_view text) { return unless(lies_in(text, 0, 1024), "give 0 to 1024"); }
std::string token_count(std::string_view text) { return unless(lies_in(text, 0, 1e6), "give 0 to 1000000"); }
std::string percentage(std::string_view text) { return unless(lies_in(text, 0, 100), "give a percentage, 0 to 100"); }
std::string step_count(std::string_view text) { return unless(lies_in(text, 1, 1e6), "give 1 to 1000000"); }
std::string rate(std::string_view text) { return unless(lies_in(text, 1e-9, 1000), "give 1e-9 to 1000"); }
std::string byte_size(std::string_view text) { return unless(lies_in(text, 1, 1e19), "give at least one byte"); }

std::vector<Option> make_options() {
  using enum Option::Command;
  using enum Option::Form;
  constexpr unsigned kReadsData = Quantize | Calibrate | Compare | Run;

  const Words precisions(kChoosablePrecisions.begin(), kChoosablePrecisions.end());
  Words layer_precisions = precisions;
  layer_precisions.insert(layer_precisions.end(), {"float", "fp32"});
  const Words port_types = {"float32", "float16", "bfloat16", "int8", "uint8", "int16", "uint16"};

  // clang-format off
  return {
      {.name = "precision", .hint = "NAME", .help = "Default: int8 with data, w8 (weights only) without; w4 for a folder",
       .field = field<&Recipe::precision>, .form = Word, .choices = precisions},
      {.name = "target", .hint = "NAME|FILE", .help = "Where the model will run; 'bitwright targets' lists them",
       .field = field<&Recipe::target>, .commands = Quantize | Calibrate},
      {.name = "effort", .hint = "LEVEL", .help = "How hard to work for accuracy",
       .field = field<&Recipe::effort>, .commands = Quantize | Calibrate, .form = Word, .choices = {"fast", "default", "max"}},
      {.name = "ranges", .hint = "METHOD",
       .help = "How activations get their ranges: auto (default), mse, minmax, percentile[:P], moving-average, "
               "entropy, run-time",
       .field = field<&Recipe::ranges>, .commands = Quantize | Calibrate, .form = Word, .problem = ranges_problem},
      {.name = "granularity", .hint = "UNIT", .help = "Which weights share a scale; default: a block for w4, else a channel",
       .field = field<&Recipe::granularity>, .form = Word, .choices = {"channel", "tensor"}},
      {.name = "block_size", .hint = "N", .help = "How many weights of a channel share a scale in w4; default: 32",
       .field = field<&Recipe::block_size>, .problem = not_negative},
      {.name = "placement", .hint = "RULE", .help = "By default a cheap op is integer only between integer neighbours",
       .field = field<&Recipe::placement>, .form = Word, .choices = {"smart", "full"}},
      {.name = "float_type", .hint = "TYPE", .help = "The type of whatever stays float; default: fp32, but fp16 for a folder in w4",
       .field = field<&Recipe::float_type>, .form = Word, .choices = {"fp32", "fp16"}},
      {.name = "half_op", .hint = "OP=LIST", .help = "In half precision, run an op as low, float32, widest or any",
       .field = field<&Recipe::half_op>, .form = NamedWord, .choices = {"low", "float32", "widest", "any"}},
      {.name = "activation_type", .hint = "TYPE", .help = "8-bit activations are int8, uint8, or auto: uint8 unless negative",
       .field = field<&Recipe::activation_type>, .form = Word, .choices = {"int8", "uint8", "auto"}},
      {.name = "convert_at_run_time", .help = "Keep the weights float32 in the file, and let the runtime convert them",
       .field = field<&Recipe::convert_at_run_time>},
      {.name = "range_table", .hint = "FILE", .help = "Take these tensors' ranges from a table",
       .field = field<&Recipe::range_table>},
      {.name = "save_range_table", .hint = "FILE", .help = "Write the ranges as a table, to edit and apply again",
       .field = field<&Recipe::save_range_table>, .saved = false},

      {.name = "exclude_op", .hint = "TYPE", .help = "Leave the nodes of this op in float",
       .field = field<&Recipe::exclude_op>},
      {.name = "exclude", .hint = "GLOB", .help = "Leave the nodes with a matching name in float",
       .field = field<&Recipe::exclude>},
      {.name = "layer", .hint = "GLOB=PRECISION", .help = "A precision for matching nodes, or for op:TYPE",
       .field = field<&Recipe::layer>, .form = NamedWord, .choices = layer_precisions, .problem = layer_problem},
      {.name = "mix", .hint = "NAME=PRECISION", .help = "What a search chose for a node, as --save-recipe records it",
       .field = field<&Recipe::mix>, .form = NamedWord, .problem = mix_problem},
      {.name = "tune_speed", .help = "Time the model's parts, and leave in float those that gain nothing",
       .field = field<&Recipe::tune_speed>, .saved = false},

      {.name = "input_type", .hint = "[NAME=]TYPE", .help = "The type of all float inputs, or of one",
       .field = field<&Recipe::input_type>, .form = NamedWord, .choices = port_types},
      {.name = "output_type", .hint = "[NAME=]TYPE", .help = "The type of all float outputs, or of one",
       .field = field<&Recipe::output_type>, .form = NamedWord, .choices = port_types},
      {.name = "input_shape", .hint = "[NAME=]SHAPE", .help = "Freeze an input's shape, as in images=1x3x224x224",
       .field = field<&Recipe::input_shape>, .commands = Quantize | Calibrate, .form = NamedWord,
       .problem = shape_problem},
      {.name = "outputs", .hint = "NAME,...", .help = "Cut the model at these tensors",
       .field = field<&Recipe::outputs>, .commands = Quantize | Calibrate, .form = Commas},
      {.name = "external_data", .hint = "NAME", .help = "Put the weights in this file beside the model",
       .field = field<&Recipe::external_data>, .problem = file_name_problem, .saved = false},
      {.name = "shard_size", .hint = "BYTES", .help = "Put the weights in files of at most this size, as in 500MB",
       .field = field<&Recipe::shard_size>, .form = Size, .problem = byte_size, .saved = false},

      {.name = "resize", .hint = "N|HxW", .help = "Images: scale the shorter side to N, or the whole to HxW",
       .field = image_field<&ImageOptions::resize>, .commands = kReadsData, .form = Pixels, .problem = pixels_problem},
      {.name = "crop", .hint = "N|HxW", .help = "Images: cut out the centre; default: the model's size",
       .field = image_field<&ImageOptions::crop>, .commands = kReadsData, .form = Pixels, .problem = pixels_problem},
      {.name = "letterbox", .help = "Images: fit the whole image and pad with grey",
       .field = image_field<&ImageOptions::letterbox>, .commands = kReadsData},
      {.name = "mean", .hint = "M,...", .help = "Images: subtract this from pixels of 0..255",
       .field = image_field<&ImageOptions::mean>, .commands = kReadsData, .form = Commas, .problem = finite},
      {.name = "std", .hint = "S,...", .help = "Images: then divide by this",
       .field = image_field<&ImageOptions::std>, .commands = kReadsData, .form = Commas, .problem = divisor},
      {.name = "bgr", .help = "Images: the model reads blue, green, red",
       .field = image_field<&ImageOptions::bgr>, .commands = kReadsData},

      {.name = "tokenizer", .hint = "NAME|FILE", .help = "Text: a Hugging Face name, a tokenizer.json or its folder",
       .field = field<&Recipe::tokenizer>, .commands = kReadsData},
      {.name = "tokens", .hint = "N", .help = "Text: windows of N tokens; default: a sample per line",
       .field = field<&Recipe::tokens>, .commands = kReadsData, .problem = token_count},
      {.name = "feedback", .hint = "OUTPUT=INPUT", .help = "Streams: feed this output to that input of the next sample",
       .field = field<&Recipe::feedback>, .commands = kReadsData, .form = Pair, .problem = feedback_problem},

      {.name = "samples", .hint = "N", .help = "Use a seeded draw of N samples; default: all, or up to 512 of a text",
       .field = field<&Recipe::samples>, .commands = kReadsData, .problem = not_negative},
      {.name = "held_out", .hint = "N", .help = "Keep N samples out of --data to judge the result; at most half",
       .field = field<&Recipe::held_out>, .problem = not_negative},
      {.name = "seed", .hint = "N", .help = "The seed of every draw; default: 0",
       .field = field<&Recipe::seed>, .commands = kReadsData},
      {.name = "threads", .hint = "N", .help = "Default: one per core",
       .field = field<&Recipe::threads>, .commands = kReadsData, .problem = thread_count, .saved = false},
      {.name = "device", .hint = "NAME", .help = "Where to calibrate, run and compare; cuda needs onnxruntime-gpu",
       .field = field<&Recipe::device>, .commands = kReadsData, .form = Word, .choices = {"cpu", "cuda"}, .saved = false},
      {.name = "ray", .hint = "ADDRESS", .help = "Calibrate and search on the Ray cluster at HOST:PORT, or auto",
       .field = field<&Recipe::ray>, .commands = Quantize | Calibrate, .problem = address_problem, .saved = false},

      {.name = "min_snr", .hint = "DB", .help = "Budget: the least signal-to-noise ratio of any output",
       .field = field<&Recipe::min_snr>, .commands = Quantize | Compare, .problem = finite, .saved = false},
      {.name = "max_flips", .hint = "PERCENT", .help = "Budget: how many answers may change",
       .field = field<&Recipe::max_flips>, .commands = Quantize | Compare, .problem = percentage, .saved = false},
      {.name = "max_drop", .hint = "POINTS", .help = "Budget: how far the accuracy on --labels may fall",
       .field = field<&Recipe::max_drop>, .commands = Quantize | Compare, .problem = not_negative, .saved = false},
      {.name = "max_size", .hint = "BYTES", .help = "Budget: the largest size, as in 25MB",
       .field = field<&Recipe::max_size>, .commands = Quantize | Compare, .form = Size, .problem = byte_size,
       .saved = false},

      {.name = "stats", .hint = "FILE", .help = "Use statistics that 'bitwright calibrate' saved; several merge",
       .field = field<&Recipe::stats>, .saved = false},
      {.name = "report", .hint = "FILE", .help = "Write the report as .html or .json, also when the check fails",
       .field = field<&Recipe::report>, .commands = Quantize | Compare, .problem = report_problem, .saved = false},
      {.name = "no_check", .help = "Do not run the result",
       .field = field<&Recipe::no_check>, .saved = false},
      {.name = "explain", .help = "Name the layers that harm the result most, as an .html report does",
       .field = field<&Recipe::explain>, .saved = false},
      {.name = "keep_failed", .help = "Make a failed check a warning",
       .field = field<&Recipe::keep_failed>, .commands = Quantize | Compare, .saved = false},

      {.name = "epochs", .hint = "N", .help = "How often to go through the samples; default: 5",
       .field = field<&Recipe::epochs>, .commands = Train, .problem = step_count},
      {.name = "batch_size", .hint = "N", .help = "Samples per step; default: 32",
       .field = field<&Recipe::batch_size>, .commands = Train, .problem = step_count},
      {.name = "learning_rate", .hint = "CODES", .help = "The largest step of a weight, in codes; default: 0.002",
       .field = field<&Recipe::learning_rate>, .commands = Train, .problem = rate},
      {.name = "checkpoint", .hint = "FILE", .help = "Written after each epoch; default: OUT.checkpoint",
       .field = field<&Recipe::checkpoint>, .commands = Train, .saved = false},
      {.name = "resume", .help = "Go on from the checkpoint",
       .field = field<&Recipe::resume>, .commands = Train, .saved = false},
  };
  // clang-format on
}

}  // namespace

std::span<const Option> options() {
  static const std::vector<Option> table = make_options();
  return table;
}

const Option& option_named(std::string_view name) {
  std::string key(name);
  std::ranges::replace(key, '-', '_');
  Words names;
  for (const Option& option : options()) {
    if (option.name == key) return option;
    names.push_back(option.name);
  }
  throw usage_error("unknown option '{}'{}", name, suggestion(key, names));
}

}  // namespace bitwright
