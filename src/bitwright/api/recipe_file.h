// Recipes in files, whose paths hold from any working folder. Not installed.
#pragma once

#include "bitwright/api/recipe.h"
#include "bitwright/base/files.h"

namespace bitwright {

/// A relative path to read starts at the file's folder or at the working folder. Throws if those give different files.
Recipe read_recipe(const Path& file);

/// Relative paths are rewritten to start at the file's folder.
void write_recipe(Recipe recipe, const Path& file);

}  // namespace bitwright
