// Sample data as the user hands it over.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "bitwright/base/tensor.h"

namespace bitwright {

/// Arrays bind to the model's inputs by name. Without names they bind in order.
using NamedArrays = std::vector<std::pair<std::string, Tensor>>;

/// Gives one sample, or one batch, per call, and nothing at the end. It is read once, on the calling thread.
using DataStream = std::function<std::optional<NamedArrays>()>;

enum class DataFormat : uint8_t {
  Hdf5,       ///< A dataset /value/SAMPLE/INPUT for each input of each sample.
  RawList,    ///< A line per sample, which names a raw file per input, or one that holds all inputs.
  RawFolder,  ///< A raw file per sample, which holds all inputs.
};

/// A file or a folder that is read in this format, whatever its name says.
struct DataFile {
  std::filesystem::path path;
  DataFormat format;
};

/// UTF-8 texts for a tokenizer. Each counts as a line of a text file does.
struct Texts {
  std::vector<std::string> items;
};

/// No data; a file or a folder; arrays whose first axis counts samples; a stream; a file of a given format; or texts.
using Data = std::variant<std::monostate, std::filesystem::path, NamedArrays, DataStream, DataFile, Texts>;

/// How an image becomes an input: (pixel - mean) / std, on pixels of 0..255. Size and layout come from the model.
struct ImageOptions {
  std::string resize;       ///< "N": the shorter side to N, then a centre crop. "HxW": exactly that.
  std::string crop;         ///< "N" or "HxW": a centre crop. The default is the model's size.
  bool letterbox = false;   ///< Fit the whole image, and pad the rest with grey (114).
  std::vector<float> mean;  ///< One value, or one per channel in the order that the model reads them.
  std::vector<float> std;   ///< The same.
  bool bgr = false;
};

}  // namespace bitwright
