// The precision of each layer, as Samsung ONE's flags and JSON configuration give it.
#pragma once

#include "bitwright/base/files.h"
#include "bitwright/ir/graph.h"

namespace bitwright::one {

struct LayerType {
  DType type = DType::UInt8;
  bool per_channel = false;
  bool operator==(const LayerType&) const = default;
};

/// From ONE's names, in any case. Throws a usage error unless the type is one of `allowed`, and uint8 if per layer.
LayerType layer_type(std::string_view dtype, std::string_view granularity,
                     const std::vector<std::string>& allowed = {"uint8", "int16"});

struct Config {
  using Layers = std::vector<std::pair<std::string, LayerType>>;

  std::string file;
  std::string default_dtype;        ///< Empty if the file has none.
  std::string default_granularity;  ///< The same.
  std::vector<Layers> candidates;   ///< The list of layers, and then its alternates.
};

Config read_config(const Path& path);
/// The text of a file that read_config() takes.
std::string to_json(LayerType standard, const Config::Layers& layers);

/// By node. Throws unless exactly one candidate has all its names in the graph.
std::vector<LayerType> layer_types(const Graph& graph, LayerType standard, const Config& config);

}  // namespace bitwright::one
