#include "bitwright/cli/output_paths.h"

#include <algorithm>
#include <set>

#include "bitwright/api/model_folder.h"
#include "bitwright/base/files.h"
#include "bitwright/base/text.h"

namespace bitwright {
namespace {

namespace fs = std::filesystem;

struct NamedPath {
  std::string role;
  Path path;
};

Path resolved(const Path& path) {
  std::error_code failure;
  const Path result = fs::weakly_canonical(fs::absolute(path), failure);
  return failure ? path : result;
}

bool same_file(const Path& a, const Path& b) {
  std::error_code ignored;
  return fs::equivalent(a, b, ignored) || resolved(a) == resolved(b);
}

/// Whether `file` exists, and would be read as a sample of `folder`.
bool is_sample_of(const Path& file, const Path& folder) {
  static const std::set<std::string> suffixes = {".npz", ".npy", ".jpg", ".jpeg", ".png", ".pb", ".raw", ".bin"};
  std::error_code ignored;
  if (!suffixes.contains(suffix_of(file)) || !fs::exists(file, ignored)) return false;
  const bool nested = suffix_of(file) != ".npz" && suffix_of(file) != ".npy";
  for (Path parent = resolved(file).parent_path(); parent.has_relative_path(); parent = parent.parent_path()) {
    if (fs::equivalent(parent, folder, ignored)) return true;
    if (!nested) break;
  }
  return false;
}

std::vector<NamedPath> without_empty(std::vector<NamedPath> paths) {
  std::erase_if(paths, [](const NamedPath& named) { return named.path.empty(); });
  return paths;
}

std::vector<NamedPath> inputs_of(const Invocation& call) {
  std::vector<NamedPath> paths = {{"the model", call.model},       {"the model", call.other},
                                  {"--params", call.params},       {"--data", call.data},
                                  {"--eval-data", call.eval_data}, {"--labels", call.labels},
                                  {"--recipe", call.recipe_file},  {"--range-table", call.recipe.range_table}};
  for (const std::string& file : call.recipe.stats) paths.push_back({"--stats", file});
  for (const std::string& model : {call.model, call.other}) {
    if (!is_folder(model)) continue;
    for (const Path& file : open_folder(model).files()) paths.push_back({"the model's folder", file});
  }
  std::error_code ignored;
  if (fs::is_regular_file(call.recipe.target, ignored)) paths.push_back({"--target", call.recipe.target});
  if (fs::is_regular_file(call.recipe.tokenizer, ignored)) paths.push_back({"--tokenizer", call.recipe.tokenizer});
  return without_empty(paths);
}

std::vector<NamedPath> outputs_of(const Invocation& call) {
  using enum Invocation::Command;
  const bool writes_model = call.command == Quantize || call.command == Train || call.command == Convert;
  std::vector<NamedPath> paths = {
      {"-o", call.output}, {"--save-recipe", call.save_recipe}, {"--save-range-table", call.recipe.save_range_table}};
  if (call.command == Train) paths.push_back({"--checkpoint", call.recipe.checkpoint});
  for (const std::string& file : call.recipe.report) paths.push_back({"--report", file});
  if (writes_model && !call.recipe.external_data.empty()) {
    paths.push_back({"--external-data", Path(call.output).parent_path() / call.recipe.external_data});
  }
  return without_empty(paths);
}

}  // namespace

void check_output_paths(const Invocation& call) {
  const std::vector<NamedPath> inputs = inputs_of(call);
  const std::vector<NamedPath> outputs = outputs_of(call);
  const bool quantizes = call.command == Invocation::Command::Quantize || call.command == Invocation::Command::Train;
  const bool writes_folder = quantizes && is_folder(call.model);
  for (size_t i = 0; i < outputs.size(); ++i) {
    const auto& [role, path] = outputs[i];
    for (const NamedPath& input : inputs) {
      if (same_file(path, input.path) || is_sample_of(path, input.path)) {
        throw error("{}: {} would overwrite an input ({}); choose another path", path.string(), role, input.role);
      }
    }
    for (size_t j = 0; j < i; ++j) {
      if (same_file(path, outputs[j].path)) {
        throw usage_error("{}: both {} and {} would write it; give each its own path", path.string(), outputs[j].role,
                          role);
      }
    }
    if (writes_folder && role == "-o") continue;  // require_saveable() knows what a folder may replace.
    if (writes_folder && role != "--external-data" && lies_within(path, call.output)) {
      throw usage_error("{}: {} lies in the folder that -o replaces; put it outside", path.string(), role);
    }
    require_writable(path);
  }
}

}  // namespace bitwright
