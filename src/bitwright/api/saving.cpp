#include "bitwright/api/saving.h"

#include "bitwright/algorithms/filled_caches.h"
#include "bitwright/api/model_folder.h"
#include "bitwright/base/text.h"
#include "bitwright/formats/onnx/file.h"
#include "bitwright/formats/onnx/format.h"

namespace bitwright {
namespace {

/// transformers.js reads each file into one buffer, which browsers keep under 2 GiB.
constexpr uint64_t kWebShardSize = 2'000'000'000;
constexpr size_t kMostWebShards = 100;

/// The nearest of transformers.js's precisions, which only choose a file.
std::string web_dtype(const Job& job) {
  const Scheme& weights = job.target.precision(job.recipe.precision).weights;
  if (is_float(weights.type)) return "fp16";
  if (bits_of(weights.type) > 4) return "q8";
  return job.recipe.float_type == "fp16" ? "q4f16" : "q4";
}

/// The inputs and outputs that are caches, by name, with their types.
std::map<std::string, DType> caches_among(const Graph& graph, const std::vector<ValueId>& ends) {
  std::map<std::string, DType> caches;
  for (const ValueId id : ends) {
    if (cache_layer(graph.values[id].name)) caches[graph.values[id].name] = graph.values[id].dtype;
  }
  return caches;
}

std::vector<std::string> float16_caches(const Graph& graph, const std::vector<ValueId>& ends) {
  std::vector<std::string> rules;
  for (const auto& [name, type] : caches_among(graph, ends)) {
    if (type == DType::Float32) rules.push_back(name + "=float16");
  }
  return rules;
}

void require_apart(const Path& folder, const Path& output) {
  if (format_by_suffix(output) != nullptr) {
    throw usage_error("{}: the result of a folder is a folder; name one, or quantize the model's file alone",
                      output.string());
  }
  if (lies_within(folder, output)) {
    throw error("{}: writing it would replace the input {}; choose another folder", output.string(), folder.string());
  }
}

}  // namespace

Recipe with_defaults_of(Recipe recipe, const OpenModel& model) {
  if (model.folder && recipe.precision.empty()) recipe.precision = "w4";
  const std::string precision = lower_case(trim(recipe.precision));
  if (recipe.float_type.empty()) recipe.float_type = model.folder && precision == "w4" ? "fp16" : "fp32";
  if (!model.folder) return recipe;
  const bool has_own_ends = !recipe.input_type.empty() || !recipe.output_type.empty() || !recipe.outputs.empty();
  if (has_own_ends || (recipe.float_type != "fp16" && precision != "fp16")) return recipe;
  const Graph& graph = model.stored.graph;
  recipe.input_type = float16_caches(graph, graph.feeds());
  recipe.output_type = float16_caches(graph, graph.main().outputs);
  return recipe;
}

void take_folder(Job& job) {
  if (!job.model.folder) return;
  std::ranges::copy(job.model.folder->files(), std::back_inserter(job.files));
  if (!job.model.folder->for_cpu || job.recipe.float_type != "fp16") return;
  job.report.warnings.emplace_back(
      "genai_config.json names no GPU provider; on the CPU, --float-type fp32 is much faster");
}

Saving::Saving(const Job& job)
    : format_(&job.format()),
      inputs_(job.files),
      storage_{job.recipe.external_data},
      shard_size_(static_cast<uint64_t>(job.recipe.shard_size.value_or(0))),
      folder_(job.model.folder) {
  if (shard_size_ > 0 && !format_->is_onnx()) {
    throw usage_error("only ONNX models have external data; leave --shard-size out");
  }
  if (!folder_) return;
  if (!storage_.external_data.empty()) {
    throw usage_error("in a folder the external data has the name that its runtime expects; leave --external-data out");
  }
  dtype_ = web_dtype(job);
  const bool is_web = folder_->for_transformers_js;
  model_name_ =
      is_web ? Path(fmt::format("onnx/model_{}.onnx", dtype_ == "q8" ? "quantized" : dtype_)) : folder_->model;
  storage_.external_data = model_name_.filename().string() + (is_web ? "_data" : ".data");
  if (is_web && shard_size_ == 0) shard_size_ = kWebShardSize;
}

uint64_t Saving::write_model(const Graph& graph, const Path& path) const {
  return shard_size_ > 0 ? onnx_format::write_in_shards(graph, path, storage_, shard_size_)
                         : format_->write(graph, path, storage_);
}

void Saving::save(const Graph& graph, const Path& path) const {
  if (folder_) return save_folder(graph, path);
  save_file(graph, path);
}

void Saving::save_file(const Graph& graph, const Path& path) const {
  require_suffix(*format_, path);
  require_distinct(path, inputs_);
  const Path data = external_data().empty() ? Path(path) += ".data" : path.parent_path() / external_data();
  const size_t most_shards = shard_size_ > 0 ? graph.values.size() : 1;
  for (size_t i = 0; i < most_shards; ++i) require_distinct(onnx_format::shard_name(data, i), inputs_);
  write_model(graph, path);
}

void Saving::save_folder(const Graph& graph, const Path& path) const {
  require_apart(folder_->path, path);
  for (const Path& input : inputs_) require_apart(input, path);
  AtomicFolder output(path);
  const Path model = output.place_for(model_name_);
  write_model(graph, model);

  FolderEntry entry{model_name_, dtype_};
  while (std::filesystem::exists(model.parent_path() / onnx_format::shard_name(external_data(), entry.data_files))) {
    ++entry.data_files;
  }
  if (folder_->for_transformers_js && entry.data_files > kMostWebShards) {
    throw error(
        "{}: the weights would lie in {} files, and transformers.js reads at most {}; give a larger --shard-size",
        path.string(), entry.data_files, kMostWebShards);
  }
  for (const auto& [name, type] : caches_among(graph, graph.feeds())) entry.cache = type;
  write_companions(*folder_, entry, output);
  output.commit();
}

void require_folder_saveable(const Path& folder, const Path& output) {
  require_apart(folder, output);
  const AtomicFolder trial(output);
}

}  // namespace bitwright
