// From the words of a command line to what they ask for.
#pragma once

#include <string>
#include <vector>

#include "bitwright/api/commands.h"

namespace bitwright {

struct Invocation {
  enum class Command : uint8_t {
    Help,
    Version,
    Quantize,
    Train,
    Calibrate,
    Compare,
    Inspect,
    Verify,
    Run,
    Convert,
    Edit,
    Targets
  };

  Command command = Command::Help;
  std::string help;  ///< The text that Help prints.
  std::string model;
  std::string params;  ///< The weights of an MXNet model.
  std::string other;   ///< The second model of a comparison.
  std::string output;
  std::string data;
  std::string eval_data;
  std::string labels;
  std::string recipe_file;
  std::string save_recipe;
  Recipe recipe;  ///< The recipe file with the flags laid over it.
  Edits edits;    ///< Without the types and the target, which are in the recipe.
  bool fake_quantize = false;
  bool json = false;
  bool quiet = false;
};

/// Reads the recipe file, if one is named, and validates the result. Throws an Error.
Invocation parse_arguments(const std::vector<std::string>& arguments);

}  // namespace bitwright
