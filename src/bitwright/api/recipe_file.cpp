#include "bitwright/api/recipe_file.h"

#include "bitwright/base/plain_text.h"
#include "bitwright/base/text.h"

namespace bitwright {
namespace {

namespace fs = std::filesystem;

bool is_there(const Path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

/// The options that may hold a relative path to read. A bare word is a built-in target.
std::vector<std::string*> relative_paths(Recipe& recipe) {
  std::vector<std::string*> paths{&recipe.range_table, &recipe.tokenizer};
  if (const Path target = recipe.target; target.has_extension() || target.has_parent_path()) {
    paths.push_back(&recipe.target);
  }
  for (std::string& file : recipe.stats) paths.push_back(&file);
  std::erase_if(paths, [](const std::string* path) { return path->empty() || Path(*path).is_absolute(); });
  return paths;
}

}  // namespace

Recipe read_recipe(const Path& file) {
  Recipe recipe = recipe_from_json(read_plain_text(file, kMostSettingsBytes), file.string());
  for (std::string* path : relative_paths(recipe)) {
    const Path beside = file.parent_path() / *path;
    if (!is_there(*path) && is_there(beside)) *path = beside.string();
  }
  return recipe;
}

}  // namespace bitwright
