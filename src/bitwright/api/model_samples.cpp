#include "bitwright/api/model_samples.h"

#include "bitwright/algorithms/feedback.h"
#include "bitwright/algorithms/filled_caches.h"
#include "bitwright/api/checkpoints.h"
#include "bitwright/api/image_metadata.h"
#include "bitwright/api/model_folder.h"
#include "bitwright/base/random.h"
#include "bitwright/base/text.h"
#include "bitwright/data/switches.h"
#include "bitwright/data/text_samples.h"
#include "bitwright/formats/onnx/format.h"
#include "bitwright/formats/onnx/fused_ops.h"
#include "bitwright/formats/onnx/lookups.h"

namespace bitwright {
namespace {

/// The recipe's, or else that of the model's folder. Empty if there is neither.
std::string tokenizer_for(const OpenModel& model, const Recipe& recipe) {
  const bool has_own = model.folder && std::ranges::count(model.folder->companions, "tokenizer.json") > 0;
  return recipe.tokenizer.empty() && has_own ? (model.folder->path / "tokenizer.json").string() : recipe.tokenizer;
}

bool is_tokenized(const OpenModel& model, const Data& data, const Recipe& recipe) {
  return !tokenizer_for(model, recipe).empty() && is_text(data);
}

/// Runtimes name no sample when an id is too large, and ONNX Runtime counts a negative one from the table's end.
Samples with_checked_ids(Samples samples, const std::vector<Value>& inputs, const OpenModel& model) {
  const auto may_hold_ids = [](const Value& input) { return is_integer(input.dtype) && !input.encoding; };
  if (std::ranges::none_of(inputs, may_hold_ids)) return samples;
  const auto tables = table_rows_of(model);
  samples.read = [read = samples.read, name = samples.name, inputs, tables](size_t index) {
    Sample sample = read(index);
    for (size_t i = 0; i < inputs.size(); ++i) {
      const auto table = tables.find(inputs[i].name);
      if (table == tables.end()) continue;
      for (const int64_t id : sample[i].to_vector<int64_t>()) {
        if (id >= 0 && id < table->second) continue;
        throw error("{}: input '{}' gets the id {}, but its table has {} rows (ids 0 to {}); {}", name(index),
                    table->first, id, table->second, table->second - 1,
                    id < 0 ? "pad with the tokenizer's own id" : "use the model's own tokenizer");
      }
    }
    return sample;
  };
  samples.read(0);
  return samples;
}

Samples untokenized_samples(const OpenModel& model, const Data& data, const std::vector<Value>& inputs,
                            const Recipe& recipe, const Workers& workers) {
  try {
    return open_samples_for(model, data, inputs, recipe.images, workers);
  } catch (const Error& failure) {
    const auto* path = std::get_if<Path>(&data);
    std::error_code ignored;
    if (failure.kind() != Error::Kind::Input || path == nullptr || !is_text(data) ||
        !std::filesystem::exists(*path, ignored) || std::ranges::count(text_roles(inputs), TextRole::Ids) == 0) {
      throw;
    }
    throw error(
        "{}: to read it as text, add --tokenizer with the model's Hugging Face name or its tokenizer.json (without "
        "that: {})",
        path->string(), failure.what());
  }
}

Samples from_text(const OpenModel& model, const LoadedModel& loaded, const Data& data, const Recipe& recipe,
                  const Workers& workers, Purpose purpose) {
  const TextInputs inputs = text_inputs_of(model, loaded.inputs);
  const TextOptions options{tokenizer_for(model, recipe), static_cast<size_t>(recipe.tokens),
                            static_cast<size_t>(recipe.samples), static_cast<uint64_t>(recipe.seed),
                            purpose == Purpose::Outputs};
  const auto runs = [&](const Sample& sample) {
    workers.poll();
    return can_run(loaded, sample);
  };
  Samples samples = with_checked_ids(text_samples(data, inputs, options, runs, workers), loaded.inputs, model);
  return purpose == Purpose::Outputs ? samples : with_filled_caches(std::move(samples), inputs, loaded, workers);
}

}  // namespace

std::map<std::string, int64_t> table_rows_of(const OpenModel& model) {
  const Graph& graph = model.stored.graph;
  return onnx_format::table_rows(model.format->is_onnx() ? graph : model.format->to_onnx(graph));
}

TextInputs text_inputs_of(const OpenModel& model, std::vector<Value> inputs) {
  const auto lacks_head_size = [](const Value& input) {
    return cache_layer(input.name) && input.rank() >= 4 && input.shape.value().back().size < 0 &&
           input.shape.value().rbegin()[1].size < 0;
  };
  if (model.format->is_onnx() && std::ranges::any_of(inputs, lacks_head_size)) {
    const std::map<std::string, int64_t> sizes = onnx_format::head_sizes(model.stored.graph);
    for (Value& input : inputs) {
      if (lacks_head_size(input) && sizes.contains(input.name)) input.shape.value().back() = {sizes.at(input.name)};
    }
  }
  return TextInputs(std::move(inputs));
}

Samples drawn_from(Samples samples, const Recipe& recipe) {
  const auto wanted = static_cast<size_t>(recipe.samples);
  if (wanted == 0 || wanted >= samples.count) return samples;
  std::vector<size_t> drawn = with_each_setting(samples, Random(recipe.seed).permutation(samples.count), wanted);
  drawn.resize(wanted);
  std::ranges::sort(drawn);
  return select(std::move(samples), std::move(drawn));
}

Samples samples_for(const OpenModel& model, const LoadedModel& loaded, const Data& data, const Recipe& recipe,
                    const Workers& workers, Purpose purpose) {
  if (!given(data)) return {};
  if (recipe.tokens > 0 && tokenizer_for(model, recipe).empty()) throw usage_error("--tokens needs --tokenizer");
  if (is_tokenized(model, data, recipe)) {
    if (!recipe.feedback.empty()) {
      throw usage_error("--feedback is for frames of arrays; with text, a key-value cache is filled without it");
    }
    return from_text(model, loaded, data, recipe, workers, purpose);
  }
  const std::vector<Feedback> feedback = feedback_of(recipe.feedback, loaded);
  const std::vector<Value> inputs = frame_inputs(loaded.inputs, feedback);
  Samples samples = with_checked_ids(untokenized_samples(model, data, inputs, recipe, workers), inputs, model);
  if (lacks_ranks(model)) samples = with_needed_batch_axes(std::move(samples), inputs, loaded);
  if (feedback.empty()) return drawn_from(std::move(samples), recipe);

  const size_t count = recipe.samples > 0 ? std::min<size_t>(recipe.samples, samples.count) : samples.count;
  const size_t first = Random(recipe.seed).below(samples.count - count + 1);
  return with_state(stretch(samples, 0, first + count), first, loaded, feedback, workers);
}

Samples samples_for(const OpenModel& model, const Data& data, const Recipe& recipe, const Workers& workers) {
  if (!given(data)) return {};
  const Graph& graph = model.stored.graph;
  const bool runs = is_tokenized(model, data, recipe) || !recipe.feedback.empty() || lacks_ranks(model);
  const LoadedModel loaded = runs ? load(model, graph) : LoadedModel{.name = model.name, .inputs = input_values(graph)};
  return samples_for(model, loaded, data, recipe, workers, Purpose::Statistics);
}

}  // namespace bitwright
