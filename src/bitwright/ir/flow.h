// How a scale per channel passes through a node. Formats describe it, and plan/channel_map.h follows it.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "bitwright/ir/graph.h"

namespace bitwright {

/// A value's shape: the graph's own if that is fixed, else the one that a sample gave it, else nothing.
using ShapeOf = std::function<std::optional<Shape>(ValueId)>;

struct Flow {
  enum class Kind : uint8_t {
    Blocked,  ///< Scaling an input changes the result in another way.
  };

  Kind kind = Kind::Blocked;
};

}  // namespace bitwright
