// The ZIP archive of labels and vocabularies that TFLite's metadata tools append to a model.
#pragma once

#include <string>
#include <string_view>

namespace bitwright::tflite_format {

/// The archive at the end of `file`, as one that stands alone; empty if there is none.
std::string appended_zip(std::string_view file);

/// `zip` with the offsets that it needs `position` bytes into a file.
std::string zip_placed_at(std::string zip, size_t position);

}  // namespace bitwright::tflite_format
