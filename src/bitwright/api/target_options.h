// The options that change what is asked of the target. Not installed.
#pragma once

#include "bitwright/api/recipe.h"
#include "bitwright/plan/target.h"

namespace bitwright {

/// Whether activations can have ranges without any samples: from a table, or at run time.
bool has_own_ranges(const Recipe& recipe);

/// The scheme of this type that the target has for a precision's activations, or null.
const Scheme* activations_of_type(const Precision& precision, DType type);

/// The target with the recipe's type of activations, and with the kernels that ranges at run time and weights
/// converted at run time need. `named` are the precisions that the recipe asks for. Throws for such an option that the
/// target or those precisions cannot honour.
Target with_options(Target target, const Recipe& recipe, const std::vector<const Precision*>& named);

}  // namespace bitwright
