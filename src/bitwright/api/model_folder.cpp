#include "bitwright/api/model_folder.h"

#include <algorithm>
#include <array>

#include "bitwright/base/text.h"
#include "bitwright/plan/json_text.h"

namespace bitwright {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;

constexpr const char* kGenaiConfig = "genai_config.json";
constexpr const char* kConfig = "config.json";
constexpr const char* kWebSection = "transformers.js_config";
constexpr const char* kGenaiModel = "/model/decoder/filename";
constexpr const char* kGenaiProviders = "/model/decoder/session_options/provider_options";

/// By name, and not by suffix: a folder may also hold the user's samples and reports.
bool is_companion(const std::string& name) {
  constexpr std::array kWanted{"config.json",
                               "*_config.json",
                               "tokenizer.*",
                               "vocab.*",
                               "merges.txt",
                               "*.model",
                               "special_tokens_map.json",
                               "added_tokens.json",
                               "*.tiktoken",
                               "chat_template.*",
                               "license*",
                               "notice*"};
  // That one describes the files of another quantizer.
  if (name.starts_with('.') || name == "quantize_config.json") return false;
  return std::ranges::any_of(kWanted, [&](const char* glob) { return matches_glob(glob, lower_case(name)); });
}

/// The names of the files that lie right in a folder, in order.
std::vector<Path> files_in(const Path& folder) {
  std::vector<Path> names;
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(folder, ignored)) {
    if (entry.is_regular_file(ignored)) names.push_back(entry.path().filename());
  }
  std::ranges::sort(names);
  return names;
}

Json read_config(const Path& file) {
  Json config = read_json(file);
  if (!config.is_object()) throw error("{}: not a JSON object; restore the model's own file", file.string());
  return config;
}

[[noreturn]] void refuse_pipeline(const Path& folder, const std::string& part) {
  throw error("{} holds a pipeline of several models ({}); quantize each of its .onnx files on its own",
              folder.string(), part);
}

Path genai_model(const Path& folder, const Json& config) {
  const Path file = folder / kGenaiConfig;
  const Json::json_pointer place(kGenaiModel);
  if (!config.contains(place) || !config[place].is_string()) {
    throw error("{}: it has no model.decoder.filename; name the .onnx file instead of its folder", file.string());
  }
  for (const auto& [name, part] : config["model"].items()) {
    const bool has_more = name == "decoder" ? !part.value("pipeline", Json()).empty() : part.contains("filename");
    if (has_more) refuse_pipeline(folder, fmt::format("model.{} in {}", name, kGenaiConfig));
  }
  const std::string name = config[place];
  const Path model = Path(name).lexically_normal();
  if (model.empty() || model.is_absolute() || *model.begin() == ".." || name.find('\0') != std::string::npos) {
    throw error("{}: its model '{}' is not inside the folder; put it there", file.string(), name);
  }
  return model;
}

/// The float model under one of the names that exporters give it, or else the only model.
Path exported_model(const Path& folder) {
  std::vector<std::string> models;
  for (const Path inner : {"onnx", ""}) {
    for (const Path& name : files_in(folder / inner)) {
      if (suffix_of(name) != ".onnx") continue;
      if (matches_glob("*encoder*", name.string())) refuse_pipeline(folder, inner / name);
      models.push_back(inner / name);
    }
  }
  for (const Path name : {"model.onnx", "decoder_model_merged.onnx", "model_fp16.onnx"}) {
    for (const Path& model : {"onnx" / name, name}) {
      if (std::ranges::count(models, model.string()) == 0) continue;
      if (std::ranges::count(models, "onnx/embed_tokens.onnx") > 0) refuse_pipeline(folder, "onnx/embed_tokens.onnx");
      return model;
    }
  }
  if (models.size() == 1) return models[0];
  if (models.empty()) {
    throw error("{}: there is no .onnx file in it or in its folder onnx; export the model to ONNX first",
                folder.string());
  }
  throw error("{}: none of {} is model.onnx; name the file instead of its folder", folder.string(), join_some(models));
}

/// The folder holds no other model, so it takes no option to load this one.
void describe_for_transformers_js(Json& config, const FolderEntry& entry) {
  Json& own = config[kWebSection];
  if (!own.is_object()) own = Json::object();
  Json settings = {{"dtype", entry.dtype},
                   {"use_external_data_format", {{entry.model.filename().string(), entry.data_files}}}};
  // Version 3 makes its empty cache in this type. False means that the model has no cache to keep.
  if (entry.cache != DType::Unknown && own.value("kv_cache_dtype", Json()) != false) {
    settings["kv_cache_dtype"] = {{entry.dtype, entry.cache == DType::Float16 ? "float16" : "float32"}};
  }
  own.update(settings);
  if (!own.contains("device_config")) return;
  for (Json& device : own["device_config"]) {
    for (const auto& setting : settings.items()) {
      if (device.is_object()) device.erase(setting.key());
    }
  }
}

}  // namespace

std::vector<Path> ModelFolder::files() const {
  std::vector<Path> all{path / model};
  for (const Path& name : companions) all.push_back(path / name);
  return all;
}

bool is_folder(const Path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

ModelFolder open_folder(const Path& path) {
  ModelFolder folder{.path = path, .companions = files_in(path)};
  std::erase_if(folder.companions, [](const Path& name) { return !is_companion(name); });
  const bool has_config = std::ranges::count(folder.companions, kConfig) > 0;
  folder.for_genai = std::ranges::count(folder.companions, kGenaiConfig) > 0;
  if (!folder.for_genai && !has_config) {
    throw error("{}: a folder needs a {} or a {}; name the model's file instead", path.string(), kGenaiConfig, kConfig);
  }
  if (folder.for_genai) {
    const Json config = read_config(path / kGenaiConfig);
    const Json::json_pointer providers(kGenaiProviders);
    folder.model = genai_model(path, config);
    folder.for_cpu = !config.contains(providers) || config[providers].empty();
  } else {
    folder.model = exported_model(path);
  }
  folder.for_transformers_js = has_config && (!folder.for_genai || folder.model.parent_path() == "onnx");
  if (folder.for_transformers_js) read_config(path / kConfig);
  return folder;
}

void write_companions(const ModelFolder& source, const FolderEntry& entry, const AtomicFolder& output) {
  for (const Path& name : source.companions) {
    Json config;
    if (name == kGenaiConfig && entry.model != source.model) {
      config = read_config(source.path / name);
      config[Json::json_pointer(kGenaiModel)] = entry.model.string();
    } else if (name == kConfig && source.for_transformers_js) {
      config = read_config(source.path / name);
      describe_for_transformers_js(config, entry);
    }
    write_text(output.place_for(name), config.is_null() ? read_text(source.path / name) : config.dump(2) + "\n");
  }
}

}  // namespace bitwright
