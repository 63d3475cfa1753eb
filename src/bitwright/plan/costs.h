// What precisions cost on a target. docs/targets.md describes the JSON form.
#pragma once

#include "bitwright/plan/target.h"

namespace bitwright {

/// Times are in multiply-adds of a float layer.
struct Costs {
  double conversion = 8;  ///< Of an element from one type to another.
  double element = 8;     ///< What a float node takes to write one, beside its products.
  /// By precision: a node's time, where that in float is 1.
  std::map<std::string, double> nodes;
  std::map<std::string, double> dense;  ///< The same for dense layers, where it differs.

  /// A precision that is not listed gets what is usual for its kind.
  double time(const Precision& precision, bool is_dense) const;
};

/// Of the target that load_target() gives for this name.
Costs load_costs(const std::string& name_or_path);

}  // namespace bitwright
