// What a model file holds.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "bitwright/report/report.h"

namespace bitwright {

/// A constant or a computed value that holds codes.
struct QuantizedTensor {
  std::string name;
  std::string type;
  std::string shape;
  bool constant = false;
  int axis = -1;  ///< The axis with a scale per index, if there is one.
  std::vector<float> scale;
  std::vector<int64_t> zero_point;
};

struct Inspection {
  std::string model;
  std::string format;
  uint64_t size = 0;
  std::map<std::string, int64_t> opsets;
  std::vector<PortReport> inputs;
  std::vector<PortReport> outputs;
  std::vector<NodeReport> nodes;                   ///< Without the conversions, and without reasons.
  std::map<std::string, uint64_t> constant_bytes;  ///< By type.
  std::vector<QuantizedTensor> quantized;
};

std::string to_text(const Inspection& inspection);
std::string to_json(const Inspection& inspection);

/// The outcome of holding a file against a target's rules.
struct Verification {
  std::string model;
  std::string target;
  size_t quantized_nodes = 0;
  std::vector<std::string> violations;  ///< Each names its node or tensor and the rule.

  bool passed() const { return violations.empty(); }
};

std::string to_text(const Verification& verification);
std::string to_json(const Verification& verification);

}  // namespace bitwright
