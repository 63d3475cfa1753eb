// What a runtime can load and run fast. docs/targets.md describes the JSON form.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "bitwright/ir/graph.h"

namespace bitwright {

/// The names that options take. A target may have more, for its verifier or for its other precisions to refer to.
inline constexpr std::array kChoosablePrecisions = {"int8", "uint8", "int16",        "w8a8", "w8a16", "w7a8",
                                                    "w6a8", "w5a8",  "w4a8",         "w3a8", "w2a8",  "dynamic",
                                                    "w8",   "w4",    "fp16-weights", "fp16", "bf16"};

struct Precision {
  std::string name;
  std::optional<Scheme> activations;      ///< Absent when only weights are quantized.
  std::vector<Scheme> other_activations;  ///< Those that the user may choose instead, by their type.
  bool dynamic = false;                   ///< Layers quantize their float inputs as they run.
  Scheme weights;                         ///< A float type narrows the storage of all constants.
  bool computes = false;                  ///< Nodes also compute in that float type, as Target::half_ops says.
  std::vector<std::string> ops;           ///< If not empty, only these get it.
  std::string otherwise;                  ///< The precision of the other ops, if they do not stay float.
  std::string ends;                       ///< The precision of the first and the last layers, if it is another.
  std::string head;                       ///< The precision of the last layers alone, if it is another.
  std::string tables;                     ///< The precision of embedding tables, if it is another.
  /// The precisions that a dense layer may take instead, where that lowers its measured error enough for their cost.
  std::vector<std::string> forms;
  float cost = 1;                      ///< The time of a dense layer, relative to the target's fastest.
  std::vector<std::string> block_ops;  ///< These take a scale per block of input channels.
  std::vector<int64_t> block_sizes;
  bool ragged_blocks = false;  ///< The last block may be short.
  DType block_scale = DType::Float32;
  bool any_weights = false;  ///< The runtime also takes any other zero point and codes of the weights' type.
  bool per_channel = true;
  int pair_limit = 0;  ///< The most that two neighbouring weight codes may sum to, outside depthwise layers; 0 for any.
  DType bias = DType::Float32;  ///< An integer bias has the scale of the input times that of the weight.
  int64_t opset = 0;            ///< The lowest that can express it.
};

struct OpRule {
  /// When the op is made integer: always, between integer neighbours, or only with `full` placement.
  enum class When : uint8_t { Always, Between, Full };
  /// Whether outputs have their own scale, must have the inputs', or take over an input's where that loses nothing.
  enum class Scale : uint8_t { Own, Same, Shared };

  When when = When::Between;
  Scale scale = Scale::Own;
  std::vector<DType> types;      ///< If not empty, the kernel has only these activations.
  bool float_output = false;     ///< The kernel can write floats, so its output needs no quantizer.
  bool skip_input_only = false;  ///< A residual addition: the branch that a layer just computed stays float.
  bool per_channel = true;
  int64_t min_channels = 0;        ///< A layer with fewer, unless they are a multiple of 8, stays float.
  std::vector<std::string> fuses;  ///< The clamps that the kernel absorbs.
  std::map<DType, std::pair<float, int64_t>> fixed_output;  ///< The scale and zero point that the kernel demands.
  std::vector<int> data_inputs;  ///< Further inputs that the kernel reads as codes, such as a norm's gain.
  int bias_input = -1;           ///< A constant input that is held as the bias of the first two inputs' product.

  bool has(DType type) const { return types.empty() || std::ranges::count(types, type) > 0; }
};

/// In half precision an op runs in the low type, in float32, in the widest type of its inputs, or in that of its first.
enum class HalfList : uint8_t { Low, Float32, Widest, Any };

/// The nodes of an op, or only those where `attribute` has `value`.
struct OpSelector {
  std::string op;
  std::string attribute;
  std::string value;
};

/// From "OP" or "OP:ATTRIBUTE=VALUE"; nothing for any other text.
std::optional<OpSelector> op_selector(std::string_view text);

struct HalfRule {
  std::string op;
  std::string attribute;  ///< If not empty, the rule is only for nodes where this has `value`.
  std::string value;
  HalfList list = HalfList::Float32;
};

/// From the text of an op_selector(), and the name of a list.
HalfRule half_rule(std::string_view selector, std::string_view list);

/// What a target takes of one property of a node. plan/limits.h holds graphs to these.
struct Bound {
  enum class Of : uint8_t { Measure, Attribute, Input };
  using Reading = std::variant<double, std::string>;

  Of of = Of::Measure;
  std::string subject;  ///< A measure's name, a glob on attributes, or the index of an input.
  std::optional<double> most;
  std::vector<Reading> choices;  ///< If not empty, the only values.
  bool equal = false;            ///< All its values must be the same.
};

struct Limit {
  std::string op;         ///< A glob on qualified_op().
  std::string attribute;  ///< If not empty, the limit is only for nodes where this has `value`.
  std::string value;
  std::vector<Bound> bounds;
  std::string advice;  ///< What to try when a node is past it.
};

struct Target {
  /// With static shapes, an input whose first size alone is open is an error; or quantizing fixes that size at 1; or
  /// it does so and the verifier also takes such a file, as the target's compiler reads the size as 1.
  enum class OpenBatch : uint8_t { Refused, Fixed, Accepted };

  std::string name;
  std::string description;
  std::string note;  ///< Shown with every result.
  std::string format;
  std::vector<Precision> precisions;
  std::map<std::string, std::string> aliases;  ///< Other names of precisions.
  std::map<std::string, OpRule> ops;
  std::vector<HalfRule> half_ops;          ///< The last match wins, and an op without one stays float32.
  std::vector<std::string> forbidden_ops;  ///< Globs on "Op" or "domain.Op".
  std::vector<DType> io_types;             ///< What real-valued inputs and outputs may be held as.
  int64_t max_opset = 0;                   ///< 0 for no limit.
  bool static_shapes = false;
  bool integer_only = false;
  /// The runtime computes in float what breaks a rule about scales, rather than refusing it or getting it wrong.
  bool float_fallback = false;
  /// The runtime quantizes a float layer by itself when it finds one between conversions, unless that is prevented.
  bool requantizes_float_layers = false;

  /// The device's kernels do not saturate, so those of the machine that checks the result must not either.
  bool exact_products = false;

  bool microcontroller = false;  ///< The model lies in flash, and its activations in a small arena.
  std::vector<Limit> limits;
  /// If set, a model may hold only the ops of `ops` and those that match these globs, which need not be integer.
  std::optional<std::vector<std::string>> other_ops;
  OpenBatch open_batch = OpenBatch::Refused;
  int64_t max_bytes = 0;  ///< Of all constants together; 0 for no limit.
  float mask_value = 0;   ///< What attention masks add in place of minus infinity; 0 leaves them as they are.
  /// What checks and times a result: the format's own runtime, or another where that is installed.
  enum class Runtime : uint8_t { Own, OpenVino } runtime = Runtime::Own;

  /// Under that very name, not an alias.
  bool has_precision(std::string_view wanted) const {
    return std::ranges::count(precisions, wanted, &Precision::name) > 0;
  }
  /// Throws, listing those that the user can choose.
  const Precision& precision(const std::string& wanted) const;
  /// Null for an op with no integer kernel.
  const OpRule* rule(const Node& node) const;
  /// Whether a qualified_op() is not forbidden.
  bool allows(const std::string& op) const;
  /// Whether it is one of `other_ops`.
  bool runs_as_it_is(const Node& node) const;
};

/// "Op", or "domain.Op" outside the standard domain.
std::string qualified_op(const Node& node);

std::vector<std::string> builtin_targets();

/// A built-in target's name, or the path of a JSON file.
Target load_target(const std::string& name_or_path);

/// The JSON of a target, with the one that it extends merged in.
std::string resolved_target_json(const std::string& name_or_path);

}  // namespace bitwright
