// Recipes in files, which may bring their own files along. Not installed.
#pragma once

#include "bitwright/api/recipe.h"
#include "bitwright/base/files.h"

namespace bitwright {

/// A file to read that is not in the working folder is looked for beside the recipe.
Recipe read_recipe(const Path& file);

}  // namespace bitwright
