// The commands that run models as they are: run and compare.
#include "bitwright/api/budget.h"
#include "bitwright/api/explain.h"
#include "bitwright/api/input_survey.h"
#include "bitwright/api/job.h"
#include "bitwright/api/language_check.h"
#include "bitwright/api/model_samples.h"
#include "bitwright/api/remarks.h"
#include "bitwright/base/text.h"
#include "bitwright/data/npz_writer.h"
#include "bitwright/plan/plan.h"

namespace bitwright {
namespace {

/// One output of every sample, joined as they arrive.
class Stack {
 public:
  explicit Stack(std::string name) : name_(std::move(name)) {}

  void add(const Tensor& tensor, const std::string& sample) {
    if (!tensor) throw error("the output '{}' is no array of plain numbers; cut it off with convert --outputs", name_);
    if (count_++ == 0) {
      dtype_ = tensor.dtype();
      shape_ = tensor.shape();
    } else if (tensor.shape() != shape_) {
      throw error("{}: its output '{}' is {} where the first sample's is {}; run samples of one shape at a time",
                  sample, name_, to_text(tensor.shape()), to_text(shape_));
    }
    bytes_.insert(bytes_.end(), tensor.bytes().view.begin(), tensor.bytes().view.end());
  }

  /// A batch axis of size 1 becomes the axis that counts samples.
  std::pair<std::string, Tensor> take() {
    Shape shape = shape_;
    if (shape.empty() || shape[0] != 1) shape.insert(shape.begin(), 1);
    shape[0] = count_;
    return {name_, Tensor(dtype_, shape, Bytes::of(std::move(bytes_)))};
  }

 private:
  std::string name_;
  int64_t count_ = 0;
  DType dtype_ = DType::Unknown;
  Shape shape_;
  std::vector<std::byte> bytes_;
};

Samples required_samples(const Data& data, const OpenModel& open, const LoadedModel& model, const Recipe& recipe,
                         const Workers& workers, Purpose purpose) {
  Samples samples = samples_for(open, model, data, recipe, workers, purpose);
  if (samples.count == 0) throw usage_error("running {} needs samples; give --data", model.name);
  return samples;
}

NamedArrays run_open(const OpenModel& open, const Data& data, const Recipe& recipe, const Monitor& monitor,
                     Remarks& remarks) {
  validate(recipe);
  const Workers workers(static_cast<int>(recipe.threads), monitor);
  const OpenModel cut = with_interface(open, recipe);
  const LoadedModel model = load(cut, cut.format->lift(cut.stored.graph));
  const Samples samples = required_samples(data, cut, model, recipe, workers, Purpose::Outputs);
  remarks = {samples.notes, samples.warnings};

  std::vector<Stack> stacks;
  for (const Value& output : model.outputs) stacks.emplace_back(output.stored_name.value_or(output.name));
  workers.for_each_then("running", samples.count, [&](size_t index) {
    return [&, index, outputs = run_real(model, model.inputs, samples.read(index))] {
      for (size_t i = 0; i < stacks.size(); ++i) stacks[i].add(outputs.at(i), samples.name(index));
    };
  });
  NamedArrays arrays;
  for (Stack& stack : stacks) arrays.push_back(stack.take());
  return arrays;
}

/// Adds both models' errors and speeds, and the verdict on them.
void measure(Report& report, const Budget& budget, const Reference& reference, const OpenModel& other,
             const LoadedModel& loaded, const Workers& workers) {
  const Standing standing = budget.measure(other, loaded, reference, workers);
  report.runtime = loaded.runner->runtime();
  report.evaluation_samples = reference.samples().count;
  report.outputs = standing.outputs;
  report.speed = reference.compare_speed(loaded, workers);
  judge(report);
  report.notes.insert(report.notes.begin(), standing.notes.begin(), standing.notes.end());
  report.failures.insert(report.failures.end(), standing.misses.begin(), standing.misses.end());
}

/// The target whose options a comparison suggests. It need not be right, so a recipe's is no reason to fail.
Target advising_target(const OpenModel& model, const Recipe& recipe) try {
  return target_for(model, recipe.target);
} catch (const Error&) {
  return target_for(model, "");
}

}  // namespace

NamedArrays run(const Model& model, const Data& data, const Recipe& recipe, const Monitor& monitor) {
  Remarks ignored;
  return run_open(open_model(model, recipe), data, recipe, monitor, ignored);
}

size_t run_to_file(const Model& model, const Data& data, const Path& output, const Recipe& recipe,
                   const Monitor& monitor) {
  Remarks ignored;
  return run_to_file(model, data, output, recipe, monitor, ignored);
}

size_t run_to_file(const Model& model, const Data& data, const Path& output, const Recipe& recipe,
                   const Monitor& monitor, Remarks& remarks) {
  const OpenModel open = open_model(model, recipe);
  require_distinct(output, open.stored.files);
  require_writable(output);
  const NamedArrays arrays = run_open(open, data, recipe, monitor, remarks);
  write_npz(arrays, output);
  return arrays.empty() ? 0 : arrays.front().second.shape().front();
}

Report compare(const Model& reference, const Model& other, const Data& data, const Recipe& recipe,
               const Monitor& monitor, const Task& task) {
  validate(recipe);
  require_scorable(recipe, task);
  const Workers workers(static_cast<int>(recipe.threads), monitor);
  OpenModel first = open_model(reference, recipe);
  const OpenModel second = open_model(other);
  require_reportable(recipe, first.stored.files);
  require_reportable(recipe, second.stored.files);
  first = with_interface(std::move(first), recipe);  // A recipe may have cut the other model, or fixed its shapes.
  const Graph typed = second.format->lift(second.stored.graph);
  const LoadedModel before = load(first, first.format->lift(first.stored.graph));
  const LoadedModel after = load(second, typed);
  Samples all = required_samples(data, first, before, for_labels(recipe, task.labels), workers, Purpose::Statistics);
  const Scoring scoring{read_labels(first, task.labels, all, all.notes, workers), task.metric};
  const InputSurvey survey(first);
  const Samples samples =
      survey.watched(given(task.labels) ? drawn_from(std::move(all), recipe) : std::move(all), true);

  Report report{.model = second.name, .samples = samples.count, .warnings = samples.warnings};
  report.notes = samples.notes;
  report.size_before = first.stored.size;
  report.size_after = second.stored.size;
  report.quantized_ports = quantized_ports(typed);
  report.nodes = describe_nodes(typed, *second.format);
  LanguageCheck language(first, workers);
  Reference expected(before, samples);
  language.start(expected, recipe.seed);
  measure(report, Budget(recipe, scoring, first, false), expected, second, after, workers);
  language.decode(after);
  language.describe(report);
  const auto has_snr = [](const OutputReport& output) { return output.has_signal && !output.discrete; };
  if (recipe.min_snr && std::ranges::none_of(report.outputs, has_snr)) {
    report.failures.emplace_back("--min-snr is not confirmed, as no float output could be compared on these samples");
  }
  survey.describe(report);
  if (std::ranges::any_of(report.nodes, [](const NodeReport& node) { return Decision{node.precision}.quantized(); })) {
    explain_layers(report, first, second, samples, recipe, advising_target(first, recipe), workers);
  }
  conclude(report, recipe);
  return report;
}

}  // namespace bitwright
