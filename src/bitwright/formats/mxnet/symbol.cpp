#include "bitwright/formats/mxnet/symbol.h"

#include <array>

#include "bitwright/base/text.h"
#include "bitwright/plan/json_text.h"

namespace bitwright::mxnet_format {
namespace {

using Json = nlohmann::ordered_json;

const Json& member(const Json& object, const char* key, Json::value_t type, std::string_view owner) {
  const auto found = object.find(key);
  if (found == object.end() || found->type() != type) {
    throw error("{} has no {} '{}', so this is not an MXNet symbol", owner, Json(type).type_name(), key);
  }
  return *found;
}

std::vector<Entry> read_entries(const Json& object, const char* key, size_t node_count, std::string_view owner) {
  std::vector<Entry> entries;
  for (const Json& entry : member(object, key, Json::value_t::array, owner)) {
    if (!entry.is_array() || entry.size() < 2 || !entry[0].is_number_unsigned() || !entry[1].is_number_unsigned()) {
      throw error("{} has {:.40} among its {}, where [node, output] belongs", owner, entry.dump(), key);
    }
    entries.push_back({entry[0].get<size_t>(), entry[1].get<size_t>()});
    if (entries.back().node >= node_count) {
      throw error("{} refers to node {}, but there are only {}", owner, entries.back().node, node_count);
    }
  }
  return entries;
}

SymbolNode read_node(const Json& object, size_t index, size_t node_count) {
  SymbolNode node;
  node.name = member(object, "name", Json::value_t::string, fmt::format("node {}", index)).get<std::string>();
  const std::string owner = fmt::format("node '{}'", node.name);
  node.op = member(object, "op", Json::value_t::string, owner).get<std::string>();
  node.inputs = read_entries(object, "inputs", node_count, owner);
  for (const char* key : {"param", "attr", "attrs"}) {  // The later wins a clash.
    if (!object.contains(key)) continue;
    for (const auto& [name, value] : member(object, key, Json::value_t::object, owner).items()) {
      node.settings.set(name, value.is_string() ? value.get<std::string>() : value.dump());
    }
  }
  return node;
}

void require_order(const Symbol& symbol) {
  for (size_t index = 0; index < symbol.nodes.size(); ++index) {
    for (const Entry& input : symbol.nodes[index].inputs) {
      if (input.node < index || symbol.nodes[input.node].is_variable()) continue;
      throw error("node '{}' reads '{}', which does not come before it: the graph has a cycle or is out of order",
                  symbol.nodes[index].name, symbol.nodes[input.node].name);
    }
  }
}

/// 10200 is 1.2.0. Files have said so since 0.9.0.
int64_t version_of(const Json& root) {
  const Json::json_pointer place("/attrs/mxnet_version/1");
  return root.contains(place) && root[place].is_number_integer() ? root[place].get<int64_t>() : 800;
}

void upgrade(Symbol& symbol, int64_t version) {
  std::vector<SymbolNode> added;
  for (SymbolNode& node : symbol.nodes) {
    if (node.op.starts_with("BatchNorm") && node.inputs.size() == 3) {
      for (const char* state : {"_moving_mean", "_moving_var"}) {
        node.inputs.push_back({symbol.nodes.size() + added.size()});
        added.push_back({.op = "null", .name = node.name + state});
      }
    }
    if (version < 905 && (node.op == "argmax" || node.op == "argmin") && node.settings.text("axis", "") == "-1") {
      node.settings.set("axis", "None");
    }
  }
  std::ranges::move(added, std::back_inserter(symbol.nodes));
}

bool is_split(const SymbolNode& node) { return node.op == "SliceChannel" || node.op == "split"; }
bool is_recurrent(const SymbolNode& node) { return node.op == "RNN" || node.op == "_npx_rnn"; }

constexpr std::array kRecurrentOutputs{"_output", "_state", "_state_cell"};

/// The inverse of output_name().
std::optional<size_t> output_named(const SymbolNode& node, const std::string& name) {
  if (node.is_variable() || !name.starts_with(node.name)) return std::nullopt;
  if (is_split(node)) {
    const std::string digits = name.substr(name.find_last_not_of("0123456789") + 1);
    const size_t output = digits.empty() || digits.size() > 9 ? 0 : std::stoul(digits);
    return output_name(node, output) == name ? std::optional(output) : std::nullopt;
  }
  for (size_t output = 0; output < (is_recurrent(node) ? kRecurrentOutputs.size() : 1); ++output) {
    if (output_name(node, output) == name) return output;
  }
  return std::nullopt;
}

}  // namespace

Symbol parse_symbol(std::string_view json) {
  const Json root = parse_json(json, kMostListBytes);
  const Json& nodes = member(root, "nodes", Json::value_t::array, "the file");
  Symbol symbol;
  for (const Json& node : nodes) symbol.nodes.push_back(read_node(node, symbol.nodes.size(), nodes.size()));
  symbol.heads = read_entries(root, "heads", nodes.size(), "the file");
  if (symbol.heads.empty()) throw error("its list of heads is empty, so the model has no outputs");
  require_order(symbol);
  upgrade(symbol, version_of(root));
  return symbol;
}

std::string output_name(const SymbolNode& node, size_t output) {
  if (is_split(node)) return fmt::format("{}_output{}", node.name, output);
  return node.name + kRecurrentOutputs.at(is_recurrent(node) ? output : 0);
}

std::optional<std::vector<Entry>> entries_named(const Symbol& symbol, const std::vector<std::string>& names) {
  std::vector<Entry> entries;
  for (const std::string& name : names) {
    std::optional<Entry> found;
    for (size_t index = 0; index < symbol.nodes.size() && !found; ++index) {
      if (const auto output = output_named(symbol.nodes[index], name)) found = Entry{index, *output};
    }
    if (!found) return std::nullopt;
    entries.push_back(*found);
  }
  return entries;
}

}  // namespace bitwright::mxnet_format
