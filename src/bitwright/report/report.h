// What bitwright found out, as plain data, and its renderings.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace bitwright {

/// An output, or a slice of one that carries signal, has collapsed below this.
inline constexpr double kCollapsedDb = 3;
/// Stands for no error at all.
inline constexpr double kIdenticalDb = 200;

struct OutputReport {
  std::string name;
  double snr_db = 0;  ///< Clamped to +-200: 200 means identical, -200 not finite.
  double worst_slice_snr_db = 0;
  std::string worst_slice;      ///< "[:, 4:84]"; empty when the whole output is its only slice.
  std::optional<double> flips;  ///< Percent of arg-max answers, or of integer elements, that differ.
  bool finite = true;
  bool discrete = false;  ///< Integers or booleans, which are judged by their flips.
  /// False when the reference was all zeros, or no sample could be compared. The ratios are then 0 unless identical.
  bool has_signal = true;
  size_t unmatched_samples = 0;  ///< Left out, because the two outputs differed in size.
};

struct NodeReport {
  std::string name;
  std::string op;
  std::string precision;  ///< "int8", "w8", "float"; "none" for a node that computes no real numbers.
  std::string reason;     ///< Why it is "float" or "none".
};

/// An input or output of a model.
struct PortReport {
  std::string name;
  std::string type;
  std::string shape;            ///< "[batch,3,224,224]"; "?" when not even the rank is known.
  std::optional<double> scale;  ///< With `zero_point`, for a quantized one.
  int64_t zero_point = 0;
};

/// How many values fell into each of some equally wide bins, which together reach from `min` to `max`.
struct Distribution {
  double min = 0;
  double max = 0;
  std::vector<double> counts;  ///< Empty when not measured.
};

/// The values that one input was fed.
struct InputRange {
  std::string name;
  double min = 0;
  double max = 0;
  std::optional<double> mean;
  std::optional<double> deviation;
  std::optional<size_t> distinct_samples;
  Distribution distribution;
  std::vector<std::string> warnings;  ///< Those of the report's warnings that are about this input.
};

/// The real values that a quantizer can hold.
struct HeldRange {
  double min = 0;
  double max = 0;
};

/// What quantization did at one layer.
struct LayerReport {
  std::string name;
  std::string op;
  std::string precision;
  std::optional<double> snr_db;       ///< At its output, with the error of all the layers before it.
  std::optional<double> harm_snr_db;  ///< Of the model's outputs, with only this layer's error. Lower is worse.
  std::vector<std::string> fix;       ///< The arguments that take the harm away, unquoted: {"--exclude", "stem"}.
  Distribution distribution;          ///< Of its output in the float model.
  std::optional<HeldRange> range;     ///< Of its output's quantizer.
};

/// What the user will accept.
struct BudgetReport {
  std::optional<double> min_snr_db;
  std::optional<double> max_flips;
  std::optional<double> max_drop;
  std::optional<uint64_t> max_size;
};

/// One model that a search tried.
struct SearchPoint {
  uint64_t size = 0;
  double cost = 0;               ///< The estimated time to run it, where the float model's is 1.
  std::optional<double> snr_db;  ///< Of the worst output or slice.
  std::optional<double> flips;
  std::optional<double> drop;
  std::vector<std::string> raised;  ///< Rules of --layer: "stem=float".
  bool met = false;
  bool chosen = false;
};

struct SearchReport {
  BudgetReport budget;
  std::vector<SearchPoint> points;  ///< In the order in which they were tried.
};

/// Milliseconds per sample on one thread of this machine.
struct Speed {
  double before_ms = 0;
  double after_ms = 0;
};

/// The model after an epoch of training. All but `loss` is measured on the held-out samples.
struct Epoch {
  size_t number = 0;           ///< 0 is the model before training.
  std::optional<double> loss;  ///< The mean over the training samples.
  double held_out_loss = 0;
  double snr_db = 0;               ///< Of the worst output.
  std::optional<double> flips;     ///< Of the first output that has any.
  std::optional<double> accuracy;  ///< Percent of answers that are their label.
};

struct Training {
  size_t samples = 0;
  size_t best_epoch = 0;  ///< The one that the result comes from.
  std::vector<Epoch> epochs;
};

/// What a model needs of a microcontroller, in bytes.
struct Footprint {
  uint64_t flash = 0;        ///< The model's size.
  uint64_t activations = 0;  ///< The most memory that its activations take at one time.
};

/// Tokens that were fed one at a time, each with the model's own key-value cache of those before it.
struct Decoding {
  size_t steps = 0;
  double kl_divergence = 0;
  double prompt_kl_divergence = 0;  ///< On the same tokens, when they are read at once and need no cache.
  double snr_db = 0;                ///< Of the logits.
};

/// How well a language model predicts text. A KL divergence is the mean over the tokens, in nats, of the float model's
/// distribution for the next one against the other's.
struct LanguageReport {
  size_t tokens = 0;  ///< Those of the samples that the figures below are about; 0 without data.
  std::optional<double> perplexity_before;
  std::optional<double> perplexity_after;
  std::optional<double> kl_divergence;
  std::optional<Decoding> decoding;
};

/// The outcome of quantizing a model, or of comparing two.
struct Report {
  std::string model;
  std::string target;     ///< Empty for a comparison.
  std::string precision;  ///< The same.
  std::string runtime;    ///< What ran the models; empty if nothing did.

  size_t samples = 0;  ///< All that were read.
  size_t calibration_samples = 0;
  size_t evaluation_samples = 0;
  std::vector<InputRange> input_ranges;

  uint64_t size_before = 0;
  uint64_t size_after = 0;
  std::optional<Speed> speed;
  std::vector<OutputReport> outputs;
  std::vector<PortReport> quantized_ports;  ///< The inputs and outputs that hold codes.
  std::vector<NodeReport> nodes;
  std::vector<LayerReport> layers;  ///< In running order; empty unless they were analysed.
  std::optional<SearchReport> search;
  std::optional<Training> training;

  std::vector<std::string> notes;     ///< What was done that the user might not expect.
  std::vector<std::string> warnings;  ///< What deserves a look.
  std::vector<std::string> failures;  ///< Why the verdict is "fail".

  std::optional<Footprint> footprint;
  std::optional<LanguageReport> language;

  bool passed() const { return failures.empty(); }
};

/// One screen.
std::string to_text(const Report& report);
std::string to_json(const Report& report);
/// One page that needs no other file.
std::string to_html(const Report& report);
/// One line, without its end.
std::string to_text(const Epoch& epoch);

}  // namespace bitwright
