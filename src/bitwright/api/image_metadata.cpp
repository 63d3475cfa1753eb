#include "bitwright/api/image_metadata.h"

#include <fmt/ranges.h>

#include <cmath>

#include "bitwright/base/text.h"
#include "bitwright/data/preprocessing.h"
#include "bitwright/data/samples.h"
#include "bitwright/formats/onnx/format.h"
#include "bitwright/formats/tflite/metadata.h"

namespace bitwright {
namespace {

using tflite_format::Metadata;
using tflite_format::Normalisation;

/// Empty if there is none, and also if it is damaged: then `problem` says how.
Metadata readable_metadata(const OpenModel& model, std::string& problem) {
  if (model.format->is_onnx()) return {};
  try {
    return tflite_format::metadata_of(model.stored.graph);
  } catch (const Error& failure) {
    problem = failure.what();
    return {};
  }
}

std::string as_flags(const Normalisation& own) {
  return fmt::format("--mean {} --std {}", fmt::join(own.mean, ","), fmt::join(own.std, ","));
}

/// How many codes, at most, lie between a pixel and the code of its normalised value.
double distance_from_pixels(const Normalisation& own, const Encoding& encoding) {
  double distance = 0;
  for (size_t c = 0; c < std::max(own.mean.size(), own.std.size()); ++c) {
    for (const double pixel : {0, 255}) {
      const double real = (pixel - own.mean[c % own.mean.size()]) / own.std[c % own.std.size()];
      const double code = real / encoding.scale.at(0) + static_cast<double>(encoding.zero_point.at(0));
      distance = std::max(distance, std::abs(code - pixel));
    }
  }
  return distance;
}

/// A mean of 127.5 has no zero point, and converters round it either way.
bool takes_pixels(const Value& input, const Normalisation& own) {
  return input.dtype == DType::UInt8 && input.encoding && distance_from_pixels(own, *input.encoding) < 1.5;
}

std::string misfit(const tflite_format::InputMetadata& own, const Value& input) {
  const size_t channels = Preprocessing(input, {}).channels();
  if (own.channels != 0 && own.channels != channels) {
    return fmt::format("it is for {} images, and the input has {}", own.channels == 1 ? "grey" : "RGB",
                       counted(channels, "channel"));
  }
  for (const size_t count : {own.normalisation.value().mean.size(), own.normalisation.value().std.size()}) {
    if (count == 1 || count == channels) continue;
    return fmt::format("it normalises {} channels, and the input has {}", count, channels);
  }
  return "";
}

/// Returns the note.
std::string adopt(const Normalisation& own, const Value& input, ImageOptions& images) {
  if (!is_float(input.dtype) && (!input.encoding || takes_pixels(input, own))) {
    return fmt::format("the {} input takes pixels as they are; they stand for the metadata's {}", to_text(input.dtype),
                       as_flags(own));
  }
  images.mean = own.mean;
  images.std = own.std;
  return "images are normalised as the model's metadata says: " + as_flags(own);
}

}  // namespace

Samples open_samples_for(const OpenModel& model, const Data& data, const std::vector<Value>& inputs,
                         ImageOptions images, const Workers& workers) {
  std::string problem;
  const Metadata metadata = readable_metadata(model, problem);
  tflite_format::InputMetadata own;
  for (size_t i = 0; i < metadata.inputs.size() && inputs.size() == 1; ++i) {
    const Graph& graph = model.stored.graph;
    if (graph.values[graph.main().inputs[i]].name == inputs[0].name) own = metadata.inputs[i];
  }
  if ((!own.normalisation && problem.empty()) || !holds_images(data, workers)) {
    return open_samples(data, inputs, images, workers);
  }

  std::string note;
  const bool is_given = !images.mean.empty() || !images.std.empty();
  if (own.normalisation) problem = misfit(own, inputs[0]);
  if (own.normalisation && problem.empty()) {
    note = is_given ? "the options replace the normalisation in the model's metadata, " + as_flags(*own.normalisation)
                    : adopt(*own.normalisation, inputs[0], images);
  }
  Samples samples = open_samples(data, inputs, images, workers);
  if (!note.empty()) samples.notes.push_back(std::move(note));
  if (!problem.empty() && !is_given) {
    samples.warnings.push_back(fmt::format(
        "the model's metadata cannot be used ({}), so images stay 0 to 255; give --mean and --std", problem));
  }
  return samples;
}

std::vector<std::string> metadata_warnings(const OpenModel& result) {
  std::string ignored;
  const Metadata metadata = readable_metadata(result, ignored);
  const Graph& graph = result.stored.graph;
  std::vector<std::string> warnings;
  for (size_t i = 0; i < metadata.inputs.size(); ++i) {
    const Value& input = graph.values[graph.main().inputs[i]];
    const auto& own = metadata.inputs[i].normalisation;
    if (!own || metadata.inputs[i].channels == 0 || input.dtype != DType::UInt8 || !input.encoding) continue;
    if (takes_pixels(input, *own)) continue;
    warnings.push_back(fmt::format(
        "the codes of input '{}' lie up to {:.0f} from the pixels, which TFLite's Task Library feeds to uint8 as they "
        "are; for that library, keep the input float32",
        input.name, distance_from_pixels(*own, *input.encoding)));
  }
  if (metadata.outputs != 0 && metadata.outputs != graph.main().outputs.size()) {
    warnings.push_back(fmt::format("the metadata describes {}, but the result has {}; write new metadata for it",
                                   counted(metadata.outputs, "output"), graph.main().outputs.size()));
  }
  return warnings;
}

}  // namespace bitwright
