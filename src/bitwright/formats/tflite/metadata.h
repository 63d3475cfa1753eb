// What a model says about its ends in the metadata TFLITE_METADATA: a flatbuffer of its own, whose schema is
// metadata_schema.fbs in tensorflow/tflite-support.
#pragma once

#include <optional>
#include <vector>

#include "bitwright/ir/graph.h"

namespace bitwright::tflite_format {

/// The input is (pixel - mean) / std, and is quantized after that if it holds codes.
struct Normalisation {
  std::vector<float> mean;  ///< One value, or one per channel. All are finite.
  std::vector<float> std;   ///< The same, and none is zero.
};

struct InputMetadata {
  std::optional<Normalisation> normalisation;
  size_t channels = 0;  ///< Of its colour space: 3 for RGB, 1 for grey, 0 if it names none.
};

struct Metadata {
  std::vector<InputMetadata> inputs;  ///< In the order of the main body's inputs, or empty.
  size_t outputs = 0;                 ///< How many it describes.
};

/// Of a graph that was read from a TFLite or Circle file. Throws if the metadata is there but damaged.
Metadata metadata_of(const Graph& graph);

}  // namespace bitwright::tflite_format
