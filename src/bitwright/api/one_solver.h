// Samsung ONE's circle-mpqsolver: a mix of uint8 and int16 that meets a budget of error. Not installed.
#pragma once

#include "bitwright/api/one_quantizer.h"
#include "bitwright/data/samples.h"

namespace bitwright::one {

struct SolverOptions {
  /// Which end of the model becomes int16. With None, only the patterns do.
  enum class Side : uint8_t { None, Auto, Front, Back };

  Side side = Side::Auto;
  /// The budget's place between the errors with all layers int16 (0) and with all uint8 (1).
  double ratio = 0.5;
  Path visq;  ///< Layers' errors, which settle Auto. Without them both ends are tried.
  bool layer_norms = false;
  bool softmaxes = false;
};

/// `options` with the fewest int16 layers that meet the budget. `recorded` is a float graph with ranges.
MinMaxOptions solve_mix(const Graph& recorded, MinMaxOptions options, const SolverOptions& solver,
                        const Samples& samples, const Workers& workers,
                        const std::function<void(const std::string&)>& print);

}  // namespace bitwright::one
