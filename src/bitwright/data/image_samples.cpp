#include "bitwright/data/image_samples.h"

#include <memory>
#include <utility>

#include "bitwright/data/arrays.h"
#include "bitwright/data/conform.h"
#include "bitwright/data/preprocessing.h"

namespace bitwright {
namespace {

constexpr size_t kMostNamed = 10;

Bytes contents_of(const std::string& path) {
  const OpenFile file(path);
  return file.read(0, file.size());
}

/// Removes the files that cannot be decoded, and returns a line on each.
std::vector<std::string> remove_broken(std::vector<std::string>& files, const Workers& workers) {
  std::vector<std::string> problems(files.size());
  workers.for_each("Checking images", files.size(), [&](size_t i) {
    try {
      at_place(files[i], [&] { check_image(as_text(contents_of(files[i]))); });
    } catch (const Error& failure) {
      problems[i] = failure.what();
      files[i].clear();
    }
  });
  std::erase(files, "");
  std::erase(problems, "");
  return problems;
}

std::vector<std::string> warnings_for(const std::string& place, const std::vector<std::string>& problems) {
  std::vector<std::string> warnings;
  for (size_t i = 0; i < std::min(problems.size(), kMostNamed); ++i) warnings.push_back("left out " + problems[i]);
  if (problems.size() > kMostNamed) {
    warnings.push_back(
        fmt::format("{}: left out {}", printable(place), counted(problems.size() - kMostNamed, "more broken image")));
  }
  return warnings;
}

}  // namespace

Samples image_samples(const std::string& place, std::vector<std::string> files, const std::vector<Value>& inputs,
                      const ImageOptions& options, const Workers& workers) {
  if (inputs.size() != 1) {
    throw error("{}: images feed one input, but the model has {}; give .npz files with an array for each", place,
                inputs.size());
  }
  const auto preprocessing = at_place(place, [&] { return std::make_shared<const Preprocessing>(inputs[0], options); });
  const std::vector<std::string> problems = remove_broken(files, workers);
  if (files.empty()) throw error("no usable image; {}; give complete JPEG or PNG files", problems[0]);
  const size_t batch = preprocessing->batch();
  if (files.size() < batch) {
    throw error("{}: {} cannot fill the model's batch of {}; add more", place, counted(files.size(), "image"), batch);
  }

  Samples samples{.count = files.size() / batch, .warnings = warnings_for(place, problems)};
  if (files.size() % batch != 0) {
    samples.warnings.push_back(left_over_warning(place, files.size() % batch, "image", batch));
  }
  const auto usable = std::make_shared<const std::vector<std::string>>(std::move(files));
  samples.name = [usable, batch](size_t i) { return usable->at(i * batch); };
  samples.read = [usable, batch, preprocessing, input = inputs[0]](size_t i) {
    std::vector<Image> images;
    for (size_t k = i * batch; k < (i + 1) * batch; ++k) {
      const std::string& file = usable->at(k);
      images.push_back(preprocessing->fit(at_place(file, [&] { return decode_image(as_text(contents_of(file))); })));
    }
    return at_place(usable->at(i * batch), [&] { return Sample{conform(preprocessing->to_tensor(images), input)}; });
  };
  return samples;
}

}  // namespace bitwright
