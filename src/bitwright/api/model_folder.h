// A Hugging Face folder: one ONNX model, with the files that onnxruntime-genai or transformers.js read beside it.
// docs/language-models.md gives the rules of both. Not installed.
#pragma once

#include "bitwright/base/atomic_folder.h"

namespace bitwright {

struct ModelFolder {
  Path path;
  Path model;                    ///< Relative to `path`, as the companions are.
  std::vector<Path> companions;  ///< The configuration, the tokenizer and the licence.
  bool for_genai = false;
  bool for_transformers_js = false;
  bool for_cpu = false;  ///< Its genai_config.json names no other provider.

  /// The model and its companions.
  std::vector<Path> files() const;
};

bool is_folder(const Path& path);

/// Throws unless the folder has a configuration and exactly one model to start from.
ModelFolder open_folder(const Path& path);

/// What the configuration must say of a quantized model.
struct FolderEntry {
  Path model;
  std::string dtype;  ///< As transformers.js names precisions: "q4f16".
  size_t data_files = 0;
  DType cache = DType::Unknown;  ///< Unknown if it has none.
};

/// Copies the companions, with the configuration changed to name `entry`.
void write_companions(const ModelFolder& source, const FolderEntry& entry, const AtomicFolder& output);

}  // namespace bitwright
