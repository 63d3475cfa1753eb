#include "bitwright/algorithms/feedback.h"

#include <algorithm>
#include <numeric>

#include "bitwright/data/arrays.h"
#include "bitwright/data/conform.h"
#include "bitwright/data/spool.h"

namespace bitwright {
namespace {

size_t place_of(const std::string& name, const std::vector<Value>& ports, std::string_view kind,
                const std::string& rule) {
  std::vector<std::string> names;
  for (const Value& port : ports) {
    if (port.name == name || port.stored_name == name) return names.size();
    names.push_back(port.name);
  }
  throw error("--feedback {}: '{}' is no {} of the model{}", rule, name, kind, suggestion(name, names));
}

bool is_state(size_t input, const std::vector<Feedback>& feedback) {
  return std::ranges::count(feedback, input, &Feedback::input) > 0;
}

/// An open size is the frame's size of the same name, or else its batch.
Tensor first_state(const Value& state, const std::vector<Value>& inputs, const Sample& frame) {
  if (!state.shape) throw error("--feedback: the shape of '{}' is not known; give it with --input-shape", state.name);
  const auto batched = std::ranges::find_if(frame, [](const Tensor& tensor) { return tensor.rank() > 1; });
  Shape shape;
  for (const Dim& dim : *state.shape) {
    int64_t size = batched == frame.end() ? 1 : batched->shape()[0];
    for (size_t i = 0; i < inputs.size() && !dim.name.empty(); ++i) {
      for (int axis = 0; axis < inputs[i].rank(); ++axis) {
        if (inputs[i].shape.value()[axis].name == dim.name) size = frame[i].shape()[axis];
      }
    }
    shape.push_back(dim.size < 0 ? size : dim.size);
  }
  return conform(Tensor::zeros(DType::Float32, shape), state);
}

Tensor next_state(const Tensor& real, const Value& output, const Value& input) {
  const auto agree = [](int64_t size, const Dim& dim) { return dim.size < 0 || dim.size == size; };
  if (!real || !std::ranges::equal(real.shape(), input.shape.value(), agree)) {
    throw error("the output '{}' is {}, which does not fit the input '{}' {}; check the names in --feedback",
                output.name, to_text(real.shape()), input.name, to_text(input.shape.value()));
  }
  return conform(real, input);
}

/// Runs one sample after another, in the types of another model's `inputs`, and gives real numbers.
class ClosedLoop final : public Runner {
 public:
  ClosedLoop(LoadedModel model, std::vector<Value> inputs, std::vector<Feedback> feedback)
      : model_(std::move(model)), inputs_(std::move(inputs)), feedback_(std::move(feedback)) {}

  std::vector<Tensor> run(const std::vector<Tensor>& given) const override {
    Sample sample = given;
    for (const auto& [output, input] : feedback_) {
      if (last_.empty()) break;
      // Not conform(): a state that turns into NaN is a result to judge, and no fault of the data.
      const Value& value = inputs_[input];
      const Tensor& real = last_.at(output);
      sample[input] = value.encoding ? quantize(real.cast(DType::Float32), *value.encoding) : real.cast(value.dtype);
    }
    return last_ = run_real(model_, inputs_, sample);
  }

  std::string runtime() const override { return model_.runner->runtime(); }

 private:
  LoadedModel model_;
  std::vector<Value> inputs_;
  std::vector<Feedback> feedback_;
  mutable std::vector<Tensor> last_;
};

}  // namespace

std::vector<Feedback> feedback_of(const std::vector<std::string>& rules, const LoadedModel& model) {
  std::vector<Feedback> feedback;
  for (const std::string& rule : rules) {
    const size_t sign = rule.find('=');
    const Feedback link{place_of(std::string(trim(rule.substr(0, sign))), model.outputs, "output", rule),
                        place_of(std::string(trim(rule.substr(sign + 1))), model.inputs, "input", rule)};
    if (is_state(link.input, feedback)) throw usage_error("--feedback {}: that input is fed twice; keep one", rule);
    feedback.push_back(link);
  }
  if (!feedback.empty() && feedback.size() == model.inputs.size()) {
    throw error("--feedback leaves no input of {} for the data; name only its state", model.name);
  }
  return feedback;
}

std::vector<Value> frame_inputs(const std::vector<Value>& inputs, const std::vector<Feedback>& feedback) {
  std::vector<Value> rest;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!is_state(i, feedback)) rest.push_back(inputs[i]);
  }
  return rest;
}

Samples with_state(const Samples& frames, size_t first, const LoadedModel& model, const std::vector<Feedback>& feedback,
                   const Workers& workers) {
  const std::vector<Value> fed = frame_inputs(model.inputs, feedback);
  const auto spool = std::make_shared<Spool>();
  Sample sample(model.inputs.size());
  for (size_t index = 0; index < frames.count; ++index) {
    const Sample frame = frames.read(index);
    auto next = frame.begin();
    for (size_t i = 0; i < sample.size(); ++i) {
      if (!is_state(i, feedback)) {
        sample[i] = *next++;
      } else if (index == 0) {
        sample[i] = first_state(model.inputs[i], fed, frame);
      }
    }
    if (index >= first) spool->add(sample);
    at_place(frames.name(index), [&] {
      const std::vector<Tensor> outputs = run_real(model, model.inputs, sample);
      for (const auto& [output, input] : feedback) {
        sample[input] = next_state(outputs.at(output), model.outputs[output], model.inputs[input]);
      }
    });
    workers.report("Following the stream", index + 1, frames.count);
  }
  Samples samples = stretch(frames, first, spool->size());
  samples.read = [spool](size_t index) { return spool->read(index); };
  samples.feedback = feedback;
  return samples;
}

Samples stretch(const Samples& samples, size_t first, size_t count) {
  std::vector<size_t> indices(count);
  std::iota(indices.begin(), indices.end(), first);
  Samples part = select(samples, std::move(indices));
  part.feedback = samples.feedback;
  return part;
}

std::vector<OutputReport> compare_in_use(const Reference& reference, const LoadedModel& other, const Workers& workers,
                                         const OnOutput& on_output) {
  std::vector<Feedback> feedback = reference.samples().feedback;
  if (feedback.empty()) return reference.compare_outputs(other, workers, on_output);
  for (Feedback& link : feedback) {
    const auto named = std::ranges::find(other.outputs, reference.model().outputs[link.output].name, &Value::name);
    if (named != other.outputs.end()) link.output = named - other.outputs.begin();
  }
  LoadedModel closed{other.name, std::make_shared<ClosedLoop>(other, reference.model().inputs, feedback),
                     reference.model().inputs, other.outputs};
  for (Value& output : closed.outputs) output.encoding.reset();
  // The samples hold the reference's own state already. One thread takes them in order.
  const Workers in_order(
      1, {.progress = [&](std::string_view task, size_t done, size_t total) { workers.report(task, done, total); }});
  return reference.compare_outputs(closed, in_order, on_output);
}

}  // namespace bitwright
