// The graph of a checkpoint, as its -symbol.json file has it.
#pragma once

#include <compare>
#include <string_view>

#include "bitwright/formats/mxnet/settings.h"

namespace bitwright::mxnet_format {

/// One output of a node.
struct Entry {
  size_t node = 0;
  size_t output = 0;
  auto operator<=>(const Entry&) const = default;
};

struct SymbolNode {
  std::string op;
  std::string name;
  std::vector<Entry> inputs;
  Settings settings;

  /// An input of the model, or a parameter.
  bool is_variable() const { return op == "null"; }
};

struct Symbol {
  std::vector<SymbolNode> nodes;  ///< An operator comes after the operators that it reads.
  std::vector<Entry> heads;
};

/// Reads the layout of any release, and brings the nodes of old ones up to date.
Symbol parse_symbol(std::string_view json);

/// What MXNet calls an operator's output: "conv0_output", "split0_output1", "lstm0_state".
std::string output_name(const SymbolNode& node, size_t output);

/// The entries with these names; nothing if one of them is not an operator's output.
std::optional<std::vector<Entry>> entries_named(const Symbol& symbol, const std::vector<std::string>& names);

}  // namespace bitwright::mxnet_format
