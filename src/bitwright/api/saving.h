// How a job's result lies on disk: as a file with its external data, or as a folder like the model's. Not installed.
#pragma once

#include "bitwright/api/job.h"

namespace bitwright {

/// The recipe with its float type. For a folder, also with 4-bit weights, and with caches in the type in which the
/// attention computes, as a program that generates hands them straight back.
Recipe with_defaults_of(Recipe recipe, const OpenModel& model);

/// Protects the files of the model's folder, if it has one, and warns if the result will not suit its provider.
void take_folder(Job& job);

class Saving {
 public:
  /// Throws if the job's options for external data do not suit its model.
  explicit Saving(const Job& job);

  /// Only the model and its external data, with `path` as the model's file. Returns the bytes written.
  uint64_t write_model(const Graph& graph, const Path& path) const;
  /// What Result::save() does.
  void save(const Graph& graph, const Path& path) const;

  /// The name of the first file of external data; empty for the default.
  const std::string& external_data() const { return storage_.external_data; }

 private:
  void save_file(const Graph& graph, const Path& path) const;
  void save_folder(const Graph& graph, const Path& path) const;

  const Format* format_;
  std::vector<Path> inputs_;
  Storage storage_;
  uint64_t shard_size_;
  std::shared_ptr<const ModelFolder> folder_;
  Path model_name_;  ///< In the result's folder.
  std::string dtype_;
};

/// Throws now what saving the result of the model in `folder` to `output` would throw later.
void require_folder_saveable(const Path& folder, const Path& output);

}  // namespace bitwright
