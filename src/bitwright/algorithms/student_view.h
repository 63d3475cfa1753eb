// The graph of a Student, and which of a candidate's numbers it leaves open.
#pragma once

#include "bitwright/plan/candidate.h"
#include "bitwright/plan/format.h"

namespace bitwright {

/// Something of a candidate that can be learned.
struct Opening {
  enum class Kind : uint8_t { Weight, Bias, Scale };

  Kind kind;
  QuantizerId quantizer;  ///< For a bias, that of its layer's weight.
  NodeId layer = kNone;   ///< For a weight or a bias.
  ValueId value = kNone;  ///< The same.
};

struct StudentView {
  Graph graph;
  std::vector<Opening> openings;
  std::vector<ValueId> inputs;  ///< Of `graph`, by opening.
};

/// See Student::view(). What stays fixed: weights with several readers or in a nested body, tables, recurrent layers,
/// and the scales that were given, belong to a model's input, cover a constant or are tied to another quantizer's.
StudentView student_view(const Candidate& candidate, const Format& format, bool drops);

}  // namespace bitwright
