// The user's wishes. Each field has the same name on the command line, in a recipe file and in Python.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "bitwright/data/data.h"

namespace bitwright {

/// An empty text means the default. docs/options.md describes each field.
struct Recipe {
  std::string precision;  ///< "int8" with data or statistics, else "w8". For a folder, "w4".
  std::string target;     ///< A built-in name or a JSON file; the default follows the model's format.
  std::string effort = "default";
  std::string ranges = "auto";
  std::string granularity;  ///< Blocks where the precision has them, else "channel".
  int64_t block_size = 0;
  std::string placement = "smart";
  std::string float_type;       ///< Of whatever stays float: "fp32", but "fp16" for a folder in w4.
  std::string activation_type;  ///< "int8", "uint8" or "auto", in place of the precision's own.
  /// OP=LIST or OP:ATTRIBUTE=VALUE=LIST, which moves an op to another of the target's lists for half precision.
  std::vector<std::string> half_op;
  bool convert_at_run_time = false;  ///< Weights stay float32 in the file.
  std::string range_table;           ///< A file of ranges by tensor name.
  std::string save_range_table;

  /// Applied in this order, and the last match wins. An entry of `layer` is GLOB=PRECISION or op:TYPE=PRECISION,
  /// where the precision may be "float".
  std::vector<std::string> exclude_op;
  std::vector<std::string> exclude;
  std::vector<std::string> layer;
  /// What a search chose: NAME=PRECISION, with exact names, for nodes that the three above do not name.
  std::vector<std::string> mix;
  bool tune_speed = false;  ///< Adds to the mix, in float, the nodes that are no faster quantized on this machine.

  std::vector<std::string> input_type;   ///< TYPE or NAME=TYPE.
  std::vector<std::string> output_type;  ///< The same.
  std::vector<std::string> input_shape;  ///< NAME=1x3x224x224; NAME= may be left out for a lone input.
  std::vector<std::string> outputs;      ///< Tensors at which to cut the model.
  std::string external_data;

  ImageOptions images;
  std::string tokenizer;              ///< A Hugging Face name, a tokenizer.json, or a folder with one.
  int64_t tokens = 0;                 ///< Cuts text into windows of this many; 0 takes a sample per line.
  std::vector<std::string> feedback;  ///< OUTPUT=INPUT.
  int64_t samples = 0;                ///< A seeded draw of this many; 0 takes all, except of a long text.
  int64_t held_out = 0;               ///< How many of them judge the result; 0 for a share that suits the job.
  int64_t seed = 0;
  int64_t threads = 0;         ///< 0 takes all cores.
  std::string device = "cpu";  ///< Or "cuda": where calibration, run() and compare() compute.
  std::string ray;             ///< HOST:PORT of a Ray cluster, or "auto". Only the Python package can reach one.

  /// Budgets. quantize() and train() search for the cheapest mix that meets them, and compare() holds a model to them.
  std::optional<double> min_snr;
  std::optional<double> max_flips;
  std::optional<double> max_drop;
  std::optional<double> max_size;

  std::vector<std::string> stats;   ///< Files written by calibrate().
  std::vector<std::string> report;  ///< Files to write the report to, also when the check fails.
  bool explain = false;             ///< Analyse each layer, as an HTML report does anyway.
  bool no_check = false;
  bool keep_failed = false;

  /// Only for train().
  int64_t epochs = 5;
  int64_t batch_size = 32;
  std::optional<double> learning_rate;  ///< The largest step of a weight, in codes.
  std::string checkpoint;               ///< A file that is replaced after each epoch.
  bool resume = false;                  ///< Go on from `checkpoint`.

  std::optional<double> shard_size;  ///< The most bytes in one file of external data.
};

/// Throws an Error of kind Usage for a value that no model could make valid.
void validate(const Recipe& recipe);

/// `base` with the options of a JSON object laid over it. `source` names the text in messages.
Recipe recipe_from_json(const std::string& text, const std::string& source, Recipe base = {});

/// A recipe file: the options that shape the result, without those that belong to one run.
std::string to_json(const Recipe& recipe);

}  // namespace bitwright
