#include "bitwright/plan/one_config.h"

#include <set>

#include "bitwright/base/text.h"
#include "bitwright/ir/uses.h"
#include "bitwright/plan/json_text.h"

namespace bitwright::one {
namespace {

using Json = nlohmann::ordered_json;
using Named = std::multimap<std::string, ValueId>;

std::string text_at(const Json& object, const std::string& key) {
  if (!object.contains(key) || !object[key].is_string()) throw error("\"{}\" must be given, as text", key);
  return object[key];
}

void add_names(Config::Layers& layers, const Json& names, LayerType type) {
  if (!names.is_array() || !std::ranges::all_of(names, &Json::is_string)) {
    throw error("\"names\" and each value of \"alternate\" must be a list of names");
  }
  for (const Json& name : names) layers.emplace_back(name, type);
}

void add_layer(Config& config, const Json& layer) {
  const LayerType type = layer_type(text_at(layer, "dtype"), text_at(layer, "granularity"));
  if (!layer.contains("name") && !layer.contains("names") && !layer.contains("alternate")) {
    throw error("it needs \"name\" or \"names\"");
  }
  if (layer.contains("name")) config.candidates[0].emplace_back(text_at(layer, "name"), type);
  if (layer.contains("names")) add_names(config.candidates[0], layer["names"], type);
  if (!layer.contains("alternate")) return;
  for (const Json& names : layer["alternate"]) add_names(config.candidates.emplace_back(), names, type);
}

void fill(Config& config, const Json& root) {
  const std::map<std::string, std::string*> defaults{{"default_quantization_dtype", &config.default_dtype},
                                                     {"default_granularity", &config.default_granularity}};
  for (const auto& [key, text] : defaults) {
    if (root.contains(key)) *text = text_at(root, key);
  }
  if (!root.contains("layers") && !(config.default_dtype + config.default_granularity).empty()) return;
  if (!root.contains("layers") || !root["layers"].is_array()) throw error("it needs a list under \"layers\"");
  for (size_t i = 0; i < root["layers"].size(); ++i) {
    try {
      add_layer(config, root["layers"][i]);
    } catch (const Error& failure) {  // What is a wrong use as a flag is a wrong input in a file.
      throw error("layers[{}]: {}", i, failure.what());
    }
  }
}

const Config::Layers& matching_candidate(const Config& config, const Named& values) {
  const auto known = [&](const auto& layer) { return values.contains(layer.first); };
  std::vector<const Config::Layers*> matches;
  for (const Config::Layers& layers : config.candidates) {
    if (std::ranges::all_of(layers, known) && !layers.empty()) matches.push_back(&layers);
  }
  if (matches.size() == 1) return *matches[0];
  if (config.candidates.size() > 1) {
    throw error("{}: {} of its {} lists of layers have all their names in the model; exactly one must", config.file,
                matches.size(), config.candidates.size());
  }
  const Config::Layers& layers = config.candidates[0];
  if (layers.empty()) return layers;
  std::vector<std::string> names;
  for (const auto& [name, id] : values) names.push_back(name);
  const std::string& missing = std::ranges::find_if_not(layers, known)->first;
  throw error("{}: the model has no layer '{}'{}", config.file, missing, suggestion(missing, names));
}

}  // namespace

LayerType layer_type(std::string_view dtype, std::string_view granularity, const std::vector<std::string>& allowed) {
  const std::string type = lower_case(dtype);
  const std::string unit = lower_case(granularity);
  if (std::ranges::count(allowed, type) == 0) {
    throw usage_error("cannot quantize to '{}'; use {}", dtype, join(allowed, " or "));
  }
  if (unit != "layer" && unit != "channel") {
    throw usage_error("there is no granularity '{}'; use layer or channel", granularity);
  }
  if (unit == "layer" && type != "uint8") throw usage_error("{} needs the granularity channel, not layer", type);
  return {dtype_named(type).value(), unit == "channel"};
}

Config read_config(const Path& path) {
  const Json root = read_json(path);
  Config config{.file = path.string(), .candidates = {{}}};
  at_place(config.file, [&] { fill(config, root); });
  return config;
}

std::string to_json(LayerType standard, const Config::Layers& layers) {
  const auto unit = [](LayerType type) { return type.per_channel ? "channel" : "layer"; };
  Json root{{"default_quantization_dtype", to_text(standard.type)},
            {"default_granularity", unit(standard)},
            {"layers", Json::array()}};
  for (const auto& [name, type] : layers) {
    root["layers"].push_back({{"name", name}, {"dtype", to_text(type.type)}, {"granularity", unit(type)}});
  }
  return root.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

std::vector<LayerType> layer_types(const Graph& graph, LayerType standard, const Config& config) {
  std::vector<LayerType> types(graph.nodes.size(), standard);
  if (config.candidates.empty()) return types;
  Named values;
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
    values.emplace(graph.values[id].stored_name.value_or(graph.values[id].name), id);
  }
  const Uses uses(graph);
  std::set<std::string> seen;
  std::map<NodeId, LayerType> chosen;
  for (const auto& [name, type] : matching_candidate(config, values)) {
    if (!seen.insert(name).second) throw error("{}: it names the layer '{}' twice", config.file, name);
    for (auto [value, end] = values.equal_range(name); value != end; ++value) {
      const NodeId node = uses.producer(value->second);
      if (node == kNone) continue;  // ONE lets inputs and constants be named, to no effect.
      if (chosen.emplace(node, type).first->second != type) {
        throw error("{}: '{}' and another output of its layer are given different types", config.file, name);
      }
      types[node] = type;
    }
  }
  return types;
}

}  // namespace bitwright::one
