#pragma once

#include <vector>

#include "bitwright/ir/graph.h"

namespace bitwright {

struct Use {
  NodeId node;
  int index;  ///< Among the node's inputs.
};

/// Who writes and who reads each value. A snapshot: edits to the graph do not show in it.
class Uses {
 public:
  explicit Uses(const Graph& graph);

  /// kNone for inputs and constants.
  NodeId producer(ValueId value) const { return entries_[value].producer; }
  const std::vector<Use>& readers(ValueId value) const { return entries_[value].readers; }
  /// Whether it is an output of any body.
  bool returned(ValueId value) const { return entries_[value].returned; }
  bool used(ValueId value) const { return returned(value) || !readers(value).empty(); }
  /// The node that reads it, if nothing else sees it and both are in one body; otherwise kNone.
  NodeId only_reader(ValueId value) const { return entries_[value].only_reader; }

 private:
  struct Entry {
    NodeId producer = kNone;
    NodeId only_reader = kNone;
    bool returned = false;
    std::vector<Use> readers;
  };
  std::vector<Entry> entries_;
};

}  // namespace bitwright
