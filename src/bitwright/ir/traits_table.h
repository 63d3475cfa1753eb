// The table from which a format starts each node's Traits.
#pragma once

#include <initializer_list>
#include <string_view>
#include <unordered_map>

#include "bitwright/ir/traits.h"

namespace bitwright {

class TraitsTable {
 public:
  struct Row {
    OpKind kind;
    /// A letter per input: Data, Weight, Bias, Shape only, Hidden state, Cell state, or '-'. The last one repeats.
    std::string_view roles;
    std::vector<std::string_view> ops;
  };

  TraitsTable(std::initializer_list<Row> rows);

  /// The kind and the roles. An op that is not listed reads data through its first input.
  Traits look_up(const Node& node) const;

 private:
  std::unordered_map<std::string_view, std::pair<OpKind, std::string_view>> rows_;
};

/// Whether a value is a constant matrix of real numbers, large enough to be worth storing as codes.
bool is_table(const Graph& graph, ValueId id);

/// Sets the obstacle of a layer whose bias is not one constant per output channel.
void require_plain_bias(const Graph& graph, const Node& node, Traits& traits);

}  // namespace bitwright
