#include "bitwright/data/samples.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "bitwright/data/array_samples.h"
#include "bitwright/data/hdf5.h"
#include "bitwright/data/image_samples.h"
#include "bitwright/data/raw_samples.h"
#include "bitwright/data/tensor_samples.h"

namespace bitwright {
namespace {

namespace fs = std::filesystem;

bool is_image_file(const Path& path) {
  const std::string suffix = suffix_of(path);
  return suffix == ".jpg" || suffix == ".jpeg" || suffix == ".png";
}

std::optional<DataFormat> format_named_by(const Path& path) {
  const std::string suffix = suffix_of(path);
  if (suffix == ".h5" || suffix == ".hdf5") return DataFormat::Hdf5;
  if (suffix == ".txt" || suffix == ".lst" || suffix == ".list" || suffix == ".filelist") return DataFormat::RawList;
  return std::nullopt;
}

/// In name order.
struct Listing {
  std::vector<std::string> arrays;   ///< In the folder itself.
  std::vector<std::string> images;   ///< In subfolders too.
  std::vector<std::string> tensors;  ///< In the folder itself, and in test_data_set_N.

  bool is_of_tensors() const { return tensors.size() > arrays.size() + images.size(); }
  /// Labels may lie beside images, and a preview beside arrays.
  bool is_of_images() const { return !is_of_tensors() && images.size() > arrays.size(); }
};

bool is_tensor_file(const Path& path, int depth) {
  const bool in_set = depth == 1 && path.parent_path().filename().string().starts_with("test_data_set");
  return suffix_of(path) == ".pb" && (depth == 0 || in_set);
}

Listing list_folder(const Path& folder, const Workers& workers) {
  Listing listing;
  try {
    for (fs::recursive_directory_iterator entry(folder), end; entry != end; ++entry) {
      workers.poll();
      const Path& path = entry->path();
      if (path.filename().string().starts_with('.')) {
        entry.disable_recursion_pending();
      } else if (is_array_file(path) && entry.depth() == 0 && !entry->is_directory()) {
        listing.arrays.push_back(path);
      } else if (is_image_file(path) && !entry->is_directory()) {
        listing.images.push_back(path);
      } else if (is_tensor_file(path, entry.depth()) && !entry->is_directory()) {
        listing.tensors.push_back(path);
      }
    }
  } catch (const fs::filesystem_error& failure) {
    throw error("{}: cannot list all of it ({}); check its permissions", folder.string(), failure.code().message());
  }
  std::ranges::sort(listing.arrays);
  std::ranges::sort(listing.images);
  return listing;
}

Samples noting_unused(const ImageOptions& images, Samples samples) {
  if (!images.resize.empty() || !images.crop.empty() || images.letterbox || !images.mean.empty() ||
      !images.std.empty() || images.bgr) {
    samples.warnings.emplace_back("the image options (such as --mean and --resize) do not apply to arrays");
  }
  return samples;
}

Samples folder_samples(const Path& folder, const std::vector<Value>& inputs, const ImageOptions& options,
                       const Workers& workers) {
  Listing listing = list_folder(folder, workers);
  auto& [arrays, images, tensors] = listing;
  if (listing.is_of_tensors()) return noting_unused(options, tensor_samples(tensors, inputs));
  if (arrays.empty() && images.empty()) return noting_unused(options, raw_folder_samples(folder, inputs));
  const bool use_images = listing.is_of_images();
  const std::vector<std::string> others = use_images ? arrays : images;
  Samples samples = use_images ? image_samples(folder, std::move(images), inputs, options, workers)
                               : noting_unused(options, file_samples(std::move(arrays), inputs));
  if (!others.empty()) {
    samples.warnings.push_back(printable(fmt::format("{}: read as a folder of {}, without {}", folder.string(),
                                                     use_images ? "images" : "arrays", join_some(others))));
  }
  return samples;
}

Samples formatted_samples(const DataFile& file, const std::vector<Value>& inputs) {
  if (file.format == DataFormat::Hdf5) return hdf5_samples(file.path, inputs);
  return file.format == DataFormat::RawList ? raw_list_samples(file.path, inputs)
                                            : raw_folder_samples(file.path, inputs);
}

Samples path_samples(const Path& path, const std::vector<Value>& inputs, const ImageOptions& images,
                     const Workers& workers) {
  std::error_code failure;
  const fs::file_status status = fs::status(path, failure);
  if (failure) throw error("{}: cannot read it ({}); check the path", path.string(), failure.message());
  if (fs::is_directory(status)) return folder_samples(path, inputs, images, workers);
  if (is_image_file(path)) return image_samples(path, {path}, inputs, images, workers);
  if (const auto format = format_named_by(path))
    return noting_unused(images, formatted_samples({path, *format}, inputs));
  if (!is_array_file(path)) {
    throw error("{}: not a known kind of data; give an .npz, .npy or .h5 file, a .txt list of raw files, or a folder",
                path.string());
  }
  const std::vector<Array> arrays = at_place(path, [&] { return arrays_in(path); });
  return noting_unused(images, stacked_samples(path, arrays, inputs, workers));
}

}  // namespace

bool holds_images(const Data& data, const Workers& workers) {
  const auto* path = std::get_if<Path>(&data);
  if (path == nullptr) return false;
  std::error_code ignored;
  return fs::is_directory(*path, ignored) ? list_folder(*path, workers).is_of_images() : is_image_file(*path);
}

bool is_text(const Data& data) {
  const auto* path = std::get_if<Path>(&data);
  if (path == nullptr) return std::holds_alternative<Texts>(data);
  if (is_array_file(*path) || is_image_file(*path) || format_named_by(*path) == DataFormat::Hdf5) return false;
  std::error_code ignored;
  return !fs::is_directory(*path, ignored);
}

std::string left_over_warning(const std::string& place, size_t count, std::string_view noun, size_t batch) {
  return fmt::format("{}: left out {}, too few for the model's batch of {}", printable(place), counted(count, noun),
                     batch);
}

Samples open_samples(const Data& data, const std::vector<Value>& inputs, const ImageOptions& images,
                     const Workers& workers) {
  Samples samples;
  if (const auto* path = std::get_if<Path>(&data)) {
    samples = path_samples(*path, inputs, images, workers);
  } else if (const auto* arrays = std::get_if<NamedArrays>(&data)) {
    samples = noting_unused(images, stacked_samples("data", arrays_in(*arrays), inputs, workers));
  } else if (const auto* file = std::get_if<DataFile>(&data)) {
    samples = noting_unused(images, formatted_samples(*file, inputs));
  } else if (const auto* stream = std::get_if<DataStream>(&data)) {
    samples = noting_unused(images, spooled_samples(*stream, inputs, workers));
  } else if (std::holds_alternative<Texts>(data)) {
    throw error("the data is text; name the model's tokenizer, as in tokenizer='tokenizer.json'");
  }
  if (samples.count > 0) samples.read(0);
  return samples;
}

Samples select(Samples samples, std::vector<size_t> indices) {
  const auto chosen = std::make_shared<const std::vector<size_t>>(std::move(indices));
  return {.count = chosen->size(),
          .read = [chosen, read = std::move(samples.read)](size_t i) { return read(chosen->at(i)); },
          .name = [chosen, name = std::move(samples.name)](size_t i) { return name(chosen->at(i)); },
          .warnings = std::move(samples.warnings),
          .notes = std::move(samples.notes)};
}

}  // namespace bitwright
