#include "bitwright/algorithms/filled_caches.h"

#include <algorithm>

#include "bitwright/data/arrays.h"
#include "bitwright/data/conform.h"
#include "bitwright/data/spool.h"

namespace bitwright {
namespace {

using enum TextRole;

/// The part of the last axis from `first` up to `end`.
Tensor columns(const Tensor& tensor, int64_t first, int64_t end) {
  const std::vector<int64_t> all = tensor.to_vector<int64_t>();
  Shape shape = tensor.shape();
  std::vector<int64_t> part;
  for (auto row = all.begin(); row != all.end(); row += shape.back()) part.insert(part.end(), row + first, row + end);
  shape.back() = end - first;
  return Tensor(shape, std::move(part)).cast(tensor.dtype());
}

int64_t tokens_in(const Sample& sample, const TextInputs& inputs) {
  return sample[inputs.place_of(Ids)].shape().back();
}

Sample continued(const Sample& prompt, const TextInputs& inputs, const LoadedModel& model,
                 const std::vector<Feedback>& caches, bool one_token) {
  const int64_t length = tokens_in(prompt, inputs);
  const int64_t half = length / 2;
  if (half == 0) return prompt;
  const std::vector<Tensor> outputs = run_real(model, model.inputs, part_of(prompt, inputs, 0, half));
  Sample rest = part_of(prompt, inputs, half, one_token ? half + 1 : length);
  for (const auto& [output, input] : caches) rest[input] = conform(outputs.at(output), model.inputs[input]);
  return rest;
}

}  // namespace

std::optional<std::string> cache_layer(const std::string& name) {
  for (const std::string_view word : {"past_key_values", "present_key_values", "past", "present"}) {
    if (name.starts_with(word)) return name.substr(word.size());
  }
  return std::nullopt;
}

std::vector<Feedback> caches_of(const TextInputs& inputs, const std::vector<Value>& outputs) {
  std::vector<Feedback> caches;
  for (size_t i = 0; i < inputs.roles().size(); ++i) {
    if (inputs.roles()[i] != Cache) continue;
    const std::string& name = inputs.values()[i].name;
    const auto present = std::ranges::find_if(outputs, [&](const Value& output) {
      return cache_layer(name) && cache_layer(output.name) == cache_layer(name);
    });
    if (present == outputs.end()) return {};
    caches.push_back({static_cast<size_t>(present - outputs.begin()), i});
  }
  return caches;
}

Sample part_of(Sample sample, const TextInputs& inputs, int64_t first, int64_t end) {
  for (size_t i = 0; i < sample.size(); ++i) {
    const TextRole role = inputs.roles()[i];
    if (role == UseCache) {
      sample[i] = Tensor::scalar<int64_t>(first > 0 ? 1 : 0).reshaped(sample[i].shape()).cast(sample[i].dtype());
    } else if (role != Cache && role != LogitsKept) {
      sample[i] = columns(sample[i], role == Mask ? 0 : first, end);
    }
  }
  return sample;
}

Samples with_filled_caches(Samples prompts, const TextInputs& inputs, const LoadedModel& model,
                           const Workers& workers) {
  const std::vector<Feedback> caches = caches_of(inputs, model.outputs);
  if (!inputs.has(UseCache) || caches.empty() || inputs.fixed_length() > 0) return prompts;

  // Some exports take only one token at a time once there is a past.
  bool one_token = false;
  const auto spool = std::make_shared<Spool>();
  const auto rest_of = [&](size_t index) {
    const Sample prompt = prompts.read(index);
    return at_place(prompts.name(index), [&] { return continued(prompt, inputs, model, caches, one_token); });
  };
  if (prompts.count > 1) {
    size_t longest = 1;
    for (size_t index = 3; index < prompts.count; index += 2) {
      if (tokens_in(prompts.read(index), inputs) > tokens_in(prompts.read(longest), inputs)) longest = index;
    }
    one_token = !can_run(model, rest_of(longest));
  }
  workers.for_each_then("Filling caches", prompts.count / 2,
                        [&](size_t index) { return [&, rest = rest_of(2 * index + 1)] { spool->add(rest); }; });
  prompts.read = [spool, read = prompts.read](size_t i) { return i % 2 == 0 ? read(i) : spool->read(i / 2); };
  return prompts;
}

bool can_run(const LoadedModel& model, const Sample& sample) {
  try {
    run_real(model, model.inputs, sample);
    return true;
  } catch (const Error& failure) {
    if (failure.kind() != Error::Kind::Input) throw;
    return false;
  }
}

}  // namespace bitwright
