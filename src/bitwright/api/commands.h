// What bitwright does. Each function is one command of the program. All throw bitwright::Error.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "bitwright/api/recipe.h"
#include "bitwright/base/error.h"
#include "bitwright/base/monitor.h"
#include "bitwright/data/data.h"
#include "bitwright/report/inspection.h"
#include "bitwright/report/report.h"

namespace bitwright {

/// A model file, or the content of one.
struct Model {
  Model(std::filesystem::path file) : path(std::move(file)) {}  // NOLINT(google-explicit-constructor)
  Model(const std::string& file) : path(file) {}                // NOLINT(google-explicit-constructor)
  Model(const char* file) : path(file) {}                       // NOLINT(google-explicit-constructor)
  /// An MXNet -symbol.json file, and its weights.
  Model(std::filesystem::path symbol, std::filesystem::path weights)
      : path(std::move(symbol)), params(std::move(weights)) {}
  explicit Model(Bytes content) : bytes(std::move(content)) {}

  std::filesystem::path path;  ///< Empty for a model in memory.
  Bytes bytes;
  std::filesystem::path params;  ///< If empty, an MXNet symbol gets the newest .params file beside it.
};

/// A quantized model that has not been saved yet.
class Result {
 public:
  struct State;
  explicit Result(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  const Report& report() const;
  /// The options with what a search chose, so that they repeat the choice and search for nothing.
  const Recipe& recipe() const;
  /// Replaces `path` atomically. Refuses to replace the model that was quantized.
  void save(const std::filesystem::path& path) const;

 private:
  std::shared_ptr<const State> state_;
};

/// Thrown, with the kind Rejected, when a result fails its check.
class Rejected : public Error {
 public:
  explicit Rejected(Report report);
  const Report& report() const { return *report_; }

 private:
  std::shared_ptr<const Report> report_;
};

/// Scores the model file at a path; higher is better. It is called on the caller's thread.
using Metric = std::function<double(const std::filesystem::path&)>;

/// What Recipe::max_drop is about: one of these.
struct Task {
  Data labels;  ///< Of `eval_data` if there is any, else of `data`. The score is the percentage of right answers.
  Metric metric;
};

/// Without `eval_data`, the result is judged on a share that is kept out of `data`.
Result quantize(const Model& model, const Data& data = {}, const Recipe& recipe = {}, const Data& eval_data = {},
                const Monitor& monitor = {}, const Task& task = {});

/// Starts from the result of quantize(), learns to match the float model on `data`, and keeps the best epoch. `labels`
/// is a file or one array, and adds cross-entropy. `on_epoch` is called on this thread.
Result train(const Model& model, const Data& data, const Recipe& recipe = {}, const Data& eval_data = {},
             const Data& labels = {}, const Monitor& monitor = {},
             const std::function<void(const Epoch&)>& on_epoch = {}, const Metric& metric = {});

/// Throws now what Result::save(output) would throw after the work: the path is not writable, has another format's
/// suffix, or is one of the model's own files.
void require_saveable(const Model& model, const std::filesystem::path& output);

/// Writes statistics for Recipe::stats, and returns the number of samples.
size_t calibrate(const Model& model, const Data& data, const std::filesystem::path& output, const Recipe& recipe = {},
                 const Monitor& monitor = {});

/// Throws Rejected when `other` has collapsed or misses a budget, unless `recipe.keep_failed`.
Report compare(const Model& reference, const Model& other, const Data& data, const Recipe& recipe = {},
               const Monitor& monitor = {}, const Task& task = {});

Inspection inspect(const Model& model);

/// An empty `target` means the format's default.
Verification verify(const Model& model, const std::string& target = "");

/// One array per output, holding real numbers also where the file's output is quantized. The first axis counts samples.
NamedArrays run(const Model& model, const Data& data, const Recipe& recipe = {}, const Monitor& monitor = {});

/// The same, written to an .npz file. Returns the number of samples.
size_t run_to_file(const Model& model, const Data& data, const std::filesystem::path& output, const Recipe& recipe = {},
                   const Monitor& monitor = {});

/// The options of convert(). The first three are as in Recipe.
struct Conversion {
  std::vector<std::string> input_shape;
  std::vector<std::string> outputs;
  std::string external_data;
  bool fake_quantize = false;  ///< Write a float32 model with the same rounding.
};

/// Writes the model in the format that the suffix of `output` names.
void convert(const Model& model, const std::filesystem::path& output, const Conversion& conversion = {});

/// The options of edit(), which are applied in this order. docs/editing.md describes them.
struct Edits {
  struct Force {
    std::string name;
    float scale = 0;
    int64_t zero_point = 0;
  };
  struct Copy {
    std::string source;
    std::string destination;
  };

  std::string requantize;  ///< "uint8" or "int8".
  std::vector<Force> force_qparam;
  std::vector<Copy> copy_qparam;
  std::vector<std::string> input_type;   ///< TYPE or NAME=TYPE.
  std::vector<std::string> output_type;  ///< The same.
  std::string target;                    ///< Whose rules the result is held against; empty for the format's default.
};

/// Writes the edited model, and returns a line for each of the target's rules that the model broke already and still
/// does. If the edits break another, it writes nothing and throws an Error of kind Rejected.
std::vector<std::string> edit(const Model& model, const std::filesystem::path& output, const Edits& edits);

struct TargetSummary {
  std::string name;
  std::string format;
  std::string description;
};
std::vector<TargetSummary> targets();
/// A target as a complete JSON file, ready to edit.
std::string target_json(const std::string& name);

/// Names the libonnxruntime to load, unless the environment variable BITWRIGHT_ONNXRUNTIME does.
void use_onnxruntime(const std::filesystem::path& library);

std::string version();

}  // namespace bitwright
