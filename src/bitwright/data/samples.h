// Data bound to a model's inputs: counted, in a fixed order, and read one sample at a time.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "bitwright/base/workers.h"
#include "bitwright/data/data.h"
#include "bitwright/ir/graph.h"

namespace bitwright {

/// One tensor per input of the model, in its order, of its type and fitting its shape. All floats are finite.
using Sample = std::vector<Tensor>;

/// An output that becomes an input of the next sample, by their places in the model.
struct Feedback {
  size_t output;
  size_t input;
};

struct Samples {
  size_t count = 0;
  /// May be called from several threads at once. Throws an Error that names the sample.
  std::function<Sample(size_t)> read;
  /// For messages: "calib/0007.npz", "digits.npz[7]".
  std::function<std::string(size_t)> name;
  std::vector<std::string> warnings;  ///< Such as files that were skipped.
  std::vector<std::string> notes;     ///< Such as how many lines of a text were drawn.
  /// Set when the samples are consecutive frames of a stream. Each holds the state that the model had reached.
  std::vector<Feedback> feedback;
};

/// Reads no more than it needs to count the samples and check the first. A stream is spooled to a temporary file.
/// Throws when there is data but no sample in it; no data gives no samples.
///
/// For an input with an encoding, float data is quantized and data of the input's own type passes as it is.
Samples open_samples(const Data& data, const std::vector<Value>& inputs, const ImageOptions& images,
                     const Workers& workers);

/// Whether open_samples() would read the data as images.
bool holds_images(const Data& data, const Workers& workers);

/// Whether a tokenizer would apply: to Texts, and to a file that is not named as arrays or an image.
bool is_text(const Data& data);

/// For the last `count` rows, images or texts of `place`, which fill no batch.
std::string left_over_warning(const std::string& place, size_t count, std::string_view noun, size_t batch);

/// The samples at `indices`, in that order. They no longer count as a stream.
Samples select(Samples samples, std::vector<size_t> indices);

}  // namespace bitwright
